import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import laspy
import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from components.data.formats import las
from components.data.formats.read import read_scan
from components.data.formats.scan import Scan
from components.data.formats.settings import Options
from components.data.procedural import ProceduralRooms
from components.data.settings import ProceduralSettings
from components.errors import BadInput
from components.inference import shelf, spool, views
from components.inference.exported import load_exported
from components.inference.labelling import label_arrays
from components.inference.model import Model
from components.inference.passes import Labelled
from components.inference.segmentor import Segmentor
from components.inference.tiling import Runs, tiles
from orchestrator import api
from orchestrator.cli.app import app
from orchestrator.predict.request import Request
from orchestrator.predict.truth import Truth
from tests.ray_nodes import RayCluster
from tests.scan_files import SAVERS, save, save_las

ROOMS = ProceduralRooms(ProceduralSettings(test=2, points=6000))
FAR = np.array([500_000, 5_400_000.123, 300])


@pytest.fixture(scope="module")
def folder(swept, tmp_path_factory):
    path = tmp_path_factory.mktemp("predict") / "model"
    api.export("tiny", path, workdir=swept.path)
    return path


@pytest.fixture(scope="module")
def exported(folder):
    return load_exported(folder)


@pytest.fixture(scope="module")
def label(exported):
    return lambda *arrays, **options: label_arrays(exported.model, exported.card, *arrays, options=Options(**options))


@pytest.fixture(scope="module")
def room(label):
    """Its coordinates, its colours and its labels."""
    record = ROOMS.read("test/room_0")
    coord = record.coord.astype(np.float64).round(3)
    found = label(coord, record.color).label
    assert len(np.unique(found)) >= 4
    return coord, record.color, found


@pytest.fixture
def predict(folder, tmp_path, monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setattr("orchestrator.engine.signals.stop_on_signals", lambda: None)

    def call(*arguments, out=tmp_path / "out"):
        line = ["predict", folder, *arguments, "--out", out, "--json"]
        done = CliRunner().invoke(app, list(map(str, line)), catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout)

    return call


def test_the_test_rooms_get_the_runs_own_scores(predict, swept, tmp_path):
    for name in ROOMS.names("test"):
        record = ROOMS.read(name)
        np.savez(tmp_path / name.removeprefix("test/"), coord=record.coord, color=record.color, label=record.label)
    scans = sorted(tmp_path.glob("*.npz"))
    first = predict(*scans, "--format=npy")
    labels = np.load(tmp_path / "out" / "room_0.npy")

    assert first["scores"] == swept.first["best"]["test"]
    assert predict(*scans, "--format=npy") == first
    assert np.array_equal(np.load(tmp_path / "out" / "room_0.npy"), labels)
    assert [entry["points"] for entry in first["files"][0]["legend"]] == np.bincount(labels, minlength=8).tolist()
    assert len(Image.open(tmp_path / "out" / "room_0.npy.png").getcolors(10**6)) > 100


def test_a_room_gets_the_same_labels_in_every_format_and_no_output_replaces_another(predict, room, tmp_path):
    coord, color, expected = room
    files = predict(*(save(tmp_path / f"room{suffix}", coord + FAR, color) for suffix in SAVERS), "--format=npy")[
        "files"
    ]

    assert len({file["output"] for file in files}) == len(SAVERS)
    for file in files:
        assert np.array_equal(np.load(file["output"]), expected), file["scan"]


def test_labels_depend_on_neither_frame_nor_order_nor_repeats_nor_strays(label, room):
    coord, color, expected = room
    order = np.random.default_rng(0).permutation(len(coord))
    strays = coord[0] + [[-1e4, -9, -9], [0, 0, -1e4], [np.nan, 0, 0], [0, np.inf, 0]]
    with_strays = label(np.vstack([coord, strays]), np.vstack([color, color[:4]]))

    assert np.array_equal(label(coord * 1000, color / 255, units="mm").label, expected)
    assert np.array_equal(label(coord / 0.3048, color.astype(int) * 256, units="ft").label, expected)
    assert np.array_equal(label(coord[:, [0, 2, 1]] * [1, 1, -1], color, up="y").label, expected)
    assert np.array_equal(label(coord[order], color[order]).label, expected[order])
    assert np.array_equal(label(np.tile(coord, (3, 1)), np.tile(color, (3, 1))).label, np.tile(expected, 3))
    assert np.array_equal(with_strays.label[:-4], expected)
    assert (
        (with_strays.label[-4:] >= 0).tolist()
        == (with_strays.confidence[-4:] > 0).tolist()
        == [True, True, False, False]
    )
    assert np.array_equal(label(np.vstack([coord, strays[1]]), np.vstack([color, color[0]])).label[:-1], expected)
    twice, colours = np.vstack([coord, coord]), np.vstack([color, 255 - color])
    assert np.array_equal(label(twice, colours).label, label(twice[::-1], colours[::-1]).label[::-1])


def test_a_room_finer_than_a_millimetre_keeps_its_labels_far_away_and_rounded(label, room):
    coord = room[0] + np.random.default_rng(0).uniform(-0.00049, 0.00049, room[0].shape)

    assert np.array_equal(label(coord, room[1]).label, room[2])
    assert np.array_equal(label(coord + FAR, room[1]).label, room[2])


def test_a_streamed_and_tiled_file_agrees_with_the_whole(predict, label, room, tmp_path, monkeypatch):
    coord = np.vstack([room[0] + [6 * x, 6 * y, 0] for x in range(4) for y in range(2)])
    order = np.random.default_rng(0).permutation(len(coord))
    coord, color = coord[order], np.tile(room[1], (8, 1))[order]
    whole, shown, original = label(coord, color), [], Model.label
    for module, name in ((las, "STRETCH"), (shelf, "BLOCK"), (views, "PIECE"), (spool, "IN_MEMORY_BYTES")):
        monkeypatch.setattr(module, name, 7000)
    monkeypatch.setattr(Model, "label", lambda *given: shown.append(len(given[1])) or original(*given))
    predict(save_las(tmp_path / "floor.laz", coord + FAR, color), "--tile=5000", "--code=wall=64")
    written = laspy.read(tmp_path / "out" / "floor.laz")

    assert len(shown) >= 8
    assert max(shown) < sum(shown) / 4
    assert (written.label == whole.label).mean() >= 0.99
    assert np.median(np.abs(written.confidence - whole.confidence)) < 1e-4
    assert np.array_equal(written.classification == 64, written.label == 2)
    assert np.abs(written.xyz - coord - FAR).max() < 1e-6
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "floor.laz",
        "floor.laz.json",
        "floor.laz.png",
    ]


@pytest.mark.parametrize("name", ["height", "above_ground"])
def test_tiles_agree_on_heights(exported, room, name):
    network = replace(exported.card.segmentor, inputs=(name,))
    model, card = Model(Segmentor(network, 8)), replace(exported.card, segmentor=network)
    coord = np.vstack([room[0] + [6 * x, 0, 0] for x in range(8)])
    coord[:, 2] += coord[:, 0] / 3
    whole, tiled = (label_arrays(model, card, coord, options=Options(tile=tile)).confidence for tile in (10**9, 1))

    assert np.quantile(np.abs(whole - tiled), 0.99) < whole.std() / 100


@pytest.mark.parametrize("seed", range(5))
def test_tiles_label_each_run_once_and_see_all_its_neighbours(seed):
    rng = np.random.default_rng(seed)
    cells = rng.integers(-6, 6, (200, 3)) + 1000 * (rng.random((200, 3)) < 0.02)
    runs, labelled = Runs(cells, np.arange(200), rng.integers(1, 5000, 200)), []
    for tile in tiles(runs, 20_000, 1):
        labelled += tile.runs.start[: tile.own].tolist()
        near = (np.abs(cells[:, None] - tile.runs.cell[: tile.own]).max(axis=2) <= 1).any(axis=1)
        assert set(np.flatnonzero(near)) <= set(tile.runs.start)
        assert len(tile.runs.start) < 150
    assert sorted(labelled) == list(range(200))


@pytest.mark.parametrize("suffix", [".laz", ".ply", ".pcd", ".csv", ".npy"])
def test_odd_scans_are_labelled(predict, tmp_path, suffix):
    plane = np.indices((40, 40, 1)).reshape(3, -1).T / 20
    scans = {"none": plane[:0], "one": plane[:1], "same": np.ones((50, 3)), "plane": plane}
    paths = [save(tmp_path / f"{name}{suffix}", at, np.full(at.shape, 90, np.uint8)) for name, at in scans.items()]

    for file, coord in zip(predict(*paths)["files"], scans.values(), strict=True):
        written = read_scan(Path(file["output"]), [*"xyzrgb", "label", "confidence"])
        assert file["finite_points"] == (written.field("label") >= 0).sum() == len(coord)


def test_a_scan_that_does_not_suit_the_model_is_refused_with_the_remedy(label, room):
    coord, color, _ = room
    for arrays, message in (
        ((coord * 1000, color), "spacing.*--units"),
        ((coord / 1000, color), "less than one of the model's voxels.*--units"),
        ((coord / [1e5, 1e5, 1] + [10, 50, 0], color), "degrees"),
        ((coord / [1e3, 1e3, 20] + [10, 50, 0], color), "less than one of the model's voxels.*--units"),
        (((coord + FAR).astype(np.float32), color), "rounded to steps.*64-bit"),
        ((coord,), "needs colour"),
        ((coord, color * 0), "needs colour"),
        ((np.vstack([coord[1:], [3e38, 0, 0]]), color), "point 5999"),
        ((coord, color[1:]), r"color has the shape \(5999, 3\)"),
    ):
        with pytest.raises(BadInput, match=message):
            label(*arrays)
    assert (label(coord, anyway=True).label >= 0).all()


def test_no_file_of_the_users_is_overwritten(predict, room, tmp_path):
    scan, other = (save(tmp_path / f"room{suffix}", *room[:2]) for suffix in (".ply", ".npy"))
    (tmp_path / "link").symlink_to(tmp_path)
    before = scan.read_bytes(), other.read_bytes()

    with pytest.raises(BadInput, match="is an input"):
        predict(scan, out=tmp_path / "link")
    with pytest.raises(BadInput, match="did not write it"):
        predict(scan, "--format=npy", out=tmp_path)
    assert (scan.read_bytes(), other.read_bytes()) == before


def test_a_bad_file_stops_no_other_and_bad_options_stop_all(predict, room, tmp_path):
    good, bad = (save(tmp_path / f"{name}.laz", *room[:2]) for name in ("good", "bad"))
    bad.write_bytes(bad.read_bytes()[:9000])
    for options, message in ((["--classification", "--format=ply"], "--format las"), (["--code=wal=3"], "'wall'")):
        with pytest.raises(BadInput, match=message):
            predict(good, *options)
    assert not (tmp_path / "out").exists()

    with pytest.raises(BadInput, match=r"1 of 2 scans.*\n.*bad\.laz.*cut short"):
        predict(bad, good)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["good.laz", "good.laz.json", "good.laz.png"]


def test_labels_beside_a_scan_are_scored_and_an_outputs_own_are_not(predict, room, tmp_path):
    scan, true = save(tmp_path / "room.ply", *room[:2]), ROOMS.read("test/room_0").label
    np.savetxt(tmp_path / "room.labels", true, "%d")

    assert predict(scan, "--label-file=.labels")["scores"]["miou_base"] > 20
    assert predict(tmp_path / "out" / "room.ply", out=tmp_path / "again")["scores"] is None
    np.savetxt(tmp_path / "room.labels", true[1:], "%d")
    with pytest.raises(BadInput, match="5,999 labels"):
        predict(scan, "--label-file=.labels")


@pytest.mark.parametrize(("values", "scored"), [([0, 0], False), ([1, 1], False), ([0, 1], True), ([2, 2], True)])
def test_a_las_file_that_nobody_classified_is_not_scored(exported, tmp_path, values, scored):
    request = Request(model=tmp_path, out=tmp_path, options=Options())
    scan = Scan("survey", np.zeros((1, 3)))
    with closing(Truth(request, replace(exported.card, label_field="classification"), tmp_path)) as truth:
        list(truth.noting(replace(scan, fields={"classification": np.array([value])}) for value in values))
        list(truth.counting([Labelled(np.zeros(2, dtype=int), np.ones(2))]))

    assert truth.matrix.sum() == 2 * scored


@pytest.mark.slow
def test_many_files_are_labelled_by_a_clusters_workers(folder, room, tmp_path):
    scans = [save(tmp_path / f"room{number}.laz", room[0] + number, room[1]) for number in range(3)]
    command = ["-m", "orchestrator", "predict", folder, "--format=npy", "--out", tmp_path / "out"]
    with RayCluster(tmp_path / "cluster", cpus=2) as cluster:
        cluster.script(*command, scans[0])
        assert not tasks_run(cluster)
        cluster.script(*command, *scans)
        assert tasks_run(cluster)
    for scan in scans:
        assert np.array_equal(np.load(tmp_path / "out" / f"{scan.stem}.npy"), room[2])


def tasks_run(cluster):
    return any(":task_name:_work" in log.read_text() for log in cluster.temp.glob("session_latest/logs/worker-*.out"))
