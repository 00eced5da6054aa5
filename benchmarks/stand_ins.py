"""The main recipe's graph, with steps that only wait and write a few bytes. It measures the engine and nothing else."""

from dataclasses import dataclass, replace
from typing import Any

from orchestrator.experiment.settings import Experiment
from orchestrator.graph.step import Actor, Output, Step
from orchestrator.recipes.pipeline import Pipeline
from orchestrator.recipes.settings import Recipe
from orchestrator.recipes.sources import Sources
from orchestrator.recipes.steps import OPTIONAL_SECTIONS, Steps

# As shares of a fine-tune, in the proportions that docs/cluster.md estimates for ScanNet200 with imported networks.
SHARES = {"finetune": 1, "features": 0.1, "labels": 0.1, "encode": 0.1, "generator": 0.06, "heads": 0.06, "test": 0.03}
OTHERS = 0.002


@dataclass(frozen=True, kw_only=True)
class Timed(Recipe):
    code = "benchmarks.stand_ins:recipe"

    finetune_seconds: float = 0.0
    """Each step takes its share of this, and up to 30% more or less."""
    one_kind: bool = False
    """Put all steps on the segmentor actor, for a machine that cannot hold three processes for each of many GPUs."""


class _Steps(Steps):
    def step(
        self, name: str, actor: Actor, settings: dict[str, Any], inputs: dict[str, Output] | None = None, **more: Any
    ) -> Step:
        timed = self.experiment.recipe
        assert isinstance(timed, Timed)
        seconds = timed.finetune_seconds * SHARES.get(name, OTHERS)
        own = {"seconds": seconds, "count": more.get("scenes", 0)}
        actor = "segmentor" if timed.one_kind and actor != "task" else actor
        return super().step(name, actor, settings | own, inputs, **more | {"function": "benchmarks.waiting:wait"})


def recipe(_: Timed, experiment: Experiment, sources: Sources) -> Pipeline:
    steps = _Steps(experiment, experiment.classes, sources)
    return replace(steps.pipeline(steps.evaluate, OPTIONAL_SECTIONS), exhibits=tuple)
