"""Labels one file, and writes the result, its summary and its picture."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from components.data.formats.read import read_stretches
from components.data.formats.scan import Scan
from components.data.formats.units import unit_name
from components.data.formats.write import write_labelled
from components.errors import BadInput
from components.inference.card import Card
from components.inference.exported import Exported
from components.inference.labelling import label_stretches
from components.inference.passes import Labelled
from components.inference.shelf import Shelf
from components.training.metrics import scores
from orchestrator.predict.request import FORMAT, PRODUCT, Job, Request
from orchestrator.predict.truth import Truth
from orchestrator.report.page.colours import class_colours
from orchestrator.report.page.pictures import as_png
from orchestrator.report.page.sheets import Cloud, Panel, Sheet

PICTURED = 150_000
GREY = 190


@dataclass(frozen=True)
class Outcome:
    summary: dict[str, Any]
    matrix: np.ndarray
    """(C, C) counts of the points that have a true label."""


def attempt(request: Request, exported: Exported, job: Job, tell: Callable[[str], None]) -> Outcome | BadInput:
    """One bad file does not stop the others."""
    try:
        return _label_file(request, exported, job, tell)
    except BadInput as error:
        return error


def _label_file(request: Request, exported: Exported, job: Job, tell: Callable[[str], None]) -> Outcome:
    card, notes = exported.card, list[str]()
    counts = np.zeros(len(card.classes) + 1, dtype=np.int64)  # first, the points with no label

    def read() -> Iterator[Scan]:
        points = 0
        for scan in read_stretches(job.scan, request.columns):
            if not points:
                notes.extend(_notes(request, card, scan))
            yield scan
            tell(f"read {(points := points + len(scan)):,} points")

    def tallied(shelf: Shelf) -> Iterator[Labelled]:
        for block in shelf.labels():
            counts[:] += np.bincount(block.label + 1, minlength=len(counts))
            yield block
            tell(f"wrote {counts.sum():,} points")

    def progress(share: float) -> None:
        tell(f"labelled {share:.0%}")

    with (
        TemporaryDirectory(prefix=".partial-", dir=request.out) as folder,
        closing(Truth(request, card, job.scan)) as truth,
        label_stretches(exported.model, card, truth.noting(read()), request.options, request.out, progress) as shelf,
    ):
        partial = replace(job, target=Path(folder, job.target.name))
        codes = None if request.codes is None else np.array(request.codes, dtype=np.uint8)
        blocks = truth.counting(tallied(shelf))
        if lost := write_labelled(job.scan, partial.target, request.format, blocks, request.columns, codes):
            notes.append(f"{job.target.suffix} cannot hold text, so these fields are left out: {', '.join(lost)}.")
        if (request.label_field or request.label_file) and not truth.matrix.any():
            notes.append(f"No value in {truth.source} is the code of one of the model's classes, so nothing is scored.")
        colours = class_colours(dict(zip(card.classes, card.kinds, strict=True)))
        summary = _summary(request, card, job, counts, colours, truth) | {"notes": notes}
        partial.summary.write_text(json.dumps(summary, indent=2))
        # The summary goes first, since it is what marks the other two as this command's own.
        partial.summary.replace(job.summary)
        partial.target.replace(job.target)
        job.picture.unlink(missing_ok=True)
        if shelf.points.length:
            job.picture.write_bytes(_picture(shelf, job, colours))
    return Outcome(summary, truth.matrix)


def _notes(request: Request, card: Card, scan: Scan) -> Iterator[str]:
    declared, options = scan.declared, request.options
    if options.units and declared.metres and unit_name(declared.metres) != options.units:
        yield f"It declares its units as {unit_name(declared.metres)}, so --units is not used."
    if options.up and declared.up not in (None, options.up):
        yield f"It declares that {declared.up} is up, so --up is not used."
    if card.preprocessing.normals == "stored" and scan.normal is None:
        yield "It has no normals. They are estimated, and may face other ways than those of the training scans."
    if declared.crs and request.format in ("pcd", "csv"):
        yield f".{request.format} has no place for its coordinate system."


def _summary(
    request: Request, card: Card, job: Job, counts: np.ndarray, colours: dict[str, str], truth: Truth
) -> dict[str, Any]:
    legend = [
        {"label": label, "name": name, "colour": colours[name], "points": int(counts[label + 1])}
        | ({} if request.codes is None else {"classification": request.codes[label]})
        for label, name in enumerate(card.classes)
    ]
    return {
        "product": PRODUCT,
        "format": FORMAT,
        "scan": str(job.scan),
        "output": str(job.target),
        "model": str(request.model),
        "points": int(counts.sum()),
        "finite_points": int(counts[1:].sum()),
        "legend": legend,
        "truth": truth.source,
        "scored_points": int(truth.matrix.sum()),
        "scores": scores(truth.matrix, card.split, card.scoring, card.classes) if truth.matrix.any() else None,
    }


def _picture(shelf: Shelf, job: Job, colours: dict[str, str]) -> bytes:
    points, label = shelf.sample(PICTURED)
    color = points["color"] if points["color"].any() else np.full_like(points["color"], GREY)
    cloud = Cloud(shelf.metres(points).astype(np.float32), color)
    panels = [Panel("", cloud, None, None, title=job.scan.name), Panel("", cloud, label + 1, None, title="Labels")]
    return as_png(Sheet("prediction", job.scan.name, {b"": cloud}, panels), colours)
