"""`register` on real rooms, against a full fine-tune from the same five shots of each class.

`python -m benchmarks.register [tune]` prints every figure. With ANYSHOT3D_WORKDIR set, the trainings are kept there.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from benchmarks.runs import ROOT, InProcess
from benchmarks.timing import Row
from components.data.classes import relabel
from components.data.settings import Classes, S3DISSettings
from components.training.metrics import confusion, scores
from orchestrator import api
from orchestrator.report.results import describe_run, store_results
from orchestrator.search.expand import read_study
from orchestrator.store.digests import FileDigests

EXPERIMENT = ROOT / "experiments" / "s3dis.yaml"
VARIANTS = {"base": ("classes.few_shot=[]", "classes.zero_shot=[]"), "full": ("recipe=gfs_vl",)}
ROUTES = ("mask", "cut-out", "name")


def run(split: str = "test") -> list[Row]:
    if "ANYSHOT3D_SAMPLES" not in os.environ:
        print("register: skipped, as it needs the S3DIS rooms of ANYSHOT3D_SAMPLES", file=sys.stderr)
        return []
    root = Path(os.environ["ANYSHOT3D_SAMPLES"]).resolve() / "s3dis"
    with tempfile.TemporaryDirectory(prefix="anyshot3d-benchmark-") as scratch:
        workdir = Path(os.environ.get("ANYSHOT3D_WORKDIR") or scratch).expanduser().resolve()
        rooms, shots, seconds = _train(workdir, root, split, Path(scratch))
        return compare(
            Path(scratch),
            [root / room for room in rooms],
            {k: [root / r for r in v] for k, v in shots.items()},
            seconds,
        )


def _train(workdir: Path, root: Path, split: str, out: Path) -> tuple[tuple[str, ...], dict[str, list[str]], float]:
    """Export both models into `out`. Return the rooms to score, each class's shots, and what the fine-tune took."""
    here, steps = InProcess(workdir / "store"), {}
    for name, changes in VARIANTS.items():
        settings = f"name=register-{name}", "search=null", f"data.root={root}", *changes
        study = read_study(EXPERIMENT, settings, FileDigests(workdir / "digests.json"))
        results = describe_run(study, here.take_course(study, keeps_history=False), here.store, "finished", 0)
        store_results(here.store, results | {"identity": study.identity(())}, study.resolved)
        api.export(results["name"], out / name, workdir=out, store=str(here.store))
        steps = {row["name"]: here.store.manifest_at(row["place"]) for row in results["steps"]}
    made = {name: manifest for name, manifest in steps.items() if manifest}
    seconds = sum(made[name].seconds for name in ("features", "labels", "finetune"))
    return getattr(study.experiment.data, split), made["support"].summary["shots"], seconds


def compare(folder: Path, rooms: list[Path], shots: dict[str, list[Path]], full_seconds: float) -> list[Row]:
    """Each class is added alone to the model `base` in `folder`, by the whole command."""
    base = api.load_model(folder / "base")
    before, full = _scores(base, rooms, base.classes), api.load_model(folder / "full")
    taught, rows = _scores(full, rooms, full.classes)["iou"], []
    for route in ROUTES:
        notes, times = [], []
        for name, own in shots.items():
            arguments = [f"--example={name}={_example(room, name, route, folder)}" for room in own]
            command = [sys.executable, "-m", "orchestrator", "register", f"{folder}/base", f"--out={folder}/more"]
            began = time.perf_counter()
            subprocess.run([*command, *([f"--name={name}"] if route == "name" else arguments)], check=True, cwd=ROOT)
            times.append(time.perf_counter() - began)
            model = api.load_model(folder / "more")
            # Scored among the same classes as the fine-tune, and the cost on the same points as before.
            iou = _scores(model, rooms, full.classes)["iou"][name]
            cost = before["miou_base"] - _scores(model, rooms, base.classes)["miou_base"]
            notes.append(f"{name} {iou:.1f} of {taught[name]:.1f} ({iou / taught[name]:.0%}) at a cost of {cost:.1f}")
        note = f"IoU against the full fine-tune's, and mIoU lost on the earlier classes: {'; '.join(notes)}."
        rows.append(Row(f"register {route}", fmean(times), full_seconds, note=note))
    return rows


def _example(room: Path, name: str, route: str, folder: Path) -> str:
    """A cut-out has no surroundings, and lies anywhere."""
    value = S3DISSettings.classes.index(name)
    if route != "cut-out":
        return f"{room}#segment={value}"
    coord, color, segment = (np.load(room / f"{part}.npy") for part in ("coord", "color", "segment"))
    own, path = segment.reshape(-1) == value, folder / f"{name}-{room.name}.npz"
    np.savez(path, coord=coord[own] + np.random.default_rng(len(coord)).uniform(-100, 100, 3), color=color[own])
    return str(path)


def _scores(model: api.Model, rooms: list[Path], counted: tuple[str, ...]) -> dict[str, Any]:
    """Only the points of the `counted` classes count."""
    names = tuple(dict.fromkeys([*model.classes, *counted]))
    matrix = np.zeros((len(names), len(names)), dtype=np.int64)
    for room in rooms:
        coord, color, segment = (np.load(room / f"{part}.npy") for part in ("coord", "color", "segment"))
        truth = relabel(relabel(segment.reshape(-1), S3DISSettings.classes, counted), counted, names)
        matrix += confusion(truth, model.predict(coord, color).label, len(names))
    base = model.exported.card.split.base
    return scores(matrix, Classes(base=base, few_shot=names[len(base) :]), model.exported.card.scoring)


if __name__ == "__main__":
    for row in run(*sys.argv[1:]):
        print(f"{row.name}: {row.ours:.1f} s a class, where the fine-tune took {row.peer:.0f} s. {row.note}")
