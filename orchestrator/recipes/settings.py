"""The choice of recipe."""

from dataclasses import dataclass
from typing import Literal

from components.settings import Part


@dataclass(frozen=True, kw_only=True)
class Recipe(Part):
    """Called with the `Experiment` and its `Sources`; returns a `Pipeline`."""


@dataclass(frozen=True, kw_only=True)
class AnyShot(Recipe):
    """GFS-VL for the few-shot classes, then SemABC on that backbone for the zero-shot classes."""

    kind = "anyshot"
    code = "orchestrator.recipes.methods:anyshot"


@dataclass(frozen=True, kw_only=True)
class GfsVl(Recipe):
    """GFS-VL alone. Zero-shot classes are dropped."""

    kind = "gfs_vl"
    code = "orchestrator.recipes.methods:gfs_vl"


@dataclass(frozen=True, kw_only=True)
class SemAbc(Recipe):
    """SemABC alone, on the pre-trained backbone. Few-shot classes are dropped."""

    kind = "semabc"
    code = "orchestrator.recipes.methods:semabc"

    unseen: Literal["removed", "unlabelled"] = "removed"
    """What becomes of the zero-shot classes' points in the training scenes."""


@dataclass(frozen=True, kw_only=True)
class VLMAlone(Recipe):
    """The VLM's own predictions of the base, few-shot and distilled classes. No segmentor is trained."""

    kind = "vlm_alone"
    code = "orchestrator.recipes.bounds:vlm_alone"


@dataclass(frozen=True, kw_only=True)
class SupportOnly(Recipe):
    """Fine-tuning with the shots labelled in their own scenes, and no VLM or mix."""

    kind = "support_only"
    code = "orchestrator.recipes.bounds:support_only"


@dataclass(frozen=True, kw_only=True)
class FullySupervised(Recipe):
    """The upper bound: fine-tuning on the true labels of the few-shot classes in every training scene."""

    kind = "fully_supervised"
    code = "orchestrator.recipes.bounds:fully_supervised"
