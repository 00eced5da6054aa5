"""PCD, through pypcd4."""

from pathlib import Path

import numpy as np

from components.data.formats.columns import scan_of
from components.data.formats.scan import Declared, Scan
from components.errors import BadInput

# How pypcd4 starts the random names that it gives to padding.
PADDING = "#$%&~~"


def read(path: Path) -> Scan:
    from pypcd4 import PointCloud

    cloud = PointCloud.from_path(path)
    points = np.atleast_1d(cloud.pc_data)
    if len(points) != cloud.points:
        raise BadInput(f"{path}: is cut short or damaged. It holds {len(points):,} points, not {cloud.points:,}")
    return scan_of(str(path), {name: points[name] for name in cloud.fields if not name.startswith(PADDING)}, Declared())
