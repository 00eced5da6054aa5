"""PLY, through plyfile."""

import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from components.data.formats.columns import Columns, scan_of
from components.data.formats.labelled import as_records, kept_names, with_added
from components.data.formats.scan import Declared, Scan
from components.data.formats.units import comments_of, declared_by_comments
from components.errors import BadInput

HEADER_BYTES = 2**16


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
    PlyData(elements, byte_order="<", comments=data.comments, obj_info=data.obj_info).write(str(target))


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
    """plyfile reads faces one by one, at seconds for a room, unless it is told their size. Most are triangles."""
    from plyfile import PlyData, PlyElementParseError

    with suppress(PlyElementParseError):
        return PlyData.read(path, known_list_len={"face": {"vertex_indices": 3, "vertex_index": 3}})
    return PlyData.read(path)
