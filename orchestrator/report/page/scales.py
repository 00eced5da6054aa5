"""Where values lie along an axis of a chart, from 0 to 1."""

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

from orchestrator.report.terminal import short, spelled

MOST_LEVELS = 12
FEWEST_BINS, MOST_BINS = 4, 8


@dataclass(frozen=True)
class Levels:
    """A few numbers, or any values that are no numbers, evenly spaced."""

    values: Sequence[Any]

    @cached_property
    def places(self) -> dict[str, int]:
        return {_identity(value): place for place, value in enumerate(self.values)}

    @cached_property
    def bins(self) -> list[str]:
        """The shortest names that tell the values apart."""
        for spell in (_kind, self._own_fields):
            if len(set(names := [*map(spell, self.values)])) == len(names):
                return names
        return [*map(spelled, self.values)]

    @property
    def ticks(self) -> list[tuple[float, str]]:
        return [(self.position(value), name) for value, name in zip(self.values, self.bins, strict=True)]

    def bin(self, value: Any) -> int:
        return self.places[_identity(value)]

    def position(self, value: Any) -> float:
        return (self.bin(value) + 0.5) / len(self.values)

    def _own_fields(self, value: Any) -> str:
        if not isinstance(value, dict):
            return short(value)
        parts = [other for other in self.values if isinstance(other, dict)]
        return " ".join(short(own) for name, own in value.items() if any(other.get(name) != own for other in parts))


@dataclass(frozen=True)
class Span:
    low: float
    high: float
    log: bool = False
    count: int = 1
    """Of its bins."""

    @property
    def bins(self) -> list[str]:
        edges = [self._at(part / self.count) for part in range(self.count + 1)]
        return [f"{low:.3g} to {high:.3g}" for low, high in pairwise(edges)]

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """Round numbers, about five."""
        if self.log and self.high > 10 * self.low:
            powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
            firsts = (1, 3) if len(powers) <= 4 else (1,)
            values = [first * 10.0**power for power in powers[:: 1 + len(powers) // 8] for first in firsts]
        else:
            power = 10 ** math.floor(math.log10((self.high - self.low) / 6))
            step = next(power * first for first in (1, 2, 5, 10) if (self.high - self.low) / (power * first) <= 6)
            values = [step * count for count in range(math.floor(self.low / step), math.ceil(self.high / step) + 1)]
            values = [value for value in values if value > 0 or not self.log]
        return [(at, f"{value:g}") for value in values if -1e-9 <= (at := self.position(value)) <= 1 + 1e-9]

    def bin(self, value: float) -> int:
        return min(int(self.position(value) * self.count), self.count - 1)

    def position(self, value: float) -> float:
        if self.log:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)

    def _at(self, position: float) -> float:
        if self.log:
            return self.low * (self.high / self.low) ** position
        return self.low + (self.high - self.low) * position


def scale_of(values: Sequence[Any], distribution: Container[str]) -> Levels | Span:
    """Goes by the values that were tried, which may lie outside a range that was since narrowed."""
    distinct = list({_identity(value): value for value in values}.values())
    if not all(type(value) in (int, float) for value in distinct):
        return Levels(distinct)
    repeated = "grid" in distribution or "choice" in distribution or all(isinstance(value, int) for value in distinct)
    if len(distinct) <= (MOST_LEVELS if repeated else 1):
        return Levels(sorted(distinct))
    count = min(max(math.isqrt(len(distinct)), FEWEST_BINS), MOST_BINS)
    return Span(min(distinct), max(distinct), "loguniform" in distribution and min(distinct) > 0, count)


def _kind(value: Any) -> str:
    return short(value.get("kind", value) if isinstance(value, dict) else value)


def _identity(value: Any) -> str:
    return repr(float(value) if type(value) is int else value)
