"""What a report is made from: recorded runs, and the models that they tested."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from components.errors import BadInput
from components.refusals import refusing
from orchestrator.graph.context import Arrays
from orchestrator.graph.manifest import Manifest
from orchestrator.report.results import FORMAT
from orchestrator.store.store import Damaged, Store

REWRITE = "Running the experiment again writes it anew"
PARTS: dict[str, Any] = {
    "name": str,
    "store": str,
    "mlflow_run_id": str | None,
    "best": dict | None,
    "searches": list,
    "trials": list,
    "steps": list,
}


@dataclass(eq=False)
class Run:
    name: str
    results: dict[str, Any]
    experiment: dict[str, Any]
    store: Store
    entry: str = ""
    """Its folder below `runs/`, if it was found by name."""
    lost: set[str] = field(default_factory=set)
    """The steps whose results were looked for, and are no longer whole in the store."""

    @cached_property
    def steps(self) -> dict[str, dict[str, Any]]:
        return {step["key"]: step for step in self.results["steps"]}

    def manifest(self, key: str) -> Manifest | None:
        step = self.steps[key]
        try:
            found = self.store.manifest_at(step["place"])
        except Damaged:
            found = None
        if found is None:
            self.lost.add(step["name"])
        return found

    def shards(self, manifest: Manifest | None, output: str) -> dict[str, Arrays]:
        if manifest is None:
            return {}
        try:
            return {blob.name: self.store.read_blob(blob) for blob in manifest.outputs.get(output, ())}
        except Damaged:
            self.lost.add(manifest.key.name)
            return {}


@dataclass(frozen=True, eq=False)
class Model:
    """What was scored on `test`: a search's chosen trial, or a variant over its seeds."""

    name: str
    run: Run
    test: dict[str, Any]
    interval: dict[str, Any]
    """Half-widths of 95% intervals. Empty with one seed."""
    keys: list[dict[str, str]]
    """For each seed, the key of each step by name."""

    @property
    def classes(self) -> list[str]:
        """In the order of its labels."""
        return list(self.test["iou"])

    def first(self, step: str) -> Manifest | None:
        """Return a step's result for the first seed."""
        key = self.keys[0].get(step)
        return self.run.manifest(key) if key else None


def models_of(runs: Sequence[Run]) -> list[Model]:
    models = []
    for run in runs:
        best = run.results["best"]
        if "variants" not in run.results and best and best["test"]:
            models.append(Model(run.name, run, best["test"], {}, [best["keys"]]))
        for row in run.results.get("variants", ()):
            own = [trial for trial in run.results["trials"] if trial["variant"] == row["variant"]]
            keys = [trial["keys"] for trial in own if trial["state"] == "finished"]
            if row["test"]:
                name = qualified(runs, run, row["variant"])
                models.append(Model(name, run, row["test"], row["test_interval"] or {}, keys))
    return models


def qualified(runs: Sequence[Run], run: Run, variant: str | None) -> str:
    """Return a name that tells a run's variant from all others in the report."""
    if variant is None:
        return run.name
    return variant if len(runs) == 1 else f"{run.name}: {variant}"


def kinds_of(models: Sequence[Model]) -> dict[str, str]:
    """Return each class that a model knows, with its kind, or its kinds where the runs disagree."""
    kinds: dict[str, dict[str, None]] = {name: {} for model in models for name in model.classes}
    for model in models:
        for settings in (model.run.results, *model.run.results.get("variants", ())):
            for kind, names in settings.get("classes", {}).items():
                for name in kinds.keys() & names:
                    kinds[name][kind.replace("_", "-")] = None
    return {name: " or ".join(found) for name, found in kinds.items()}


def read_results(folder: Path) -> dict[str, Any]:
    path = folder / "results.json"
    with refusing(f"{path} is damaged. {REWRITE}"):
        results = json.loads(path.read_bytes())
    is_ours = isinstance(results, dict) and results.get("format") == FORMAT
    if not is_ours or not all(isinstance(results.get(name, ...), kind) for name, kind in PARTS.items()):
        raise BadInput(f"{path} does not hold a run's results in format {FORMAT}")
    return results


def read_experiment(folder: Path) -> dict[str, Any]:
    path = folder / "experiment.yaml"
    with refusing(message := f"{path} is missing or damaged. {REWRITE}"):
        experiment = yaml.safe_load(path.read_bytes())
    if not isinstance(experiment, dict):
        raise BadInput(message)
    return experiment
