"""The private Ray stays private, and Ctrl-C leaves nothing behind."""

import hashlib
import os
import signal
import time
import uuid
from contextlib import suppress
from ipaddress import ip_address

import psutil
import pytest

from orchestrator.store.store import Store
from orchestrator.store.verify import verify

# Set to what is unsafe, so that the test shows what the product does and not what its surroundings do.
UNSAFE = {
    "RAY_AUTH_MODE": "disabled",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",
    "RAY_USAGE_STATS_ENABLED": "1",
    "MLFLOW_DISABLE_TELEMETRY": "false",
}


def is_server(process):
    """Ray starts many processes that end at once."""
    with suppress(psutil.NoSuchProcess):
        return process.name() == "gcs_server"


def marked(mark):
    """Return the live processes that inherited the mark, wherever in the process tree they have ended up."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("TEST_MARK") == mark:
                found.append(process)
    return found


def is_loopback(address):
    ip = ip_address(address.ip)
    return (getattr(ip, "ipv4_mapped", None) or ip).is_loopback


def assert_store_is_whole(store):
    files = [path for path in store.rglob("*") if path.is_file()]
    blobs = {path.stem: path for path in files if path.parts[-3] == "blobs"}
    kept = {"store.json", "blobs", "steps", "links", "checkpoints", "runs", "searches", "results"}
    assert {path.relative_to(store).parts[0] for path in files} <= kept
    assert all(hashlib.sha256(path.read_bytes()).hexdigest() == digest for digest, path in blobs.items())
    assert verify(Store(str(store))).faults == []


@pytest.mark.parametrize(
    ("moment", "stop"),
    [
        ("while Ray starts", signal.SIGINT),
        ("while training", signal.SIGINT),
        pytest.param("while training", signal.SIGTERM, marks=pytest.mark.slow),
    ],
)
def test_ray_is_private_and_a_stop_saves_and_leaves_no_process_or_partial_file(swept, tiny, tmp_path, moment, stop):
    folder, mark = swept.copy_to(tmp_path), uuid.uuid4().hex
    arguments = "run", tiny, "finetune.epochs=100000", "resources.checkpoint_seconds=2"
    driver = folder.start(*arguments, env=UNSAFE | {"TEST_MARK": mark}, start_new_session=True)

    def reached():
        if moment == "while training":
            return any(folder.path.glob("store/checkpoints/*"))
        return any(map(is_server, marked(mark)))

    try:
        deadline = time.monotonic() + 180
        while not reached():
            assert driver.poll() is None, driver.stderr.read()
            assert time.monotonic() < deadline
            time.sleep(0.05)
        # Workers overwrite their environment with their title, so they are found by descent.
        processes = {*marked(mark), *psutil.Process(driver.pid).children(recursive=True)}
        if moment == "while training":
            assert_private(processes)
    finally:
        stopped_at = time.time()
        os.killpg(driver.pid, stop)
        _, error = driver.communicate(timeout=60)

    assert driver.returncode == 1
    assert error.startswith("Interrupted.")
    assert marked(mark) == []
    assert [process for process in processes if process.is_running() and process.status() != "zombie"] == []
    assert_store_is_whole(folder.path / "store")
    assert folder.results()["state"] == "interrupted"
    if moment == "while training":
        assert max(path.stat().st_mtime for path in folder.path.glob("store/checkpoints/*")) > stopped_at


def assert_private(processes):
    pids = {process.pid for process in processes}
    sockets = [found for found in psutil.net_connections() if found.pid in pids]
    assert sum(found.status == "LISTEN" for found in sockets) > 3
    assert [found for found in sockets if not is_loopback(found.laddr)] == []
    assert [found for found in sockets if found.raddr and not is_loopback(found.raddr)] == []

    (server,) = [process.environ() for process in processes if is_server(process)]
    assert (server["RAY_USAGE_STATS_ENABLED"], server["RAY_AUTH_MODE"]) == ("0", "token")
    assert server["MLFLOW_DISABLE_TELEMETRY"] == "true"
    assert server["HOME"] != os.environ["HOME"]
    assert len(server["RAY_AUTH_TOKEN"]) == 64
    assert os.path.isfile(f"{server['HOME']}/ray_bootstrap_config.yaml")  # noqa: PTH113
