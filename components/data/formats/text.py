"""XYZ, PTS and CSV text, through pandas."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from components.data.formats.columns import COLOUR, COORD, INTENSITY, NORMAL, Columns, name_columns, named, scan_of
from components.data.formats.labelled import kept_names
from components.data.formats.scan import Declared, Scan
from components.data.formats.units import declared_by_comments
from components.data.text_files import read_text
from components.errors import BadInput

# The comma comes last, since it may be the decimal mark beside any of the others.
SEPARATORS = (";", "\t", "|", " ", ",")
NUMBER = re.compile(r"[-+]?((\d+[.,]\d+|\d+\.?|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.I | re.ASCII)
# A spreadsheet's errors, such as #N/A and #VALUE!, start no comment.
COMMENT = re.compile(r"\s*(//|%|#(?!N/A|[A-Z/0]+[!?]))")
MARKS = "#/% "
BLANK = ' \t;,|"\x1a'
MOST_LINES_ABOVE = 200
PTS_COLUMNS = ("x", "y", "z", "intensity", "red", "green", "blue")


@dataclass(frozen=True)
class Layout:
    lines: list[str]
    rows: list[int]
    """The lines that are points."""
    separator: str
    """A space stands for any run of spaces and tabs."""
    header: int | None
    """The line that names the columns."""
    names: list[str]


def read(path: Path, names: Sequence[str] | None) -> Scan:
    layout = layout_of(path, names)
    above = layout.lines[: layout.rows[0]] if layout.rows else layout.lines
    return scan_of(str(path), columns_of(path, layout, names), declared_by_comments(above))


def cells(line: str, separator: str) -> list[str]:
    line = line.replace("\t", " ").strip() if separator == " " else line
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def layout_of(path: Path, given: Sequence[str] | None) -> Layout:
    """Find the first point, below any title, count and header."""
    lines = read_text(path).split("\n")
    filled = [place for place, line in enumerate(lines) if line.strip(BLANK)]
    header: tuple[int, str, list[str]] | None = None
    top = filled[:MOST_LINES_ABOVE]
    for place in top:
        if found := _as_header(lines[place]):
            header = place, *found
        elif separator := _as_point(lines[place], bool(header or given)):
            width = len(cells(lines[place], separator))
            # A title may mention x, y and z too.
            if header and header[1] == " " and len(header[2]) > width:
                header = None
            above = [row for row in top if (header[0] if header else -1) < row < place]
            # A point with a bad value is no title, or it would be dropped unnoticed.
            first = next((row for row in above if _is_damaged(lines[row], separator, width, bool(header))), place)
            rows = [row for row in filled if row >= first and not COMMENT.match(lines[row])]
            if path.suffix.lower() == ".pts":
                rows = _without_counts(path, lines, filled, rows)
            if header:
                return Layout(lines, rows, separator, header[0], header[2])
            # A header whose names are not known is still the line to add names to.
            names = cells(lines[above[-1]].lstrip(MARKS), separator) if above and first == place else []
            if len(names) == width and (given or (separator != " " and not COMMENT.match(lines[above[-1]]))):
                return Layout(lines, rows, separator, above[-1], names)
            return Layout(lines, rows, separator, None, [])
    if header:
        rows = [row for row in filled if row > header[0] and not COMMENT.match(lines[row])]
        return Layout(lines, rows, header[1], header[0], header[2])
    raise BadInput(f"{path}: has no line with the numbers x, y and z. If its lines also hold text, give --columns")


def columns_of(path: Path, layout: Layout, given: Sequence[str] | None) -> Columns:
    names = list(given or layout.names)
    values = _parse(path, layout) if layout.rows else [np.empty(0) for _ in names]
    # A separator at the end of each line makes a last column with nothing in it.
    while len(values) > max(len(names), 3) and values[-1].dtype.kind == "f" and np.isnan(values[-1]).all():
        values.pop()
    if not given and names:
        if len(names) != len(values):
            raise BadInput(f"{path}: its header names {len(names)} columns, and its points have {len(values)}")
        if not named(names, COORD):
            raise BadInput(
                f"{path}: none of {', '.join(names)} are known as x, y and z. Name all columns with --columns"
            )
        names = [name or f"column{place + 1}" for place, name in enumerate(names)]
        if twice := [name for name in names if names.count(name) > 1]:
            raise BadInput(f"{path}: its header names {twice[0]!r} twice")
    elif not given and path.suffix.lower() == ".pts" and _in_pts_order(values):
        names = [*PTS_COLUMNS, *(f"column{place + 1}" for place in range(7, len(values)))][: len(values)]
    used = [own for choices in (COORD, COLOUR, NORMAL, INTENSITY) for own in named(names, choices)]
    for place, column in enumerate(values):
        if column.dtype.kind not in "iuf" and (not names or (place < len(names) and names[place] in used)):
            raise _no_number(path, layout, place)
    return name_columns(str(path), values, names)


def decimal_mark(layout: Layout) -> str:
    if layout.separator == ",":
        return "."
    commas = (cell for row in layout.rows[:MOST_LINES_ABOVE] for cell in cells(layout.lines[row], layout.separator))
    return "," if any("," in cell and NUMBER.fullmatch(cell) for cell in commas) else "."


def _parse(path: Path, layout: Layout) -> list[np.ndarray]:
    import pandas

    try:
        table = pandas.read_csv(
            io.BytesIO("\n".join([layout.lines[row] for row in layout.rows]).encode()),
            sep=r"\s+" if layout.separator == " " else layout.separator,
            decimal=decimal_mark(layout),
            header=None,
            skipinitialspace=True,
            low_memory=False,
        )
    except pandas.errors.ParserError:
        _check_widths(path, layout, layout.rows)
        raise
    # pandas fills a line that is too short.
    _check_widths(path, layout, [layout.rows[row] for row in np.flatnonzero(table.iloc[:, -1].isna())])
    return [table[name].to_numpy() for name in table]


def _check_widths(path: Path, layout: Layout, rows: Sequence[int]) -> None:
    width = len(cells(layout.lines[layout.rows[0]], layout.separator))
    for row in rows:
        if (found := len(cells(layout.lines[row], layout.separator))) != width:
            raise BadInput(
                f"{path}, line {row + 1}: has {found} values, and the first point has {width}. "
                "The file is cut short, or this line is no point"
            )


def _no_number(path: Path, layout: Layout, column: int) -> BadInput:
    wrong_mark = "." if decimal_mark(layout) == "," else ","
    for row in layout.rows:
        cell = cells(layout.lines[row], layout.separator)[column]
        if cell and (not NUMBER.fullmatch(cell) or wrong_mark in cell):
            return BadInput(f"{path}, line {row + 1}: {cell[:40]!r} in column {column + 1} is not a plain number")
    return BadInput(f"{path}: column {column + 1} does not hold plain numbers")


def _as_header(line: str) -> tuple[str, list[str]] | None:
    """Return the separator and the names, if the line names the coordinates."""
    line = line.lstrip(MARKS)
    # Spaces come last here, since names may hold them. A unit, as in `X [m]`, is no name.
    for separator in sorted(SEPARATORS, key=" ".__eq__):
        names = cells(re.sub(r" +(?=[(\[])", "", line) if separator == " " else line, separator)
        if named(names, COORD):
            while not names[-1]:
                names.pop()
            return separator, names
    return None


def _as_point(line: str, with_text: bool) -> str | None:
    """Return the separator, if the line is a point. One that is half numbers is, so a damaged point is no title."""
    if COMMENT.match(line):
        return None
    for separator in SEPARATORS:
        found = [cell for cell in cells(line, separator) if cell]
        numbers = [bool(NUMBER.fullmatch(cell)) for cell in found]
        if separator in " \t" and any(cell.endswith((",", ";")) for cell in found):
            continue
        if separator == "\t" and any(" " in cell and all(map(NUMBER.fullmatch, cell.split())) for cell in found):
            continue
        if len(found) >= 3 and (sum(numbers) >= 3 if with_text else numbers[0] and 2 * sum(numbers) > len(found)):
            return separator
    return None


def _is_damaged(line: str, separator: str, width: int, under_header: bool) -> bool:
    found = cells(line, separator)
    numbers = sum(bool(NUMBER.fullmatch(cell)) for cell in found)
    if COMMENT.match(line) or len(found) < 2:
        return False
    return numbers > 0 if under_header else 2 * numbers > max(width, len(found))


def _in_pts_order(values: list[np.ndarray]) -> bool:
    """Some programs leave out the intensity, and some add columns."""
    return len(values) in (4, 7) or (len(values) > 8 and all(column.dtype.kind == "i" for column in values[4:7]))


def _without_counts(path: Path, lines: list[str], filled: list[int], rows: list[int]) -> list[int]:
    """PTS puts the number of points before each of its scans."""
    counts = {place: int(lines[place].strip(BLANK)) for place in filled if lines[place].strip(BLANK).isdecimal()}
    rows = [row for row in rows if row not in counts]
    if counts and sum(counts.values()) != len(rows):
        raise BadInput(f"{path}: is cut short or edited. It holds {len(rows):,} points, not {sum(counts.values()):,}")
    return rows


def copy(source: Path, target: Path, added: Columns, given: Sequence[str] | None) -> None:
    """Add to each line, so that every value stays as it was typed. A file with no header gets one, unless it is PTS."""
    layout = layout_of(source, given)
    lines, separator, mark = list(layout.lines), layout.separator, decimal_mark(layout)
    names = list(columns_of(source, layout, given))
    # The separator that some programs end each line with.
    spare = layout.rows and len(cells(lines[layout.rows[0]], separator)) - len(names)
    for row, label, confidence in zip(layout.rows, *(values.tolist() for values in added.values()), strict=True):
        line = lines[row].rsplit(separator, spare)[0] if spare else lines[row].rstrip(" ")
        lines[row] = separator.join([line, str(label), f"{confidence:.4f}".replace(".", mark)])
    header = io.StringIO()
    own = layout.names if len(layout.names) == len(names) == len(set(layout.names)) else names
    csv.writer(header, delimiter=separator, lineterminator="").writerow([*kept_names(own).values(), *added])
    if layout.header is not None:
        line = lines[layout.header]
        lines[layout.header] = line.removesuffix(line.lstrip(MARKS)) + header.getvalue()
    elif source.suffix.lower() != ".pts":
        lines.insert(layout.rows[0], ("" if source.suffix.lower() == ".csv" else "# ") + header.getvalue())
    target.write_text("\n".join(lines), encoding="utf-8")


def write(target: Path, columns: Columns, _: Declared) -> None:
    import pandas

    pandas.DataFrame(columns).to_csv(target, index=False, na_rep="nan")
