"""Everything that has no peer, each on a small input and on ten times that.

A row's peer is ten times the small input's time, so a ratio under 1 is work that grows faster than its input. Where a
command has a target, the peer is that.
"""

import pkgutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.timing import Row

PARTS = ("formats", "points", "encoders", "steps", "baselines", "planning", "commands")
"""Modules whose `rows(folder)` may fill an empty folder."""


def rows_of(parts: Sequence[str]) -> Iterator[Row]:
    for part in parts:
        with tempfile.TemporaryDirectory(prefix="anyshot3d-benchmark-") as folder:
            yield from pkgutil.resolve_name(f"benchmarks.survey.{part}:rows")(Path(folder))


def run() -> list[Row]:
    return list(rows_of(PARTS))
