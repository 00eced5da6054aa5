"""A PLY mesh, whose vertices are a scene's points."""

from pathlib import Path

import numpy as np

from components.data.normals import estimate_normals
from components.data.raw.release import REACH
from components.errors import BadInput


def read_mesh(path: Path) -> dict[str, np.ndarray]:
    """Return `coord`, `color` and `normal`, each (N, 3), in the file's order of vertices."""
    from trimesh.exchange.ply import load_ply

    try:
        with path.open("rb") as file:
            mesh = load_ply(file, fix_texture=False, skip_materials=True)
        coord = np.asarray(mesh.get("vertices", ()), dtype=np.float32)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from error
    except (ValueError, LookupError, TypeError) as error:
        raise BadInput(f"{path}: not a whole PLY file ({error})") from error
    color, faces = mesh.get("vertex_colors"), np.asarray(mesh.get("faces", np.empty((0, 3))), dtype=np.int64)
    if not len(coord):
        raise BadInput(f"{path}: holds no vertex")
    if color is None or color.dtype != np.uint8:
        raise BadInput(f"{path}: its vertices need red, green and blue, each a uchar")
    if not (near := (np.abs(coord) <= REACH).all(axis=1)).all():
        raise BadInput(f"{path}: vertex {near.argmin()} is not a point within {REACH:,} m of the origin")
    if faces.shape[1:] != (3,):
        raise BadInput(f"{path}: its faces must be triangles")
    if (outside := ((faces < 0) | (faces >= len(coord))).any(axis=1)).any():
        raise BadInput(f"{path}: face {outside.argmax()} names a vertex that is not among the {len(coord)}")
    return {"coord": coord, "color": color[:, :3], "normal": vertex_normals(coord, faces)}


def vertex_normals(coord: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Return (N, 3) unit normals: area-weighted means over the (F, 3) faces, or estimates where there is no face."""
    first, second, third = (coord[corner].astype(np.float64) for corner in faces.T)
    # A cross product is as long as twice its face's area.
    weighted = np.cross(second - first, third - first)
    sums = [np.bincount(faces.ravel(), axis.repeat(3), minlength=len(coord)) for axis in weighted.T]
    normal = np.column_stack(sums).astype(np.float64)
    length = np.linalg.norm(normal, axis=1)
    if (bare := length == 0).any():
        normal[bare], length[bare] = estimate_normals(coord, at=coord[bare]), 1
    return (normal / length[:, None]).astype(np.float32)
