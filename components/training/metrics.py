"""The one scorer."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from components.data.classes import class_names
from components.data.scene import UNLABELLED
from components.data.settings import OTHER, Classes
from components.training.settings import Scoring


def confusion(truth: np.ndarray, prediction: np.ndarray, num_classes: int) -> np.ndarray:
    """Return (C, C) point counts, with the truth down the rows. Points with no true label count for nothing."""
    counted = truth != UNLABELLED
    pairs = truth[counted].astype(np.int64) * num_classes + prediction[counted]
    return np.bincount(pairs, minlength=num_classes**2).reshape(num_classes, num_classes)


def scores(matrix: np.ndarray, classes: Classes, scoring: Scoring, order: Sequence[str] = ()) -> dict[str, Any]:
    """Return the means, their harmonic mean `hm`, and `iou` by class, in percent. What was not measured is None.

    `other` is in no mean. Its points still count against a class that claims them. `order` names the matrix's rows,
    where those do not go kind by kind.
    """
    hits, true = matrix.diagonal(), matrix.sum(axis=1)
    union = true + matrix.sum(axis=0) - hits
    iou = {
        name: float(100 * hits[index] / max(union[index], 1)) if true[index] or scoring.absent == "zero" else None
        for index, name in enumerate(order or class_names(classes))
    }

    def mean(names: tuple[str, ...]) -> float | None:
        measured = [value for name in names if name != OTHER and (value := iou[name]) is not None]
        return fmean(measured) if measured else None

    base, novel = mean(classes.base), mean(class_names(classes)[len(classes.base) :])
    return {
        "hm": None if base is None or novel is None else 2 * base * novel / (base + novel or 1),
        "miou_base": base,
        "miou_novel": novel,
        "miou_few_shot": mean(classes.few_shot),
        "miou_distilled": mean(classes.distilled),
        "miou_zero_shot": mean(classes.zero_shot),
        "miou_all": mean(class_names(classes)),
        "iou": iou,
    }
