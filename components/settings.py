"""What settings are made of.

Each package keeps its settings in a `settings.py` that imports the standard library alone, so that planning loads no
torch. Those files hold values and checks, never logic: keys contain their values, so fingerprints leave them out.
"""

from dataclasses import dataclass
from typing import Annotated, ClassVar


@dataclass(frozen=True)
class Range:
    """The values that a number may take, as an annotation."""

    at_least: float | None = None
    above: float | None = None
    at_most: float | None = None
    below: float | None = None


Count = Annotated[int, Range(at_least=1)]
Whole = Annotated[int, Range(at_least=0)]
Positive = Annotated[float, Range(above=0)]
NonNegative = Annotated[float, Range(at_least=0)]
Fraction = Annotated[float, Range(at_least=0, at_most=1)]
Cosine = Annotated[float, Range(at_least=-1, at_most=1)]
NOT_IN_KEY = {"in_key": False}
"""The metadata of a field that changes how a result is computed, and never the result."""
PUBLISHED = {"published": True}
"""The metadata of a field whose default is the value that its paper tuned. A search tries that first."""


class BadSetting(ValueError):
    """Raised by a settings class whose fields do not fit together. `field` is a path from that class."""

    def __init__(self, field: str, cause: str) -> None:
        super().__init__(field, cause)
        self.field, self.cause = field, cause


@dataclass(frozen=True, kw_only=True)
class Part:
    """Settings that choose a piece of code, such as a backbone or a loss.

    A direct subclass names a family. Its own subclasses are the choices, picked in YAML by `kind`, or by
    `package.module:Name` from outside the project.
    """

    chosen_by: ClassVar[str] = "kind"
    """The YAML field that holds the choice."""
    kind: ClassVar[str] = ""
    code: ClassVar[str]
    """`module:name` of what is called with these settings. Naming it, not importing it, keeps fingerprints narrow."""
