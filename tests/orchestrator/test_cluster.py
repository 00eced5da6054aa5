"""A started cluster with one logical GPU, and `ray job submit`. Its node has the wheel, and not the checkout."""

import hashlib
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from components.data.classes import relabel
from components.data.rooms.classes import ROOM_CLASSES
from components.data.rooms.room import generate_room
from components.training.metrics import confusion
from tests.installed import install_wheel
from tests.ray_nodes import ROOT, RayCluster


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return install_wheel(tmp_path_factory.mktemp("wheel"))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, installed):
    with RayCluster(tmp_path_factory.mktemp("cluster"), cpus=2, gpus=1, installed=installed) as started:
        yield started


def scores(results):
    return [(trial["params"], trial["tune"]) for trial in results["trials"]], results["best"]["test"]


def test_a_cold_job_on_one_gpu_scores_what_a_cold_local_run_did_and_its_results_outlive_it(cluster, swept):
    out = cluster.submit("-m", "orchestrator", "run", "tests/tiny.yaml", options=["--working-dir", "."])

    results = cluster.results("tiny")
    assert "Steps run on 1 GPU." in out
    digest = hashlib.sha256((ROOT / "tests" / "tiny.yaml").read_bytes()).hexdigest()
    assert re.search(rf"File: /.*/working_dir_files/.*/tests/tiny\.yaml \(SHA-256 {digest[:16]}\)", out)
    assert ("torch cannot use it" in out) == ({step["device"] for step in results["steps"]} == {"cpu"})
    assert not any(step["cached"] for step in results["steps"])
    assert [trial["state"] for trial in results["trials"]] == ["finished"] * 8
    if {step["device"] for step in results["steps"] + swept.first["steps"]} == {"cpu"}:
        assert scores(results) == scores(swept.first)
        assert {step["key"] for step in results["steps"]} == {step["key"] for step in swept.first["steps"]}


def test_a_work_folder_that_would_vanish_with_the_job_is_refused(cluster):
    command = "-m", "orchestrator", "run", "tests/tiny.yaml", "--workdir", "results"

    assert "scratch folder" in cluster.submit(*command, options=["--working-dir", "."], status=1)


def test_the_engine_keeps_its_promises(cluster, tmp_path):
    """Runs `engine_probe.py`, whose stand-in steps report what they saw."""
    cluster.script(Path(__file__).with_name("engine_probe.py"), tmp_path)
    seen = json.loads((tmp_path / "seen.json").read_text())

    # The durable copy was deleted, and the task that made the arrays had ended.
    assert seen["reader"]["total"] == sum(range(100_000))
    assert seen["reader"]["shared_memory"]
    kinds = [seen[kind] for kind in ("vlm", "generator", "segmentor")]
    assert len({kind["pid"] for kind in kinds}) == 3
    assert [kind["gpus"] for kind in kinds] == [["0"]] * 3
    assert (seen["vlm again"]["pid"], seen["vlm again"]["loaded"]) == (seen["vlm"]["pid"], False)
    assert seen["hungry"]["attempts"] == 2
    assert (seen["vlm after"]["pid"], seen["vlm after"]["loaded"]) == (seen["vlm"]["pid"], True)
    assert not {"killed", "broken"} & seen.keys()
    assert (
        len({seen[name]["pid"] for name in ("generator", "after the kill", "after an idle death", "after the break")})
        == 4
    )
    assert seen["free gpus"] == seen["free while idle"] == 1
    assert seen["halves"] == [{"gpus": ["0"]}] * 2


def test_doctor_finds_a_node_whose_code_is_not_the_drivers(cluster, tmp_path):
    for package in ("components", "orchestrator"):
        shutil.copytree(ROOT / package, tmp_path / "edited" / package)
    (tmp_path / "edited" / "components" / "more.py").write_text("")
    env = cluster.env | {"RAY_ADDRESS": cluster.address, "PYTHONPATH": str(tmp_path / "edited")}
    command = [sys.executable, "-m", "orchestrator", "doctor", "--workdir", tmp_path / "work"]
    done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=400)
    states = dict(re.findall(r"^(\w+) +\S+ \(\w{6}\) +(\w+)", done.stdout, re.MULTILINE))

    assert done.returncode == 1, done.stdout + done.stderr
    assert [states[check] for check in ("versions", "code", "store")] == ["ok", "problem", "ok"], done.stdout
    # The node's one GPU is only declared, unless this machine has a real one.
    assert states["GPU"] == "problem" or shutil.which("nvidia-smi")
    assert [path.name for path in tmp_path.iterdir()] == ["edited"]


def test_the_wheel_holds_every_file_of_the_packages_and_every_experiment(cluster, installed, tmp_path):
    def files(folder):
        found = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
        return {path.relative_to(folder) for path in found}

    cluster.call("anyshot3d", "init", tmp_path)

    assert files(tmp_path) == files(ROOT / "experiments")
    for package in ("components", "orchestrator"):
        assert files(installed.packages / package) >= files(ROOT / package)


def test_the_commands_of_the_page_on_extending_end_in_a_latex_table_and_labels(cluster, installed, tmp_path):
    project, home = shutil.copytree(ROOT / "examples" / "extending", tmp_path / "project"), cluster.env["HOME"]
    page = (ROOT / "docs" / "extending.md").read_text()
    lines = [line for block in re.findall(r"```sh\n(.*?)```", page, re.S) for line in block.splitlines()]
    # Loading the text encoder would take longer than all the training.
    names = ["floor", "ceiling", "wall", "chair", "table", "bookcase", "door", "window"]
    np.savez(tmp_path / "words.npz", names=names, vectors=np.eye(len(names), dtype=np.float32))
    quick = [f"text.table={tmp_path / 'words.npz'}", "resources.workers=1"]
    for line in lines:
        words = shlex.split(line.replace("~", home), comments=True)
        cluster.call(*words, *(quick if "ablation.yaml" in words else []), cwd=project)

    results, table = cluster.results("ablation"), cluster.workdir / "runs/ablation/report/tables/ablation.tex"
    assert [trial["state"] for trial in results["trials"]] == ["finished"] * 6
    assert [row["variant"] for row in results["variants"]] == ["ours", "adaptive calibration", "SpUNet"]
    for row in results["variants"]:
        assert rf"{row['variant']} & 2 & {row['test']['miou_base']:.1f} $\pm$" in table.read_text()
    assert len({trial["tune"]["miou_all"] for trial in results["searches"][0]["trials"]}) == 2
    truth = np.concatenate([np.load(path)["label"] for path in sorted(Path(home).glob("rooms/test/*.npz"))])
    found = np.concatenate([np.load(path) for path in sorted(project.glob("labelled/*.npy"))])
    truth = relabel(truth, ROOM_CLASSES, names)
    right = np.diag(matrix := confusion(truth, found, len(names)))
    iou = 100 * right / (matrix.sum(axis=0) + matrix.sum(axis=1) - right).clip(min=1)
    assert [score or 0 for score in results["trials"][0]["test"]["iou"].values()] == pytest.approx(iou, abs=0.01)
    assert iou.max() > 30
    # Only a worker imports a step, and doing so leaves this behind.
    assert list((installed.packages / "orchestrator/steps/__pycache__").glob("pretrain.*.pyc"))


@pytest.mark.slow
def test_the_wheels_sweep_runs_as_a_job_and_a_second_job_from_the_checkout_finds_it_all(cluster):
    command = "-m", "orchestrator", "run", "experiments/sweep.yaml"
    cluster.call("anyshot3d", "init", "experiments")
    out = cluster.submit(*command)
    results = cluster.results("sweep")
    cluster.submit(*command, options=["--working-dir", "."])
    coord, color, _ = generate_room(np.random.default_rng(0), 30_000)
    np.save(cluster.cwd / "room.npy", np.hstack([coord, color]))
    shutil.rmtree(cluster.workdir / "runs/sweep/report")
    for line in ("report sweep", "export sweep model", "predict model room.npy --out labelled --format npy"):
        cluster.call("anyshot3d", *line.split())

    assert f"{results['best']['test']['hm']:.1f}" in (cluster.workdir / "runs/sweep/report/report.html").read_text()
    labels = np.load(cluster.cwd / "labelled/room.npy")
    assert len(labels) == len(coord)
    assert list(results["best"]["test"]["iou"])[np.bincount(labels[coord[:, 2] < 0.02]).argmax()] == "floor"
    assert "generated rooms" in out
    assert [trial["state"] for trial in results["trials"]] == ["finished"] * 72
    assert not any(step["cached"] for step in results["steps"])
    assert all(step["cached"] for step in cluster.results("sweep")["steps"])
    for field in results["trials"][0]["params"]:
        lines = {}
        for trial in results["trials"]:
            others = tuple(value for name, value in trial["params"].items() if name != field)
            lines.setdefault(others, set()).add(trial["tune"]["hm"])
        values = {trial["params"][field] for trial in results["trials"]}
        assert max(map(len, lines.values())) == len(values) > 1, f"a value of {field} changes nothing"
