"""Stand-ins for whatever a checkpoint pickles beside its tensors, so that torch can read past it and run none of it."""

import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from torch._utils import IMPORT_MAPPING, NAME_MAPPING


class Inert:
    """Takes any arguments and any state, and keeps none."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


# torch puts items into plain containers only, so these two give one in place of an instance.
class InertDict:
    def __new__(cls, *arguments: object) -> Any:
        return OrderedDict()


class InertList:
    def __new__(cls, *arguments: object) -> Any:
        return []


def stand_ins(path: Path) -> list[Callable | tuple[Callable, str]]:
    """Return a stand-in for each class and function that the file names. torch prefers its own for what it allows."""
    found: dict[str, type] = {}
    with zipfile.ZipFile(path) as archive:
        folder = archive.namelist()[0].partition("/")[0]
        with archive.open(f"{folder}/data.pkl") as contents:
            _Survey(contents, found).load()
    return [(stand_in, name) for name, stand_in in found.items()]


class _Survey(pickle._Unpickler):
    """Notes each name in a pickle, and whether its instances are given items. It imports nothing."""

    def __init__(self, file: IO[bytes], found: dict[str, type]) -> None:
        super().__init__(file, encoding="latin1")
        self.found = found

    def persistent_load(self, storage: object) -> None:
        return None

    def find_class(self, module: str, name: str) -> type:
        # Pickles spell some names as Python 2 did, and torch looks them up in today's spelling.
        full_name = ".".join(NAME_MAPPING.get((module, name), (IMPORT_MAPPING.get(module, module), name)))
        found = self.found
        found.setdefault(full_name, Inert)

        class Watched(Inert):
            def __setitem__(self, key: object, value: object) -> None:
                found[full_name] = InertDict

            def append(self, item: object) -> None:
                found[full_name] = InertList

        return Watched
