"""What `model.json` says of a model. Imports no torch."""

from dataclasses import dataclass, field
from typing import Any, Literal

from components.backbones.settings import Network
from components.data.settings import Classes
from components.settings import BadSetting, NonNegative
from components.training.settings import Scoring
from components.zeroshot.settings import Calibration, Heads

Kind = Literal["base", "few_shot", "distilled", "zero_shot", "examples", "name"]


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    """How a scan must look to be like the training scenes."""

    units: Literal["m"] = "m"
    up: Literal["z"] = "z"
    normals: Literal["none", "stored", "estimated"]
    """`stored`: the training files had their own. `estimated`: a file's own may face other ways, and are not used."""
    spacing: NonNegative
    """The usual distance from a training point to its nearest neighbour, in metres."""


@dataclass(frozen=True, kw_only=True)
class Card:
    classes: tuple[str, ...]
    """In index order."""
    kinds: tuple[Kind, ...]
    """How each class was learned: in the run, or by `register` from `examples` or from its `name`."""
    codes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """By class, the values that stand for it in the user's own labels. The first is the one to write."""
    label_field: str | None = None
    """The field that held those labels in the training scans."""
    segmentor: Network
    preprocessing: Preprocessing
    scoring: Scoring
    heads: Heads | None = None
    calibration: Calibration | None = None
    provenance: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.classes or len(set(self.classes)) < len(self.classes):
            raise BadSetting("classes", "needs one distinct name for each class")
        if len(self.kinds) != len(self.classes):
            raise BadSetting("kinds", f"needs one entry for each of the {len(self.classes)} classes")
        if (self.heads is None) != (self.calibration is None):
            raise BadSetting("calibration", "goes together with `heads`")
        if unknown := [name for name in self.codes if name not in self.classes]:
            raise BadSetting("codes", f"{unknown[0]!r} is not one of `classes`")
        if not isinstance(self.provenance.get("registered", []), list):
            raise BadSetting("provenance.registered", "must be a list")

    @property
    def split(self) -> Classes:
        """The classes by kind. Those registered from examples count as few-shot, and those by name as zero-shot."""

        def of(*kinds: Kind) -> tuple[str, ...]:
            return tuple(name for name, kind in zip(self.classes, self.kinds, strict=True) if kind in kinds)

        few_shot, zero_shot = of("few_shot", "examples"), of("zero_shot", "name")
        return Classes(base=of("base"), few_shot=few_shot, distilled=of("distilled"), zero_shot=zero_shot)
