"""Saves points in each format, with the format's library and none of the project's writers."""

import laspy
import numpy as np
import pye57
from plyfile import PlyData, PlyElement
from pypcd4 import PointCloud


def save(path, coord, color):
    SAVERS[path.suffix](path, coord, color)
    return path


def save_las(path, coord, color, crs=None):
    header = laspy.LasHeader(version="1.4", point_format=7)
    header.scales, header.offsets = np.full(3, 0.001), np.floor(coord[0]) if len(coord) else np.zeros(3)
    if crs:
        header.add_crs(crs)
    data = laspy.LasData(header)
    data.x, data.y, data.z = coord.T
    data.red, data.green, data.blue = color.T.astype(np.uint16) * (257 if color.dtype == np.uint8 else 1)
    data.write(path)
    return path


def _save_ply(path, coord, color):
    vertex = np.rec.fromarrays([*coord.T, *color.T], names="x,y,z,red,green,blue")
    PlyData([PlyElement.describe(vertex, "vertex")]).write(path)


def _save_pcd(path, coord, color):
    columns = [*coord.T, PointCloud.encode_rgb(color)]
    PointCloud.from_points(columns, ["x", "y", "z", "rgb"], [column.dtype for column in columns]).save(path)


def _save_e57(path, coord, color):
    names = ("cartesianX", "cartesianY", "cartesianZ", "colorRed", "colorGreen", "colorBlue")
    with pye57.E57(str(path), "w") as file:
        # pye57 writes 32-bit floats, so the place on the map goes in the pose.
        file.write_scan_raw(dict(zip(names, [*(coord - coord[0]).T, *color.T], strict=True)), translation=coord[0])


def _text(delimiter, header):
    def save_text(path, coord, color):
        between = [np.full(len(coord), -900)] * (path.suffix == ".pts")
        table, formats = np.column_stack([coord, *between, color]), ["%.3f"] * 3 + ["%d"] * (3 + len(between))
        np.savetxt(path, table, formats, delimiter, header=header.format(len(coord)), comments="")

    return save_text


SAVERS = {
    ".las": save_las,
    ".laz": save_las,
    ".ply": _save_ply,
    ".pcd": _save_pcd,
    ".e57": _save_e57,
    ".xyz": _text(" ", ""),
    ".csv": _text(",", "x,y,z,red,green,blue"),
    ".pts": _text(" ", "{}"),
    ".npy": lambda path, coord, color: np.save(path, np.column_stack([coord, color])),
    ".npz": lambda path, coord, color: np.savez(path, coord=coord, color=color),
}
