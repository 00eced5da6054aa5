"""ScanNet v2, with the labels of both ScanNet and ScanNet200."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from components.data.raw.annotations import read_annotations
from components.data.raw.mesh import read_mesh
from components.data.raw.release import POINT_FIELDS, Folder, Release, Scan, assign_splits, folders_in
from components.data.scene import UNLABELLED
from components.data.text_files import read_table
from components.errors import BadInput

TABLE = "scannetv2-labels.combined.tsv"
LABEL_FIELDS = ("segment20", "segment200", "instance")
# For each class in label order, its number in the label table: under `nyu40id` for ScanNet, and `id` for ScanNet200.
NYU40_IDS = (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 14, 16, 24, 28, 33, 34, 36, 39)
# fmt: off
SCANNET200_IDS = (
    1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 13, 14, 15, 16, 17, 18, 19, 21, 22, 23, 24, 26, 27, 28, 29, 31, 32, 33, 34, 35,
    36, 38, 39, 40, 41, 42, 44, 45, 46, 47, 48, 49, 50, 51, 52, 54, 55, 56, 57, 58, 59, 62, 63, 64, 65, 66, 67, 68, 69,
    70, 71, 72, 73, 74, 75, 76, 77, 78, 79, 80, 82, 84, 86, 87, 88, 89, 90, 93, 95, 96, 97, 98, 99, 100, 101, 102, 103,
    104, 105, 106, 107, 110, 112, 115, 116, 118, 120, 121, 122, 125, 128, 130, 131, 132, 134, 136, 138, 139, 140, 141,
    145, 148, 154, 155, 156, 157, 159, 161, 163, 165, 166, 168, 169, 170, 177, 180, 185, 188, 191, 193, 195, 202, 208,
    213, 214, 221, 229, 230, 232, 233, 242, 250, 261, 264, 276, 283, 286, 300, 304, 312, 323, 325, 331, 342, 356, 370,
    392, 395, 399, 408, 417, 488, 540, 562, 570, 572, 581, 609, 748, 776, 1156, 1163, 1164, 1165, 1166, 1167, 1168,
    1169, 1170, 1171, 1172, 1173, 1174, 1175, 1176, 1178, 1179, 1180, 1181, 1182, 1183, 1184, 1185, 1186, 1187, 1188,
    1189, 1190, 1191,
)
# fmt: on


def release(raw: Path) -> Release:
    scans, lists = raw / "scans", {split: raw / f"scannetv2_{split}.txt" for split in ("train", "val")}
    if any(path.exists() for path in lists.values()):
        splits, notes = assign_splits(scans, lists)
    else:
        splits = dict.fromkeys(folders_in(scans), "train")
        notes = [
            f"{raw} has no scannetv2_train.txt and scannetv2_val.txt, so every scan goes to train/. For the official "
            "split, copy both there from Tasks/Benchmark in ScanNet's repository and run this again to move them."
        ]
    labels = _read_labels(raw / TABLE)
    found = [
        Scan(f"{split}/{scan}", partial(_convert, scans / scan, split, labels), formerly=f"train/{scan}")
        for scan, split in splits.items()
    ]
    return Release(found, POINT_FIELDS + LABEL_FIELDS, notes)


def _read_labels(path: Path) -> dict[str, tuple[int, ...]]:
    """Return the ScanNet label and the ScanNet200 label of each name that objects were given."""
    labels: dict[str, tuple[int, ...]] = {}
    for line, (name, *numbers) in read_table(path, ("raw_category", "nyu40id", "id"), delimiter="\t"):
        if not all(number.isdecimal() and len(number) < 10 for number in numbers):
            raise BadInput(f"{path}, line {line}: nyu40id and id must be whole numbers, found {numbers!s:.80}")
        pairs = zip(map(int, numbers), (NYU40_IDS, SCANNET200_IDS), strict=True)
        labels.setdefault(name, tuple(ids.index(number) if number in ids else UNLABELLED for number, ids in pairs))
    return labels


def _convert(folder: Path, split: str, labels: dict[str, tuple[int, ...]]) -> Iterator[Folder]:
    scan = folder.name
    fields = read_mesh(folder / f"{scan}_vh_clean_2.ply")
    values = np.full((len(fields["coord"]), len(LABEL_FIELDS)), UNLABELLED, dtype=np.int16)
    files = folder / f"{scan}_vh_clean_2.0.010000.segs.json", folder / f"{scan}.aggregation.json"
    annotations = list(read_annotations(*files, "id", len(values)))
    for annotation in annotations:
        values[annotation.rows] = (*labels.get(annotation.label, (UNLABELLED, UNLABELLED)), annotation.id)
    # A table that was cut short shows in no other way.
    unknown = sorted({annotation.label for annotation in annotations} - labels.keys())
    notes = (f"{scan}: left unlabelled, as {TABLE} lacks them: {', '.join(map(repr, unknown))}.",) if unknown else ()
    yield Folder(f"{split}/{scan}", fields | dict(zip(LABEL_FIELDS, values.T, strict=True)), notes)
