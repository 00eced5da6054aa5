"""The graphs of the baselines. Only the last steps read the support, so every support set shares the others."""

from typing import Any

from orchestrator.experiment.settings import Experiment
from orchestrator.graph.step import Output, Step
from orchestrator.recipes.baselines.settings import AttMptiRecipe, CaplRecipe, CoSegRecipe, GwRecipe, PifsRecipe
from orchestrator.recipes.methods import few_shot_steps
from orchestrator.recipes.pipeline import Pipeline
from orchestrator.recipes.sources import Sources


class Method:
    """Makes the steps of one baseline, from the functions of its module in `orchestrator.steps.baselines`."""

    def __init__(self, name: str, experiment: Experiment, sources: Sources) -> None:
        self.name, self.experiment = name, experiment
        self.steps = few_shot_steps(experiment, sources)
        self.scenes = self.steps.train.cost
        self.labelled = {"points": self.steps.train["points"], "given": self.steps.train["labels"]}
        self.seeded = {"num_base": len(experiment.classes.base), "seed": experiment.seed}

    def step(
        self, function: str, settings: dict[str, Any], inputs: dict[str, Output], cost: float, name: str = ""
    ) -> Step:
        settings = {"segmentor": self.experiment.segmentor} | settings
        code = f"orchestrator.steps.baselines.{self.name}:{function}"
        return self.steps.step(
            name or f"{self.name}_{function}", "segmentor", settings, inputs, function=code, cost=cost
        )

    def from_base(self, function: str, settings: dict[str, Any], cost: float, **more: Output) -> Step:
        """Return a step that starts from the base segmentor, and reads the base labels."""
        inputs = {"base": self.steps.pretrain["weights"]} | self.labelled | more
        return self.step(function, settings | self.seeded, inputs, cost)

    def on_shots(self, function: str, settings: dict[str, Any], weights: Output, crops: int = 0) -> Step:
        inputs = {"weights": weights, "points": self.steps.taught["points"], "support": self.steps.support["shots"]}
        shots = self.experiment.support.shots * len(self.experiment.classes.few_shot)
        return self.step(function, settings, inputs, shots + crops)

    def pipeline(self, settings: dict[str, Any], **inputs: Output) -> Pipeline:
        settings = settings | {"classes": self.steps.classes, "scoring": self.experiment.scoring}

        def evaluate(name: str, scenes: Step) -> Step:
            scored = {"points": scenes["points"], "truth": scenes["truth"]}
            return self.step("evaluate", settings, inputs | scored, scenes.cost, name)

        return self.steps.pipeline(evaluate, used=("support",))


def attmpti(recipe: AttMptiRecipe, experiment: Experiment, sources: Sources) -> Pipeline:
    method, graph, episodes = Method("attmpti", experiment, sources), {"graph": recipe.graph}, recipe.episodes
    crops = 2 * (episodes.shots + 1) * episodes.steps
    weights = method.from_base("train", graph | {"episodes": episodes}, crops)["weights"]
    settings = graph | {"base_points": recipe.base_points} | method.seeded
    base = method.step("base", settings, {"weights": weights} | method.labelled, method.scenes)
    novel = method.on_shots("shots", graph, weights)
    return method.pipeline(graph, weights=weights, base=base["prototypes"], novel=novel["prototypes"])


def pifs(recipe: PifsRecipe, experiment: Experiment, sources: Sources) -> Pipeline:
    method, tuning = Method("pifs", experiment, sources), recipe.tuning
    base = method.from_base("train", {"training": recipe.training}, recipe.training.epochs * method.scenes)
    settings = {"tuning": tuning, "seed": experiment.seed}
    tuned = method.on_shots("tune", settings, base["weights"], tuning.steps * tuning.batch_size)
    return method.pipeline({}, weights=tuned["weights"])


def capl(recipe: CaplRecipe, experiment: Experiment, sources: Sources) -> Pipeline:
    method = Method("capl", experiment, sources)
    crops = recipe.training.epochs * method.scenes
    weights = method.from_base("train", {"training": recipe.training}, crops)["weights"]
    return method.pipeline({}, weights=weights, novel=method.on_shots("shots", {}, weights)["novel"])


def gw(recipe: GwRecipe, experiment: Experiment, sources: Sources) -> Pipeline:
    method = Method("gw", experiment, sources)
    words = method.from_base("words", {"words": recipe.words}, method.scenes)["words"]
    crops = recipe.training.epochs * method.scenes
    weights = method.from_base("train", {"training": recipe.training}, crops, words=words)["weights"]
    counts = method.step("counts", {}, {"weights": weights} | method.labelled, method.scenes)["counts"]
    novel = method.on_shots("shots", {}, weights)["novel"]
    return method.pipeline({"sets": recipe.sets}, weights=weights, counts=counts, novel=novel)


def coseg(recipe: CoSegRecipe, experiment: Experiment, sources: Sources) -> Pipeline:
    method, head, episodes = Method("coseg", experiment, sources), {"head": recipe.head}, recipe.episodes
    weights = method.from_base("train", head | {"episodes": episodes}, (episodes.shots + 1) * episodes.steps)["weights"]
    novel = method.on_shots("shots", head, weights)["novel"]
    return method.pipeline(head | {"threshold": recipe.threshold}, weights=weights, novel=novel)
