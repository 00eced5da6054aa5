"""The steps whose results only the report and `export` read. They run for tested trials, and no step reads them."""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from components.data.codes import codes_of
from components.data.settings import Folders
from orchestrator.graph.step import Output, Step

if TYPE_CHECKING:
    from orchestrator.recipes.steps import Steps

EXPORTABLE = "orchestrator.steps.evaluate:run"
"""What this function tests is a `Model`."""


def exhibits(steps: Steps, used: Collection[str], test: Step) -> tuple[Step, ...]:
    """`used` names the optional sections that the recipe reads."""
    shown = [steps.step("show_scenes", "task", {}, {name: steps.test[name] for name in ("points", "truth")})]
    if "labels" in used and steps.teacher:
        shown.append(steps.teacher.audit())
    if "finetune" in used and (mix := steps.experiment.finetune.mix):
        settings = {"mix": mix, "seed": steps.experiment.seed, "num_examples": steps.num_examples}
        # On the actor that has imported the mixes already.
        shown.append(steps.step("show_mix", "segmentor", settings, {"points": steps.taught["points"]} | steps.given))
    if test.function == EXPORTABLE:
        shown.append(_bank(steps, test.inputs["weights"]))
    return tuple(shown)


def _bank(steps: Steps, weights: Output) -> Step:
    experiment, data, train = steps.experiment, steps.experiment.data, steps.train
    settings = {"segmentor": experiment.segmentor, "num_base": len(steps.classes.base), "seed": experiment.seed}
    inputs = {"weights": weights, "points": train["points"], "given": train["labels"]}
    field = Path(data.label_file).stem if isinstance(data, Folders) else getattr(data, "label_field", None)
    return steps.step("bank", "segmentor", settings | {"codes": codes_of(data), "label_field": field}, inputs)
