"""What a run on a folder of scans sets for itself, and says of them."""

from contextlib import suppress
from statistics import median
from typing import Any

from components.data.classes import class_names
from components.data.folder.proposals import propose
from components.data.settings import Dataset, FolderSettings
from components.errors import BadInput
from components.fewshot.settings import LocalSettings
from components.settings import BadSetting
from orchestrator.experiment.convert import convert
from orchestrator.experiment.load import to_experiment
from orchestrator.experiment.settings import Experiment
from orchestrator.experiment.tree import Node, under
from orchestrator.graph.plain import flatten, plain
from orchestrator.recipes.sources import Sources

# The kinds are named so that a section which chooses another part replaces what is proposed for this one.
DEFAULTS: dict[str, Any] = {
    "preset": "best",
    "vlm": None,
    "data.dataset": FolderSettings.kind,
    "finetune.mix.kind": LocalSettings.kind,
}
PROPOSED = "as proposed from the scans"
VOXEL_SIZE = "segmentor.voxel_size"


def completed(tree: Node, sources: Sources) -> tuple[Node, list[str]]:
    """Return the tree with a folder's defaults and proposals under it, and notices. Other datasets have none."""
    data = convert(tree.fields["data"], Dataset, "data", Experiment.data) if tree.has("data") else None
    if not isinstance(data, FolderSettings):
        return tree, []
    plain_tree = under(tree, DEFAULTS, PROPOSED)
    given = to_experiment(plain_tree)
    try:
        surveys = sources.reader(data).surveys.values()
    except BadSetting, BadInput:
        # What is wrong with the scans is reported with the scenes.
        return plain_tree, []
    voxel_size = given.segmentor.voxel_size if tree.has(VOXEL_SIZE) else None
    proposed = propose(surveys, voxel_size, data.split_by if tree.has("data.split_by") else None)
    whole = under(tree, DEFAULTS | proposed, PROPOSED)
    experiment = to_experiment(whole)
    settings, notices = flatten(plain(experiment)), []
    apart = f"Points lie up to {median(found['spacing'] for found in surveys):.2g} m apart"
    if voxel_size not in (None, suited := propose(surveys)[VOXEL_SIZE]):
        notices.append(f"{apart}, which suggests {VOXEL_SIZE}={suited}.")
    if unset := [field for field in proposed if not tree.has(field) and field in settings]:
        notices.append(f"{apart}. Proposed: {', '.join(f'{field}={_spelled(settings[field])}' for field in unset)}.")
    return whole, [*notices, *_notices(experiment, sources)]


def _notices(experiment: Experiment, sources: Sources) -> list[str]:
    data, notices = experiment.data, []
    assert isinstance(data, FolderSettings)
    with suppress(BadSetting, BadInput):
        counts = {split: len(sources.reader(data).names(split)) for split in ("train", "tune", "test")}
        listed = ", ".join(f"{count} {split}" for split, count in counts.items())
        by = "as named" if data.test and (data.tune or not counts["tune"]) else f"by {data.split_by}"
        notices.append(f"Scenes, split {by}: {listed}.")
    if left := [name for name in data.classes if name not in class_names(experiment.classes)]:
        notices.append(f"In data.labels but not in classes, so ignored: {', '.join(left)}.")
    return notices


def _spelled(value: Any) -> str:
    return f"[{', '.join(value)}]" if isinstance(value, list) else f"{value:g}" if isinstance(value, float) else value
