"""The other commands, from `prepare` to `predict`, and the API's calls on the model that they make."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.scans import scan
from benchmarks.survey.formats import saved
from benchmarks.survey.growth import FACTOR, Call, call, grown, grown_command
from benchmarks.survey.steps import BRIEF, TINY, more
from benchmarks.timing import Row, Work
from orchestrator import api

POINTS = 500_000
# The tiny model's voxels are so large that a scan would have next to none.
FINE = ("segmentor.voxel_size=0.05",)


def _marked(points: int) -> dict[str, np.ndarray]:
    scene = scan(points)
    return {"coord": scene.coord, "color": scene.color, "mask": scene.coord[:, 2] < np.quantile(scene.coord[:, 2], 0.1)}


def _calls(folder: Path, times: int) -> Iterator[tuple[str, Call]]:
    points, work, model = POINTS * times // FACTOR, f"--workdir={folder}", folder / "model"
    objects = folder / "raw" / "Area_1" / "office_1" / "Annotations"
    objects.mkdir(parents=True)
    saved(folder, "xyz", points).rename(objects / "wall_1.txt")
    np.savez(folder / "example.npz", **_marked(points))  # type: ignore[arg-type]
    run, cloud = ("run", TINY, *BRIEF, *FINE, *more(times), work), saved(folder, "laz", points)
    commands = {
        "prepare": ("prepare", "s3dis", folder / "raw", folder / "prepared"),
        "inspect": ("inspect", cloud),
        "run": run,
        "rerun": run,
        "report": ("report", "tiny", work),
        "store ls": ("store", "ls", work),
        "store verify": ("store", "verify", work),
        "store gc": ("store", "gc", work),
        "export": ("export", "tiny", model, work),
        "predict": ("predict", model, cloud, f"--out={folder / 'labelled'}"),
        "register": ("register", model, f"--example=rug={folder / 'example.npz'}#mask", f"--out={folder / 'more'}"),
    }
    return ((name, call(*arguments)) for name, arguments in commands.items())


def _predicting(model: api.Model, points: int) -> Work:
    scene = scan(points)
    return partial(model.predict, scene.coord, scene.color)


def rows(folder: Path) -> Iterator[Row]:
    for (name, small), (_, large) in zip(_calls(folder / "small", 1), _calls(folder / "large", FACTOR), strict=True):
        yield grown_command(name, small, large)
    yield grown("Model.predict", partial(_predicting, api.load_model(folder / "small" / "model")), 4 * POINTS)
