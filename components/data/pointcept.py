"""Datasets in Pointcept's layout: a folder for each scene, and a `.npy` file for each field."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import get_args

import numpy as np

from components.data.array_files import read_array
from components.data.classes import relabel
from components.data.places import place_of
from components.data.reader import Record
from components.data.settings import Folders, Split
from components.data.support_lists import listed_scenes
from components.data.text_files import posix, read_lines
from components.errors import BadInput, suggest
from components.files import paths_in
from components.randomness import derive
from components.settings import BadSetting

NORMALS = "normal.npy"
FAR = 256.0


class PointceptFolder:
    def __init__(self, settings: Folders) -> None:
        self.settings = settings
        self.required = ("coord.npy", "color.npy", settings.label_file)
        self._listed: dict[Split, list[str]] = {}

    @cached_property
    def root(self) -> Path:
        root = self.settings.root
        if root is None:
            example = f"data.root=/data/{self.settings.kind}"
            raise BadSetting("root", f"is not set. Name the dataset's folder, as in {example}")
        if not root.is_dir():
            raise BadSetting("root", f"there is no folder {root}")
        return root

    @cached_property
    def class_files(self) -> list[Path]:
        path = self.root / self.settings.class_file
        return [path] if path.is_file() else []

    @cached_property
    def stored_classes(self) -> tuple[str, ...]:
        """The name of each value in the label files."""
        return read_class_names(self.class_files[0]) if self.class_files else self.settings.classes

    def place(self, name: str) -> str:
        return place_of(name, self.settings.place)

    def names(self, split: Split) -> list[str]:
        if self.settings.folds and split != "vlm":
            names = self._folded(split, self.settings.folds)
        elif self.settings.hold_out and split in ("train", "tune"):
            names = self._held_out(split)
        else:
            names = self._named(split)
        for path in (self.root / f"{name}/{file}" for name in names for file in self.required):
            if not path.is_file():
                raise BadSetting(split, f"{path} is missing")
        return names

    def _named(self, split: Split) -> list[str]:
        """Return the scenes that the settings name for a split, if no other split has a scan of their places."""
        names = self._listing(split)
        by_place = {self.place(name): name for name in names}
        for other in get_args(Split):
            theirs = []
            # A fault in another split is reported when that one is asked for.
            with suppress(BadSetting):
                theirs = self._listing(other) if other != split else []
            for name in theirs:
                if own := by_place.get(self.place(name)):
                    what = f"{name} is also" if name in names else f"{own} shows the same place as {name}, which is"
                    raise BadSetting(split, f"{what} in data.{other}. A place belongs to one split")
        return names

    def _listing(self, split: Split) -> list[str]:
        """Made once, since each split is checked against all others."""
        if split not in self._listed:
            entries = getattr(self.settings, split)
            self._listed[split] = sorted({name for entry in entries for name in self.scenes_under(entry, split)})
        return list(self._listed[split])

    def scenes_under(self, entry: str, split: Split) -> list[str]:
        name = posix(entry)
        folder = self.root / name
        if name.startswith(("/", ".")):
            raise BadSetting(split, f"{entry} must be a scene or a folder of scenes, named from data.root")
        if not folder.is_dir():
            paths_in(folder.parent, folder.name)  # which says if it is only out of reach
            known = [path.relative_to(self.root).as_posix() for path in sorted(self.root.glob("[!.]*/*/"))]
            known = sorted({name.split("/")[0] for name in known}) + known
            raise BadSetting(split, f"there is no {entry} in {self.root}. {suggest(entry, known)}")
        if paths_in(folder, "*.npy"):
            return [name]
        if not (scenes := [f"{name}/{scene.name}" for scene in paths_in(folder) if scene.is_dir()]):
            raise BadSetting(split, f"{folder} holds no scene")
        return scenes

    def _held_out(self, split: Split) -> list[str]:
        """Return one side of the training scenes, once `hold_out` places have left them for `tune`."""
        names, count = self._named("train"), self.settings.hold_out
        places = {self.place(name) for name in names}
        free = places - {self.place(name) for name in listed_scenes(self.root)}
        if count > (most := max(0, min(len(free), len(places) - 1))):
            raise BadSetting(
                "hold_out",
                f"at most {most} places can be held out, not {count}: data.train has {len(places)}, "
                f"and support lists name {len(places) - len(free)} of them",
            )
        return self._side(split, names, set(sorted(free, key=lambda place: derive(0, "hold out", place))[:count]))

    def _folded(self, split: Split, folds: int) -> list[str]:
        """Return one side of a fold. The scenes of `test` are in none."""
        names = sorted(self._named("train") + self._named("tune"))
        places = sorted({self.place(name) for name in names}, key=lambda place: derive(0, "fold", place))
        if folds > len(places):
            raise BadSetting("folds", f"data.train and data.tune have only {len(places)} places for {folds} folds")
        return self._side(split, names, set(places[(self.settings.fold or 0) % folds :: folds]))

    def _side(self, split: Split, names: list[str], held: set[str]) -> list[str]:
        if split == "train":
            return [name for name in names if self.place(name) not in held]
        return sorted({self._whole(name) for name in names if self.place(name) in held})

    def _whole(self, name: str) -> str:
        """Return the scene that a chunk was cut from, where it is there. Chunks overlap, so they score points twice."""
        whole = f"{self.settings.whole_scenes}/{self.place(name)}"
        return whole if self.settings.whole_scenes and (self.root / whole).is_dir() else name

    def files(self, name: str) -> list[Path]:
        folder = self.root / name
        normals = [path] if (path := folder / NORMALS).is_file() else []
        return [*(folder / file for file in self.required), *normals, *self.class_files]

    def read(self, name: str) -> Record:
        folder = self.root / name
        coord = _read_field(folder / "coord.npy", columns=3)
        color = _read_field(folder / "color.npy", columns=3, rows=len(coord))
        _check_range(folder / "color.npy", color, 0, 255)
        if color.max() <= 1 and np.any(color % 1):
            raise BadInput(f"{folder / 'color.npy'}: colours lie between 0 and 1. Save them from 0 to 255")
        normal = None
        if (folder / NORMALS).is_file():
            normal = _read_field(folder / NORMALS, columns=3, rows=len(coord)).astype(np.float32)
        # Shifted before the cast, so that far-off coordinates keep their precision. Near ones stay as they are.
        coord = (coord - np.round(np.median(coord, axis=0) / FAR) * FAR).astype(np.float32)
        return Record(coord, np.rint(color).astype(np.uint8), self.labels(name, len(coord)), normal)

    def labels(self, name: str, rows: int | None = None) -> np.ndarray:
        """Return (N,) int16 indices into the settings' classes, or -1."""
        path = self.root / name / self.settings.label_file
        label = _read_field(path, self.settings.label_columns, rows)[:, 0]
        _check_range(path, label, -1, len(self.stored_classes) - 1)
        if np.any(label % 1):
            raise BadInput(f"{path}: labels must be whole numbers")
        return relabel(label.astype(np.int16), self.stored_classes, self.settings.classes)


def read_class_names(path: Path) -> tuple[str, ...]:
    """Read a file with one name a line. A name's place among them is its label."""
    if not (names := tuple(text for _, text in read_lines(path))):
        raise BadInput(f"{path}: names no class")
    return names


def _read_field(path: Path, columns: int, rows: int | None = None) -> np.ndarray:
    """Return a finite (rows, columns) array."""
    array = read_array(path)
    if array.ndim == 1:
        array = array[:, None]
    if array.dtype.kind not in "iuf" or array.ndim != 2 or array.shape[1] != columns:
        raise BadInput(f"{path}: expected {columns} numbers for each point, found {array.dtype} {array.shape}")
    if not len(array):
        raise BadInput(f"{path}: holds no point")
    if rows is not None and len(array) != rows:
        raise BadInput(f"{path}: has {len(array)} rows, but coord.npy has {rows}")
    if not np.isfinite(array).all():
        raise BadInput(f"{path}: row {np.argmin(np.isfinite(array).all(axis=1))} is not finite")
    return array


def _check_range(path: Path, array: np.ndarray, low: int, high: int) -> None:
    if array.min() < low or array.max() > high:
        raise BadInput(f"{path}: values must lie from {low} to {high}, found {array.min()} to {array.max()}")
