"""The step that gives the shots."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from components.data.pointcept import PointceptFolder
from components.data.settings import Folders, SupportSettings
from components.data.support_lists import find_list, list_name, listed_shots
from components.settings import BadSetting
from orchestrator.graph.step import Step
from orchestrator.recipes.sources import MISSING, Source

if TYPE_CHECKING:
    from orchestrator.recipes.steps import Steps


def support_step(steps: Steps) -> Step:
    data, support = steps.experiment.data, steps.experiment.support
    # What the examples hold reaches the key through an input.
    support = replace(support, examples=(), seed=steps.experiment.seed if support.seed is None else support.seed)
    settings: dict[str, Any] = {"support": support, "classes": replace(steps.classes, distilled=(), zero_shot=())}
    inputs = {"truth": steps.train["truth"]}
    if steps.examples:
        inputs |= {"examples": steps.taught["shots"]}
    if not support.lists:
        if (
            len(steps.examples) < len(steps.classes.few_shot)
            and 0 < (scenes := steps.sources.scenes(data, "train").scenes) < support.shots
        ):
            raise BadSetting("support.shots", f"{support.shots} shots need as many training scenes; there are {scenes}")
        return steps.step("support", "task", settings | {"place": data.place}, inputs)
    if not isinstance(data, Folders):
        raise BadSetting("support.lists", "this dataset has no support lists. Set it to false to draw the shots")
    own, digest = _from_list(steps, PointceptFolder(data), support)
    function = "orchestrator.steps.support:from_list"
    return steps.step("support", "task", settings | own, inputs, function=function, sources={"support list": digest})


def _from_list(steps: Steps, reader: PointceptFolder, support: SupportSettings) -> tuple[dict[str, Any], str]:
    """Return the step's own settings, and the digest of the list, which is checked before anything runs."""
    data, wanted = reader.settings, steps.classes.few_shot
    assert support.seed is not None
    name = (data.list_prefix, support.shots, support.seed)
    # A fault in the root or in the training split is reported with the scenes.
    if data.root is None or not data.root.is_dir():
        return {"path": Path(list_name(*name)), "stored": data.classes}, MISSING

    def find() -> Source:
        path = find_list(reader.root, *name)
        with suppress(BadSetting):
            listed_shots(path, reader.stored_classes, wanted, support.shots, reader.names("train"))
        return Source(steps.sources.digests.of([path]))

    digest = steps.sources.once((data, name, wanted), "support.lists", find).digest
    stored = data.classes if digest == MISSING else reader.stored_classes
    return {"path": reader.root / list_name(*name), "stored": stored}, digest
