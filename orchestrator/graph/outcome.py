"""How a step ended."""

from dataclasses import dataclass, replace

from orchestrator.graph.manifest import Manifest
from orchestrator.masking import masked


@dataclass(frozen=True)
class Failure:
    message: str
    fatal: type[Exception] | None
    """What ends the whole run, if the cause is the user's settings or files, or a full disk."""
    details: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "message", masked(self.message))
        object.__setattr__(self, "details", masked(self.details))


@dataclass(frozen=True)
class Outcome:
    """Has a manifest or a failure."""

    manifest: Manifest | None = None
    failure: Failure | None = None
    computed: bool = False
    """Whether this run made the result for this step, and did not find it or share it with another."""

    def brief(self) -> Outcome:
        return replace(self, manifest=self.manifest.brief()) if self.manifest else self
