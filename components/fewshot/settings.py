"""Settings of few-shot learning. The defaults are GFS-VL's."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from components.settings import PUBLISHED, Cosine, Count, NonNegative, Part, Positive, Range, Whole
from components.training.settings import Optimiser, SceneTraining


@dataclass(frozen=True, kw_only=True)
class Selector(Part):
    """Called with the `Evidence` of a scene or crop. Returns the (M,) predictions that it keeps, with -1 elsewhere."""


@dataclass(frozen=True, kw_only=True)
class ByPrototype(Selector):
    """Keeps or drops all of a class's predictions at once, by τ."""

    kind = "prototype"
    code = "components.fewshot.selection:by_prototype"


@dataclass(frozen=True, kw_only=True)
class Everything(Selector):
    """Keeps every prediction of a few-shot class: the VLM's raw labels."""

    kind = "raw"
    code = "components.fewshot.selection:everything"


@dataclass(frozen=True, kw_only=True)
class Infiller(Part):
    """Called with the `Evidence` and what was selected. Returns (M,) labels for the points that still have none."""


@dataclass(frozen=True, kw_only=True)
class Adaptive(Infiller):
    """Fills in by δ, with each class's prototype taken from what was selected in the scene, or else from its shots."""

    kind = "adaptive"
    code = "components.fewshot.infilling:adaptive"


@dataclass(frozen=True, kw_only=True)
class Probing:
    """The probe teacher of [the best preset](best.md). It needs no VLM, and takes the place of all of GFS-VL's."""

    missing: bool = True
    """Make a base class as unlikely for an unlabelled point as that class's labels in the scene are complete."""
    smoothing: Whole = 3
    """Voxels on each side that have a say in a label."""
    check: bool = True
    """Drop the claims that look like the teacher's mistakes in the shots' scenes, or else like a base class."""
    rounds: Whole = 2
    """Times that a probe learns from the labels so far, and labels again."""


@dataclass(frozen=True, kw_only=True)
class Labels:
    """How the VLM's predictions become pseudo-labels."""

    tau: Cosine = field(default=0.6, metadata=PUBLISHED)
    """τ. A class's predictions in a scene are kept when their mean is at least this similar to its support."""
    delta: Cosine = field(default=0.9, metadata=PUBLISHED)
    """δ. A point that is still unlabelled takes the nearest few-shot class when it is at least this similar."""
    teacher: Literal["cached", "online"] = "cached"
    """`cached` shows the VLM each clean scene once. `online` runs it on every mixed, augmented crop, as GFS-VL does."""
    selector: Selector = ByPrototype()
    """Which of the VLM's predictions are trusted."""
    infiller: Infiller | None = Adaptive()
    """What labels the points that are left. With `null`, nothing does."""
    probe: Probing | None = None
    """With `null`, GFS-VL's teacher gives the labels."""
    distil: bool = False
    """Ask the VLM of the probe teacher or of `vlm_alone` for the zero-shot classes, which are then `distilled`."""


@dataclass(frozen=True, kw_only=True)
class Mix(Part):
    """Built with the shots and the training scenes, into a function of a `Sample` and a random generator.

    If that has a true `within_region`, it is called after the training's `region` is cut, and otherwise before.
    """


@dataclass(frozen=True, kw_only=True)
class NovelBaseSettings(Mix):
    """Pastes patches of support scenes, each an example with its surroundings, around the training scene."""

    kind = "novel_base"
    code = "components.fewshot.novel_base:NovelBaseMix"

    blocks: Annotated[int, Range(at_least=1, at_most=4)] = 3
    """Patches in each sample, each of another class and on another side. At most one for each few-shot class."""


@dataclass(frozen=True, kw_only=True)
class LocalSettings(Mix):
    """Sets a patch around an example down on the ground, at a random place in the crop. The default for a `folder`."""

    kind = "local"
    code = "components.fewshot.local_patches:LocalPatches"

    blocks: Count = 3
    """Patches in each sample, each of another class."""
    size: Positive = 3.0
    """A patch's side in metres. An example that was cut out is pasted whole."""
    decoys: Whole = 1
    """Patches of the crop itself that are pasted too, with their labels, so that a seam is no sign of a new class."""


@dataclass(frozen=True, kw_only=True)
class InstanceMixSettings(Mix):
    """Pastes the marked points alone, at their own height and at a random place in the training scene."""

    kind = "instance"
    code = "components.fewshot.plain_mixes:InstanceMix"

    blocks: Count = 3
    """Shots in each sample, each of another class."""


@dataclass(frozen=True, kw_only=True)
class Mix3DSettings(Mix):
    """Lays whole support scenes over the training scene, centre on centre and floor on floor."""

    kind = "mix3d"
    code = "components.fewshot.plain_mixes:Mix3D"

    blocks: Count = 1
    """Support scenes in each sample, each of another class."""


@dataclass(frozen=True, kw_only=True)
class Loss(Part):
    """Called with (M, C) logits, (M,) targets with -1 for none, and an (M,) mask of the pseudo-labels."""


@dataclass(frozen=True, kw_only=True)
class CrossEntropySettings(Loss):
    """Cross-entropy on given labels and pseudo-labels."""

    kind = "cross_entropy"
    code = "components.fewshot.loss:fine_tuning_loss"

    pseudo_weight: NonNegative = 1.0
    """What a pseudo-label weighs, beside a given label's 1."""
    balance: NonNegative = 0.0
    """A point also weighs its class's share of the group, plus 1%, to the power of minus this."""
    lovasz: NonNegative = 0.0
    """Weight of the Lovász-softmax loss, beside cross-entropy's 1."""


@dataclass(frozen=True, kw_only=True)
class Finetune(SceneTraining):
    """Fine-tuning of the whole segmentor on base labels, shots and pseudo-labels."""

    epochs: Count = 20
    optimiser: Optimiser = Optimiser()
    backbone_share: Positive = 0.1
    """The backbone's learning rate, as a share of the heads'."""
    mix: Mix | None = NovelBaseSettings()
    """How shots enter the samples. With `null` they only guide the VLM or, with none, are marked in their scenes."""
    loss: Loss = CrossEntropySettings()
    """What is minimised."""
