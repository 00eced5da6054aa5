"""A started cluster with one logical GPU, and `ray job submit`."""

import hashlib
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.ray_nodes import ROOT, RayCluster


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with RayCluster(tmp_path_factory.mktemp("cluster"), cpus=2, gpus=1) as started:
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


@pytest.mark.slow
def test_the_bundled_sweep_runs_as_a_job_and_a_second_job_finds_it_all(cluster):
    command = "-m", "orchestrator", "run", "experiments/sweep.yaml"
    out = cluster.submit(*command)
    results = cluster.results("sweep")
    cluster.submit(*command, options=["--working-dir", "."])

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
