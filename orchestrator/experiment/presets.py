"""The settings that a preset puts under an experiment's own."""

from typing import Any, Literal

from orchestrator.experiment.tree import Node, under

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


def _names_another_rule(tree: Node, field: str) -> bool:
    return tree.has(f"{field}.method") and str(tree.nearest(f"{field}.method").value).strip().lower() != "muon"
