"""The teachers, each with the steps that give its pseudo-labels, train on them and audit them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, override

from components.settings import BadSetting
from orchestrator.graph.step import Actor, Output, Step

if TYPE_CHECKING:
    from orchestrator.recipes.steps import Steps

PROBE_COST = 8
"""The probe teacher's work on a scene, measured in training crops."""


def teacher_of(steps: Steps) -> TeacherSteps | None:
    labels = steps.experiment.labels
    if not (steps.new and (steps.experiment.vlm or labels.probe)):
        return None
    return Probe(steps) if labels.probe else {"cached": Cached, "online": Online}[labels.teacher](steps)


@dataclass
class TeacherSteps(ABC):
    steps: Steps
    unread: ClassVar[tuple[str, ...]] = ()
    """The settings under `labels` that are another teacher's."""

    @property
    @abstractmethod
    def labels(self) -> Output:
        """Its labels of the clean, whole training scenes."""

    @abstractmethod
    def audit(self) -> Step:
        """Return the step that holds its labels against the truth."""

    def finetuning(self) -> tuple[str, dict[str, Any], dict[str, Output]]:
        """Return the function of a fine-tune that it teaches, and the settings and inputs that it adds."""
        return "orchestrator.steps.finetune:run", {}, {"pseudo": self.labels}

    def observers(self) -> dict[str, Step]:
        return {}

    def _audit(self, function: str, actor: Actor, settings: dict[str, Any], inputs: dict[str, Output]) -> Step:
        steps, train = self.steps, self.steps.taught
        settings = settings | {"num_base": len(steps.classes.base)}
        inputs = inputs | {"points": train["points"], "given": train["labels"], "truth": train["truth"]}
        function = f"orchestrator.steps.show_labels:{function}"
        return steps.step("show_labels", actor, settings, inputs, function=function, cost=train.cost)

    @property
    def _seen_by_vlm(self) -> dict[str, Output]:
        vlm = self.steps.vlm
        return {"weights": vlm.weights, "features": vlm.features(self.steps.taught), "text": vlm.text}


class Cached(TeacherSteps):
    """GFS-VL's selection and infilling, on the VLM's stored features."""

    @cached_property
    @override
    def labels(self) -> Output:
        steps = self.steps
        labels = replace(steps.experiment.labels, distil=False)
        return self._from_features("labels", "run", steps.train.scenes + steps.num_examples, labels=labels)["labels"]

    @override
    def audit(self) -> Step:
        settings = {"vlm": self.steps.vlm.settings}
        return self._audit("cached", "vlm", settings, self._seen_by_vlm | {"pseudo": self.labels})

    @override
    def observers(self) -> dict[str, Step]:
        return dict.fromkeys(("labels.tau", "labels.delta"), self._from_features("ranges", "ranges", 0))

    def _from_features(self, name: str, function: str, spread: int, **settings: Any) -> Step:
        steps, function = self.steps, f"orchestrator.steps.labels:{function}"
        settings, inputs = {"vlm": steps.vlm.settings} | settings, self._seen_by_vlm | steps.given
        return steps.step(name, "vlm", settings, inputs, function=function, cost=steps.train.cost, scenes=spread)


class Online(Cached):
    """The same on every crop of a fine-tune. The steps after that read the labels of the whole scenes."""

    @override
    def finetuning(self) -> tuple[str, dict[str, Any], dict[str, Output]]:
        vlm = self.steps.vlm
        if not vlm.online:
            raise BadSetting("labels.teacher", "features that were computed elsewhere can only teach as `cached`")
        return "orchestrator.steps.finetune_online:run", self._settings, {"vlm_weights": vlm.weights, "text": vlm.text}

    @override
    def audit(self) -> Step:
        vlm = self.steps.vlm
        inputs = {"weights": vlm.weights, "text": vlm.text, "support": self.steps.support["shots"]}
        return self._audit("online", "vlm", self._settings, inputs)

    @property
    def _settings(self) -> dict[str, Any]:
        return {"vlm": self.steps.vlm.settings, "labels": self.steps.experiment.labels}


class Probe(TeacherSteps):
    """That of `preset: best`, with a VLM or without."""

    unread = ("labels.tau", "labels.delta", "labels.teacher", "labels.selector", "labels.infiller")

    @cached_property
    @override
    def labels(self) -> Output:
        steps, experiment = self.steps, self.steps.experiment
        settings: dict[str, Any] = {"segmentor": experiment.segmentor, "probe": experiment.labels.probe}
        settings |= {"num_classes": len(steps.seen), "seed": experiment.seed}
        inputs = {"base": steps.pretrain["weights"], "points": steps.taught["points"]} | steps.given
        if experiment.vlm:
            settings, inputs = settings | {"vlm": steps.vlm.settings}, inputs | self._seen_by_vlm
        function, cost = "orchestrator.steps.probe_labels:run", PROBE_COST * steps.train.cost
        return steps.step("labels", "segmentor", settings, inputs, function=function, cost=cost)["labels"]

    @override
    def audit(self) -> Step:
        return self._audit("probe", "segmentor", {"num_classes": len(self.steps.seen)}, {"pseudo": self.labels})
