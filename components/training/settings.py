"""Settings of optimisers, of training on scenes, and of scoring."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from components.data.settings import Augment, Region
from components.settings import BadSetting, Count, Fraction, NonNegative, Positive, Range


@dataclass(frozen=True, kw_only=True)
class Optimiser:
    """An optimiser and its schedule."""

    method: Literal["adam", "adamw", "sgd", "muon"] = "adam"
    """The update rule. `muon` orthogonalises the updates of sparse convolutions, and is `adamw` for the rest."""
    rate: Positive = 0.001
    """The peak learning rate."""
    schedule: Literal["constant", "one_cycle", "poly"] = "constant"
    """`one_cycle` warms up for 5% of the steps, then falls along a cosine. `poly` falls as (1 - progress)^0.9."""
    momentum: Annotated[float, Range(at_least=0, below=1)] = 0.9
    """SGD's momentum or Adam's β1. `one_cycle` replaces it, going from 0.95 to 0.85 and back."""
    nesterov: bool = False
    """Whether SGD's momentum is Nesterov's."""
    weight_decay: NonNegative = 0.0
    """Applied to every parameter."""


@dataclass(frozen=True, kw_only=True)
class SceneTraining:
    """What every training of a backbone shares."""

    epochs: Count = 800
    """Passes over the scenes, each taking one crop from every scene."""
    rungs: tuple[Count, ...] = ()
    """Epochs after which the state is stored as a step of its own. The result is the same wherever they fall."""
    batch_size: Count = 12
    """Crops in each step, in all."""
    groups: Count = 1
    """Equal parts of a batch, run in turn with their gradients accumulated. Each shares a batch norm."""
    precision: Literal["float32", "bfloat16", "float16"] = "float32"
    """The 16-bit types train in mixed precision, and `float16` with loss scaling. Scoring is always in float32."""
    region: Region | None = None
    """What is cut from a scene for each sample. With `null`, the whole scene is augmented."""
    crop: Annotated[int, Range(at_least=16)] = 102_400
    """Most voxels in a crop."""
    augment: Augment = Augment()
    """Random changes to each sample."""
    mix3d: Fraction = 0.0
    """Chance that a group's crops are overlaid in pairs."""
    optimiser: Optimiser = Optimiser(method="adamw", rate=0.006, schedule="one_cycle", weight_decay=0.05)
    """The optimiser and its schedule."""

    def __post_init__(self) -> None:
        if list(self.rungs) != sorted(set(self.rungs)) or any(rung > self.epochs for rung in self.rungs):
            raise BadSetting("rungs", f"must rise, and end by epoch {self.epochs}, got {list(self.rungs)}")
        if self.batch_size % self.groups:
            raise BadSetting("batch_size", f"{self.batch_size} crops do not make {self.groups} equal `groups`")


@dataclass(frozen=True, kw_only=True)
class Supervised(SceneTraining):
    """Training on given labels, by cross-entropy and Lovász-softmax."""

    lovasz: NonNegative = 1.0
    """Weight of the Lovász-softmax loss, beside cross-entropy's 1."""
    balance: NonNegative = 0.0
    """Cross-entropy weighs a class by its frequency to the power of minus this."""
    block_share: Positive = 0.1
    """The learning rate of a backbone's transformer blocks, as a share of the rest's."""


@dataclass(frozen=True, kw_only=True)
class Pretrain(Supervised):
    """Training of the segmentor on the base classes."""

    checkpoint: Path | str | None = None
    """A base segmentor to import in place of training one: a file, or `owner/repository/file` on Hugging Face."""


@dataclass(frozen=True, kw_only=True)
class Scoring:
    """How scenes are labelled, and how IoUs become means."""

    passes: Literal["one", "several"] = "one"
    """One pass sees the point nearest to each voxel's centre. Several, as in GFS-VL's code, see every point in turn."""
    thin: Annotated[float, Range(at_least=0.001)] | None = None
    """With several passes, first keep one point in each cell of this size in metres, and give the cell its label."""
    absent: Literal["skip", "zero"] = "skip"
    """A class with no true point in a split is not measured and leaves the means, or scores 0 as in GFS-VL's code."""
