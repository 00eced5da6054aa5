"""The settings that a preset puts under an experiment's own."""

from collections.abc import Collection
from typing import Any, Literal

from orchestrator.experiment.tree import CHOICE_FIELDS, Node, under
from orchestrator.graph.plain import flatten

Preset = Literal["paper", "best"]
PRESETS: dict[Preset, dict[str, Any]] = {
    "paper": {},
    "best": {
        "labels.probe": {},
        "labels.distil": True,
        "pretrain.optimiser": {"method": "muon", "rate": 0.01, "weight_decay": 0.1},
        "finetune.optimiser": {"method": "muon", "schedule": "one_cycle", "weight_decay": 0.1},
        "finetune.loss": {"kind": "cross_entropy", "balance": 0.5, "lovasz": 1},
        "finetune.mix": None,
        "novelty": {},
    },
}


def with_preset(tree: Node, preset: Preset) -> Node:
    # A rate and a decay that suit one update rule can ruin another.
    values = {field: value for field, value in PRESETS[preset].items() if not _names_another_rule(tree, field)}
    return under(tree, values, f"preset {preset}")


def searched_defaults(preset: Preset, searched: Collection[str]) -> list[str]:
    """Return the preset's fields in the sections that a search reaches. Their values can depend on the trial."""
    reached = {
        section: values
        for section, values in PRESETS[preset].items()
        if any(f"{field}.".startswith(f"{section}.") or section.startswith(f"{field}.") for field in searched)
    }
    return [field for field in flatten(reached) if field.rpartition(".")[2] not in CHOICE_FIELDS]


def _names_another_rule(tree: Node, field: str) -> bool:
    return tree.has(f"{field}.method") and str(tree.nearest(f"{field}.method").value).strip().lower() != "muon"
