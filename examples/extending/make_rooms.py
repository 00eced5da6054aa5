"""Writes generated rooms in the layout that `mylab` reads: `python make_rooms.py FOLDER`."""

import sys
from pathlib import Path

import numpy as np

from components.data.rooms.room import generate_room

ROOMS = {"train": 6, "tune": 2, "test": 2}
POINTS = 6000

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    for split, count in ROOMS.items():
        folder = Path(sys.argv[1], split)
        folder.mkdir(parents=True, exist_ok=True)
        for number in range(count):
            xyz, rgb, label = generate_room(rng, POINTS)
            np.savez(folder / f"room_{number}.npz", xyz=xyz, rgb=rgb, label=label)
