"""What a reader must know before the scores: how each run was made, and how the runs differ."""

from collections.abc import Sequence
from typing import Any

from orchestrator.graph.plain import flatten
from orchestrator.report.page.runs import Run
from orchestrator.report.page.tables import NOTHING, Table
from orchestrator.report.results import all_trials
from orchestrator.report.terminal import counted, spelled
from orchestrator.report.wording import absent_classes, classes_by_kind, failed_trials, kept_steps

MOST_ERRORS = 10


def facts(run: Run) -> dict[str, str]:
    results = run.results
    found = {"Protocol": results["protocol"], "Data": results["data"], "VLM": results["vlm"] or "none"}
    found |= {"Recipe": ", ".join(_recipes(run.experiment)), "Preset": _presets(run.experiment), "Seeds": _seeds(run)}
    found |= {kind.capitalize(): names for kind, names in classes_by_kind(results).items()}
    return {name: text for name, text in found.items() if text}


def notices(run: Run) -> list[str]:
    results = run.results
    return [*results["notices"], *absent_classes(results["absent"]), *kept_steps(results["steps"])]


def problems(run: Run) -> list[str]:
    """Call last, once all that the page shows has been looked for in the store."""
    results, found = run.results, []
    if results["state"] == "interrupted":
        found.append("The run was interrupted, so this is only what had finished. The same command goes on from there.")
    found += failed_trials(all_trials(results))
    if run.lost:
        found.append(f"Left out, because the store no longer has their results: {', '.join(sorted(run.lost))}.")
    errors, others = results["errors"][:MOST_ERRORS], results["errors"][MOST_ERRORS:]
    return found + errors + ([f"results.json has {counted(len(others), 'other error')}."] if others else [])


def differing_settings(runs: Sequence[Run]) -> Table:
    flat = [
        flatten(run.experiment | {"name": None, "variants": variant_changes(run.experiment) or None}) for run in runs
    ]
    fields = dict.fromkeys(field for settings in flat for field in settings)
    rows = [
        [field, *(spelled(own[field]) if field in own else NOTHING for own in flat)]
        for field in fields
        if any(own.get(field) != flat[0].get(field) for own in flat)
    ]
    header = ["setting", *(run.name for run in runs)]
    return Table(header, rows, labels=len(header))


def variant_changes(experiment: dict[str, Any]) -> dict[str, str]:
    """Return what each variant changes. The recorded experiment spells out every section that it touches."""
    base = flatten(experiment)

    def changes(sections: dict[str, Any]) -> str:
        own = flatten(sections).items()
        changed = [f"{field}={spelled(value)}" for field, value in own if field not in base or base[field] != value]
        return ", ".join(changed) or "nothing"

    return {name: changes(sections) for name, sections in (experiment["variants"] or {}).items()}


def unlike(runs: Sequence[Run]) -> list[str]:
    """Return what the runs differ in that makes their scores no fair comparison."""
    aspects = {
        "classes": [run.results["classes"] for run in runs],
        "data settings": [run.experiment["data"] for run in runs],
        "scoring": [run.experiment["scoring"] for run in runs],
        "tuning protocol": [run.results["protocol"] for run in runs],
    }
    return [name for name, values in aspects.items() if any(value != values[0] for value in values)]


def _presets(experiment: dict[str, Any]) -> str:
    own = experiment.get("preset", "paper")
    return ", ".join(
        dict.fromkeys(changes.get("preset", own) for changes in (experiment.get("variants") or {"": {}}).values())
    )


def _recipes(experiment: dict[str, Any]) -> list[str]:
    changes = (experiment.get("variants") or {"": {}}).values()
    return list(dict.fromkeys(change.get("recipe", experiment["recipe"])["kind"] for change in changes))


def _seeds(run: Run) -> str:
    seeds = run.experiment["seeds"] or [run.results["seed"]]
    own = run.experiment["support"]["seed"]
    support = run.experiment["support_seeds"] or ([] if own is None else [own])
    return ", ".join(map(str, seeds)) + (f"; support sets {', '.join(map(str, support))}" if support else "")
