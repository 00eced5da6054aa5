"""Files that a user's own parts name in their settings. No path is in a key, so their contents must be."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import partial
from pathlib import Path
from typing import Any

from components.data.settings import Dataset
from components.files import files_under
from components.settings import Part
from orchestrator.graph.plain import is_built_in, spelling
from orchestrator.recipes.sources import Source, Sources
from orchestrator.store.digests import Files


def own_files(settings: Mapping[str, Any], sources: Sources) -> dict[str, str]:
    """Return, by field, the digest of each such file or of all the files in each such folder."""

    def read(path: Path) -> Source:
        return Source(sources.digests.of_found(partial(_files_at, path)))

    paths = [found for name, value in settings.items() for found in _paths(value, name, inside=False)]
    return {field: sources.once((field, path), field, partial(read, path)).digest for field, path in paths}


def _files_at(path: Path) -> Files:
    """A part may look a folder's files up by name, so their names count too."""
    if not path.is_dir():
        return [path]
    return {file.relative_to(path).as_posix(): [file] for file in files_under(path, hidden=True) if file.is_file()}


def _paths(value: Any, name: str, inside: bool) -> Iterator[tuple[str, Path]]:
    """A dataset is left out, because it lists its own files."""
    if isinstance(value, Path) and inside:
        yield name, value
    elif isinstance(value, tuple) and inside:
        for number, item in enumerate(value):
            yield from _paths(item, f"{name}.{number}", inside)
    elif is_dataclass(value) and not isinstance(value, Dataset):
        inside = inside or (isinstance(value, Part) and not is_built_in(type(value)))
        for field in fields(value):
            yield from _paths(getattr(value, field.name), f"{name}.{spelling(field)}", inside)
