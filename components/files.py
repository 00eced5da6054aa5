"""Lists and copies users' files, where a setting's path may name an object in a bucket.

Such a path is a `Path` with `/`, `is_file`, `is_dir`, `exists`, `iterdir`, `glob`, `rglob`, `open`, `read_text` and
`read_bytes`. `str` gives its address, and `os.fspath` refuses it.
"""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path

from components.errors import BadInput


def paths_in(folder: Path, pattern: str = "*", hidden: bool = False) -> list[Path]:
    """Return the sorted paths in a folder whose names match, and none if there is no such folder.

    `glob` passes over a locked folder and a broken link without a word, and data would go missing. They are refused.
    Hidden names are left out unless asked for: macOS leaves a ._ file beside each scan on a shared drive.
    """
    try:
        paths = [path for path in folder.iterdir() if fnmatchcase(path.name, pattern)] if folder.is_dir() else []
        paths = sorted(
            path for path in paths if (hidden or not path.name.startswith(".")) and path.name != "lost+found"
        )
        for path in paths:
            if not path.is_dir():
                path.stat()
    except OSError as error:
        cause = "it is a link to nothing" if isinstance(error, FileNotFoundError) else error.strerror
        raise BadInput(f"{error.filename}: {cause}") from error
    return paths


def files_under(folder: Path, hidden: bool = False) -> Iterator[Path]:
    """Yield the files that `paths_in` finds at any depth, through links too."""
    for path in paths_in(folder, hidden=hidden):
        yield from files_under(path, hidden) if path.is_dir() else [path]


@contextmanager
def local_folder(folder: Path, files: Iterable[Path]) -> Iterator[Path]:
    """Yield a folder on this machine that has these files of `folder`, under the same names, until the block ends."""
    if not hasattr(folder, "copy_to_local"):
        yield folder
        return
    with tempfile.TemporaryDirectory(prefix="anyshot3d-") as scratch:
        for file in files:
            target = Path(scratch, *file.relative_to(folder).parts)
            target.parent.mkdir(parents=True, exist_ok=True)
            file.copy_to_local(target)  # type: ignore[attr-defined]
        try:
            yield Path(scratch)
        except BadInput as error:
            if scratch not in str(error):
                raise
            raise BadInput(str(error).replace(scratch, str(folder))) from error


@contextmanager
def local_file(path: Path) -> Iterator[Path]:
    """Yield the file itself, or a copy of the same name that lasts until the block ends."""
    with local_folder(path.parent, [path]) as folder:
        yield folder / path.name
