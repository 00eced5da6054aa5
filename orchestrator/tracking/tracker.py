"""Writes a run to MLflow: a parent, a child for each trial, and a run for each training step.

Only the driver writes, and always by run id. Running again finds the same runs by their tags, and adds what is new.
Any call can be repeated after an error.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from orchestrator.graph.manifest import Manifest
from orchestrator.graph.plain import digest
from orchestrator.masking import public
from orchestrator.places import Places
from orchestrator.report.results import as_yaml
from orchestrator.search.study import Study
from orchestrator.search.trial import Trial
from orchestrator.tracking.attach import REPORT, upload_report
from orchestrator.tracking.datasets import dataset_inputs
from orchestrator.tracking.description import describe
from orchestrator.tracking.labels import Labels, score_points, shared_tags
from orchestrator.tracking.model import log_model
from orchestrator.tracking.provenance import JOB, MAIN_PACKAGES, git_commit, package_versions
from orchestrator.tracking.runs import NOTE, Record, Runs
from orchestrator.tracking.tables import tables
from orchestrator.tracking.training import TrainingRuns
from orchestrator.tracking.trials import TrialRuns, status_of
from orchestrator.tracking.views import View


class Tracker:
    def __init__(self, places: Places, study: Study, identity: str, beat: Callable[[], None] = lambda: None) -> None:
        """`beat` is called between the requests of a long task."""
        self.study, self.name, self.identity = study, study.experiment.name, identity
        self.folder, self.store = places.run_folder(self.name), places.store
        experiment = study.experiment.mlflow.experiment or places.experiment
        self.runs = Runs(places, experiment, beat)
        self.training = TrainingRuns(Runs(places, f"{experiment} training", beat))
        self.client = self.runs.client
        self.parent = self._open_parent()
        self.trials = TrialRuns(self.runs, self.training, identity, self.parent, study.metric)
        self.views: dict[str, View] = {}
        self.is_stale = False

    def attach_settings(self) -> None:
        self.client.log_text(self.parent, as_yaml(self.study.resolved), "experiment.yaml")
        self.client.log_dict(self.parent, package_versions(), "packages.json")

    def joined(self, job: str) -> None:
        for runs in (self.runs, self.training.runs):
            runs.origin.setdefault(JOB, job)
        self.client.set_tag(self.parent, JOB, self.runs.origin[JOB])

    def training_run(self, manifest: Manifest) -> str | None:
        """Return the run that holds a step's loss curves, if it has any."""
        return self.training.of(manifest)

    def trial(self, trial: Trial, row: Mapping[str, Any], behind: Sequence[Manifest]) -> str:
        """Record a trial, given its row of `results.json` and the results behind it."""
        labels = Labels(trial, self.identity, self.study.unchanged)
        # Saved with the first trial, so that a search can be watched.
        views = [] if labels.view in self.views else self._views_of(labels)
        for view in views:
            self.client.set_experiment_tag(self.runs.experiment_id, *view.tag())
        self.views |= {view.key: view for view in views}
        return self.trials.record(labels, row, behind)

    def settle(self) -> bool:
        """Delete the doubles that another job or a late request has made. Return whether to record the trials again."""
        kept = self.runs.only({"identity": self.identity})
        if not kept or kept.info.run_id != self.parent:
            self.parent = self.trials.parent = self._open_parent()
            self.is_stale = True
        if self.trials.has_written:
            self.is_stale |= self.training.settle()
            self.is_stale |= self.trials.settle()
        was_stale, self.is_stale = self.is_stale, False
        return was_stale

    def mark(self, state: str) -> None:
        self.client.set_terminated(self.parent, status_of(state))
        self.client.set_tag(self.parent, "state", state)

    def finish(self, results: dict[str, Any]) -> None:
        """Make the parent say what this invocation found, and nothing that only an earlier one did."""
        self.mark(results["state"])
        best = results["best"] or {}
        tags = {
            "protocol": results["protocol"],
            "kept": ", ".join(sorted({step["name"] for step in results["steps"] if step["kept"]})) or "nothing",
            NOTE: describe(results, self.runs, self.views.values()),
            "best.run": best.get("mlflow_run_id"),
            "best.variant": best.get("variant"),
        }
        tags |= {f"best.{field}": str(value) for field, value in best.get("params", {}).items()}
        points = score_points(best, ("test", "tune"), self.study.metric)
        former = self.client.get_run(self.parent).data.tags.get("best.run")
        if former and former != best.get("mlflow_run_id") and self.trials.holds(former):
            self.runs.update(former, Record(None), replaces=["test/"])
        self.runs.update(self.parent, Record(self.name, tags, points=points), replaces=["best.", "test/", "tune/"])
        self._test_best(best)
        self._attach(results)
        if results["state"] != "interrupted":
            log_model(self.client, self.parent, results, self.store, self.runs.beat)

    def _open_parent(self) -> str:
        study, versions = self.study, package_versions()
        tags: dict[str, Any] = {"kind": "search", "identity": self.identity, "state": "running", JOB: None}
        tags |= self.runs.origin
        tags |= shared_tags(study.experiment) | {"vlm": "; ".join(study.vlms) or "none"}
        tags |= {"code.fingerprint": study.code_digest, "mlflow.source.git.commit": git_commit()}
        tags |= {f"data.digest.{name}": value for name, value in study.data_digests.items()}
        tags |= {f"version.{name}": versions[name] for name in ("python", *MAIN_PACKAGES) if name in versions}
        record = Record(self.name, tags, study.unsearched(), inputs=dataset_inputs(study.steps))
        if earlier := self.runs.only({"identity": self.identity}):
            run_id = earlier.info.run_id
            self.runs.update(run_id, record, replaces=["data.digest.", "version."])
            self.client.update_run(run_id, "RUNNING")
            return run_id
        self.runs.create(record)
        # Another job may have made one at the same moment.
        kept = self.runs.only({"identity": self.identity})
        assert kept
        return kept.info.run_id

    def _views_of(self, labels: Labels) -> list[View]:
        trial, metric, seed = labels.trial, self.study.metric, self.study.experiment.seed
        name = f"{self.name}, seed {seed}" if seed else self.name
        if not labels.tested:
            whose = "" if trial.variant is None else f" of {trial.variant}"
            scenes = "stand-ins" if self.study.search and self.study.search.stand_ins else "tune"
            return [View(labels.view, f"{name}: search{whose} on {scenes}", list(trial.params), metric)]
        each = View(labels.view, f"{name}: each run on test", ["variant"], metric, is_tested=True)
        means = replace(each, title=f"{name}: means on test", is_grouped=True)
        return [each, means] if self.study.is_comparison else []

    def _test_best(self, best: Mapping[str, Any]) -> None:
        """A trial on stand-ins is not the model that was tested, so it gets no `test` score."""
        run_id, tune, test = best.get("mlflow_run_id"), best.get("tune"), best.get("test")
        if run_id and test and (not tune or tune["iou"].keys() == test["iou"].keys()):
            self.runs.update(run_id, Record(None, points=score_points(best, ("test",), self.study.metric)))

    def _attach(self, results: dict[str, Any]) -> None:
        """Upload the results, tables and report. A replay differs only in its times."""
        timeless = results | {"wall_seconds": 0, "steps": sorted(step["key"] for step in results["steps"])}
        found = digest([timeless, (self.folder / REPORT).is_dir()])[:16]
        if self.client.get_run(self.parent).data.tags.get("results.digest") == found:
            return
        text = json.dumps(public(results), indent=1, ensure_ascii=False)
        self.client.log_text(self.parent, text, "results.json")
        listed = []
        for name, (header, *rows) in tables(results).items():
            # What `log_table` writes, which would append to the table of an earlier invocation.
            self.client.log_dict(self.parent, {"columns": header, "data": rows}, f"tables/{name}.json")
            listed.append({"path": f"tables/{name}.json", "type": "table"})
        self.runs.beat()
        upload_report(self.client, self.parent, self.folder)
        tags = {"results.digest": found, "mlflow.loggedArtifacts": json.dumps(listed)}
        self.runs.update(self.parent, Record(None, tags))
