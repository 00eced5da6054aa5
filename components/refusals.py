"""Turns the errors of libraries into `BadInput`."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from components.errors import BadInput

LONGEST_CAUSE = 200


@contextmanager
def refusing(message: str) -> Iterator[None]:
    """Libraries meet a bad file with errors of every type. Raise the message, with the cause in brackets."""
    try:
        yield
    except (BadInput, ImportError):
        raise
    except MemoryError as error:
        raise BadInput(f"{message} (it does not fit in memory)") from error
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
        raise BadInput(f"{message} ({cause.splitlines()[0][:LONGEST_CAUSE]})") from error


def expanded(path: Path | str, folder: Path = Path()) -> Path:
    """Return a user's path, starting from `folder`. It need not exist, but one that cannot be looked up is refused."""
    path = folder / with_home(path)
    # `exists`, `is_file` and `is_dir` hide every error, so a locked folder would later be called missing.
    try:
        with suppress(FileNotFoundError, NotADirectoryError, ValueError):
            path.stat()
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from error
    return path


def with_home(path: Path | str) -> Path:
    """Return the path with a leading `~` spelled out."""
    try:
        return Path(path).expanduser()
    except RuntimeError as error:
        raise BadInput(f"{path}: {Path(path).parts[0]} is nobody's home folder. Your own is ~/") from error
