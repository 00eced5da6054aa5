"""A real Ray cluster on loopback. Each node has a home, a work folder and a cache of its own."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from orchestrator.engine.cluster import private_home, private_switches
from orchestrator.tracking.client import SWITCHES
from tests.patience import HUNG_SECONDS
from tests.s3_server import free_ports

ROOT = Path(__file__).parents[1]
START_SECONDS = 180
BEGAN = re.compile(r"^([\d.]+) began (\S+) (\w{64}) (.*)$", re.MULTILINE)
# `ray start --address` insists on the outward address, so a further node is started as Ray's own test clusters are.
NODE = """
import signal, sys
from ray._private.node import Node
from ray._private.parameter import RayParams
address, cpus, gpus = sys.argv[1:]
Node(RayParams(
    gcs_address=address, node_ip_address="127.0.0.1", num_cpus=int(cpus), num_gpus=int(gpus), node_manager_port=0,
    min_worker_port=0, max_worker_port=0, dashboard_agent_listen_port=0, object_store_memory=200 * 2**20,
    include_log_monitor=False,
))
print("up", flush=True)
signal.pause()
"""


class Began(NamedTuple):
    """A line that a worker has written on starting a step."""

    time: float
    name: str
    key: str
    part: str
    pid: int


class RayCluster:
    """Use it in a `with`, which starts the head. With `installed`, it runs on that, and cannot see the checkout."""

    def __init__(self, folder, cpus, gpus=0, env=None, installed=None):
        from huggingface_hub.constants import HF_HOME

        self.folder, self.size = folder, (cpus, gpus)
        self.port, self.dashboard, self.agent, self.client = free_ports(4)
        self.address = f"127.0.0.1:{self.port}"
        self.python = installed.bin / "python" if installed else Path(sys.executable)
        self.cwd = folder if installed else ROOT
        outside = ("RAY_", "MLFLOW_", "ANYSHOT3D_", "AWS_", *(["PYTHON"] if installed else []))
        self.shared = {name: value for name, value in os.environ.items() if not name.startswith(outside)}
        self.shared |= private_switches() | SWITCHES | (env or {})
        self.shared |= {
            "HF_HOME": HF_HOME,
            "PATH": f"{self.python.parent}:{Path(sys.executable).parent}:{os.environ['PATH']}",
            "RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{self.dashboard}",
            # A dead node is noticed in a few seconds, where the default takes twenty.
            "RAY_health_check_period_ms": "500",
            "RAY_worker_niceness": "0",
        }
        self.homes, self.nodes = 0, []
        self.env = self._own_env()
        self.workdir = Path(self.env["HOME"], "anyshot3d")

    def __enter__(self):
        # Short, because it holds sockets.
        self.temp = Path(tempfile.mkdtemp(prefix="ray-"))
        options = {
            "num-cpus": self.size[0],
            "num-gpus": self.size[1],
            "port": self.port,
            "dashboard-port": self.dashboard,
            "dashboard-agent-listen-port": self.agent,
            "ray-client-server-port": self.client,
            "temp-dir": self.temp,
        }
        # Workers get the Python that starts the node.
        command = [self.python, "-m", "ray.scripts.scripts", "start", "--head", "--block"]
        command += [f"--{name}={value}" for name, value in options.items()]
        self.head = self._spawn(command, self.env, self.cwd)
        try:
            self._wait_until_up(self.head, self.env, "Ray runtime started")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for node in [*self.nodes, self.head]:
            self.kill(node)
        shutil.rmtree(self.temp, ignore_errors=True)
        shutil.rmtree(self.folder, ignore_errors=True)

    def add_node(self, cpus, gpus=0):
        """Where the system allows it, the node cannot see the head's home."""
        env = self._own_env()
        hide = ["unshare", "--map-root-user", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"']
        hide.append(self.env["HOME"])
        self.hides_the_head = subprocess.run([*hide, "true"], capture_output=True).returncode == 0
        command = [*(hide if self.hides_the_head else ()), sys.executable, "-c", NODE, self.address, cpus, gpus]
        node = self._spawn(command, env | {"PYTHONPATH": str(ROOT)}, env["HOME"])
        self.nodes.append(node)
        self._wait_until_up(node, env, "up\n")
        return node

    def kill(self, node):
        """SIGKILL all of a node's processes."""
        with suppress(psutil.NoSuchProcess):
            for process in [psutil.Process(node.pid), *psutil.Process(node.pid).children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        with suppress(ProcessLookupError):
            os.killpg(node.pid, signal.SIGKILL)
        node.wait()
        self.nodes = [other for other in self.nodes if other is not node]

    def processes(self, title):
        """Return the cluster's processes whose command line starts with a pattern."""
        found = []
        for node in [self.head, *self.nodes]:
            with suppress(psutil.Error):
                for process in psutil.Process(node.pid).children(recursive=True):
                    with suppress(psutil.Error):
                        found += [process] if re.match(title, " ".join(process.cmdline())) else []
        return found

    def start_job(self, *command, options=()):
        line = ["ray", "job", "submit", *options, "--", "python", *map(str, command)]
        log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        job = subprocess.Popen(line, env=self.env, cwd=ROOT, stdout=log, stderr=log)
        job.log = log
        return job

    def output_of(self, job, status=0):
        try:
            # The assertion below then shows how far the job came.
            with suppress(subprocess.TimeoutExpired):
                job.wait(HUNG_SECONDS)
        finally:
            job.kill()
        with job.log as log:
            log.seek(0)
            out = log.read()
        assert job.returncode == status, out
        return out

    def submit(self, *command, options=(), status=0):
        return self.output_of(self.start_job(*command, options=options), status)

    def script(self, path, *arguments):
        """Run a driver beside the head, with no job server in between."""
        env = self.env | {"RAY_ADDRESS": self.address}
        subprocess.run([self.python, path, *map(str, arguments)], env=env, cwd=self.cwd, check=True, timeout=600)

    def call(self, *command, cwd=None):
        """Run a program beside the head, as its user would, and return what it prints."""
        line = list(map(str, command))
        done = subprocess.run(line, env=self.env, cwd=cwd or self.cwd, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def status(self):
        return self.call("ray", "status", f"--address={self.address}")

    def results(self, name):
        return json.loads((self.workdir / "runs" / name / "results.json").read_text())

    def began(self, since=0.0):
        found, logs = set(), self.temp / "session_latest" / "logs"
        # Ray moves the logs of dead workers at any moment, so where they go is read last.
        for folder in (logs, logs / "old"):
            for log in folder.glob("worker-*.out"):
                with suppress(FileNotFoundError):
                    if log.stat().st_mtime >= since - 1:
                        pid = int(log.stem.rpartition("-")[2])
                        found |= {Began(float(at), *rest, pid) for at, *rest in BEGAN.findall(log.read_text())}
        return sorted(line for line in found if line.time >= since)

    def _own_env(self):
        self.homes += 1
        home = self.folder / f"node{self.homes}"
        home.mkdir(parents=True)
        return self.shared | private_home(home) | {"ANYSHOT3D_CACHE": str(home / "cache")}

    def _spawn(self, command, env, cwd):
        with Path(f"{env['HOME']}.log").open("w") as log:
            command = list(map(str, command))
            return subprocess.Popen(command, env=env, cwd=cwd, stdout=log, stderr=log, start_new_session=True)

    def _wait_until_up(self, node, env, sign):
        log, deadline = Path(f"{env['HOME']}.log"), time.monotonic() + START_SECONDS
        while sign not in log.read_text():
            assert node.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
