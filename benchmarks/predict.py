"""`python -m benchmarks.predict MODEL ROOM [--points N ...]`: the time and memory of `predict`, as a whole command.

The large scans are LAZ files of copies of the room, side by side.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import laspy
import numpy as np

from components.data.formats.frame import Local, localise
from components.data.formats.read import read_scan

ROOM_POINTS = 100_000
PLACE = np.array([500_000.0, 5_400_000.0, 300.0])
JITTER = 0.005


def write_scan(path: Path, room: Local, points: int, copy_points: int) -> None:
    """Each copy has `copy_points`, and is jittered so that no two compress alike."""
    assert room.color is not None
    rng, copies = np.random.default_rng(0), math.ceil(points / copy_points)
    header = laspy.LasHeader(version="1.4", point_format=7)
    header.scales, header.offsets = np.full(3, 0.001), PLACE
    with laspy.open(path, "w", header=header) as writer:
        for copy in range(copies):
            rows = np.resize(rng.permutation(len(room.coord)), min(copy_points, points - copy * copy_points))
            corner = PLACE + np.ptp(room.coord, axis=0) * [*divmod(copy, math.isqrt(copies)), 0]
            record = laspy.ScaleAwarePointRecord.zeros(len(rows), header=header)
            record.x, record.y, record.z = (corner + room.coord[rows] + rng.normal(0, JITTER, (len(rows), 3))).T
            record.red, record.green, record.blue = room.color[rows].T.astype(np.uint16) * 257
            writer.write_points(record)


def measure(model: Path, scan: Path, out: Path, *options: str) -> tuple[float, float, float]:
    """Return the command's seconds, its CPU seconds, and its peak resident GiB."""
    command = [sys.executable, "-m", "orchestrator", "predict", str(model), str(scan), f"--out={out}", *options]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit / 2**30


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.predict", description=__doc__)
    parser.add_argument("model", type=Path, help="an exported model")
    parser.add_argument("room", type=Path, help="a scan with colour that suits it")
    parser.add_argument("--points", type=int, nargs="+", default=[5_000_000, 50_000_000], help="the large scans' sizes")
    options = parser.parse_args()
    room = localise(read_scan(options.room))
    with tempfile.TemporaryDirectory() as folder:
        scan, out = Path(folder, "scan.laz"), Path(folder, "out")
        print(f"{'points':>12}{'seconds':>9}{'CPU s':>8}{'GiB':>6}{'points/s':>11}")
        # The first call after installing compiles the kernels, so the room is labelled twice.
        for place, points in enumerate([ROOM_POINTS, ROOM_POINTS, *options.points]):
            write_scan(scan, room, points, ROOM_POINTS if place < 2 else len(room.coord))
            seconds, cpu, gib = measure(options.model, scan, out)
            print(f"{points:>12,}{seconds:>9.1f}{cpu:>8.1f}{gib:>6.2f}{points / seconds:>11,.0f}", flush=True)
        write_scan(scan, room, 40 * len(room.coord), len(room.coord))
        labels = []
        for tile in ([], [f"--tile={10**9}"]):
            measure(options.model, scan, out, "--format=npy", *tile)
            labels.append(np.load(out / "scan.npy"))
        print(f"Tiled and whole labels agree on {np.mean(labels[0] == labels[1]):.3%} of {len(labels[0]):,} points.")


if __name__ == "__main__":
    main()
