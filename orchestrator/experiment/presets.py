"""The settings that a preset puts under an experiment's own."""

from typing import Any, Literal

from orchestrator.experiment.tree import Node, under

Preset = Literal["paper", "best"]
PRESETS: dict[Preset, dict[str, Any]] = {
    "paper": {},
    "best": {
        "labels.teacher": "probe",
        "labels.distil": True,
        "pretrain.optimiser.method": "muon",
        "pretrain.optimiser.rate": 0.01,
        "pretrain.optimiser.weight_decay": 0.1,
        "finetune.optimiser.method": "muon",
        "finetune.optimiser.schedule": "one_cycle",
        "finetune.optimiser.weight_decay": 0.1,
        "finetune.loss.kind": "cross_entropy",
        "finetune.loss.balance": 0.5,
        "finetune.loss.lovasz": 1,
        "finetune.mix": None,
        "novelty": {},
    },
}


def with_preset(tree: Node, preset: Preset) -> Node:
    return under(tree, PRESETS[preset], f"preset {preset}")
