"""A comparison's table: each variant's mean over its seeds and support sets, and its distance from the reference."""

from collections.abc import Callable, Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

from orchestrator.report.searches import in_words
from orchestrator.report.uncertainty import interval, paired_difference
from orchestrator.report.wording import MEANS

COLUMNS = {name: MEANS[name] for name in ("miou_base", "miou_novel", "miou_all", "hm")}
LEGEND = "mIoU in %, with 95% intervals over seeds and support sets. Differences pair the runs that share both."


def compare(trials: Sequence[dict[str, Any]], names: Sequence[str], reference: str) -> list[dict[str, Any]]:
    """Return a row for each variant. Every score is averaged as it stands, so `hm` is a mean of harmonic means."""
    runs = {
        name: {
            tuple(trial["repeat"]): trial
            for trial in trials
            if (trial["variant"], trial["state"]) == (name, "finished")
        }
        for name in names
    }
    rows = []
    for name, own in runs.items():
        row: dict[str, Any] = {"variant": name, "runs": [trial["params"] for trial in own.values()]}
        for split in ("tune", "test"):
            scores = {repeat: trial[split] for repeat, trial in own.items()}
            row[split] = _over(scores, lambda values: fmean(values.values()))
            row[f"{split}_spread"] = _over(scores, lambda values: stdev(values.values())) if len(own) > 1 else None
            row[f"{split}_interval"] = _over(scores, interval) if len(own) > 1 else None
        row["difference"] = None if name == reference else _differences(own, runs[reference])
        rows.append(row)
    return rows


def cells(variants: Sequence[Mapping[str, Any]], split: str = "test", metric: str = "hm") -> list[list[str]]:
    """Return the table as text, with its header first."""

    def cell(row: Mapping[str, Any], name: str) -> str:
        mean, half_width = ((row[key] or {}).get(name) for key in (split, f"{split}_interval"))
        if mean is None:
            return "not measured"
        return f"{mean:.1f}" if half_width is None else f"{mean:.1f} ± {half_width:.1f}"

    def gap(row: Mapping[str, Any]) -> str:
        if row["difference"] is None:
            return "reference"
        return in_words(found) if (found := row["difference"].get(metric)) else "not measured"

    header = ["variant", "runs", *COLUMNS.values()]
    rows = [[row["variant"], str(len(row["runs"])), *(cell(row, name) for name in COLUMNS)] for row in variants]
    if split == "tune" or len(variants) == 1:
        return [header, *rows]
    title = f"{COLUMNS.get(metric, metric)} difference"
    return [[*header, title], *([*line, gap(row)] for line, row in zip(rows, variants, strict=True))]


def _differences(runs: Mapping[Any, Any], reference: Mapping[Any, Any]) -> dict[str, Any]:
    def measured(trials: Mapping[Any, Any], name: str) -> dict[Any, float]:
        return {repeat: score for repeat, trial in trials.items() if (score := trial["test"][name]) is not None}

    names = [name for trial in list(runs.values())[:1] for name in trial["test"] if name != "iou"]
    return {name: paired_difference(measured(runs, name), measured(reference, name)) for name in names}


def _over(values: Mapping[Any, Any], statistic: Callable[[Mapping[Any, float]], float | None]) -> Any:
    """Apply a statistic across the runs' numbers, or across each entry of their dicts."""
    first = next(iter(values.values()), None)
    if first is None or None in values.values():
        return None
    if isinstance(first, dict):
        return {name: _over({run: value[name] for run, value in values.items()}, statistic) for name in first}
    return statistic(values)
