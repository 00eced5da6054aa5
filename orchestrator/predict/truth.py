"""The true labels of a scan, where it has some."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from components.data.formats.labelled import ORIGINAL
from components.data.formats.scan import Scan
from components.data.label_files import read_values
from components.data.scene import UNLABELLED
from components.errors import BadInput
from components.inference.card import Card
from components.inference.passes import Labelled
from components.inference.spool import Spool
from components.training.metrics import confusion
from orchestrator.predict.request import Request

UNCLASSIFIED = (0, 1)
"""Every LAS file has the field `classification`. Where nobody has labelled the scan, it is one of these throughout."""


class Truth:
    """Notes the labels as a scan is read, and counts them against the predictions as it is written."""

    def __init__(self, request: Request, card: Card, path: Path) -> None:
        self.card, self.field = card, request.label_field
        self.source: str | None = None
        """The field or the file that the labels are from."""
        self.matrix = np.zeros((len(card.classes),) * 2, dtype=np.int64)
        self._beside = path.parent / (path.stem + request.label_file) if request.label_file else None
        self._classes = Spool(np.int16, request.out)

    def close(self) -> None:
        self._classes.close()

    def noting(self, stretches: Iterable[Scan]) -> Iterator[Scan]:
        beside, points = read_values(self._beside).reshape(-1) if self._beside else None, 0
        blank = set(UNCLASSIFIED)
        for scan in stretches:
            points += len(scan)
            if self._beside and beside is not None:
                self._note(self._beside.name, beside[points - len(scan) : points])
            elif field := self.field or _usual_field(self.card, scan):
                values = scan.field(field)
                if values.dtype.kind in "biuf" and values.ndim == 1:
                    self._note(f"the field {field}", values)
                    blank = {code for code in blank if (values == code).all()}
                elif self.field:
                    raise BadInput(f"{scan.name}: the field {field!r} does not hold one number for each point")
            yield scan
        if blank and not self.field and self.source == "the field classification":
            self.source = None
        if beside is not None and len(beside) != points:
            raise BadInput(f"{self._beside}: has {len(beside):,} labels, but its scan has {points:,} points")

    def counting(self, blocks: Iterable[Labelled]) -> Iterator[Labelled]:
        done = 0
        for block in blocks:
            if self.source:
                true = np.where(block.label == UNLABELLED, UNLABELLED, self._classes.read(done, len(block.label)))
                self.matrix += confusion(true, block.label, len(self.matrix))
            done += len(block.label)
            yield block

    def _note(self, source: str, values: np.ndarray) -> None:
        """Values that stand for none of the model's classes are not scored, as in a run."""
        classes = np.full(len(values), UNLABELLED, dtype=np.int16)
        for name, codes in self.card.codes.items():
            classes[np.isin(values, codes)] = self.card.classes.index(name)
        self.source = source
        self._classes.append(classes)


def _usual_field(card: Card, scan: Scan) -> str | None:
    names = [name for name in (card.label_field, "label", "segment") if name]
    # What `predict` itself wrote is no truth.
    if scan.find("label") and scan.find("confidence"):
        names = [ORIGINAL + name if name == "label" else name for name in names if name != "classification"]
    return next((own for name in names if (own := scan.find(name))), None)
