"""The record of a finished step."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from orchestrator.graph.key import Key
from orchestrator.graph.plain import digest


class Blob(NamedTuple):
    name: str
    """The shard's name, such as a scene's."""
    digest: str
    size: int


@dataclass(frozen=True)
class Manifest:
    key: Key
    outputs: dict[str, list[Blob]]
    summary: dict[str, Any]
    """Small results, such as scores and loss curves, which the driver can read without opening an array."""
    seconds: float
    device: str
    created: float
    """Seconds since the epoch."""
    cost: float = 0.0
    """The rough work that was done in `seconds`, in the units of `Step.cost`."""
    series: str = ""
    """For a link, the training that it is a stop of."""
    earlier_seconds: float = 0.0
    """For a link, the time of the links that it went on from."""

    @property
    def whole_seconds(self) -> float:
        return self.earlier_seconds + self.seconds

    @property
    def blobs(self) -> list[Blob]:
        return [blob for output in self.outputs.values() for blob in output]

    @cached_property
    def contents(self) -> dict[str, str]:
        """The content digest of each output."""
        return {name: content_digest(blobs) for name, blobs in self.outputs.items()}

    def brief(self) -> Manifest:
        """Return a copy that has `contents` and lists no blob, so that its size does not depend on the scenes."""
        brief = replace(self, outputs={})
        vars(brief)["contents"] = self.contents
        return brief


def content_digest(blobs: list[Blob]) -> str:
    return digest([[blob.name, blob.digest] for blob in blobs])
