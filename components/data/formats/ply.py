"""PLY, through plyfile."""

import io
import re
import shutil
from contextlib import suppress
from itertools import islice
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np

from components.data.formats.columns import Columns, scan_of
from components.data.formats.labelled import as_records, kept_names, with_added
from components.data.formats.scan import Declared, Scan
from components.data.formats.units import comments_of, declared_by_comments
from components.errors import BadInput

HEADER_BYTES = 2**16
CORNERS = 3
HEADER = re.compile(rb".*?^end_header\r?\n", re.MULTILINE | re.DOTALL)
ELEMENT = re.compile(rb"^(\s*element\s+\S+\s+)(\d+)", re.MULTILINE)
LENGTH = " length"
"""Ends the name of a list's length. No property's name has a space."""


def read(path: Path) -> Scan:
    data = _load(path)
    if "vertex" not in data:
        raise BadInput(f"{path}: has no element named vertex")
    vertex = data["vertex"]
    columns = {name: vertex[name].astype(vertex[name].dtype.newbyteorder("=")) for name in vertex.data.dtype.names}
    return scan_of(str(path), columns, declared_by_comments([*data.comments, *data.obj_info, *vertex.comments]))


def copy(source: Path, target: Path, added: Columns) -> None:
    """Faces, comments and the vertices' types stay. The copy is binary, which is many times faster to open."""
    from plyfile import PlyData, PlyElement, PlyListProperty

    data = _load(source)
    old = data["vertex"]
    names = kept_names(old.data.dtype.names)
    lists = {names[field.name]: field for field in old.properties if isinstance(field, PlyListProperty)}
    vertex = PlyElement.describe(
        as_records(with_added({name: old[name] for name in names}, added)),
        "vertex",
        len_types={name: field.len_dtype for name, field in lists.items()},
        val_types={name: field.val_dtype for name, field in lists.items()},
        comments=old.comments,
    )
    elements = [vertex if element is old else element for element in data]
    _save(PlyData(elements, byte_order="<", comments=data.comments, obj_info=data.obj_info), target)


def write(target: Path, columns: Columns, declared: Declared) -> None:
    from plyfile import PlyData, PlyElement

    comments = [" ".join(line.encode("ascii", "replace").decode().split()) for line in comments_of(declared)]
    PlyData([PlyElement.describe(as_records(columns), "vertex")], byte_order="<", comments=comments).write(str(target))


def _load(path: Path) -> Any:
    """plyfile takes only ASCII, and comments often name a file or a person in other letters. Those become escapes."""
    with path.open("rb") as file:
        header = file.read(HEADER_BYTES).partition(b"end_header")[0]
        if header.isascii():
            return _parsed(str(path))
        with NamedTemporaryFile() as escaped:
            escaped.write(header.decode("utf-8", "backslashreplace").encode("ascii", "backslashreplace"))
            file.seek(len(header))
            shutil.copyfileobj(file, escaped)
            escaped.flush()
            return _parsed(escaped.name)


def _parsed(path: str) -> Any:
    """plyfile reads text, and faces of unknown size, one value at a time. Most faces are triangles."""
    from plyfile import PlyData, PlyElementParseError

    with suppress(PlyElementParseError, ValueError):
        triangles = {"face": {"vertex_indices": CORNERS, "vertex_index": CORNERS}}
        return _from_text(path) or PlyData.read(path, known_list_len=triangles)
    return PlyData.read(path)


def _from_text(path: str) -> Any:
    """Return None for a binary file. Raise `ValueError` for other faces than triangles, or for any fault."""
    from plyfile import PlyData

    with Path(path).open("rb") as file:
        header = found[0] if (found := HEADER.match(file.read(HEADER_BYTES))) else b""
        if not re.search(rb"^format\s+ascii", header, re.MULTILINE):
            return None
        data = PlyData.read(io.BytesIO(ELEMENT.sub(rb"\g<1>0", header)))
        file.seek(len(header))
        for element, (_, count) in zip(data, ELEMENT.findall(header), strict=True):
            if int(count):
                element.data = _records_of_lines(element, list(islice(file, int(count))))
            if element.count != int(count):
                raise ValueError("lines are missing")
    return data


def _records_of_lines(element: Any, lines: list[bytes]) -> np.ndarray:
    if not any(map(bytes.strip, lines)):
        raise ValueError("lines are missing")
    records = np.loadtxt(lines, _with_triangles(element), comments=None, ndmin=1)
    if any((records[name] != CORNERS).any() for name in records.dtype.names or () if name.endswith(LENGTH)):
        raise ValueError("not every list is a triangle")
    return records[[field.name for field in element.properties]]


def _with_triangles(element: Any) -> np.dtype:
    """Return an element's record as a file has it, if each list has three items."""
    from plyfile import PlyListProperty

    fields: list[tuple] = []
    for field in element.properties:
        if isinstance(field, PlyListProperty):
            length, item = field.list_dtype("<")
            fields += [(field.name + LENGTH, length), (field.name, item, CORNERS)]
        else:
            fields.append((field.name, field.dtype("<")))
    return np.dtype(fields)


def _save(data: Any, target: Path) -> None:
    """plyfile writes faces one value at a time, so it is left only those that are not all triangles."""
    if any(element.data.dtype.hasobject and element.count for element in data):
        return data.write(str(target))
    with target.open("wb") as file:
        file.write(f"{data.header}\n".encode("ascii"))
        for element in (element for element in data if element.count):
            records = np.empty(element.count, _with_triangles(element))
            for name in records.dtype.names or ():
                records[name] = CORNERS if name.endswith(LENGTH) else element[name]
            records.tofile(file)
