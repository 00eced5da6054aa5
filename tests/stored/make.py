"""Writes the files that every later version must open: `python -m tests.stored.make tests/stored/format2.zip`.

Run it when a format changes, and leave the earlier formats' archives as they are.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.runs import OUTSIDE_SETTINGS
from components.data.rooms.classes import ROOM_CLASSES
from components.data.rooms.room import generate_room
from components.randomness import stream
from orchestrator import api
from orchestrator.store.checksums import seal, unseal
from orchestrator.store.references import Owner

NAME = "kept"
USER, WORKDIR = "someone@somewhere", "/nowhere"
"""What the records name, in the place of this user and this machine."""


def run_into(folder: Path) -> None:
    """Keep the store and the run's own files. MLflow's are MLflow's to open, and the report is drawn anew."""
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch).resolve()
        with mock.patch.object(
            Owner, "here", lambda name, seed, identity, _: Owner(name, seed, identity, USER, WORKDIR)
        ):
            api.run(Path(__file__).with_name("experiment.yaml"), workdir=work)
        for part in ("store", "runs"):
            shutil.copytree(work / part, folder / part, ignore=shutil.ignore_patterns("report", "run.log"))
    for path in folder.glob("runs/**/results.json"):
        path.write_text(path.read_text().replace(str(work), WORKDIR))
    for path in folder.glob("store/results/**/*.json"):
        path.write_bytes(seal(unseal(path.read_bytes(), path.name).replace(bytes(work), WORKDIR.encode())))


def make(folder: Path) -> None:
    run_into(folder / "work")
    coord, color, truth = generate_room(stream(0, "stored formats"), 1000)
    np.save(folder / "scan.npy", np.hstack([coord, color], dtype=np.float32))
    api.export(NAME, folder / "model", workdir=folder / "work")
    exported = api.load_model(folder / "model")
    example = {"coord": coord, "color": color, "mask": truth == ROOM_CLASSES.index("bookcase")}
    registered = exported.register({"bookcase": example})
    registered.save(folder / "model")
    expected = {
        name: {"classes": model.classes, "labels": model.predict(coord, color).label.tolist()}
        for name, model in (("exported", exported), ("registered", registered))
    }
    (folder / "expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    for variable in OUTSIDE_SETTINGS:
        os.environ.pop(variable, None)
    with tempfile.TemporaryDirectory() as made:
        make(Path(made))
        shutil.make_archive(sys.argv[1].removesuffix(".zip"), "zip", made)
