"""The labels of ScanNet and ScanNet++: vertices lie in segments, and an object is a group of segments."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from components.data.raw.release import SCAN_MEGABYTES
from components.data.text_files import read_text
from components.errors import BadInput
from components.refusals import refusing

LARGEST_ID = np.iinfo(np.int16).max


class Annotation(NamedTuple):
    id: int
    label: str
    rows: np.ndarray
    """Indices of its vertices."""


def read_annotations(segments: Path, groups: Path, id_field: str, vertices: int) -> Iterator[Annotation]:
    """Yield the objects in the file's order."""
    segment = _whole_numbers(_read_list(segments, "segIndices"))
    if segment is None:
        raise BadInput(f"{segments}: segIndices must hold whole numbers")
    if len(segment) != vertices:
        raise BadInput(f"{segments}: segIndices has {len(segment)} entries, but the mesh has {vertices} vertices")
    order = segment.argsort()
    segment = segment[order]
    for index, group in enumerate(_read_list(groups, "segGroups")):
        match group:
            case {"label": str(label), "segments": list(listed)} if (members := _whole_numbers(listed)) is not None:
                if type(number := group.get(id_field)) is int and 0 <= number <= LARGEST_ID:
                    yield Annotation(number, label, np.sort(order[_places(segment, np.unique(members))]))
                    continue
        raise BadInput(
            f"{groups}, line {_line_of_group(read_text(groups), index)}: an object needs a label, a list of "
            f"segments, and an {id_field} from 0 to {LARGEST_ID}"
        )


def _places(ordered: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return every place at which a sorted array has one of the values, without a pass over it."""
    ends = ordered.searchsorted(values, side="right")
    sizes = ends - ordered.searchsorted(values)
    return np.arange(sizes.sum()) + (ends - sizes.cumsum()).repeat(sizes)


def _read_list(path: Path, name: str) -> list[Any]:
    with refusing(f"{path}: cannot be read as JSON"):
        try:
            content = json.loads(read_text(path, SCAN_MEGABYTES))
        except json.JSONDecodeError as error:
            raise BadInput(f"{path}, line {error.lineno}: not valid JSON ({error.msg})") from error
    if not isinstance(content, dict) or not isinstance(content.get(name), list):
        raise BadInput(f"{path}: has no list {name}")
    return content[name]


def _whole_numbers(values: list[Any]) -> np.ndarray | None:
    try:
        array = np.array(values)
    except ValueError:
        return None
    return array.astype(np.int64) if not values or (array.dtype.kind == "i" and array.ndim == 1) else None


def _line_of_group(text: str, index: int) -> int:
    """Return the line on which an item of `segGroups` begins, by stepping over those before it."""
    opening, gap = re.search(r'"segGroups"\s*:\s*\[\s*', text), re.compile(r"\s*,\s*")
    position = opening.end() if opening else 0
    for _ in range(index):
        if after := gap.match(text, json.JSONDecoder().raw_decode(text, position)[1]):
            position = after.end()
    return text.count("\n", 0, position) + 1
