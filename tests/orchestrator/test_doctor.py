"""`doctor` on one machine. test_cluster.py runs it on a cluster."""

import io
import os
import re
import socket
import time

import psutil
import pytest
import torch
from rich.console import Console

from components.sparse import builtin
from orchestrator.doctor import devices, records, storage
from orchestrator.doctor.apart import Failed, apart
from orchestrator.doctor.finding import Finding
from orchestrator.doctor.software import compare, installed
from orchestrator.doctor.table import print_findings
from orchestrator.masking import masked
from orchestrator.places import Places
from orchestrator.report.find import with_experiment
from orchestrator.store.store import Store
from orchestrator.tracking.client import open_client


def states(table):
    return dict(re.findall(r"^(\S.*?) {2,}\S.*? {2,}(ok|warning|problem) ", table, re.MULTILINE))


@pytest.fixture
def silent():
    """Return the address of a server that accepts connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"127.0.0.1:{server.getsockname()[1]}"


def test_a_sound_machine_passes_with_no_ray_and_nothing_left(workdir, tmp_path):
    table = workdir.call("doctor", env={"RAY_TMPDIR": str(tmp_path), "CUDA_VISIBLE_DEVICES": ""}).stdout

    checks = ["versions", "code", "GPU", "sparse", "store", "work folder", "MLflow"]
    assert states(table) == dict.fromkeys(checks, "ok")
    assert "built-in on the CPU" in table
    assert not list(workdir.path.parent.iterdir())
    assert not list(tmp_path.iterdir())


def test_servers_that_never_answer_are_problems_with_fixes_and_no_secret_is_printed(workdir, silent):
    env = {
        "RAY_ADDRESS": silent,
        "MLFLOW_TRACKING_URI": f"http://ann:first-secret@{silent}",
        "ANYSHOT3D_STORE": "s3://bucket/store",
        "AWS_ENDPOINT_URL": f"http://{silent}",
        "AWS_ACCESS_KEY_ID": "second-secret",
        "AWS_SECRET_ACCESS_KEY": "third-secret",
        "RAY_AUTH_TOKEN": "fourth-secret",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    start = time.monotonic()
    done = workdir.call("doctor", "--timeout", 3, env=env, status=1)

    assert time.monotonic() - start < 30
    assert [states(done.stdout)[check] for check in ("Ray", "store", "MLflow")] == ["problem"] * 3
    assert done.stdout.count("no answer") == done.stdout.count("Fix: ") >= 3
    assert f"http://{silent}" in done.stdout
    assert "-secret" not in done.stdout + done.stderr


def test_a_check_that_takes_too_long_is_ended(tmp_path):
    os.mkfifo(tmp_path / "store.json")
    before = set(psutil.Process().children())

    with pytest.raises(Failed, match="no answer"):
        apart("storage:mark", 1, str(tmp_path), "doctor-1")
    assert not psutil.wait_procs(set(psutil.Process().children()) - before, timeout=3)[1]


def test_a_store_of_the_same_name_is_not_the_same_store():
    """Each process has a `memory://` of its own, as each node has a /tmp."""
    made = storage.mark("memory://store", "doctor-1")
    storage.visit("memory://store", "doctor-1")

    with pytest.raises(Failed, match="does not see what the driver"):
        apart("storage:visit", 60, "memory://store", "doctor-1")
    storage.unmark("memory://store", "doctor-1", made)


def test_a_store_in_use_is_left_as_it_was(tmp_path):
    store = tmp_path / "store"
    in_use = Store(str(store))
    in_use.create()
    in_use.put_history("search", b"[]")
    before = set(store.rglob("*"))

    made = storage.mark(str(store), "doctor-1")
    storage.visit(str(store), "doctor-1")
    assert set(store.rglob("*")) > before
    storage.unmark(str(store), "doctor-1", made)

    assert set(store.rglob("*")) == before


def test_folders_that_cannot_be_made_are_found(tmp_path):
    (tmp_path / "file").write_text("")

    with pytest.raises(Failed, match="Not a directory"):
        apart("storage:mark", 60, str(tmp_path / "file" / "store"), "doctor-1")
    with pytest.raises(NotADirectoryError):
        storage.try_folder(str(tmp_path / "file" / "work"))
    with pytest.raises(NotADirectoryError):
        records.check(f"sqlite:///{tmp_path}/file/mlflow.db", "anyshot3d")


def test_mlflow_is_written_to_and_left_as_it_was(tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    places = Places.of(tmp_path / "my work é")
    places.run_folder("a").mkdir(parents=True)
    (places.run_folder("a") / "experiment.yaml").write_text("mlflow: {experiment: ours}")
    assert with_experiment(places, "theirs").experiment == "theirs"
    places = with_experiment(places, None)
    client, experiment = open_client(places)
    before = client.get_experiment(experiment).tags

    assert records.check(places.tracking, places.experiment) == "can be read and written, in the experiment 'ours'"
    assert client.get_experiment(experiment).tags == before
    assert not client.search_runs([experiment], run_view_type=3)


def test_a_wrong_convolution_is_found(monkeypatch):
    convolve = builtin.convolve
    assert devices.sparse(torch.device("cpu")).state == "ok"

    monkeypatch.setattr(builtin, "convolve", lambda feat, weight, *rest: convolve(feat, weight.flip(1), *rest))
    assert devices.sparse(torch.device("cpu")).state == "problem"

    # The right output, and no gradient for the weight.
    monkeypatch.setattr(
        builtin, "convolve", lambda feat, weight, *rest: convolve(feat, weight.detach() + 0 * weight, *rest)
    )
    assert devices.sparse(torch.device("cpu")).state == "problem"


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_is_named_and_convolves():
    gpu, *sparse = devices.check(torch.cuda.device_count())

    assert torch.cuda.get_device_name(0) in gpu.detail
    assert {finding.state for finding in sparse} <= {"ok", "warning"}


def test_versions_must_be_the_drivers_but_builds_may_differ():
    driver = installed() | {"torch": "2.13.0+cpu"}

    def versions(**here):
        return compare(driver | here, driver)[0]

    assert versions(torch="2.13.0+cu126").state == "ok"
    assert versions(torch="2.6.0")[1:3] == ("problem", "torch 2.6.0, and the driver has 2.13.0+cpu")
    assert compare(driver | {"numba": "missing"}, driver | {"numba": "missing"})[0].state == "problem"


@pytest.mark.parametrize(
    ("address", "error"),
    [
        ("postgresql://ann:hunter2@db/mlflow", "cannot connect with hunter2"),
        ("https://ann:hun@ter2@host/", "cannot resolve ter2@host"),
        ("http://ann:hunter/2two@host", "Port could not be cast to integer value as 'hunter'"),
        ("http://ann:hunter%202@host", "bad password 'hunter 2'"),
        ("postgresql://db/mlflow?user=ann&password=hunter2", "bad password hunter2"),
        ("https://host/?signature=hunter2", ""),
        ("s3://bucket", "the key hunter3 is unknown"),
    ],
)
def test_secrets_are_masked_wherever_an_error_quotes_them(address, error, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "hunter3")
    text = masked(f"{address} {error}", [address])

    assert not re.search("hun|ter2|2two", text)
    assert re.match(r"\w+://(\*\*\*@)?(db|host|bucket)", text)


def test_nodes_that_agree_share_a_row():
    same, odd = Finding("code", "ok", "abc"), Finding("GPU", "problem", "gone", "Put it back")
    nodes = {"a": [same, Finding("GPU", "ok", "none")], "b": [same, odd]}
    console = Console(file=io.StringIO(), width=100)

    assert print_findings(console, nodes, [Finding("MLflow", "warning", "slow", "Wait")]) == 1
    table = " ".join(console.file.getvalue().split())
    assert "code all 2 nodes ok abc GPU a ok none GPU b problem gone Fix: Put it back." in table
    assert table.endswith("2 nodes checked: 1 problem, 1 warning.")
