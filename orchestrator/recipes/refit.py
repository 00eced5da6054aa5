"""Scoring on training scenes: those that a search borrows and gives back for the test, or a cross-validation's."""

from dataclasses import replace
from typing import Any

from components.data.settings import Dataset, Folders, FolderSettings, SemanticKITTISettings
from orchestrator.experiment.settings import Experiment
from orchestrator.recipes.pipeline import Pipeline


def held_out(experiment: Experiment) -> int:
    """Return how many training places serve as `tune`. Only some datasets can lend any."""
    return experiment.data.hold_out if isinstance(experiment.data, Folders) else 0


def folds(experiment: Experiment) -> int | None:
    return experiment.data.folds if isinstance(experiment.data, Folders) else None


def asks_for_tune(data: Dataset) -> bool:
    """Whether a dataset's settings ask for `tune` scenes. Those of a user's own cannot say, and are taken to."""
    match data:
        case Folders():
            return bool(data.tune or data.hold_out or data.folds)
        case FolderSettings():
            return bool(data.tune or data.tune_share)
        case SemanticKITTISettings():
            return bool(data.tune)
    return True


def on_fold(experiment: Experiment, seed: int) -> Experiment:
    """In a cross-validation that names no fold, return the settings on that of the seed."""
    data = experiment.data
    if isinstance(data, Folders) and data.folds and data.fold is None:
        return _with_data(experiment, fold=seed % data.folds)
    return experiment


def refitted(experiment: Experiment) -> Experiment:
    """Return the same settings, trained on the whole training split."""
    return _with_data(experiment, hold_out=0) if held_out(experiment) else experiment


def _with_data(experiment: Experiment, **changes: Any) -> Experiment:
    return replace(experiment, data=replace(experiment.data, **changes))


def hold_out_notices(pipeline: Pipeline, experiment: Experiment, refit: bool) -> list[str]:
    if folds(experiment):
        return [
            "This is a cross-validation: both tune and test are one fold of the train and tune scenes. Whatever is "
            "chosen by these scores, or was imported after training on those scenes, looks better here than it is."
        ]
    if not (places := held_out(experiment)):
        return []
    notices = [
        f"tune is {places} training places. For test, the chosen setting is trained again with them."
        if refit
        else f"A variant with data.hold_out is tested as it was trained, without its {places} tune places."
    ]
    if experiment.pretrain.checkpoint:
        notices.append(
            "An imported segmentor that was trained on the whole training split, as the authors' were, has seen the "
            "tune scenes and their base labels. Its tune scores are optimistic."
        )
    if pipeline.vlm and hasattr(experiment.vlm, "checkpoint"):
        notices.append(
            "An imported VLM that was trained on this dataset's training scans, as the released ones were on "
            "ScanNet's, has seen the tune scenes. Its tune scores are optimistic."
        )
    return notices
