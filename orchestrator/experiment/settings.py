"""An experiment: every setting there is."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Annotated, Literal

import orchestrator.recipes.baselines.settings  # noqa: F401  (importing a part is what makes it a choice)
from components.backbones.settings import Network
from components.data.settings import Classes, Dataset, ProceduralSettings, SupportSettings
from components.fewshot.settings import Finetune, Labels
from components.settings import BadSetting, Count, NonNegative, Positive, Range, Whole
from components.training.settings import Pretrain, Scoring
from components.vlm.settings import VLM, BuiltInSettings, Text
from components.zeroshot.settings import AdaptiveSettings, Bank, Calibration, GeneratorSettings, Heads, Novelty
from orchestrator.experiment.presets import Preset
from orchestrator.experiment.tree import Node
from orchestrator.recipes.settings import AnyShot, Recipe

MAX_TRIALS = 10_000
Metric = Literal["hm", "miou_all", "miou_base", "miou_novel", "miou_few_shot", "miou_distilled", "miou_zero_shot"]


@dataclass(frozen=True, kw_only=True)
class StandIns:
    """Base classes that play the novel ones while the search tunes, so that it needs no label of a novel class."""

    few_shot: tuple[str, ...] = ()
    """Those that stand in for the few-shot classes."""
    zero_shot: tuple[str, ...] = ()
    """Those that stand in for the zero-shot classes."""


@dataclass(frozen=True, kw_only=True)
class Search:
    """What Ray Tune searches."""

    metric: Metric = "hm"
    """The score on `tune` that picks the best trial."""
    space: Node | None = None
    """For each setting: `grid` or `choice` with values, `uniform`, `loguniform` or `randint` with ends, or `auto`."""
    trials: Annotated[int, Range(at_least=1, at_most=MAX_TRIALS)] | None = None
    """The budget in trials, for each variant and over all invocations. With no budget, a whole grid, or else 100."""
    minutes: Positive | None = None
    """The budget in time, counted in the same way. No round starts after it."""
    seed: Whole | None = None
    """Fixes the search's draws. Without it, the experiment's seed does."""
    width: Count | None = None
    """Values of the dearest settings that a round starts together. By default 4, or with pruning `factor` squared."""
    prune: bool = False
    """Stop the worse fine-tunes at `finetune.rungs`, or else at 1 / `factor`² and 1 / `factor` of the epochs."""
    factor: Annotated[int, Range(at_least=2)] = 3
    """One in this many fine-tunes passes a rung."""
    stand_ins: StandIns | None = None
    """With `null`, the search scores the novel classes' true labels in the `tune` scenes."""


@dataclass(frozen=True, kw_only=True)
class Needs:
    """What one step takes, beside its `threads`."""

    gpus: Annotated[float, Range(at_least=0, at_most=1)] = 1.0
    """Where the run uses GPUs: a whole one, a fraction for steps that fit on one together, or 0 for the CPU."""
    loaders: Whole = 0
    """Further CPUs, which make a training's crops ahead of their turn. On a GPU, one thread does so even with 0."""

    def __post_init__(self) -> None:
        if 0 < self.gpus < 0.01:
            raise BadSetting("gpus", f"a fraction must be at least 0.01, got {self.gpus:g}")


@dataclass(frozen=True, kw_only=True)
class TrainingNeeds:
    """What one link of a long training takes."""

    gpus: NonNegative | None = None
    """As for `segmentor`, which is the default. Several share each batch under Ray Train, and must divide `groups`."""
    loaders: Whole | None = None
    """For each worker. By default as for `segmentor`."""
    workers: Count = 1
    """Processes that share each batch, with or without GPUs. Several `gpus` imply as many."""

    def __post_init__(self) -> None:
        if 0 < (gpus := self.gpus or 0) < 0.01 or (gpus > 1 and gpus % 1):
            raise BadSetting("gpus", f"must be a whole number, or a fraction from 0.01 to 1, got {gpus:g}")
        if self.workers > 1 and gpus not in (0, self.workers):
            raise BadSetting("gpus", f"{self.workers} workers take one GPU each, not {gpus:g} in all")


@dataclass(frozen=True, kw_only=True)
class Resources:
    """What a run takes from the cluster. None of it is in a key."""

    gpus: Whole | None = None
    """Most GPUs to use at once. By default all that the cluster has or can add. With 0, steps run on the CPU."""
    workers: Count | None = None
    """Most steps at once on the CPU. By default as many as the CPUs allow, up to 8 for each node."""
    autoscaling: bool = False
    """Wait for the cluster to add what it lacks, as when it starts with no GPU node. Otherwise that is refused."""
    vlm: Needs = Needs()
    """For the steps of the VLM actor."""
    generator: Needs = Needs()
    """For `generator` and `heads`."""
    segmentor: Needs = Needs()
    """For the steps of the segmentor actor."""
    pretrain: TrainingNeeds = TrainingNeeds()
    """For pre-training."""
    finetune: TrainingNeeds = TrainingNeeds()
    """For each fine-tune."""
    scenes_per_part: Count = 16
    """Fewest scenes that a further device is brought in for, when a step goes through them one by one."""
    idle_seconds: Positive = 60.0
    """How long a device that has no step is kept, before the cluster gets it back."""
    lease_seconds: Annotated[float, Range(at_least=1, at_most=3600)] = 30.0
    """How long other jobs wait for a step that this one was making when it died."""
    object_store_gib: Positive | None = None
    """Most arrays to keep in Ray's object store. By default half of its size. The rest is read from the store."""
    checkpoint_seconds: Positive = 300.0
    """Time between the checkpoints of a training step."""


@dataclass(frozen=True, kw_only=True)
class Mlflow:
    """Where in MLflow a run is recorded. None of it is in a key."""

    experiment: str | None = None
    """MLflow's experiment. By default `MLFLOW_EXPERIMENT_NAME`, or else `anyshot3d`."""

    def __post_init__(self) -> None:
        if self.experiment is not None and not (0 < len(self.experiment) <= 200 and self.experiment.isprintable()):
            raise BadSetting("experiment", "must be one line of 1 to 200 characters")


@dataclass(frozen=True, kw_only=True)
class Experiment:
    name: str = "experiment"
    """Names the run's folder and its MLflow run. By default, the file's name."""
    recipe: Recipe = AnyShot()
    """Which steps are run."""
    preset: Preset = "paper"
    """The papers' methods, or [the best that we have](best.md). It only changes defaults. A `folder` takes `best`."""
    seed: Whole = 0
    """Every random draw derives from it."""
    threads: Count = 1
    """CPU threads of each step on an actor. It can change the last bits of a result, so it is in the keys."""
    data: Dataset = ProceduralSettings()
    """The scenes, and their splits."""
    classes: Classes = Classes()
    """The classes, or the name of one of the dataset's benchmark splits."""
    erase: Annotated[float, Range(at_least=0, below=1)] = 0.0
    """A control: hide this share of the training scenes' base labels, in cubes of 1 m."""
    support: SupportSettings = SupportSettings()
    text: Text = Text()
    vlm: VLM | None = BuiltInSettings()
    """What the teacher asks. With `null`, the shots teach: by themselves, or through `labels.probe`."""
    labels: Labels = Labels()
    segmentor: Network = Network()
    pretrain: Pretrain = Pretrain()
    finetune: Finetune = Finetune()
    encode: Bank = Bank()
    generator: GeneratorSettings = GeneratorSettings()
    heads: Heads = Heads()
    calibration: Calibration = AdaptiveSettings()
    """How the two branches are combined."""
    novelty: Novelty | None = None
    """With `null`, the calibrated scores alone say what is of a zero-shot class."""
    scoring: Scoring = Scoring()
    search: Search | None = None
    """With `null`, the settings are run as they stand."""
    variants: Node | None = None
    """A comparison: names, each with the settings that it changes. Every one is scored on `test`."""
    support_seeds: tuple[Whole, ...] = ()
    """Runs each variant, or else the experiment, once for each of these values of `support.seed`."""
    seeds: tuple[Whole, ...] = ()
    """The same for `seed`, which trains everything again. With both, every pair is run."""
    only: tuple[str, ...] = ()
    """The variants to run. By default all."""
    reference: str | None = None
    """The variant that the others are measured against. By default the first."""
    resources: Resources = Resources()
    mlflow: Mlflow = Mlflow()

    def __post_init__(self) -> None:
        for field in ("support_seeds", "seeds"):
            if len(set(getattr(self, field))) < len(getattr(self, field)):
                raise BadSetting(field, "a repeated seed would make the spread look smaller than it is")
        if not re.fullmatch(r"\w[\w .+=,()-]{0,99}", unicodedata.normalize("NFC", self.name)):
            raise BadSetting("name", f"{self.name!r} cannot name a folder. Use up to 100 letters, digits and _ . + -")
