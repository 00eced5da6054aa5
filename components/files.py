"""Real files for libraries that need them, where a setting's path may name an object in a bucket.

Such a path is a `Path` with `/`, `is_file`, `is_dir`, `exists`, `iterdir`, `glob`, `rglob`, `open`, `read_text` and
`read_bytes`. `str` gives its address, and `os.fspath` refuses it.
"""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from components.errors import BadInput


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
