"""What a step function is given, and what it yields."""

from collections.abc import Callable, Generator, Hashable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

Arrays = Mapping[str, np.ndarray]


class Shard(NamedTuple):
    output: str
    arrays: Arrays
    name: str = ""
    """Tells the shards of one output apart, such as by scene."""


Shards = Iterator[Shard]
type Making[T] = Generator[Shard, None, T]
"""Yields shards, and then returns a value."""


class Artifact(Protocol):
    """One output of another step: a sequence of shards, each fetched when it is asked for. The arrays are read-only."""

    digest: str
    names: list[str]

    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> Arrays: ...

    def __iter__(self) -> Iterator[Arrays]: ...


class Context(Protocol):
    device: str
    team: Any
    """For a training, the `Team` that the loop is given, or None."""
    summary: dict[str, Any]
    """JSON values to keep in the manifest."""

    def progress(self, done: float, state: Callable[[], Arrays] | None = None) -> None:
        """Report the share that is done. From time to time `state` is called, and saved as a checkpoint."""

    def each[T](self, scenes: int, work: Callable[[int], Making[T]]) -> Making[list[T]]:
        """Yield the shards that `work` makes of each scene, and return its small values, both in the scenes' order.

        A step that says how many `scenes` it has may be spread over devices, which each run it up to here. So call
        this once, before anything is yielded.
        """

    def checkpoint(self) -> Arrays | None:
        """Return the state that an interrupted attempt at this step saved last."""

    def resident[T](self, role: str, identity: Hashable, load: Callable[[], T]) -> T:
        """Return the model that this actor keeps in `role`, first loading it if it has another identity."""
