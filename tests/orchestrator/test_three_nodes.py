"""A head and two nodes that share no disk, with a real S3 server and MLflow on PostgreSQL. The tests run in order."""

import json
import os
import re
import shutil
import subprocess
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import psutil
import pytest
import safetensors.numpy
import yaml

from components.data.rooms.classes import ROOM_CLASSES
from components.data.rooms.room import generate_room
from components.data.settings import S3DISSettings
from components.randomness import stream
from orchestrator.search.expand import read_study
from orchestrator.store.digests import FileDigests
from orchestrator.store.store import Store
from tests import faults
from tests.mlflow_server import MlflowServer
from tests.orchestrator.conftest import TINY, Computer
from tests.ray_nodes import RayCluster
from tests.s3_server import S3Server, connected

pytestmark = pytest.mark.slow
SPLITS = {"train": 6, "tune": 2, "test": 2, "vlm": 3}
SEARCHES = {
    "grid": {},
    "adaptive": {
        "trials": 10,
        "prune": True,
        "factor": 2,
        "space": {"labels.delta": {"uniform": [0.5, 0.95]}, "calibration.beta": {"uniform": [0.5, 8]}},
    },
}
# Set it to 50 for the full test, which takes about a quarter of an hour.
FAULTS = int(os.environ.get("ANYSHOT3D_FAULTS", "0"))


@dataclass
class Site:
    cluster: RayCluster
    s3: S3Server
    mlflow: MlflowServer
    folder: Path
    stop_cluster: object

    def new_node(self):
        return self.cluster.add_node(cpus=1, gpus=1)

    def command(self, search, name, *overrides):
        """Each name has an empty store."""
        settings = f"data.root={self.s3.url}/rooms", f"name={name}", "resources.lease_seconds=4", *overrides
        return "-m", "orchestrator", "run", self.folder / f"{search}.yaml", *settings, "--store", self.store_url(name)

    def store_url(self, name):
        return f"{self.s3.url}/{name}"

    def undisturbed(self, search, *overrides):
        """Return the results of one machine, which reads the rooms from a folder."""
        study = read_study(self.folder / f"{search}.yaml", overrides, FileDigests(self.folder / "digests.json"))
        return json.loads(json.dumps(Computer(self.folder / "store").follow(study)[1]))

    def runs_of(self, results):
        """Return the run's own MLflow run, and those of its trials."""
        runs, parent = self.mlflow.runs(), results["mlflow_run_id"]
        (own,) = [run for run in runs if run.info.run_name == results["name"]]
        assert own.info.run_id == parent
        trials = [run for run in runs if run.data.tags.get("kind") == "trial"]
        return own, [run for run in trials if run.data.tags["mlflow.parentRunId"] == parent]


def write_rooms(folder):
    """Generated rooms in S3DIS's layout, with a file for each search."""
    value = np.array(
        [S3DISSettings.classes.index(name) if name in S3DISSettings.classes else -1 for name in ROOM_CLASSES]
    )
    for split, rooms in SPLITS.items():
        for number in range(rooms):
            coord, color, label = generate_room(stream(0, split, number), 6000)
            (room := folder / "rooms" / split / f"{split}_{number}").mkdir(parents=True)
            for name, array in {"coord": coord, "color": color, "segment": value[label]}.items():
                np.save(room / f"{name}.npy", array)
    tiny = yaml.safe_load(TINY.read_text())
    tiny["data"] = {"dataset": "s3dis", "root": "rooms"} | {split: [split] for split in SPLITS}
    for name, search in SEARCHES.items():
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(tiny | {"search": tiny["search"] | search}))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    write_rooms(folder)
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        s3, mlflow = stack.enter_context(S3Server(folder / "s3")), stack.enter_context(MlflowServer(folder / "mlflow"))
        s3.upload(folder / "rooms", "rooms")
        stack.enter_context(connected(s3.env))
        patch.setenv("ANYSHOT3D_CACHE", str(folder / "cache"))
        ray = stack.enter_context(ExitStack())
        env = s3.env | mlflow.env | {"RAY_JOB_STOP_WAIT_TIME_S": "90"}  # as the image has it
        cluster = ray.enter_context(RayCluster(folder / "nodes", cpus=0, env=env))
        site = Site(cluster, s3, mlflow, folder, ray.close)
        for _ in range(2):
            site.new_node()
        yield site


def scores(results):
    trials = [(trial["params"], trial["state"], trial["tune"], trial.get("rungs")) for trial in results["trials"]]
    return trials, results["best"]["params"], results["best"]["test"]


def assert_each_trial_has_one_run(site, results):
    own, trials = site.runs_of(results)
    assert sorted(run.info.run_id for run in trials) == sorted(trial["mlflow_run_id"] for trial in results["trials"])
    assert own.info.status == "FINISHED"
    assert [run.info.run_name for run in site.mlflow.runs() if run.info.status == "RUNNING"] == []


def test_a_store_that_only_the_head_can_see_is_refused_at_the_start(site):
    if not site.cluster.hides_the_head:
        pytest.skip("this system allows no mount namespace")
    out = site.cluster.submit(*site.command("grid", "unshared")[:-2], status=1)

    assert "a worker cannot see" in out
    assert "s3://" in out
    assert site.cluster.began() == []


def test_doctor_reaches_the_store_and_mlflow_from_every_node(site):
    job = site.cluster.start_job("-m", "orchestrator", "doctor", "--store", site.store_url("first"), "--timeout=200")
    out = site.cluster.output_of(job, status=0 if shutil.which("nvidia-smi") else 1)  # the GPUs are only declared

    for check in ("store", "MLflow"):
        assert re.search(rf"^{check} +all 3 nodes +ok", out, re.MULTILINE), out


def test_two_jobs_started_together_score_as_one_machine_does_and_compute_each_step_once(site):
    since, store = time.time(), site.store_url("first")
    jobs = [site.cluster.start_job(*site.command("grid", name)[:-1], store) for name in ("first", "second")]
    expected = site.undisturbed("grid")
    for job in jobs:
        site.cluster.output_of(job)
    both = [site.cluster.results(name) for name in ("first", "second")]

    for results in both:
        assert scores(results) == scores(expected)
        assert_each_trial_has_one_run(site, results)
    assert len({trial["tune"]["hm"] for trial in expected["trials"]}) > 1
    assert Counter(line.key for line in site.cluster.began(since)) == Counter(step["key"] for step in expected["steps"])
    assert all(any(not step["cached"] for step in results["steps"]) for results in both)


def disturbed_sweep(site, search, seed, kinds):
    """Return the faults that struck."""
    name, since, expected = f"{search}{seed}", time.time(), site.undisturbed(search)
    saboteur = faults.Saboteur(site.cluster, {"s3": site.s3, "mlflow": site.mlflow}, site.new_node, expected["steps"])
    command = site.command(search, name, "resources.scenes_per_part=3", "resources.checkpoint_seconds=0.2")
    struck = saboteur.run(command, faults.draw(stream(seed, "faults"), kinds, expected["steps"]))
    print(f"{name}: {struck}\n{saboteur.output}")
    if "mlflow" in kinds and not all(trial["mlflow_run_id"] for trial in site.cluster.results(name)["trials"]):
        site.cluster.submit(*command)  # it came back after the sweep had ended
    results, store = site.cluster.results(name), Store(site.store_url(name))

    assert scores(results) == scores(expected)
    assert {step["key"] for step in results["steps"]} == {step["key"] for step in expected["steps"]}
    finished = {step["key"]: store.manifest_at(step["place"]).created for step in results["steps"]}
    began = site.cluster.began(since)
    assert [line for line in began if line.time > finished[line.key]] == []
    assert {line.key for line in began} == set(finished)
    assert any(line.part != "whole" for line in began)
    assert_each_trial_has_one_run(site, results)
    return struck


def test_a_few_faults_change_nothing(site):
    kinds = "segmentor", "coordinator", "node", "driver", "s3", "mlflow"

    assert len(disturbed_sweep(site, "adaptive", 0, kinds)) == len(kinds)


@pytest.mark.skipif(not FAULTS, reason="ANYSHOT3D_FAULTS is unset")
@pytest.mark.parametrize("search", SEARCHES)
def test_many_faults_change_nothing(site, search):
    struck = []
    for seed in count(1):
        struck += disturbed_sweep(site, search, seed, faults.KINDS)
        if len(struck) >= FAULTS / len(SEARCHES):
            break

    print(Counter(fault.kind for fault in struck))
    assert {fault.kind for fault in struck} == set(faults.KINDS)


def test_two_workers_under_ray_train_match_one_that_accumulates_the_same_groups(site):
    """Each group is one whole room, so the workers have unequal numbers of points."""
    same = ["search=null", "recipe=gfs_vl"]
    same += [f"{name}={{batch_size: 4, groups: 4, crop: 100000, epochs: 4}}" for name in ("pretrain", "finetune")]
    workers = "resources.pretrain={gpus: 2}", "resources.finetune={gpus: 2}"
    site.cluster.submit(*site.command("grid", "team", *same, *workers)[:-1], site.store_url("first"))
    alone = site.undisturbed("grid", *same)

    def weights(store, results, name):
        (step,) = [step for step in results["steps"] if step["name"] == name]
        return store.read_blob(store.manifest_at(step["place"]).outputs["weights"][0])

    for name in ("pretrain", "finetune"):
        expected = weights(Store(str(site.folder / "store")), alone, name)
        found = weights(Store(site.store_url("first")), site.cluster.results("team"), name)
        running = {key for key in expected if ".running_" in key}
        assert running
        for key, array in expected.items():
            # Only batch norm's running statistics are rounded otherwise.
            np.testing.assert_allclose(found[key], array, rtol=1e-5 * (key in running), atol=1e-6 * (key in running))
    assert site.cluster.results("team")["best"]["test"]["hm"] == pytest.approx(alone["best"]["test"]["hm"], abs=0.1)


def test_a_team_outlives_a_worker_and_a_stop_saves_a_checkpoint_frees_the_devices_and_marks_the_run(site):
    cluster, since, store = site.cluster, time.time(), site.store_url("first")
    endless = "search=null", "pretrain.epochs=100000", "pretrain.groups=2", "resources.pretrain.gpus=2"
    job = cluster.start_job(*site.command("grid", "stopped", *endless)[:-1], store, options=["--submission-id=stopped"])

    def wait_for_start(number):
        while sum(line.name == "pretrain" for line in cluster.began(since)) < number:
            assert job.poll() is None, cluster.output_of(job)
            time.sleep(0.2)

    wait_for_start(1)
    cluster.processes("ray::RayTrainWorker")[0].kill()
    wait_for_start(2)
    leader = psutil.Process([line.pid for line in cluster.began(since) if line.name == "pretrain"][-1])
    under_way = leader.cpu_times().user + 6
    while leader.cpu_times().user < under_way:
        time.sleep(0.2)
    assert len(cluster.processes("ray::RayTrainWorker")) == 2
    subprocess.run(["ray", "job", "stop", "stopped"], env=cluster.env, check=True, capture_output=True)
    print(cluster.output_of(job), (cluster.workdir / "runs" / "stopped" / "run.log").read_text())

    (checkpoint,) = Store(store).volume.under("checkpoints")
    assert safetensors.numpy.load(Store(store).volume.read_record(checkpoint.path))["step"] > 0
    assert [run.info.status for run in site.mlflow.runs() if run.info.run_name == "stopped"] == ["KILLED"]
    deadline = time.monotonic() + 30
    while "0.0/2.0 GPU\n" not in (status := cluster.status()):
        assert time.monotonic() < deadline, status


def test_report_and_export_need_only_s3_and_mlflow(site, workdir, tmp_path):
    expected, store = site.cluster.results("first"), site.store_url("first")
    site.stop_cluster()
    assert not site.cluster.folder.exists()

    out = workdir.call("report", "first", "--store", store, env=site.mlflow.env).stdout
    workdir.call("export", "first", tmp_path / "model", "--store", store, env=site.mlflow.env)

    assert "Left out" not in out
    assert "not attached" not in out
    (page,) = workdir.path.rglob("report.html")
    assert f"{expected['best']['test']['hm']:.1f}" in page.read_text()
    card = json.loads((tmp_path / "model" / "model.json").read_text())
    assert card["provenance"]["test"] == expected["best"]["test"]
