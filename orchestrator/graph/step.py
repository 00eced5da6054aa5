"""A step: a function, its settings and the outputs of other steps that it reads."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from orchestrator.graph.fingerprint import fingerprint
from orchestrator.graph.plain import digest, parts_in, plain

Actor = Literal["vlm", "generator", "segmentor", "task"]


class Output(NamedTuple):
    step: Step
    name: str


class Link(NamedTuple):
    """The epochs of a long training that one step trains."""

    start: int
    end: int
    cuts: tuple[str, ...]
    """The dotted settings that say only where it stops, and change nothing on the way there."""


@dataclass(frozen=True, eq=False)
class Step:
    name: str
    function: str
    """`module:name`. It is called with a `Context`, then the settings and the inputs by name, and yields `Shard`s."""
    actor: Actor
    settings: Mapping[str, Any]
    inputs: Mapping[str, Output] = field(default_factory=dict)
    sources: Mapping[str, str] = field(default_factory=dict)
    """Digests of the files that it reads from outside the store."""
    threads: int = 1
    detail: str = ""
    """Tells steps of one name apart, for people. Not in the key."""
    cost: float = 1.0
    """Its rough work, in training crops, for telling the time left. Not in the key."""
    scenes: int = 0
    """About how many it gives to `Context.each`, if that work may be spread. Not in the key."""
    link: Link | None = None
    """Lets it go on from a stored link of the same training. Not in the key."""
    code: Mapping[str, str] = field(init=False)

    def __getitem__(self, output: str) -> Output:
        return Output(self, output)

    @property
    def title(self) -> str:
        return f"{self.name} ({self.detail})" if self.detail else self.name

    @cached_property
    def modules(self) -> frozenset[str]:
        """The modules of its function and of its chosen parts."""
        parts = list(parts_in(tuple(self.settings.values())))
        named = [self.function, *(part.code for part in parts), *(type(part).__module__ for part in parts)]
        return frozenset(name.partition(":")[0] for name in named)

    def __post_init__(self) -> None:
        # Read now, by the driver, so that a step carries the driver's code wherever it is sent.
        object.__setattr__(self, "code", fingerprint(self.modules))

    @cached_property
    def recipe(self) -> dict[str, Any]:
        """All of its key that is known before its inputs are."""
        settings = plain(self.settings, for_key=True) | {"threads": self.threads}
        return {"name": self.name, "function": self.function, "settings": settings, "sources": dict(self.sources)}

    @cached_property
    def id(self) -> str:
        """Equal for steps that ask for the same thing in the same way. Steps with other ids may still share a key."""
        return digest([self.recipe, {name: [output.step.id, output.name] for name, output in self.inputs.items()}])


def walk(targets: Iterable[Step]) -> list[Step]:
    """Return each distinct step that the targets need, after its inputs, in the order in which they need them."""
    found: dict[str, Step] = {}

    def visit(step: Step) -> None:
        if step.id not in found:
            for output in step.inputs.values():
                visit(output.step)
            found[step.id] = step

    for target in targets:
        visit(target)
    return list(found.values())
