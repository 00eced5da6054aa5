"""PLY, through plyfile."""

from pathlib import Path

from components.data.formats.columns import scan_of
from components.data.formats.scan import Scan
from components.data.formats.units import declared_by_comments
from components.errors import BadInput


def read(path: Path) -> Scan:
    from plyfile import PlyData

    data = PlyData.read(str(path))
    if "vertex" not in data:
        raise BadInput(f"{path}: has no element named vertex")
    vertex = data["vertex"]
    columns = {name: vertex[name].astype(vertex[name].dtype.newbyteorder("=")) for name in vertex.data.dtype.names}
    return scan_of(str(path), columns, declared_by_comments([*data.comments, *data.obj_info, *vertex.comments]))
