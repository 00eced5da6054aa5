"""Settings of datasets, classes, support sets and augmentation."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from components.data import vocabularies
from components.data.formats.settings import Units, Up
from components.data.rooms.classes import ROOM_CLASSES
from components.settings import BadSetting, Count, Fraction, NonNegative, Part, Positive, Range, Whole

Split = Literal["train", "tune", "test", "vlm"]
Rooms = Annotated[int, Range(at_least=1, at_most=100_000)]
IGNORE = "ignore"
"""What a folder's map calls the points that are not looked at."""
OTHER = "other"
"""What it calls those of none of its classes. They are a base class, which is left out of the means."""


@dataclass(frozen=True, kw_only=True)
class Classes:
    """The label space. A class's index is its place in the lists, read in order. Other classes are ignored."""

    base: tuple[str, ...] = ()
    """Classes that are labelled throughout the training scenes."""
    few_shot: tuple[str, ...] = ()
    """Classes that are labelled in the support set alone."""
    distilled: tuple[str, ...] = ()
    """Classes that the VLM teaches from their names: open-vocabulary distillation. Needs `labels.probe`."""
    zero_shot: tuple[str, ...] = ()
    """Classes that are known by name alone, and that no VLM is asked about. `labels.distil` makes them `distilled`."""


@dataclass(frozen=True, kw_only=True)
class Dataset(Part):
    """Built with no argument, into a `components.data.reader.Reader`."""

    chosen_by = "dataset"
    classes: ClassVar[tuple[str, ...]]
    """The dataset's own class names, in the order of its labels."""
    benchmarks: ClassVar[dict[str, Classes]] = {}
    """Class splits that `classes` can name."""
    description: ClassVar[str]
    """What reports call the scenes."""
    has_colour: ClassVar[bool] = True
    place: ClassVar[str] = ""
    """A pattern for a scene's last name, whose first group is the place that was scanned. By default, the scene."""


@dataclass(frozen=True, kw_only=True)
class ProceduralSettings(Dataset):
    """Furnished rooms, generated and scanned on the spot."""

    kind = "procedural"
    code = "components.data.procedural:ProceduralRooms"
    classes = ROOM_CLASSES
    description = "generated rooms, not real scans"

    train: Rooms = 14
    """Rooms to train on."""
    tune: Rooms = 4
    """Rooms that the search scores."""
    test: Rooms = 4
    """Rooms that the chosen trial is scored on."""
    vlm: Annotated[int, Range(at_least=0, at_most=100_000)] = 8
    """Rooms that only the built-in VLM trains on."""
    points: Annotated[int, Range(at_least=1000, at_most=2_000_000)] = 30_000
    """Points in each room."""
    seed: Whole = 0
    """Fixes the rooms. It is apart from the experiment's seed, so that seeds are compared on the same rooms."""


@dataclass(frozen=True, kw_only=True)
class Folders:
    """What the datasets in Pointcept's layout share: `<root>/<group>/<scene>/`, with a `.npy` file for each field."""

    kind: ClassVar[str]
    classes: ClassVar[tuple[str, ...]]
    benchmarks: ClassVar[dict[str, Classes]]
    place: ClassVar[str]
    label_file: ClassVar[str] = "segment.npy"
    label_columns: ClassVar[int] = 1
    """Labels of each point. The first is used."""
    class_file: ClassVar[str] = ""
    """A file in the root that, where it exists, names the label values in place of `classes`."""
    whole_scenes: ClassVar[str] = ""
    """Where training is on chunks, the folder of the scenes that they were cut from."""
    list_prefix: ClassVar[str]
    """How the names of its support lists begin."""

    root: Path | None = None
    """The dataset's folder."""
    train: tuple[str, ...] = ("train",)
    """Folders of scenes, or single scenes, to train on. They are named from `root`."""
    tune: tuple[str, ...] = ()
    """Those that the search scores."""
    test: tuple[str, ...] = ("val",)
    """Those that the chosen trial is scored on."""
    vlm: tuple[str, ...] = ()
    """Those that only the built-in VLM trains on."""
    hold_out: Whole = 0
    """Places that leave `train` to be `tune`. A fixed hash picks them, among those that no support list names."""
    folds: Annotated[int, Range(at_least=2)] | None = None
    """Cross-validates: the places of `train` and `tune` are dealt into folds, and one is both `tune` and `test`."""
    fold: Whole | None = None
    """Which one, counted from 0 and round and round. Without it, the experiment's seed says."""

    def __post_init__(self) -> None:
        if self.hold_out and self.folds:
            raise BadSetting("hold_out", "data.folds is set too. Use one of the two")
        if self.fold is not None and not self.folds:
            raise BadSetting("fold", "needs data.folds")
        if self.hold_out and self.tune:
            raise BadSetting("hold_out", "data.tune is set too. Use one of the two")


@dataclass(frozen=True, kw_only=True)
class S3DISSettings(Folders, Dataset):
    """S3DIS in Pointcept's layout: `<root>/Area_<n>/<room>/` with `coord.npy`, `color.npy` and `segment.npy`."""

    kind = "s3dis"
    code = "components.data.pointcept:PointceptFolder"
    classes = (
        *("ceiling", "floor", "wall", "beam", "column", "window", "door"),
        *("table", "chair", "sofa", "bookcase", "board", "clutter"),
    )
    benchmarks: ClassVar[dict[str, Classes]] = {
        "gfs_vl": Classes(
            base=("ceiling", "floor", "wall", "door", "chair", "bookcase", "clutter"),
            few_shot=("beam", "column", "window", "table", "sofa", "board"),
        ),
        "semabc": Classes(
            base=("clutter", "ceiling", "floor", "wall", "door", "table", "chair", "bookcase", "board"),
            zero_shot=("beam", "column", "window", "sofa"),
        ),
    }
    description = "S3DIS rooms"
    list_prefix = "s3dis"

    train: tuple[str, ...] = ("Area_1", "Area_2", "Area_3", "Area_4", "Area_5")
    """Areas (`Area_1`) or rooms (`Area_1/office_3`) to train on."""
    test: tuple[str, ...] = ("Area_6",)
    """Areas or rooms that the chosen trial is scored on."""


@dataclass(frozen=True, kw_only=True)
class ScanNetSettings(Folders, Dataset):
    """ScanNet's 20 classes in Pointcept's layout: `<root>/train/<scan>/` and `val/<scan>/`, with `segment20.npy`."""

    kind = "scannet"
    code = "components.data.pointcept:PointceptFolder"
    classes = vocabularies.SCANNET
    benchmarks: ClassVar[dict[str, Classes]] = {
        "gfs_vl": Classes(base=vocabularies.SCANNET_BASE, few_shot=vocabularies.SCANNET_NOVEL),
        "semabc": Classes(
            base=tuple(name for name in classes if name not in vocabularies.SCANNET_UNSEEN),
            zero_shot=vocabularies.SCANNET_UNSEEN,
        ),
    }
    description = "ScanNet scans"
    place = r"(scene\d+)_\d+"
    label_file = "segment20.npy"
    list_prefix = "sc"


@dataclass(frozen=True, kw_only=True)
class ScanNet200Settings(Folders, Dataset):
    """The folders of `scannet`, with the 200 classes of `segment200.npy`."""

    kind = "scannet200"
    code = "components.data.pointcept:PointceptFolder"
    classes = vocabularies.SCANNET200
    benchmarks: ClassVar[dict[str, Classes]] = {
        "gfs_vl": Classes(base=vocabularies.SCANNET200_BASE, few_shot=vocabularies.SCANNET200_NOVEL)
    }
    description = "ScanNet200 scans"
    place = ScanNetSettings.place
    label_file = "segment200.npy"
    list_prefix = "sc200"


@dataclass(frozen=True, kw_only=True)
class ScanNetPPSettings(Folders, Dataset):
    """ScanNet++'s 100 classes in Pointcept's layout. It is trained on 6 m chunks, and scored on whole scenes."""

    kind = "scannetpp"
    code = "components.data.pointcept:PointceptFolder"
    classes = vocabularies.SCANNETPP
    benchmarks: ClassVar[dict[str, Classes]] = {
        "gfs_vl": Classes(base=vocabularies.SCANNETPP_BASE, few_shot=vocabularies.SCANNETPP_NOVEL)
    }
    description = "ScanNet++ scenes"
    place = r"(.+?)(?:_\d+)?"
    label_columns = 3
    class_file = "top100.txt"
    whole_scenes = "train"
    list_prefix = "scpp"

    train: tuple[str, ...] = ("train_grid1mm_chunk6x6_stride3x3",)
    """Folders of chunks, or single chunks, to train on. They are named from `root`."""


@dataclass(frozen=True, kw_only=True)
class SemanticKITTISettings(Dataset):
    """SemanticKITTI as released: `<root>/dataset/sequences/<nn>/` with `velodyne/*.bin` and `labels/*.label`."""

    kind = "semantickitti"
    code = "components.data.kitti:SemanticKITTI"
    classes = tuple(vocabularies.KITTI_RAW_IDS)
    benchmarks: ClassVar[dict[str, Classes]] = {
        "semabc": Classes(
            base=tuple(name for name in classes if name not in vocabularies.KITTI_UNSEEN),
            zero_shot=vocabularies.KITTI_UNSEEN,
        )
    }
    description = "SemanticKITTI scans"
    has_colour = False

    root: Path | None = None
    """The dataset's folder."""
    train: tuple[str, ...] = ("00", "01", "02", "03", "04", "05", "06", "07", "09", "10")
    """Sequences to train on."""
    tune: tuple[str, ...] = ()
    """Those that the search scores."""
    test: tuple[str, ...] = ("08",)
    """Those that the chosen trial is scored on."""
    vlm: tuple[str, ...] = ()
    """Those that only the built-in VLM trains on."""
    every: Count = 1
    """Take one scan in this many, since neighbours are nearly the same. `test` always has all of its scans."""


@dataclass(frozen=True, kw_only=True)
class FolderSettings(Dataset):
    """Your own labelled scans, in any format that `inspect` reads. [Your own scans](folder.md) describes it."""

    kind = "folder"
    code = "components.data.folder.reader:ScanFolder"
    description = "your own scans"

    root: Path | None = None
    """The folder. Folders inside it are read too."""
    labels: tuple[tuple[int, str], ...] = ()
    """Each label value with its class, as in `{2: ground, 1: other, 0: ignore}`. Values may share a class."""
    label_field: str = "label"
    """The field of each scan that holds its labels, such as `classification`."""
    label_file: str | None = None
    """Read labels from a file beside each scan instead. Its name has this in the place of the scan's extension."""
    units: Units | None = None
    """The unit of the coordinates, in files that declare none. By default metres."""
    up: Up | None = None
    """The axis that points up, likewise. By default z."""
    columns: tuple[str, ...] = ()
    """The columns of text and NumPy files that have no header, as in `[x, y, z, intensity, label]`."""
    train: tuple[str, ...] = ()
    """Files, folders or patterns such as `north/*.laz`, named from `root`. By default, all that no other split has."""
    tune: tuple[str, ...] = ()
    """Those that the search scores. By default, `tune_share` is taken from the training scans."""
    test: tuple[str, ...] = ()
    """Those that the chosen trial is scored on. By default, `test_share` is taken from the training scans."""
    vlm: tuple[str, ...] = ()
    """Those that only the built-in VLM trains on, if it is named."""
    tune_share: Annotated[float, Range(at_least=0, below=1)] = 0.15
    """The share of the files or tiles to tune on. With 0 there are no `tune` scenes."""
    test_share: Annotated[float, Range(above=0, below=1)] = 0.15
    """The share of the files or tiles to test on."""
    split_by: Literal["file", "area"] = "file"
    """Whether the shares are taken as whole files, or as tiles of ground. Unless set, the run proposes one."""
    tile: Annotated[float, Range(at_least=0.1)] = 50.0
    """The side, in metres, of the squares that large scans are cut into. Unless set, the run proposes one."""

    def __post_init__(self) -> None:
        values, spelled = [value for value, _ in self.labels], dict[str, str]()
        for value, name in self.labels:
            if values.count(value) > 1:
                raise BadSetting("labels", f"the value {value} is listed twice")
            if not name:
                raise BadSetting("labels", f"the value {value} needs a class, `{OTHER}` or `{IGNORE}`")
            usual = name.lower() if name.lower() in (OTHER, IGNORE) else spelled.setdefault(name.lower(), name)
            if name != usual:
                raise BadSetting("labels", f"{name!r} and {usual!r} differ only in case. Write {usual!r}")
        if self.tune_share + self.test_share >= 1:
            raise BadSetting("test_share", "with data.tune_share, it leaves nothing to train on")
        object.__setattr__(self, "classes", tuple(dict.fromkeys(name for _, name in self.labels if name != IGNORE)))


FOLDER_DATASETS: dict[str, type[Folders]] = {
    data.kind: data for data in (S3DISSettings, ScanNetSettings, ScanNet200Settings, ScanNetPPSettings)
}


@dataclass(frozen=True, kw_only=True)
class SupportSettings:
    """The labelled examples of the few-shot classes. A shot is a training scene with that one class marked."""

    shots: Count = 5
    """K, the number of shots of each class."""
    min_points: Whole = 100
    """A scene can be a shot when it has more points of the class than this."""
    seed: Whole | None = None
    """Fixes the shots. Without it, the experiment's seed does."""
    lists: bool = False
    """Read the shots from `<data.root>/<prefix>_regis_<shots>_<seed>.txt`, GFS-VL's format, instead of drawing them."""
    examples: tuple[tuple[str, tuple[Path, ...]], ...] = ()
    """With a `folder`: few-shot classes, each with the files that are its shots, as `register` takes them."""


@dataclass(frozen=True, kw_only=True)
class Region:
    """A part of a scene, around a random point."""

    shape: Literal["pillar", "sphere"] = "pillar"
    """A square of full height, or a ball."""
    size: Positive = 2.0
    """The pillar's side or the sphere's diameter, in metres."""
    balanced: bool = False
    """Draw one of the scene's labelled classes first, and then the point among its own."""


@dataclass(frozen=True, kw_only=True)
class Augment:
    """Random changes to each training sample. The defaults are GFS-VL's."""

    dropout: Fraction = 0.2
    """Chance of dropping a fifth of the points."""
    rotate: Fraction = 0.5
    """Chance of each of three rotations: any angle about z, then up to `tilt` about x and about y."""
    tilt: Annotated[float, Range(at_least=0, at_most=180)] = 2.8125
    """In degrees."""
    scale: Annotated[float, Range(at_least=0, below=1)] = 0.1
    """Largest relative change of size."""
    mirror: Fraction = 0.5
    """Chance of mirroring x, and of mirroring y."""
    jitter: NonNegative = 0.005
    """Standard deviation of the position noise in metres. It is clipped at four times this."""
    elastic: Fraction = 0.95
    """Chance of elastic distortion."""
    elastic_passes: tuple[tuple[Positive, NonNegative], ...] = ((0.2, 0.4), (0.8, 1.6))
    """Cell size in metres, and strength, of each pass."""
    contrast: Fraction = 0.2
    """Chance of blending the colours with their full-range stretch."""
    colour_shift: NonNegative = 12.75
    """Largest offset of each colour channel, out of 255."""
    colour_noise: NonNegative = 12.75
    """Standard deviation of the colour noise, out of 255."""

    def __post_init__(self) -> None:
        if any(cell < 0.05 for cell, _ in self.elastic_passes):
            raise BadSetting("elastic_passes", "cells must be at least 0.05 m")
