"""The steps that give a VLM, its class embeddings and its features."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from components.errors import BadInput
from components.settings import BadSetting
from components.vlm.settings import VLM, BuiltInSettings, OpenSceneSettings, RegionPLCSettings, StoredSettings, Text
from components.vlm.ties import TIES
from orchestrator.graph.plain import choice_name
from orchestrator.graph.step import Actor, Output, Step
from orchestrator.recipes.checkpoints import checkpoint_source

if TYPE_CHECKING:
    from orchestrator.recipes.steps import Steps

SEEN = "the VLM's prompts"


@dataclass(frozen=True)
class VLMSteps:
    settings: VLM
    weights: Output
    """With `settings`, what `resident_vlm` loads."""
    text: Output
    """Embeddings of every class but the zero-shot ones, with which the VLM is never prompted."""
    features: Callable[[Step], Output]
    """Its features of the points of a `scenes` step."""
    online: bool
    """Whether it can be run on any crop, and not only looked up."""
    description: str
    """Which VLM it is, and what it was trained on."""


def encoded_text(steps: Steps, names: tuple[str, ...], detail: str) -> Step:
    text = steps.experiment.text
    settings = {"encoder": text.encoder, "prompt": text.prompt, "names": names}
    return steps.step("text", "vlm", settings, sources=steps.sources.text_encoder(text.encoder), detail=detail)


def vlm_steps(steps: Steps) -> VLMSteps:
    vlm = steps.experiment.vlm
    if vlm is None:
        raise BadSetting("vlm", "this recipe needs a VLM")
    if isinstance(vlm, BuiltInSettings):
        return _built_in(steps, vlm)
    if isinstance(vlm, RegionPLCSettings | OpenSceneSettings):
        return _released(steps, vlm)
    if isinstance(vlm, StoredSettings):
        return _stored(steps, vlm)
    return _users_own(steps, vlm)


def _built_in(steps: Steps, vlm: BuiltInSettings) -> VLMSteps:
    experiment, scenes = steps.experiment, steps.scenes("vlm")
    vlm = replace(vlm, training=replace(vlm.training, rungs=()))
    vocabulary = encoded_text(steps, experiment.data.classes, "the VLM's classes")
    inputs = {"points": scenes["points"], "labels": scenes["labels"], "text": vocabulary["text"]}
    cost = vlm.training.epochs * scenes.cost
    weights = steps.step("vlm", "vlm", {"vlm": vlm, "seed": experiment.seed}, inputs, cost=cost)["weights"]
    description = (
        f"the built-in VLM, trained on all the dataset's classes in {scenes.cost} scenes that nothing else uses"
    )
    return _runnable(steps, vlm, weights, encoded_text(steps, steps.seen, SEEN)["text"], description)


def _released(steps: Steps, vlm: RegionPLCSettings | OpenSceneSettings) -> VLMSteps:
    tie, checkpoint = TIES[vlm.kind, vlm.variant], vlm.checkpoint
    _refuse_idle_text(steps, f"{vlm.kind} is tied to {tie.encoder} and to its own prompts (vlm.clip says where it is)")
    encoder = vlm.clip or tie.encoder
    settings, sources = {"encoder": encoder, "tie": tie, "names": steps.seen}, steps.sources.text_encoder(encoder, tie)
    text = steps.step("text", "vlm", settings, function="orchestrator.steps.text:tied", sources=sources, detail=SEEN)

    # Later steps see the contents of these two through their inputs, so where they came from stays out of the keys.
    vlm = replace(vlm, checkpoint=None, clip=None)
    weights = steps.step(
        "vlm",
        "vlm",
        {"vlm": vlm, "checkpoint": checkpoint, "text_width": tie.clip.width},
        function="orchestrator.steps.released_vlm:run",
        sources=_checkpoint_source(steps, checkpoint),
        detail="import",
    )
    origin = f"from the checkpoint {checkpoint}" if checkpoint else "with no checkpoint yet"
    description = f"{vlm.kind} ({vlm.variant}), {origin}"
    return _runnable(steps, vlm, weights["weights"], text["text"], description)


def _checkpoint_source(steps: Steps, checkpoint: Path | str | None) -> dict[str, str]:
    def unset() -> NoReturn:
        raise BadInput("name the VLM's released weights. docs/vlms.md says where they are")

    field = "vlm.checkpoint"
    if checkpoint is None:
        return {field: steps.sources.once(field, field, unset).digest}
    return checkpoint_source(steps.sources, field, checkpoint)


def _stored(steps: Steps, vlm: StoredSettings) -> VLMSteps:
    _refuse_idle_text(steps, "stored features come with their own class vectors, in vlm.table")
    if steps.examples:
        raise BadSetting("support.examples", "stored features cover the dataset's scenes, and no example file")
    module, sources = "orchestrator.steps.stored_features", steps.sources.table(vlm.table, steps.seen, "vlm.table")
    settings = {"table": vlm.table, "names": steps.seen}
    text = steps.step("text", "vlm", settings, function=f"{module}:text", sources=sources, detail=SEEN)["text"]
    weights = _as_built(steps, vlm, text)

    def features(of: Step) -> Output:
        data, split = of.settings["data"], of.settings["split"]
        sources = {f"vlm.folder ({split})": steps.sources.stored_features(vlm, steps.seen, data, split)}
        # As a task it waits for no device, so a bad file does not come to light only after pre-training.
        return _features(steps, of, {"folder": vlm.folder}, weights, "task", function=f"{module}:run", sources=sources)

    return VLMSteps(vlm, weights, text, features, False, f"features computed elsewhere, from {vlm.folder}")


def _users_own(steps: Steps, vlm: VLM) -> VLMSteps:
    text = encoded_text(steps, steps.seen, SEEN)["text"]
    weights = _as_built(steps, vlm, text)
    return _runnable(steps, vlm, weights, text, f"{choice_name(type(vlm))}, with the weights that it loads itself")


def _as_built(steps: Steps, vlm: VLM, text: Output) -> Output:
    settings, function = {"vlm": vlm, "seed": steps.experiment.seed}, "orchestrator.steps.given_vlm:run"
    return steps.step("vlm", "vlm", settings, {"text": text}, function=function)["weights"]


def _runnable(steps: Steps, vlm: VLM, weights: Output, text: Output, description: str) -> VLMSteps:
    return VLMSteps(vlm, weights, text, lambda of: _features(steps, of, {"vlm": vlm}, weights), True, description)


def _features(
    steps: Steps, of: Step, settings: dict[str, Any], weights: Output, actor: Actor = "vlm", **more: Any
) -> Output:
    inputs, split = {"weights": weights, "points": of["points"]}, of.settings.get("split", "train")
    detail = "" if split == "train" else split
    return steps.per_scene(int(of.cost), "features", actor, settings, inputs, detail=detail, **more)["features"]


def _refuse_idle_text(steps: Steps, reason: str) -> None:
    """`text` never reaches this VLM. Unless zero-shot classes read it, it can only have been set by mistake."""
    text = steps.experiment.text
    if text.table or text.glove or text.word2vec or not steps.experiment.classes.zero_shot:
        for name in ("encoder", "prompt"):
            if getattr(text, name) != getattr(Text, name):
                raise BadSetting(f"text.{name}", f"nothing would read it: {reason}")
