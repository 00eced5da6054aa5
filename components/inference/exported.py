"""An exported model, loaded from its folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from components.errors import BadInput
from components.inference.card import Card
from components.inference.decode import decode
from components.inference.folder import CARD, Contents, read_folder
from components.inference.model import Model
from components.inference.registered import Detectors
from components.inference.segmentor import Segmentor
from components.refusals import expanded
from components.settings import BadSetting
from components.zeroshot.branches import Branches
from components.zeroshot.novelty import Familiar


@dataclass(frozen=True)
class Exported:
    card: Card
    model: Model
    contents: Contents
    """What both were made from."""


def load_exported(folder: Path | str, device: str = "cpu", trust_code: bool = False) -> Exported:
    """Without `trust_code`, a model that names a backbone or a calibration from outside the project is refused."""
    folder = expanded(folder)
    return from_contents(read_folder(folder), device, trust_code, folder)


def from_contents(contents: Contents, device: str = "cpu", trust_code: bool = False, folder: Path = Path()) -> Exported:
    try:
        card = decode(contents.record, Card, trust_code)
    except BadSetting as error:
        raise BadInput(f"{folder / CARD} is damaged: {error.field or 'it'} {error.cause}") from error
    except (TypeError, ValueError, OverflowError) as error:
        raise BadInput(f"{folder / CARD} is damaged: {error}") from error
    try:
        model = _build(card, contents)
    except (KeyError, IndexError, TypeError, ValueError, RuntimeError, MemoryError) as error:
        cause = " ".join(str(error).split())[:200]
        raise BadInput(f"{folder} is damaged: its weights do not fit {CARD}: {cause}") from error
    return Exported(card, model.to(device), contents)


class _NoLargerThan(TorchFunctionMode):
    """Stops the building of a network, of any kind, once it is far larger than the weights that are to fill it."""

    def __init__(self, contents: Contents) -> None:
        super().__init__()
        arrays = [array for part in contents.parts.values() for array in part.values()]
        # With room for what a module makes and does not save.
        self.tensors, self.numbers = 4 * len(arrays) + 2000, 4 * sum(array.size for array in arrays) + 50_000_000

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        made = func(*args, **(kwargs or {}))
        # torch's layers and ours start each weight so, and it takes no memory until it is filled.
        if func is torch.empty:
            self.tensors, self.numbers = self.tensors - 1, self.numbers - made.numel()
            if min(self.tensors, self.numbers) < 0:
                raise ValueError("it describes a far larger network")
        return made


def _build(card: Card, contents: Contents) -> Model:
    parts, zero_shot = contents.parts, None
    # Building a module draws its first weights, which must not move the caller's random numbers.
    with torch.random.fork_rng(devices=[]), _NoLargerThan(contents):
        if card.heads and card.calibration:
            zero_shot = Branches.load(card.heads, parts["branches"]), card.calibration
        registered = Detectors.load(parts["registered"]) if "registered" in parts else None
        familiar = Familiar.load(parts["novelty"]) if "novelty" in parts else None
        segmentor = Segmentor.load(card.segmentor, parts["segmentor"]).eval()
        model = Model(segmentor, zero_shot, card.scoring, registered, familiar)
    if model.num_classes != len(card.classes):
        raise ValueError(f"they tell {model.num_classes} classes apart, and it lists {len(card.classes)}")
    return model
