"""What `predict` was asked for, checked and planned before any scan is read."""

import json
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from components.data.formats.las import highest_code
from components.data.formats.read import format_of, reading
from components.data.formats.settings import Format, Options
from components.data.formats.write import suffix_for
from components.errors import BadInput, suggest
from components.inference.card import Card

PRODUCT, FORMAT = "anyshot3d", 1


@dataclass(frozen=True, kw_only=True)
class Request:
    model: Path
    out: Path
    options: Options
    format: Format | None = None
    columns: tuple[str, ...] | None = None
    codes: tuple[int, ...] | None = None
    """Each class's value in LAS's classification, if that is to be written."""
    label_field: str | None = None
    label_file: str | None = None
    device: str = "cpu"
    trust_code: bool = False


@dataclass(frozen=True)
class Job:
    scan: Path
    target: Path

    @property
    def summary(self) -> Path:
        return self.target.with_name(f"{self.target.name}.json")

    @property
    def picture(self) -> Path:
        return self.target.with_name(f"{self.target.name}.png")


def plan_jobs(request: Request, scans: Sequence[Path]) -> list[Job]:
    """Give each scan an output that is no input, no other output, and no file that `predict` did not write."""
    scans = list({scan.resolve(): Path(os.path.abspath(scan)) for scan in scans}.values())  # noqa: PTH100
    kinds = [format_of(scan) for scan in scans]
    names = _names(scans, [suffix_for(scan, request.format) for scan in scans])
    jobs = [Job(scan, request.out / name) for scan, name in zip(scans, names, strict=True)]
    inputs = {_identity(scan) for scan in scans}
    if request.out.exists() and _identity(request.out) in inputs | {_identity(request.model)}:
        raise BadInput(f"--out: {request.out} is one of the inputs. Name another folder")
    for job, kind in zip(jobs, kinds, strict=True):
        for path in (job.target, job.summary, job.picture):
            if path.exists() and _identity(path) in inputs:
                raise BadInput(f"{path} is an input, and would be overwritten. Name another folder with --out")
            if path.exists() and not _written_before(job):
                raise BadInput(f"{path} exists, and `predict` did not write it. Move it, or name another --out")
        if request.codes is not None:
            _check_classification(job, kind, max(request.codes))
    return jobs


def classification_codes(card: Card, given: Sequence[str]) -> tuple[int, ...]:
    """Return each class's code: the one in `given`, as NAME=VALUE, or else the one that its training labels had."""
    codes = {name: values[0] for name, values in card.codes.items() if values}
    for pair in given:
        name, _, value = pair.rpartition("=")
        if not name or not value.isdecimal():
            raise BadInput(f"--code: {pair!r} is not a class and a whole number, as in wall=6")
        if name not in card.classes:
            raise BadInput(f"--code: the model has no class {name!r}. {suggest(name, card.classes)}")
        codes[name] = int(value)
    for name in card.classes:
        if not 0 <= codes.get(name, -1) <= np.iinfo(np.uint8).max:
            raise BadInput(f"--classification: {name!r} has no code from 0 to 255. Give it one with --code '{name}=N'")
    return tuple(codes[name] for name in card.classes)


def _names(scans: list[Path], suffixes: list[str]) -> list[str]:
    """Scans that would share a name are named by their paths, from where those part."""
    names = [(scan.name if scan.is_dir() else scan.stem) + suffix for scan, suffix in zip(scans, suffixes, strict=True)]
    shared = Counter(name.casefold() for name in names)
    if alike := [scan for scan, name in zip(scans, names, strict=True) if shared[name.casefold()] > 1]:
        common = os.path.commonpath([scan.parent for scan in alike])
        for place, (scan, suffix) in enumerate(zip(scans, suffixes, strict=True)):
            if shared[names[place].casefold()] > 1:
                names[place] = "_".join(scan.relative_to(common).parts).removesuffix(suffix).replace(".", "_") + suffix
    owners: dict[str, Path] = {}
    for scan, name in zip(scans, names, strict=True):
        if owners.setdefault(name.casefold(), scan) != scan:
            raise BadInput(f"{owners[name.casefold()]} and {scan} would both be written as {name}. Rename one")
    return names


def _identity(path: Path) -> tuple[int, int]:
    """The same for every link to a file, and every spelling of its name."""
    status = path.stat()
    return status.st_dev, status.st_ino


def _written_before(job: Job) -> bool:
    with suppress(OSError, ValueError, TypeError, KeyError):
        return json.loads(job.summary.read_bytes())["product"] == PRODUCT
    return False


def _check_classification(job: Job, kind: str, highest: int) -> None:

    if job.target.suffix.lower() not in (".las", ".laz"):
        raise BadInput(f"--classification: {job.target.name} has no such field. Add --format las or --format laz")
    with reading(job.scan, kind):
        if kind == "LAS" and highest > highest_code(job.scan):
            raise BadInput(
                f"--classification: the points of {job.scan} hold codes up to 31, and one is {highest}. "
                "Give that class a lower one with --code, or convert the file to a point format of LAS 1.4"
            )
