"""SemanticKITTI as it is released."""

from functools import cached_property
from pathlib import Path
from typing import get_args

import numpy as np

from components.data.reader import Record
from components.data.settings import SemanticKITTISettings, Split
from components.data.vocabularies import KITTI_RAW_IDS, KITTI_UNLABELLED_IDS
from components.errors import BadInput, suggest
from components.files import local_file, paths_in
from components.settings import BadSetting

UNKNOWN = -2
# The dataset's own merging of raw ids, which are the low 16 bits of a label, into its 19 classes.
CLASS_OF_ID = np.full(2**16, UNKNOWN, dtype=np.int16)
CLASS_OF_ID[list(KITTI_UNLABELLED_IDS)] = -1
for index, ids in enumerate(KITTI_RAW_IDS.values()):
    CLASS_OF_ID[list(ids)] = index


class SemanticKITTI:
    """A scene is one scan, named `<sequence>/<frame>`. A sequence is one drive, so it belongs to one split."""

    def __init__(self, settings: SemanticKITTISettings) -> None:
        self.settings = settings

    @cached_property
    def sequences(self) -> Path:
        root = self.settings.root
        if root is None:
            raise BadSetting("root", "is not set. Name the dataset's folder, as in data.root=/data/semantickitti")
        for folder in (root / "dataset" / "sequences", root / "sequences"):
            if folder.is_dir():
                return folder
        raise BadSetting("root", f"there is no folder {root / 'dataset' / 'sequences'}")

    def names(self, split: Split) -> list[str]:
        names = []
        for sequence in sorted(self._sequences_of(split)):
            for other in get_args(Split):
                if other != split and sequence in self._sequences_of(other):
                    raise BadSetting(split, f"sequence {sequence} is also in data.{other}. It belongs to one split")
            if not (self.sequences / sequence).is_dir():
                known = [folder.name for folder in sorted(self.sequences.glob("*/"))]
                raise BadSetting(
                    split, f"there is no sequence {sequence} in {self.sequences}. {suggest(sequence, known)}"
                )
            scans = paths_in(self.sequences / sequence / "velodyne", "*.bin")
            if not scans:
                raise BadSetting(split, f"{self.sequences / sequence / 'velodyne'} holds no .bin file")
            names += [f"{sequence}/{scan.stem}" for scan in scans[:: 1 if split == "test" else self.settings.every]]
        for _, labels in map(self.files, names):
            if not labels.is_file():
                raise BadSetting(split, f"{labels} is missing")
        return names

    def _sequences_of(self, split: Split) -> set[str]:
        return {sequence.zfill(2) for sequence in getattr(self.settings, split)}

    def files(self, name: str) -> list[Path]:
        sequence, frame = name.split("/")
        folder = self.sequences / sequence
        return [folder / "velodyne" / f"{frame}.bin", folder / "labels" / f"{frame}.label"]

    def read(self, name: str) -> Record:
        scan, labels = self.files(name)
        size = scan.stat().st_size
        if not size or size % 16:
            raise BadInput(f"{scan}: {size} bytes are not a whole number of points of x, y, z and remission")
        if labels.stat().st_size != size // 4:
            raise BadInput(f"{labels}: has {labels.stat().st_size} bytes, but {size // 16} points need {size // 4}")
        with local_file(scan) as points, local_file(labels) as values:
            coord = np.fromfile(points, "<f4").reshape(-1, 4)[:, :3].copy()
            ids = np.fromfile(values, "<u4") & 0xFFFF
        if not np.isfinite(coord).all():
            raise BadInput(f"{scan}: point {np.argmin(np.isfinite(coord).all(axis=1))} is not finite")
        label = CLASS_OF_ID[ids]
        if (label == UNKNOWN).any():
            point = np.argmax(label == UNKNOWN)
            raise BadInput(f"{labels}: point {point} has the id {ids[point]}, which is none of SemanticKITTI's")
        return Record(coord, np.zeros(coord.shape, dtype=np.uint8), label)
