"""What every way of scoring ends with."""

from collections.abc import Callable, Iterable

import numpy as np

from components.data.classes import class_names
from components.data.settings import Classes
from components.training.metrics import confusion, scores
from components.training.settings import Scoring
from orchestrator.graph.context import Artifact, Context, Making, Shard, Shards
from orchestrator.steps.shown import shown_rows, shown_scenes


def score_scenes(
    context: Context, predict: Callable[[int], np.ndarray], truth: Artifact, classes: Classes, scoring: Scoring
) -> Shards:
    """`predict` labels the scene of an index. Also yields a sample of a few scenes' predictions, for the report."""

    def score_scene(index: int) -> Making[np.ndarray]:
        found = predict(index)
        if index in shown_scenes(len(truth)):
            yield Shard("samples", {"prediction": found[shown_rows(len(found))].astype(np.int16)}, truth.names[index])
        return confusion(truth[index]["label"], found, len(class_names(classes)))

    matrices = yield from context.each(len(truth), score_scene)
    yield score_matrices(context, matrices, classes, scoring)


def score_matrices(context: Context, matrices: Iterable[np.ndarray], classes: Classes, scoring: Scoring) -> Shard:
    """Return each scene's confusion matrix, and put the scores of their sum in the summary."""
    stacked = np.stack(list(matrices))
    context.summary["scores"] = scores(stacked.sum(axis=0), classes, scoring)
    return Shard("confusion", {"matrices": stacked})
