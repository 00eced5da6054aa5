"""Joins a Ray cluster, or starts a private one. Ray reads its switches when it is imported, so it is imported here."""

import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil

from components.errors import BadInput
from orchestrator.engine.signals import children_deaf, stop_on_signals, uninterrupted

LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
SWITCHES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Otherwise a stray call after shutdown would start a cluster with none of these switches.
    "RAY_ENABLE_AUTO_CONNECT": "0",
}


def cluster_address() -> str | None:
    """Return the cluster to join. The address file that a killed `ray start` leaves behind is never followed."""
    address = os.environ.get("RAY_ADDRESS", "")
    return None if address in ("", "local") else address


def private_switches() -> dict[str, str]:
    """Return the environment in which a new Ray listens on loopback and asks for a token of its own."""
    return SWITCHES | LOOPBACK | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}


def private_home(folder: Path) -> dict[str, str]:
    """Unless this file is in its home folder, Ray asks the cloud metadata address which cloud it is on."""
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    return {"HOME": str(folder)}


def local_node() -> dict[str, float]:
    """Return the CPUs and GPUs that a private Ray would find, without starting it."""
    _make_private()
    from ray._private.accelerators import NvidiaGPUAcceleratorManager as Nvidia
    from ray._private.utils import get_num_cpus

    gpus, visible = Nvidia.get_current_node_num_accelerators(), Nvidia.get_current_process_visible_accelerator_ids()
    return {"CPU": get_num_cpus(), "GPU": gpus if visible is None else min(gpus, len(visible))}


@contextmanager
def ray_session(cpus: int | None = None, gpus: int | None = None) -> Iterator[None]:
    """A private Ray declares these counts, in the place of the machine's own."""
    address = cluster_address()
    with _joined(address) if address else _private(cpus, gpus):
        stop_on_signals()  # Ray has put in a handler of its own
        yield


@cache
def _make_private() -> None:
    if "ray" in sys.modules:
        raise RuntimeError("ray was imported too early to be kept private. Import it after the run has started")
    os.environ.update(private_switches())


@contextmanager
def _joined(address: str) -> Iterator[None]:
    # Ray would take it for Ray Client, which cannot stream a step's results, or for the name of a module.
    if "://" in address:
        raise BadInput(f"RAY_ADDRESS: expected HOST:PORT or auto, got {address}. From afar, use `ray job submit`")
    os.environ.update(SWITCHES)
    import ray

    try:
        ray.init(address=address)
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise BadInput(f"RAY_ADDRESS: the cluster at {address} cannot be joined: {error}") from error
    try:
        yield
    finally:
        with uninterrupted():
            ray.shutdown()


@contextmanager
def _private(cpus: int | None, gpus: int | None) -> Iterator[None]:
    real_home, others = str(Path.home()), set(psutil.Process().children(recursive=True))
    with tempfile.TemporaryDirectory(prefix="anyshot3d-") as home:
        _make_private()
        os.environ.update(private_home(Path(home)))
        import ray

        try:
            try:
                env = {"env_vars": {"HOME": real_home}}
                with children_deaf():
                    ray.init(address="local", num_cpus=cpus, num_gpus=gpus, include_dashboard=False, runtime_env=env)
            finally:
                os.environ["HOME"] = real_home
            yield
        finally:
            with uninterrupted():
                # Ray's own shutdown does not wait for its workers, and misses what a half-finished start began.
                started = set(psutil.Process().children(recursive=True)) - others
                if node := ray._private.worker._global_node:
                    node.all_processes.clear()  # it would wait for each to answer a SIGTERM
                ray.shutdown()
                for process in started:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
                psutil.wait_procs(started, timeout=2)
