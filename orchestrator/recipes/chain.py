"""A long training, as a chain of stored links."""

from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from components.training.settings import SceneTraining
from orchestrator.graph.series import STATE
from orchestrator.graph.step import Link, Output, Step

if TYPE_CHECKING:
    from orchestrator.recipes.steps import Steps


def chain(
    steps: Steps, name: str, training: SceneTraining, settings: dict[str, Any], inputs: dict[str, Output], **more: Any
) -> dict[int, Step]:
    """Return the links by the epoch at which each ends. Each starts from the state that the one before it left."""
    settings = settings | {"segmentor": steps.experiment.segmentor, "seed": steps.experiment.seed}
    ends, links = sorted({*training.rungs, training.epochs}), {}
    # A constant schedule has no horizon, so a longer training can go on from the same links.
    endless = training.optimiser.schedule == "constant"
    cuts = ("end", f"{name}.epochs") if endless else ("end",)
    for start, end in pairwise([0, *ends]):
        own = {name: replace(training, epochs=end if endless else training.epochs, rungs=()), "end": end}
        detail = f"to epoch {end}" if len(ends) > 1 else ""
        cost, link = (end - start) * steps.train.cost, Link(start, end, cuts)
        links[end] = steps.step(name, "segmentor", settings | own, inputs, detail=detail, cost=cost, link=link, **more)
        inputs = inputs | {STATE: links[end][STATE]}
    return links
