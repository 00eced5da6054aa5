"""The commands of docs/tutorial.md, as they stand on the page, with shrunken training."""

import json
import re
import runpy
import shlex
import sys
from pathlib import Path

import laspy
import numpy as np
import pytest
import yaml
from typer.testing import CliRunner

from components.data.rooms import practice
from components.data.rooms.practice import write_las
from components.data.vocabularies import KITTI_RAW_IDS
from orchestrator.cli.app import app

pytestmark = pytest.mark.slow

PAGE = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text()
COMMANDS = [
    line for block in re.findall(r"```sh\n(.*?)```", PAGE, re.S) for line in block.replace("\\\n", "").splitlines()
]
INDOOR, OUTDOOR = map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", PAGE, re.S))
SHRUNK = [
    "segmentor.backbone={stem: 8, widths: [16, 16], depths: [1, 1], norm_momentum: 0.3}",
    *(f"{stage}={{batch_size: 2, crop: 1500, optimiser: {{rate: 0.03}}}}" for stage in ("pretrain", "finetune")),
    "resources.workers=1",
]
ASPRS = {"road": 2, "parking": 2, "sidewalk": 2, "terrain": 2, "vegetation": 5, "trunk": 5, "building": 6, "car": 64}
UTM = 25832


@pytest.fixture
def follow(workdir, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ANYSHOT3D_WORKDIR", str(workdir.path))
    for variable in ("RAY_ADDRESS", "ANYSHOT3D_STORE", "MLFLOW_TRACKING_URI"):
        monkeypatch.delenv(variable, raising=False)

    def follow(commands, template, sections, epochs):
        for program, *words in map(shlex.split, commands):
            if program == "cd":
                monkeypatch.chdir(words[0])
            elif program == "python":
                monkeypatch.setattr(sys, "argv", words[1:])
                monkeypatch.delitem(sys.modules, words[1])
                runpy.run_module(words[1], run_name="__main__")
            elif words[0] == "run":
                out = workdir.call("run", Path(words[1]).resolve(), *words[2:], *SHRUNK, *epochs).stdout
                assert "VLM: none" in out
            else:
                result = CliRunner().invoke(app, words, catch_exceptions=False)
                assert (program, result.exit_code) == ("anyshot3d", 0), result.output
                assert "Missing" not in result.output
            if words[0] == "init":
                file = Path(words[1], f"{template}.yaml")
                file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | sections))
        return workdir.results(template)["best"]["test"]["iou"]

    return follow


def check_labelled(labels, added):
    """Return the codes that were written."""
    given, first, second = (laspy.read(Path(folder, "new.las")) for folder in (".", "labelled", "labelled2"))
    classes, more = (json.loads(Path(model, "model.json").read_text())["classes"] for model in ("model", "model2"))
    codes = {name: code for code, name in labels.items()}

    assert np.array_equal(first.xyz, given.xyz)
    assert first.header.parse_crs() == given.header.parse_crs()
    assert np.array_equal(first.classification, np.array([codes[name] for name in classes])[first["label"]])
    assert more == [*classes, added]
    assert (second["label"] == len(classes)).any()
    return np.asarray(first.classification)


def test_on_generated_rooms(follow):
    iou = follow(COMMANDS, "indoor", INDOOR, ["pretrain.epochs=10", "finetune.epochs=10"])

    assert min(iou["floor"], iou["ceiling"]) > 70
    assert iou["table"] is not None
    written, z = check_labelled(INDOOR["data"]["labels"], "lamp"), laspy.read("new.las").xyz[:, 2]
    assert np.median(z[written == practice.CODES["floor"]]) < 0.1


def test_on_street_scans_saved_as_georeferenced_colourless_las(follow, samples):
    code_of = np.zeros(2**16, dtype=np.uint8)
    for name, ids in KITTI_RAW_IDS.items():
        code_of[list(ids)] = ASPRS.get(name, 1)

    def save(path, sequence, choose=lambda raw: raw >= 0, labelled=False, marked=None):
        folder = samples / "semantickitti" / "dataset" / "sequences" / f"{sequence:02}"
        points = np.fromfile(folder / "velodyne" / "000000.bin", "<f4").reshape(-1, 4).astype(np.float64)
        raw = np.fromfile(folder / "labels" / "000000.label", "<u4")
        kept = choose(raw)
        points, codes = points[kept], code_of[raw[kept] & 0xFFFF]
        # Each drive at its own place on the map, and on a slope.
        coord = points[:, :3] + [456_000 + 500 * sequence, 5_430_000, 115] + np.outer(points[:, 0], [0, 0, 0.05])
        fields = {"intensity": (points[:, 3] * 65535).astype(np.uint16)} | (
            {"classification": codes} if labelled else {}
        )
        if marked:
            fields["user_data"] = np.isin(raw[kept] & 0xFFFF, KITTI_RAW_IDS[marked])
        write_las(Path(path), coord, epsg=UTM, **fields)
        return codes

    def largest_car(raw):
        cars, counts = np.unique(raw[code_of[raw & 0xFFFF] == ASPRS["car"]], return_counts=True)
        return raw == cars[counts.argmax()]

    for number, sequence in enumerate((0, 7), start=1):
        save(f"scans/scan_{number}.las", sequence, labelled=True)
    for number, sequence in enumerate((2, 6, 9), start=1):
        save(f"examples/car_{number}.las", sequence, largest_car)
        save(f"examples/pole_{number}.las", sequence, lambda raw: np.arange(len(raw)) % 2 == 0, marked="pole")
    truth = save("new.las", 8)
    own = [line.replace("indoor", "outdoor").replace("lamp", "pole") for line in COMMANDS if "anyshot3d" in line]
    iou = follow(own, "outdoor", OUTDOOR, ["pretrain.epochs=8", "finetune.epochs=4"])

    assert iou["ground"] > 60
    written = check_labelled(OUTDOOR["data"]["labels"], "pole")
    assert (written[truth == 2] == 2).mean() > 0.8
    assert (written[truth == 5] == 5).mean() > 0.3
