"""A dataset of one archive a scene, with the arrays `xyz`, `rgb` and `label`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from components.data.reader import Record
from components.data.rooms.classes import ROOM_CLASSES
from components.data.settings import Dataset, Split
from components.settings import BadSetting


@dataclass(frozen=True, kw_only=True)
class Archives(Dataset):
    code = "mylab.dataset:ArchiveReader"
    classes = ROOM_CLASSES
    description = "generated rooms in .npz archives"

    root: Path
    """Holds `<split>/<scene>.npz`."""


class ArchiveReader:
    def __init__(self, settings: Archives) -> None:
        self.root = settings.root

    def names(self, split: Split) -> list[str]:
        if not self.root.is_dir():
            raise BadSetting("root", f"{self.root} is no folder")
        return sorted(f"{split}/{path.stem}" for path in (self.root / split).glob("*.npz"))

    def files(self, name: str) -> list[Path]:
        return [self.root / f"{name}.npz"]

    def read(self, name: str) -> Record:
        (path,) = self.files(name)
        with path.open("rb") as file, np.load(file) as archive:
            return Record(archive["xyz"].astype(np.float32), archive["rgb"], archive["label"])
