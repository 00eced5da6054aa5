"""Results by class: IoU, what is taken for what, and how good the pseudo-labels are."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import Image

from orchestrator.report.page.colours import ramp, shade
from orchestrator.report.page.runs import Model
from orchestrator.report.page.tables import Table, percent, share

STAGES = {"vlm": "VLM", "selection": "selection", "infilling": "infilling", "probe": "probe"}
LARGEST_MISTAKES = 10
MOST_NUMBERED = 24


def iou_table(models: Sequence[Model], kinds: Mapping[str, str]) -> Table:
    def cell(model: Model, name: str) -> str:
        scores = model.test["iou"]
        return "not measured" if name in scores and scores[name] is None else percent(scores.get(name))

    rows = [[name, kind, *(cell(model, name) for model in models)] for name, kind in kinds.items()]
    names = [model.name for model in models] if len(models) > 1 else ["IoU"]
    return Table(["class", "kind", *names], rows, labels=2, bars=range(2, 2 + len(models)))


@dataclass(frozen=True)
class Confusion:
    classes: list[str]
    counts: np.ndarray
    """(C, C) points, with the truth down the rows, summed over scenes and seeds."""

    @cached_property
    def shares(self) -> np.ndarray:
        return self.counts / self.counts.sum(axis=1, keepdims=True).clip(min=1)

    @property
    def picture(self) -> str:
        """A pixel for each cell: 200 classes would be 40,000 shapes. The root makes small shares visible."""
        image, file = Image.fromarray(np.round(255 * self.shares**0.5).astype(np.uint8)), io.BytesIO()
        image.putpalette(ramp(np.linspace(0, 1, 256)).tobytes())
        image.save(file, "png")
        return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()

    @property
    def numbers(self) -> list[tuple[int, int, str, str]]:
        """The row, column, percentage and ink of each cell worth a number, where there is room for numbers."""
        cells = np.argwhere(self.shares >= 0.005).tolist() if len(self.classes) <= MOST_NUMBERED else []
        return [(i, j, f"{100 * self.shares[i, j]:.0f}", shade(self.shares[i, j] ** 0.5).ink) for i, j in cells]

    @property
    def mistakes(self) -> Table:
        wrong = self.shares * (1 - np.eye(len(self.classes)))
        largest = (divmod(cell, len(wrong)) for cell in np.argsort(-wrong, None, "stable")[:LARGEST_MISTAKES].tolist())
        rows = [[self.classes[i], self.classes[j], percent(100 * wrong[i, j])] for i, j in largest if wrong[i, j]]
        return Table(["class", "taken for", "% of its points"], rows, labels=2, bars=[2])


def confusion_of(model: Model) -> Confusion | None:
    run = model.run
    found = [run.shards(run.manifest(keys["test"]), "confusion") for keys in model.keys]
    if not all(found):
        return None
    return Confusion(model.classes, np.sum([shards[""]["matrices"].sum(axis=0) for shards in found], axis=0))


def confusion_counts(confusions: Mapping[str, Confusion], classes: Sequence[str]) -> Table:
    """Every matrix in full, with a column for each predicted class."""
    rows = []
    for name, confusion in confusions.items():
        for true, counts in zip(confusion.classes, confusion.counts.tolist(), strict=True):
            found = dict(zip(confusion.classes, map(str, counts), strict=True))
            rows.append([name, true, *(found.get(predicted, "") for predicted in classes)])
    return Table(["name", "truth", *classes], rows, labels=2)


@dataclass(frozen=True)
class Audit:
    """The pseudo-labels of one model's first seed, against the truth."""

    table: Table
    dead: list[str]
    scenes: str
    online: bool


def audit_of(model: Model) -> Audit | None:
    manifest = model.first("show_labels")
    if manifest is None:
        return None
    counts, settings = manifest.summary["pseudo_labels"], manifest.key.work["settings"]
    rows, dead, stages = [], [], [stage for stage in STAGES if stage in counts["correct"]]
    ignored = counts.get("ignored")  # not in every store of format 1
    for number, true in enumerate(counts["true"]):
        name = model.classes[settings["num_base"] + number]
        correct, claimed = ([counts[kind][stage][number] for stage in stages] for kind in ("correct", "claimed"))
        dead += [name] if true and not correct[-1] else []
        scores = [share(right, whole) for right, made in zip(correct, claimed, strict=True) for whole in (made, true)]
        scores += [share(ignored[number], ignored[number] + claimed[-1])] if ignored else []
        rows.append([name, _state(correct) if true else "no true point", str(true), *scores])
    header = [f"{STAGES[stage]} {score}" for stage in stages for score in ("precision", "recall")]
    header += ["on ignored points"] if ignored else []
    table = Table(["class", "state", "true points", *header], rows, labels=2, bars=range(3, 3 + len(header)))
    return Audit(table, dead, f"{counts['scenes']} of {counts['of']}", "labels" in settings)


def _state(correct: Sequence[int]) -> str:
    """From the right pseudo-labels after each stage."""
    if len(correct) == 1:
        return "alive" if correct[0] else "dead: the teacher finds none"
    predicted, selected, final = correct
    if final:
        return "alive" if selected else "alive by infilling alone"
    return "dead: lost in selection" if predicted else "dead: the VLM finds none"
