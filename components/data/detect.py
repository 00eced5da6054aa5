"""Tells which dataset a prepared folder holds."""

from pathlib import Path

from components.data.array_files import read_array
from components.data.settings import FOLDER_DATASETS
from components.errors import BadInput


def possible_datasets(root: Path) -> list[str]:
    """Return the datasets that the folder can be read as. One tree can be both ScanNet and ScanNet200."""
    if not any(root.glob("[!.]*/[!.]*/coord.npy")):
        raise BadInput(
            f"{root}: not a prepared dataset, which has files such as train/<scene>/coord.npy or "
            "Area_1/<room>/coord.npy. Name the dataset's root, or convert a release with `prepare`"
        )
    found = []
    for kind, data in FOLDER_DATASETS.items():
        # Other datasets also call their labels segment.npy, so S3DIS is known by its areas.
        group = "Area_*" if kind == "s3dis" else "[!.]*"
        path = next(root.glob(f"{group}/[!.]*/{data.label_file}"), None)
        if path and (read_array(path).shape[1:] or (1,)) == (data.label_columns,):
            found.append(kind)
    return found
