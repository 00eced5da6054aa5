"""A started cluster with one logical GPU, and `ray job submit`."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from components.settings import BadSetting
from orchestrator.engine.capacity import fit
from orchestrator.engine.cluster import private_home, private_switches
from orchestrator.experiment.settings import Resources
from orchestrator.tracking.client import SWITCHES


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@dataclass
class Cluster:
    env: dict
    address: str
    root: Path

    def submit(self, *command, options=(), status=0):
        line = ["ray", "job", "submit", *options, "--", "python", *map(str, command)]
        done = subprocess.run(line, env=self.env, cwd=self.root, capture_output=True, text=True, timeout=900)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    def results(self, name):
        return json.loads(Path(self.env["HOME"], "anyshot3d", "runs", name, "results.json").read_text())


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, root):
    from huggingface_hub.constants import HF_HOME

    home, port, dashboard = tmp_path_factory.mktemp("home"), free_port(), free_port()
    env = {name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "MLFLOW_", "ANYSHOT3D_"))}
    env |= private_switches() | private_home(home) | SWITCHES | {"HF_HOME": HF_HOME}
    env |= {
        "PATH": f"{Path(sys.executable).parent}:{env['PATH']}",
        "RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{dashboard}",
    }
    ports = f"--port={port}", f"--dashboard-port={dashboard}", f"--dashboard-agent-listen-port={free_port()}"
    command = [
        "ray",
        "start",
        "--head",
        "--block",
        "--num-cpus=2",
        "--num-gpus=1",
        f"--ray-client-server-port={free_port()}",
        *ports,
    ]
    with (home / "head.log").open("w") as log:
        head = subprocess.Popen(command, env=env, cwd=root, stdout=log, stderr=log, start_new_session=True)
    try:
        deadline = time.monotonic() + 120
        while subprocess.run(["ray", "job", "list"], env=env, capture_output=True).returncode:
            assert head.poll() is None, (home / "head.log").read_text()
            assert time.monotonic() < deadline
            time.sleep(1)
        yield Cluster(env, f"127.0.0.1:{port}", root)
    finally:
        started = psutil.Process(head.pid).children(recursive=True)
        head.send_signal(signal.SIGTERM)
        head.wait(60)
        for process in psutil.wait_procs(started, timeout=1)[1]:
            process.kill()


def scores(results):
    return [(trial["params"], trial["tune"]) for trial in results["trials"]], results["best"]["test"]


def test_a_cold_job_on_one_gpu_scores_what_a_cold_local_run_did_and_its_results_outlive_it(cluster, swept):
    out = cluster.submit("-m", "orchestrator", "run", "tests/tiny.yaml", options=["--working-dir", "."])

    results = cluster.results("tiny")
    assert "Steps run on 1 GPU." in out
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
    env = cluster.env | {"RAY_ADDRESS": cluster.address}
    script = Path(__file__).with_name("engine_probe.py")
    subprocess.run([sys.executable, script, tmp_path], env=env, check=True, timeout=300)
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
    assert seen["free gpus"] == 1


def test_doctor_finds_a_node_whose_code_is_not_the_drivers(cluster, tmp_path):
    for package in ("components", "orchestrator"):
        shutil.copytree(cluster.root / package, tmp_path / "edited" / package)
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


def test_capacity_follows_the_nodes():
    head, worker = {"CPU": 4}, {"CPU": 8, "GPU": 4}

    assert fit(Resources(), 1, [{"CPU": 2}]).devices == 2
    assert fit(Resources(), 1, [head, worker, worker]).devices == 8
    assert fit(Resources(), 4, [head, worker]).devices == 2
    assert not fit(Resources(gpus=0), 1, [worker]).on_gpu
    with pytest.raises(BadSetting, match=r"resources\.gpus"):
        fit(Resources(gpus=3), 4, [head, worker])
