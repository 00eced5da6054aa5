"""The words that the terminal, the page and MLflow have in common."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from orchestrator.report.terminal import counted

MEANS = {
    "hm": "HM",
    "miou_base": "base",
    "miou_novel": "novel",
    "miou_few_shot": "few-shot",
    "miou_distilled": "distilled",
    "miou_zero_shot": "zero-shot",
    "miou_all": "all",
}
MEANS_BY_KIND = {name: title for name, title in MEANS.items() if name != "miou_novel"}


def absent_classes(absent: Mapping[str, Any]) -> Iterator[str]:
    rule = "They score 0 and stay in its means" if absent["counted_as"] == "zero" else "They are left out of its means"
    for split in ("train", "tune", "test"):
        if names := absent.get(split):
            outcome = "No example of them was learnt from" if split == "train" else rule
            yield f"The {split} split has no point of: {', '.join(names)}. {outcome}."


def kept_steps(steps: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    if kept := sorted({step["name"] for step in steps if step["kept"]}):
        yield f"Kept from older code: {', '.join(kept)}."


def failed_trials(trials: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    if failed := sum(trial["state"] == "failed" for trial in trials):
        yield f"{failed} of {counted(len(trials), 'trial')} failed."


def classes_by_kind(results: Mapping[str, Any]) -> dict[str, str]:
    """Return each kind's classes. Where the variants of a comparison disagree, say which have them."""
    owners = {row["variant"]: row.get("classes", results["classes"]) for row in results.get("variants", ())}
    found: dict[str, dict[str, list[str]]] = {}
    for owner, classes in (owners or {"": results["classes"]}).items():
        for kind in filter(classes.get, classes):
            found.setdefault(kind.replace("_", "-"), {}).setdefault(", ".join(classes[kind]), []).append(owner)
    return {
        kind: "; ".join(
            names if len(own) >= len(owners) else f"{names} (in {' | '.join(own)})" for names, own in lists.items()
        )
        for kind, lists in found.items()
    }
