"""`prepare`, `inspect`, and support lists in a run's graph."""

import json
import subprocess
import sys

import numpy as np
import pytest
import yaml
from scipy.spatial import cKDTree

from benchmarks.runs import InProcess
from components.data.pointcept import PointceptFolder
from components.data.raw import scannet
from components.data.settings import S3DISSettings, ScanNet200Settings, ScanNetPPSettings
from components.errors import BadInput
from orchestrator.conversion import resume, writing_to
from orchestrator.graph.step import walk
from tests.datasets import CHUNKS, write_benchmark
from tests.orchestrator.conftest import ROOT
from tests.releases import write, write_s3dis, write_scannet, write_scannetpp


def call(*arguments, status=0):
    command = [sys.executable, "-m", "orchestrator", *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def scenes_in(out):
    return sorted(path.relative_to(out).as_posix() for path in out.glob("*/*/"))


def test_the_real_scan_gives_every_row_of_its_published_sample(samples, tmp_path):
    raw, sample = samples / "scannet-raw", samples / "scannet" / "val" / "scene0000_00"
    assert "every scan goes to train/" in call("prepare", "scannet", raw, tmp_path).stdout
    ours = {path.stem: np.load(path) for path in (tmp_path / "train" / "scene0000_00").iterdir()}
    lines = (raw / "scans" / "scene0000_00" / "scene0000_00.txt").read_text().splitlines()
    alignment = np.array(dict(line.split(" = ") for line in lines)["axisAlignment"].split(), float).reshape(4, 4)
    aligned = ours["coord"] @ alignment[:3, :3].T + alignment[:3, 3]

    def rows(coord, color, label):
        return np.column_stack([coord, color, label])

    wanted = rows(*(np.load(sample / f"{field}.npy") for field in ("coord", "color", "segment20")))
    distance, _ = cKDTree(rows(aligned, ours["color"], ours["segment20"])).query(wanted)
    assert (len(aligned), len(wanted)) == (81_369, 50_000)
    assert distance.max() < 1e-5

    fine = PointceptFolder(ScanNet200Settings(root=tmp_path)).read("train/scene0000_00")
    names = np.array([*ScanNet200Settings.classes, ""])[fine.label]
    assert set(names[ours["segment20"] == 6]) == {"table", "coffee table"}
    assert {"guitar", "bicycle", "trash can"} < set(names)
    np.testing.assert_allclose(np.linalg.norm(fine.normal, axis=1), 1, atol=1e-5)
    assert np.median(fine.normal[names == "floor", 2]) > 0.95


def test_a_bad_room_leaves_nothing_and_the_next_run_converts_only_that(tmp_path):
    raw, out = write_s3dis(tmp_path / "raw é"), tmp_path / "my out"
    bad = raw / "Area_6" / "office_1" / "Annotations" / "wall_1.txt"
    write(bad, "0 0 0 1 2 3\n0 0 0 1 2\n")
    write(out / ".partial" / "Area_1" / "office_1" / "coord.npy", "left by a run that was killed")
    failed = call("prepare", "s3dis", raw, out, "--workers=2", status=2)

    assert f"{bad}, line 2" in failed.stderr
    assert "ceiling_1.txt, line 2: has stray bytes" in failed.stdout
    assert scenes_in(out) == ["Area_1/office_1", "Area_5/hallway_6"]

    write(bad, "0 0 1 1 2 3\n")
    assert "1 scan to convert, 2 already" in call("prepare", "s3dis", raw, out).stdout
    assert PointceptFolder(S3DISSettings(root=out)).read("Area_6/office_1").label.tolist() == [11, 2]


def test_prepared_scannetpp_is_read_by_name_and_counted_on_whole_scenes(tmp_path):
    out = tmp_path / "out"
    call("prepare", "scannetpp", write_scannetpp(tmp_path / "raw"), out, "--workers=1")
    reader = PointceptFolder(ScanNetPPSettings(root=out))
    label = reader.read(*reader.names("test")).label
    report = json.loads(call("inspect", out, "--json").stdout)

    assert reader.names("train") == [f"{CHUNKS}/0a1b2c3d40_0", f"{CHUNKS}/0a1b2c3d40_1"]
    assert [ScanNetPPSettings.classes[value] for value in label[:5]] == ["floor", "table", "book", "book", "trash can"]
    assert (report["dataset"], report["scenes"]) == ("scannetpp", {"train": 1, "val": 1})
    assert report["classes"]["book"] == {"scenes": 2, "mean_points": 2, "candidates": 0}


def test_scans_move_to_their_split_once_it_is_known(tmp_path):
    raw, out = write_scannet(tmp_path / "raw"), tmp_path / "out"
    call("prepare", "scannet200", raw, out, "--workers=1")
    write(raw / "scannetv2_train.txt", "scene0000_00\r\nscene0002_00\r\nscene0009_00\r\n")
    write(raw / "scannetv2_val.txt", "scene0001_00\n")
    release = scannet.release(raw)

    assert resume(release, out) == []
    assert scenes_in(out) == ["train/scene0000_00", "train/scene0002_00", "val/scene0001_00"]
    assert "1, such as 'scene0009_00'" in release.notes[0]
    assert "Add --dataset scannet200" in call("inspect", out).stdout

    (out / "val" / "scene0001_00" / "segment200.npy").unlink()
    with pytest.raises(BadInput, match=r"scene0001_00 has no segment200\.npy"):
        resume(release, out)


def test_two_conversions_cannot_share_a_folder(tmp_path):
    with writing_to(tmp_path / "out"):
        refused = call("prepare", "s3dis", write_s3dis(tmp_path / "raw"), tmp_path / "out", status=2)

    assert "another `prepare`" in refused.stderr


def test_the_proposed_split_can_be_pasted_into_an_experiment(study, tmp_path):
    root = write_benchmark("scannet", tmp_path / "data")
    text = call("inspect", root, "--base=3", "--novel=2").stdout
    pasted = text[text.index("# A split") :]
    write(tmp_path / "mine.yaml", f"data: {{dataset: scannet, root: data}}\nvlm: null\n{pasted}")
    classes = study(file=tmp_path / "mine.yaml").experiment.classes

    assert (len(classes.base), len(classes.few_shot), yaml.safe_load(pasted)["support"]) == (3, 2, {"shots": 5})
    assert ["gfs_vl", "13", "6", "8", "8", "211", "210"] in [line.split() for line in text.splitlines()]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("inspect", "README.md"), "README.md: has none of the extensions of a scan"),
        (("inspect", "docs"), "docs: not a prepared dataset"),
        (("inspect", "docs", "--dataset=scanet"), "Did you mean 'scannet'"),
        (("prepare", "s3dis", "docs", "docs"), "docs holds the release"),
        (("prepare", "scannet", "docs", "README.md"), "there is no scan in docs/scans"),
        (("prepare", "scannet++", "docs", "README.md"), "Did you mean 'scannet"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    assert message in call(*arguments, status=2).stderr


@pytest.fixture
def listed(study, tmp_path):
    """Return a reader of an experiment on ScanNet's list for one shot and seed 10, and that list."""
    root = write_benchmark("scannet", tmp_path / "data", points=500)
    text = "data: {dataset: scannet, root: data, hold_out: 1}\nclasses: gfs_vl\nvlm: null\n"
    write(tmp_path / "listed.yaml", text + "support: {lists: true, shots: 1, seed: 10}")
    return lambda *overrides: study(*overrides, file=tmp_path / "listed.yaml"), root / "sc_regis_1_10.txt"


def support_of(study):
    return next(step for step in walk([study.trials[0].pipeline.test]) if step.name == "support")


def test_the_shots_are_those_of_the_list(listed, tmp_path):
    read, path = listed
    before = support_of(read())
    path.write_text("".join(f"{value}\ttrain/scene0002_00\n" for value in (10, 11, 15, 16, 17, 18)))
    compute, step = InProcess(tmp_path / "store"), support_of(read())
    shots = [compute.store.read_blob(blob) for blob in compute(step).outputs["shots"]]
    stored = np.load(path.parent / "train" / "scene0002_00" / "segment20.npy")

    assert step.id != before.id
    assert [(shot["scene"].item(), shot["label"].item()) for shot in shots] == [(3, label) for label in range(13, 19)]
    for shot, value in zip(shots, (17, 16, 18, 15, 10, 11), strict=True):
        np.testing.assert_array_equal(shot["rows"], np.flatnonzero(stored == value))

    np.save(path.parent / "train" / "scene0002_00" / "segment20.npy", np.where(stored == 16, 0, stored))
    with pytest.raises(BadInput, match="line 4: train/scene0002_00 has no point of 'toilet'"):
        compute(support_of(read()))


def test_a_missing_list_is_planned_and_not_run(listed, workdir, tmp_path):
    read, _ = listed
    arguments = (tmp_path / "listed.yaml", "support.seed=11")

    assert not read().missing
    assert "Missing: " in workdir.call("plan", *arguments).stdout
    assert "support.lists=false" in workdir.call("run", *arguments, status=2).stderr
    assert "sc_regis_1_11.txt" in str(*read("support.seed=11").missing)
