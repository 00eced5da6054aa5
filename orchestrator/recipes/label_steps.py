"""The steps that give the pseudo-labels."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from orchestrator.graph.step import Output, Step

if TYPE_CHECKING:
    from orchestrator.recipes.steps import Steps

GFS_VL_LABELS = ("labels.tau", "labels.delta", "labels.teacher", "labels.selector", "labels.infiller")
"""The settings that the probe teacher does not read."""
PROBE_COST = 8
"""Its work on a scene, measured in training crops."""


def labels_step(steps: Steps) -> Step:
    if steps.probes:
        return _probed(steps)
    labels = replace(steps.experiment.labels, distil=False)
    return _from_features(steps, "labels", "run", steps.train.scenes + steps.num_examples, labels=labels)


def observers(steps: Steps) -> dict[str, Step]:
    return dict.fromkeys(("labels.tau", "labels.delta"), _from_features(steps, "ranges", "ranges", 0))


def _probed(steps: Steps) -> Step:
    experiment = steps.experiment
    settings: dict[str, Any] = {"segmentor": experiment.segmentor, "probe": experiment.labels.probe}
    settings |= {"num_classes": len(steps.seen), "seed": experiment.seed}
    inputs = {"base": steps.pretrain["weights"], "points": steps.taught["points"]} | steps.given
    if experiment.vlm:
        settings, inputs = settings | {"vlm": steps.vlm.settings}, inputs | _seen_by_vlm(steps)
    function = "orchestrator.steps.probe_labels:run"
    return steps.step("labels", "segmentor", settings, inputs, function=function, cost=PROBE_COST * steps.train.cost)


def _from_features(steps: Steps, name: str, function: str, spread: int, **settings: Any) -> Step:
    settings, inputs = {"vlm": steps.vlm.settings} | settings, _seen_by_vlm(steps) | steps.given
    function = f"orchestrator.steps.labels:{function}"
    return steps.step(name, "vlm", settings, inputs, function=function, cost=steps.train.cost, scenes=spread)


def _seen_by_vlm(steps: Steps) -> dict[str, Output]:
    return {"weights": steps.vlm.weights, "features": steps.vlm.features(steps.taught), "text": steps.vlm.text}
