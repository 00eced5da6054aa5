"""`results.json`, and the files beside it."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from components.data.classes import class_names
from orchestrator.graph.ledger import Ledger
from orchestrator.graph.plain import plain
from orchestrator.graph.step import walk
from orchestrator.masking import masked, public
from orchestrator.report.comparison import compare
from orchestrator.report.searches import describe_search
from orchestrator.search.course import Course
from orchestrator.search.study import Study
from orchestrator.search.trial import Attempt, Trial
from orchestrator.store.files import write_whole
from orchestrator.store.results import Kept, keep
from orchestrator.store.store import Store

FORMAT = 1


def describe_trial(attempt: Attempt, ledger: Ledger, metric: str) -> dict[str, Any]:
    trial = attempt.trial
    row: dict[str, Any] = {"params": public(trial.params), "state": "finished", "tune": attempt.tune(ledger)}
    if attempt.pruned:
        row["state"] = "pruned"
    elif failure := ledger.failure(trial.requests if attempt.admitted else attempt.steps):
        row |= {"state": "failed", "error": masked(failure.message)}
    elif not attempt.has_ended(ledger):
        row["state"] = "unfinished"
    if rungs := attempt.rung_scores(ledger, metric):
        row["rungs"] = [{"epoch": epoch, "score": score} for epoch, score in rungs.items()]
    if trial.variant is not None:
        row["variant"] = trial.variant
    if trial.tested:
        row |= {"test": ledger.scores(trial.pipeline.test), "keys": _keys(trial, ledger), "repeat": list(trial.repeat)}
    for manifest in ledger.behind(attempt.steps):
        if "chosen" in manifest.summary:
            row["chosen"] = manifest.summary["chosen"]
    return row | {"mlflow_run_id": attempt.run_id}


def describe_run(study: Study, course: Course, store: Store, state: str, seconds: float) -> dict[str, Any]:
    ledger, first = course.ledger, course.strands[0]

    def rows(attempts: Iterable[Attempt]) -> list[dict[str, Any]]:
        return [describe_trial(attempt, ledger, study.metric) for attempt in attempts]

    searched = [strand for strand in course.strands if strand.variant.axes]
    searches = [describe_search(strand, ledger, store) for strand in searched]
    outcome: dict[str, Any]
    if study.reference is not None:
        trials = rows(attempt for strand in course.strands for attempt in strand.finals)
        variants = compare(trials, [str(variant.name) for variant in study.variants], study.reference)
        for row, variant in zip(variants, study.variants, strict=True):
            row["classes"] = plain(variant.first_finals[0].pipeline.classes)
        outcome = {"best": {"params": {}} | variants[0], "variants": variants, "reference": study.reference}
        searches = [
            search | {"trials": rows(strand.attempts)} for search, strand in zip(searches, searched, strict=True)
        ]
    else:
        trials, outcome = rows(first.attempts), {"best": None}
        if first.winner:
            (best,), final = rows([first.winner]), next(iter(rows(first.finals)), {})
            outcome["best"] = best | {"test": final.get("test"), "keys": final.get("keys", {})}
    chosen = first.finals[0].trial if first.finals else first.variant.first_finals[0]
    uses = Counter(
        digest
        for attempt in course.recorded()
        for digest in {manifest.key.digest for manifest in ledger.behind(attempt.steps)}
    )
    errors = dict.fromkeys(masked(ended.failure.message) for ended in ledger.outcomes.values() if ended.failure)
    results = {
        "format": FORMAT,
        "name": study.experiment.name,
        "state": state,
        "wall_seconds": round(seconds, 3),
        "seed": chosen.experiment.seed,
        "data": chosen.experiment.data.description,
        "classes": plain(chosen.pipeline.classes),
        "absent": _absent([study.trials[0], chosen], ledger),
        "vlm": "; ".join(study.vlms) or None,
        "metric": study.metric,
        "protocol": study.protocol,
        "notices": study.notices,
        "errors": list(errors),
        **outcome,
        "searches": searches,
        "trials": trials,
        "steps": [row | {"uses": uses.get(row["key"], 1)} for row in ledger.rows()],
    }
    return public(results)


def search_trials(results: Mapping[str, Any], search: Mapping[str, Any]) -> list[dict[str, Any]]:
    """In a comparison, `trials` holds the tested runs, and each search holds its own."""
    return search.get("trials", results["trials"])


def all_trials(results: Mapping[str, Any]) -> list[dict[str, Any]]:
    """In a comparison, the tested runs and then the trials of each variant's search."""
    return results["trials"] + [trial for search in results["searches"] for trial in search.get("trials", ())]


def _absent(trials: Sequence[Trial], ledger: Ledger) -> dict[str, Any]:
    """Return, for each split, the classes that should have points there and have none, and how scoring counts them."""
    absent = {}
    for trial in trials:
        classes = trial.pipeline.classes
        for step in walk(trial.requests):
            if step.name == "scenes" and step.detail != "vlm" and (manifest := ledger.manifest(step)):
                expected = classes.base + classes.few_shot if step.detail == "train" else class_names(classes)
                if step.detail == "train":
                    expected = tuple(name for name in expected if name not in dict(trial.experiment.support.examples))
                # The search's trial comes first, and it is its tune scenes that were scored.
                if step.detail != "tune" or "tune" not in absent:
                    absent[step.detail] = [name for name in expected if not manifest.summary["points"][name]]
    return absent | {"counted_as": "zero" if trials[-1].experiment.scoring.absent == "zero" else "not measured"}


def _keys(trial: Trial, ledger: Ledger) -> dict[str, str]:
    shown = [*trial.pipeline.exhibits(), trial.pipeline.test]
    return {manifest.key.name: manifest.key.digest for manifest in ledger.behind(shown)}


def write_results(folder: Path, results: dict[str, Any], experiment: dict[str, Any]) -> None:
    files = {"results.json": json.dumps(results, indent=1, ensure_ascii=False), "experiment.yaml": as_yaml(experiment)}
    for below in _places(results):
        for name, text in files.items():
            write_whole(Path(folder, *below, name), text.encode())


def store_results(store: Store, results: dict[str, Any], experiment: dict[str, Any]) -> None:
    for below in _places(results):
        keep(store.volume, "/".join([results["name"], *below]), Kept(results, public(experiment)))


def _places(results: Mapping[str, Any]) -> list[tuple[str, ...]]:
    """Finished results are also kept under `history`, where no other identity replaces them."""
    return [("history", results["identity"][:16]), ()] if results["state"] == "finished" else [()]


def as_yaml(settings: dict[str, Any]) -> str:
    return yaml.safe_dump(public(settings), sort_keys=False, allow_unicode=True, default_flow_style=None, width=120)
