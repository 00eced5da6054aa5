"""NumPy's files, a scene's folder in Pointcept's layout, and KITTI's `.bin`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from components.data.formats.columns import Columns, name_columns, scan_of, split_arrays
from components.data.formats.labelled import as_records, with_added
from components.data.formats.scan import Declared, Scan
from components.errors import BadInput

# No lidar on a vehicle sees farther, in metres.
KITTI_REACH = 1e5


def read_table(path: Path, names: Sequence[str] | None) -> Scan:
    """One array, with a row or a record for each point."""
    table = np.load(path)
    if table.dtype.names and table.ndim == 1:
        return scan_of(str(path), {name: table[name] for name in table.dtype.names}, Declared())
    if table.ndim != 2 or table.dtype.kind not in "iuf":
        raise BadInput(f"{path}: holds {table.dtype} of the shape {table.shape}, and not a row of numbers a point")
    if len(table) < table.shape[1] > 64:
        raise BadInput(f"{path}: has the shape {table.shape}. Transpose it, so that each point has a row")
    # Copied once, since telling what the columns hold takes many passes over each.
    return scan_of(str(path), name_columns(str(path), list(table.T.copy()), names), Declared())


def read_named(path: Path) -> Scan:
    """An archive or a folder of arrays, such as `coord` and `color`."""
    if path.is_dir():
        arrays = {file.stem: np.load(file) for file in sorted(path.glob("[!.]*.npy"))}
    else:
        with np.load(path) as archive:
            arrays = dict(archive)
    return scan_of(str(path), split_arrays(str(path), arrays), Declared())


def read_kitti(path: Path) -> Scan:
    if (size := path.stat().st_size) % 16:
        raise BadInput(f"{path}: {size} bytes are not a whole number of KITTI's points of x, y, z and remission")
    table = np.fromfile(path, "<f4").reshape(-1, 4)
    # The format has no header, so only the values can show that a file is something else.
    remission = table[:, 3]
    if (np.abs(table[np.isfinite(table)]) > KITTI_REACH).any() or (remission < 0).any() or (remission > 2**16).any():
        raise BadInput(f"{path}: its values are not KITTI's, which are x, y, z and remission as 32-bit floats")
    return scan_of(str(path), dict(zip(("x", "y", "z", "intensity"), table.T, strict=True)), Declared())


def copy(source: Path, target: Path, added: Columns) -> None:
    """An archive gets two more arrays, records two more fields, and a plain array two more columns."""
    stored = np.load(source)
    with target.open("wb") as file:
        if not isinstance(stored, np.ndarray):
            with stored:
                np.savez(file, **with_added(dict(stored), added))  # type: ignore[arg-type]
        elif stored.dtype.names:
            np.save(file, as_records(with_added({name: stored[name] for name in stored.dtype.names}, added)))
        else:
            dtype = np.result_type(stored, np.float32)
            np.save(file, np.column_stack([stored, *(values.astype(dtype) for values in added.values())]))
