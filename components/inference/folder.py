"""The files of a model folder: `model.json`, and safetensors files whose digests it lists. Imports no torch."""

import hashlib
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from components.data.text_files import read_text
from components.errors import BadInput
from components.refusals import refusing

PRODUCT = "anyshot3d"
FORMAT = 1
CARD = "model.json"
CARD_MEGABYTES = 10
PARTS = ("segmentor", "branches", "novelty", "registered", "bank")


@dataclass(frozen=True)
class Contents:
    record: dict[str, Any]
    """A `Card`, as JSON values."""
    parts: dict[str, dict[str, np.ndarray]]
    """The arrays of each of `PARTS` that the model has."""


def read_folder(folder: Path) -> Contents:
    import safetensors.numpy

    record = _read_card(folder)
    digests, parts = record.pop("sha256", None), {}
    if not isinstance(digests, dict) or not {_file("segmentor")} <= digests.keys() <= set(map(_file, PARTS)):
        raise BadInput(f"{folder / CARD} is damaged: `sha256` does not list the files of a model")
    for part in PARTS:
        if (path := folder / _file(part)).name not in digests:
            continue
        with refusing(f"{path} cannot be read"):
            data = path.read_bytes() if path.is_file() else None
        if data is None or hashlib.sha256(data).hexdigest() != digests[path.name]:
            raise BadInput(f"{path} is {'missing' if data is None else 'damaged'}. Copy or export the model again")
        try:
            parts[part] = safetensors.numpy.load(data)
        except (safetensors.SafetensorError, KeyError) as error:
            raise BadInput(f"{path} is not a safetensors file of numpy arrays: {error}") from error
    return Contents(record, parts)


def check_destination(folder: Path) -> None:
    """A model goes into a new folder, into an empty one, or over another model."""
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        try:
            _read_card(folder)
        except BadInput as error:
            raise BadInput(f"{folder} is there already, and is no model to replace. Name a new folder") from error


def write_folder(folder: Path, contents: Contents) -> None:
    """Of what the folder holds, only an earlier model's files are replaced, and only once the new ones are whole."""
    import safetensors.numpy

    check_destination(folder)
    # safetensors writes an array's memory as it lies, so it must be in C order.
    files = {
        _file(part): safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in arrays.items()})
        for part, arrays in contents.parts.items()
    }
    digests = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    record = {"product": PRODUCT, "format": FORMAT} | contents.record | {"sha256": digests}
    files[CARD] = (json.dumps(record, indent=1, ensure_ascii=False) + "\n").encode()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".partial") as drafts:
            for name, data in files.items():
                Path(drafts, name).write_bytes(data)
            for name in files:
                Path(drafts, name).replace(folder / name)
        for name in set(map(_file, PARTS)) - files.keys():
            (folder / name).unlink(missing_ok=True)
    except OSError as error:
        raise BadInput(f"{folder} cannot be written to: {error}") from error


def _file(part: str) -> str:
    return f"{part}.safetensors"


def _read_card(folder: Path) -> dict[str, Any]:
    path = folder / CARD
    if not path.is_file():
        cause = f"it has no {CARD}" if folder.is_dir() else "it is a file" if folder.exists() else "it does not exist"
        raise BadInput(f"{folder} is not a model folder: {cause}. `export` makes one")
    with refusing(f"{path} cannot be read"):
        record = json.loads(read_text(path, CARD_MEGABYTES))
    if not isinstance(record, dict) or record.pop("product", None) != PRODUCT:
        raise BadInput(f"{path} does not describe an {PRODUCT} model")
    if (found := record.pop("format", None)) != FORMAT:
        raise BadInput(f"{path} has format {found!r}, and this version reads {FORMAT}. Upgrade {PRODUCT}")
    return record
