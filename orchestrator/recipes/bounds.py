"""What few-shot methods are measured between: the VLM alone, the shots alone, and every label."""

from dataclasses import replace

from components.fewshot.settings import Labels
from components.settings import BadSetting
from orchestrator.experiment.settings import Experiment
from orchestrator.graph.step import Step
from orchestrator.recipes.methods import distilling, few_shot_steps
from orchestrator.recipes.pipeline import Pipeline
from orchestrator.recipes.settings import Recipe
from orchestrator.recipes.sources import Sources
from orchestrator.recipes.steps import Steps


def vlm_alone(_: Recipe, experiment: Experiment, sources: Sources) -> Pipeline:
    classes = replace(distilling(experiment), zero_shot=())
    if not (classes.few_shot or classes.distilled):
        raise BadSetting("classes.few_shot", "the recipe vlm_alone needs at least one few-shot or distilled class")
    steps = Steps(experiment, classes, sources)
    vlm = steps.vlm

    def evaluate(name: str, scenes: Step) -> Step:
        settings = {"vlm": vlm.settings, "classes": steps.classes, "scoring": experiment.scoring}
        inputs = {"weights": vlm.weights, "features": vlm.features(scenes), "text": vlm.text, "truth": scenes["truth"]}
        return steps.step(name, "vlm", settings, inputs, function="orchestrator.steps.vlm_alone:run", cost=scenes.cost)

    return steps.pipeline(evaluate, used=("vlm", "text"))


def support_only(_: Recipe, experiment: Experiment, sources: Sources) -> Pipeline:
    steps = few_shot_steps(_untaught(experiment), sources)
    return steps.pipeline(steps.evaluate, used=("support", "finetune"))


def fully_supervised(_: Recipe, experiment: Experiment, sources: Sources) -> Pipeline:
    steps = replace(few_shot_steps(_untaught(experiment), sources), reads_truth=True)
    notice = "fully_supervised is an upper bound: it trains on the true labels of the few-shot classes."
    return steps.pipeline(steps.evaluate, used=("finetune",)).with_notices(notice)


def _untaught(experiment: Experiment) -> Experiment:
    return replace(experiment, vlm=None, labels=Labels(), finetune=replace(experiment.finetune, mix=None))
