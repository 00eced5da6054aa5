"""Small text files that people edit: lists of scenes and of classes, and tables."""

import csv
import io
import posixpath
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from components.errors import BadInput

# Of a list or a table. Those of the benchmarks take under 1 MB.
LIST_MEGABYTES = 20


def check_size(path: Path, megabytes: int) -> None:
    """Refuse a file that cannot be what it is named for, before it fills the memory."""
    if path.is_file() and (size := path.stat().st_size) > megabytes * 10**6:
        raise BadInput(f"{path}: takes {size / 10**6:,.1f} MB, and such a file may take at most {megabytes:,}")


def read_text(path: Path, megabytes: int | None = None) -> str:
    """Return a UTF-8 file's text, with no byte order mark and with every line ended by a line feed."""
    try:
        if megabytes:
            check_size(path, megabytes)
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8") from error


def read_lines(path: Path) -> list[tuple[int, str]]:
    """Return the number and the stripped text of each line that is not blank."""
    lines = read_text(path, LIST_MEGABYTES).split("\n")
    return [(number, line.strip()) for number, line in enumerate(lines, 1) if line.strip()]


def read_table(path: Path, columns: tuple[str, ...], delimiter: str = ",") -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the named cells of each row that is not blank. The first such row is the header."""
    reader = csv.reader(io.StringIO(read_text(path, LIST_MEGABYTES)), delimiter=delimiter, strict=True)
    rows = (cells for row in reader if any(cells := [cell.strip() for cell in row]))
    try:
        header, first = next(rows, []), next(rows, None)
        if first is None:
            raise BadInput(f"{path}: holds no row under a header")
        if absent := [column for column in columns if column not in header]:
            raise BadInput(f"{path}: its header has no column {absent[0]!r}, with {delimiter!r} between cells")
        places = [header.index(column) for column in columns]
        for row in chain([first], rows):
            if not max(places) < len(row) <= len(header):
                raise BadInput(f"{path}, line {reader.line_num}: has {len(row)} cells, and the header {len(header)}")
            yield reader.line_num, [row[place] for place in places]
    except csv.Error as error:
        raise BadInput(f"{path}, line {reader.line_num}: {error}") from error


def posix(name: str) -> str:
    """Return the one spelling of a relative path."""
    return posixpath.normpath(name.replace("\\", "/"))
