"""Settings of zero-shot learning. The defaults are SemABC's where its paper gives them."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from components.settings import PUBLISHED, Count, Fraction, NonNegative, Part, Positive, Range, Whole
from components.training.settings import Optimiser


@dataclass(frozen=True, kw_only=True)
class Bank:
    """The frozen features that the generator and the heads train on."""

    rows: Count = 100_000
    """About how many labelled points are drawn from the training scenes, the same number from each."""
    class_floor: Count = 64
    """A scene gives at least this many points of each class that it has, so that rare classes are not lost."""


@dataclass(frozen=True, kw_only=True)
class GeneratorSettings:
    """The moment-matching network that makes features from class embeddings."""

    steps: Count = 20_000
    """Each takes one seen class."""
    rows: Count = 128
    """Real rows, and synthetic rows, in each step."""
    noise: Count = 300
    """Width of the noise."""
    hidden: Count = 256
    """Width of the hidden layer."""
    masking: Fraction = 0.2
    """Share of the training rows whose embedding is hidden from the generator."""
    mapper: Literal["trained", "untrained", "none"] = "trained"
    """M, whose image of the embedding is added to each feature. SV-Seg's code leaves it untrained."""
    contrast: NonNegative = 1.0
    """Weight of the contrastive loss, beside the discrepancy's 1."""
    alignment: NonNegative = 1.0
    """Weight of the alignment loss, which only M learns from."""
    contrast_temperature: Positive = 0.5
    """Temperature of the contrastive loss."""
    alpha: NonNegative = 0.4
    """α, the weight of the consistency loss."""
    optimiser: Optimiser = Optimiser(rate=2e-4)
    """Trains the generator and its mapper."""


@dataclass(frozen=True, kw_only=True)
class Heads:
    """The segmentor head and the fusion branch, trained on real and synthetic features."""

    lambda_: Annotated[float, Range(above=0, below=1)] = field(default=0.7, metadata=PUBLISHED)
    """λ. The loss is λ times the head's plus 1 - λ times the branch's. Adam cancels it; it acts through SGD."""
    steps: Count = 20_000
    """Training steps."""
    rows: Count = 2048
    """Real rows in each step. Each zero-shot class adds this, divided by the number of seen classes."""
    synthetic_seen: bool = False
    """Add synthetic rows of the seen classes too, so that looking synthetic is no sign of a zero-shot class."""
    unseen_weight: Positive = 1.0
    """Weight of the zero-shot classes in the head's loss."""
    fusion_unseen_weight: Positive = 1.0
    """Weight of the zero-shot classes in the branch's loss."""
    hidden: Whole = 0
    """Width of the head's hidden layer. With 0 it is linear."""
    fusion: bool = True
    """With false, the branch only compares a projection of the features with one of the embeddings."""
    attention: tuple[Literal["channel", "spatial"], ...] = ("channel", "spatial")
    """The kinds of attention in the fusion module."""
    context: Literal["frozen", "scene"] = "frozen"
    """What the branch attends to at test time: training rows, so that scans can be cut, or the whole scene."""
    fusion_width: Count = 128
    """Width of the fusion branch."""
    aux_temperature: Positive = 0.1
    """Divides the branch's cosines."""
    optimiser: Optimiser = Optimiser(rate=0.007, schedule="poly")
    """Trains the head."""
    fusion_optimiser: Optimiser = Optimiser(method="sgd", rate=2e-4, schedule="poly", weight_decay=5e-4)
    """Trains the branch."""


@dataclass(frozen=True, kw_only=True)
class Novelty:
    """Gives the zero-shot classes what looks like no seen class. [The best preset](best.md) describes it."""

    share: Annotated[float, Range(above=0, at_most=0.5)] = 0.01
    """The share of the training scenes' labelled voxels that would count as strange."""
    smoothing: Annotated[int, Range(at_least=0, at_most=16)] = 6
    """Voxels on each side that have a say."""


@dataclass(frozen=True, kw_only=True)
class ReadoutTraining:
    """Training of a head on real features."""

    steps: Count = 20_000
    """Training steps."""
    rows: Count = 2048
    """Rows of the bank in each step."""
    optimiser: Optimiser = Optimiser(rate=0.007, schedule="poly")
    """The optimiser and its schedule."""


@dataclass(frozen=True, kw_only=True)
class Calibration(Part):
    """Called with the `Opinions` of both branches on a scene. Returns (N, C) scores, of which the highest wins."""


@dataclass(frozen=True, kw_only=True)
class AdaptiveSettings(Calibration):
    """Adds the branch's probabilities to the head's with the weight β / κ^ρ, where κ is the head's confidence."""

    kind = "adaptive"
    code = "components.zeroshot.adaptive:calibrate"

    confidence: Literal["kurtosis", "max", "entropy", "energy", "variance"] = "kurtosis"
    """How κ is measured."""
    beta: NonNegative = field(default=1.2, metadata=PUBLISHED)
    """β. With 0 the branch has no say."""
    rho: Annotated[float, Range(at_least=0, at_most=20)] = field(default=1.0, metadata=PUBLISHED)
    """ρ. With 0 the weight is β everywhere; larger values shrink it most where the head is sure."""


@dataclass(frozen=True, kw_only=True)
class FixedSettings(Calibration):
    """Leaves the branch out, and lowers the head's probabilities of the seen classes."""

    kind = "fixed"
    code = "components.zeroshot.fixed:calibrate"

    bias: Fraction = 0.4
    """What each of them loses."""
