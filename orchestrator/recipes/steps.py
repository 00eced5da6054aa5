"""The steps that recipes are made of, each wired to its inputs."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

from components.data.classes import class_names
from components.data.settings import Classes, FolderSettings, Split
from components.settings import BadSetting
from components.zeroshot.settings import AdaptiveSettings
from orchestrator.experiment.settings import Experiment
from orchestrator.graph.step import Actor, Output, Step
from orchestrator.recipes.chain import chain
from orchestrator.recipes.checkpoints import imported_segmentor
from orchestrator.recipes.embeddings import class_embeddings
from orchestrator.recipes.exhibits import exhibits
from orchestrator.recipes.folder_steps import check_inputs, examples_step, point_fields
from orchestrator.recipes.own_files import own_files
from orchestrator.recipes.pipeline import Pipeline
from orchestrator.recipes.refit import asks_for_tune
from orchestrator.recipes.sources import MISSING, Sources
from orchestrator.recipes.support_step import support_step
from orchestrator.recipes.teachers import TeacherSteps, teacher_of
from orchestrator.recipes.vlm_steps import VLMSteps, vlm_steps

# A step of the generator or of the heads, measured in training crops.
SMALL_STEP_COST = 0.3
ZERO_SHOT_SECTIONS = ("encode", "generator", "heads", "calibration", "novelty")
OPTIONAL_SECTIONS = ("support", "text", "vlm", "labels", "finetune", *ZERO_SHOT_SECTIONS)


@dataclass
class Steps:
    experiment: Experiment
    classes: Classes
    sources: Sources
    reads_truth: bool = False
    """Whether training sees the hidden labels, which only a declared upper bound may."""
    inductive: bool = False
    """Whether the points of the zero-shot classes are taken out of the training scenes, and not only unlabelled."""
    normals: Literal["stored", "estimated"] = "stored"
    """Stored normals were computed with every point, so where some are taken out they must be estimated again."""

    def __post_init__(self) -> None:
        # Looked for first, so that a dataset that is not there is the first thing reported.
        self.sources.scenes(self.experiment.data, "train")
        if "colour" in self.experiment.segmentor.inputs and not self.experiment.data.has_colour:
            raise BadSetting("segmentor.inputs", "this dataset has no colour. Use others, such as [one, height]")
        check_inputs(self)

    def pipeline(self, evaluate: Callable[[str, Step], Step], used: Collection[str]) -> Pipeline:
        """`evaluate` makes the step that scores some scenes, and `used` names the optional sections that are read."""
        score = evaluate("score", self.tune) if self.tune else None
        unused = tuple(section for section in OPTIONAL_SECTIONS if section not in used)
        teacher = self.teacher if "labels" in used else None
        unused += teacher.unread if teacher else ()
        vlm = self.vlm.description if "vlm" in used else None
        pipeline = Pipeline(self.classes, score, evaluate("test", self.test), self.tune, self.test, unused, vlm)
        pipeline = replace(
            pipeline,
            exhibits=partial(exhibits, self, used, pipeline.test),
            rungs=self.rungs if "finetune" in used else dict,
            observers=teacher.observers if teacher else dict,
        )
        if self.inductive and self.experiment.pretrain.checkpoint:
            return pipeline.with_notices("The imported encoder may have been trained on unseen classes' points.")
        return pipeline

    def scenes(self, split: Split) -> Step:
        data = self.experiment.data
        # The VLM's scenes do not depend on the class split, so one VLM serves every recipe.
        known, visible = (data.classes, data.classes) if split == "vlm" else (self.names, self.classes.base)
        settings: dict[str, Any] = {"data": data, "split": split, "classes": known, "visible": visible}
        settings["removed"] = self.classes.zero_shot if self.inductive and split == "train" else ()
        settings |= {"erase": self.experiment.erase} if self.experiment.erase and split == "train" else {}
        # Estimating normals is slow, so it is left out when neither the segmentor nor a VLM could read them.
        read = "normal" in self.experiment.segmentor.inputs or self.new
        settings["normals"] = self.normals if read else "none"
        source = self.sources.scenes(data, split)
        more: dict[str, Any] = {"sources": {split: source.digest}, "detail": split}
        if isinstance(data, FolderSettings):
            settings |= point_fields(self) | {"names": source.names}
            more["function"] = "orchestrator.steps.folder_scenes:run"
        return self.per_scene(source.scenes, "scenes", "task", settings, **more)

    @property
    def names(self) -> tuple[str, ...]:
        return class_names(self.classes)

    @property
    def seen(self) -> tuple[str, ...]:
        return self.classes.base + self.new

    @property
    def new(self) -> tuple[str, ...]:
        """The classes that fine-tuning adds."""
        return self.classes.few_shot + self.classes.distilled

    @cached_property
    def train(self) -> Step:
        return self.scenes("train")

    @cached_property
    def taught(self) -> Step:
        """The scenes that shots are in: those of `train`, and after them any example files."""
        return examples_step(self) if self.examples else self.train

    @property
    def examples(self) -> dict[str, tuple[Path, ...]]:
        """The files of each few-shot class that has some."""
        given = () if self.reads_truth else self.experiment.support.examples
        return {name: files for name, files in given if name in self.classes.few_shot}

    @property
    def num_examples(self) -> int:
        return sum(map(len, self.examples.values()))

    @cached_property
    def tune(self) -> Step | None:
        data = self.experiment.data
        source = self.sources.scenes(data, "tune")
        # Until the data is there, its settings say whether it will have such scenes.
        expected = source.digest == MISSING and asks_for_tune(data)
        return self.scenes("tune") if source.scenes or expected else None

    @cached_property
    def test(self) -> Step:
        return self.scenes("test")

    @cached_property
    def support(self) -> Step:
        return support_step(self)

    @cached_property
    def class_embeddings(self) -> Step:
        return class_embeddings(self)

    @cached_property
    def vlm(self) -> VLMSteps:
        return vlm_steps(self)

    @cached_property
    def teacher(self) -> TeacherSteps | None:
        return teacher_of(self)

    @cached_property
    def pretrain(self) -> Step:
        if checkpoint := self.experiment.pretrain.checkpoint:
            return imported_segmentor(self, checkpoint)
        return self.pretrained_on(self.train["labels"], len(self.classes.base))

    def pretrained_on(self, labels: Output, num_classes: int) -> Step:
        training, inputs = self.experiment.pretrain, {"points": self.train["points"], "given": labels}
        return chain(self, "pretrain", training, {"num_base": num_classes}, inputs)[training.epochs]

    @property
    def finetune(self) -> Step:
        return self.finetune_links[self.experiment.finetune.epochs]

    @cached_property
    def finetune_links(self) -> dict[int, Step]:
        experiment, settings = self.experiment, {"num_new": len(self.new), "num_examples": self.num_examples}
        inputs = {"base": self.pretrain["weights"], "points": self.taught["points"]} | self.given
        if self.teacher is None:
            return chain(self, "finetune", experiment.finetune, settings, inputs)
        function, own, read = self.teacher.finetuning()
        return chain(self, "finetune", experiment.finetune, settings | own, inputs | read, function=function)

    def rungs(self) -> dict[int, Step]:
        # The segmentor knows no zero-shot class, so their points count for nothing here.
        own = replace(self, classes=replace(self.classes, zero_shot=()))
        links = {epoch: self.finetune_links[epoch] for epoch in self.experiment.finetune.rungs}
        return {epoch: own.with_own_heads("rung", own.scenes("tune"), link["weights"]) for epoch, link in links.items()}

    @property
    def segmentor(self) -> Output:
        return (self.finetune if self.new else self.pretrain)["weights"]

    @cached_property
    def encode(self) -> Step:
        return self.encoded_by(self.segmentor)

    def encoded_by(self, weights: Output) -> Step:
        experiment = self.experiment
        settings = {"segmentor": experiment.segmentor, "encode": experiment.encode, "seed": experiment.seed}
        inputs = {"weights": weights, "points": self.taught["points"]}
        inputs |= {"tune_points": self.tune["points"]} if self.tune else {}
        scenes = self.train.scenes + self.num_examples + (self.tune.scenes if self.tune else 0)
        return self.per_scene(scenes, "encode", "segmentor", settings, inputs | self.given | self._pseudo)

    @cached_property
    def heads(self) -> Step:
        experiment = self.experiment
        settings = {"generator": experiment.generator, "num_seen": len(self.seen), "seed": experiment.seed}
        inputs = {"bank": self.encode["bank"], "text": self.class_embeddings["text"]}
        cost = SMALL_STEP_COST * experiment.generator.steps
        generator = self.step("generator", "generator", settings, inputs, cost=cost)
        inputs = inputs | {"weights": generator["weights"]}
        inputs |= {"tune_features": self.encode["tune_features"]} if self.tune else {}
        cost = SMALL_STEP_COST * experiment.heads.steps
        return self.step("heads", "generator", settings | {"heads": experiment.heads}, inputs, cost=cost)

    @cached_property
    def novelty(self) -> Step:
        experiment = self.experiment
        settings = {"segmentor": experiment.segmentor, "novelty": experiment.novelty, "seed": experiment.seed}
        inputs = {"weights": self.segmentor, "points": self.taught["points"]} | self.given | self._pseudo
        return self.step("novelty", "segmentor", settings, inputs, cost=self.train.cost)

    def evaluate(self, name: str, scenes: Step) -> Step:
        """Scores the finished model: from stored votes where there are some, and otherwise through `predict`."""
        if not self.classes.zero_shot:
            return self.with_own_heads(name, scenes)
        experiment, calibration = self.experiment, self.experiment.calibration
        # A user's subclass may name other code, which the stored crossings know nothing of.
        predicts = name != "score" or experiment.scoring.passes != "one" or experiment.novelty
        if predicts or type(calibration) is not AdaptiveSettings:
            parts = {"weights": self.segmentor, "branches": self.heads["weights"]}
            parts |= {"novelty": self.novelty["weights"]} if experiment.novelty else {}
            return self._predict(name, scenes, {"heads": experiment.heads, "calibration": calibration}, parts)
        inputs = {"votes": self.heads["votes"], "voxels": self.encode["tune_voxels"], "truth": scenes["truth"]}
        contest = self.step("contest", "task", {"confidence": calibration.confidence}, inputs)
        settings = {"calibration": calibration, "classes": self.classes, "scoring": experiment.scoring}
        return self.step("score", "task", settings, {"crossings": contest["crossings"]})

    def with_own_heads(self, name: str, scenes: Step, weights: Output | None = None) -> Step:
        """Scores a segmentor as it was trained."""
        return self._predict(name, scenes, {}, {"weights": weights or self.segmentor})

    def _predict(self, name: str, scenes: Step, settings: dict[str, Any], inputs: dict[str, Output]) -> Step:
        experiment = self.experiment
        settings = settings | {
            "segmentor": experiment.segmentor,
            "classes": self.classes,
            "scoring": experiment.scoring,
        }
        inputs = inputs | {"points": scenes["points"], "truth": scenes["truth"]}
        function = "orchestrator.steps.evaluate:run"
        return self.per_scene(scenes.scenes, name, "segmentor", settings, inputs, function=function)

    @property
    def given(self) -> dict[str, Output]:
        if self.reads_truth:
            return {"given": self.train["truth"]}
        return {"given": self.taught["labels"]} | ({"support": self.support["shots"]} if self.classes.few_shot else {})

    @property
    def _pseudo(self) -> dict[str, Output]:
        return {"pseudo": self.teacher.labels} if self.teacher else {}

    def per_scene(self, scenes: int, *args: Any, **more: Any) -> Step:
        """Return a step that does the same to each of some scenes, and so can be spread over devices."""
        return self.step(*args, cost=scenes, scenes=scenes, **more)

    def step(
        self, name: str, actor: Actor, settings: dict[str, Any], inputs: dict[str, Output] | None = None, **more: Any
    ) -> Step:
        threads = 1 if actor == "task" else self.experiment.threads
        function = more.pop("function", f"orchestrator.steps.{name}:run")
        sources = more.pop("sources", {}) | own_files(settings, self.sources)
        step = Step(name, function, actor, settings, inputs or {}, sources, threads, **more)
        return self.sources.steps.setdefault(step.id, step)
