"""The format that `torch.save` wrote before zip, which torch itself reads only by running the file's code.

It is five pickles and then the storages' bytes. The pickles are read into plain notes, and tensors are made from those.
"""

import pickle
from typing import IO, Any, ClassVar

import torch
from torch import Tensor
from torch.serialization import MAGIC_NUMBER, StorageType

BLOCK = 2**24


class _Note(dict):
    """Stands for an instance of any class, or for any call's result. It keeps the arguments and the items."""

    name: ClassVar[str]
    __hash__ = object.__hash__  # type: ignore[assignment]

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: object) -> None:
        pass

    def append(self, item: object) -> None:
        pass


class _Noting(pickle._Unpickler):
    """Imports nothing. The compiled unpickler would fill as much memory as a damaged index of its memo asks for."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, encoding="latin1")
        self.dtypes: dict[str, torch.dtype] = {}

    def find_class(self, module: str, name: str) -> type:
        return type("Note", (_Note,), {"name": name})

    def persistent_load(self, saved: Any) -> Any:
        """Return a storage's key. The other kind is a class with its source."""
        if saved[0] != "storage":
            return saved[1]
        if saved[1].name == "UntypedStorage":
            raise ValueError("it has a tensor of a type that is newer than its format. Save it as a zip file")
        self.dtypes[saved[2]] = StorageType(saved[1].name).dtype
        return saved[2]


def read_legacy(file: IO[bytes]) -> object:
    """Return the contents, with the tensors of the top two levels of dictionaries."""
    if _Noting(file).load() != MAGIC_NUMBER:
        raise ValueError("torch.save did not write it")
    for _ in ("version", "machine"):
        _Noting(file).load()
    noting = _Noting(file)
    contents = noting.load()
    storages = {key: _storage(file, noting.dtypes[key]) for key in _Noting(file).load()}
    return _restored(contents, storages, levels=2)


def _storage(file: IO[bytes], dtype: torch.dtype) -> Tensor:
    data = _exactly(file, int.from_bytes(_exactly(file, 8), "little") * dtype.itemsize)
    return torch.frombuffer(data, dtype=dtype) if data else torch.empty(0, dtype=dtype)


def _exactly(file: IO[bytes], size: int) -> bytearray:
    """In blocks, so that a damaged size takes no more memory than the file has bytes."""
    data = bytearray()
    while len(data) < size:
        if not (block := file.read(min(BLOCK, size - len(data)))):
            raise EOFError("it ends early")
        data += block
    return data


def _restored(value: Any, storages: dict[str, Tensor], levels: int) -> object:
    if isinstance(value, _Note):
        if value.name.startswith("_rebuild_parameter"):
            return _restored(value.arguments[0], storages, 0)
        if value.name.startswith("_rebuild_from_type"):
            rebuild, _, arguments, _ = value.arguments
            return _restored(rebuild(*arguments), storages, 0)
        if value.name in ("_rebuild_tensor", "_rebuild_tensor_v2"):
            key, offset, shape, strides = value.arguments[:4]
            return storages[key].as_strided(shape, strides, offset)
        if not value:
            return None
    if isinstance(value, dict) and levels:
        return {name: _restored(item, storages, levels - 1) for name, item in value.items()}
    return value
