"""A real MLflow server on PostgreSQL, on loopback."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self
from urllib.request import ProxyHandler, build_opener

import pytest

from orchestrator.cli.ui import UNUSED
from orchestrator.tracking.client import SWITCHES

START_SECONDS = 240
AUTH = """[mlflow]
admin_username = admin
default_permission = READ
database_uri = {database}
auth_cache_ttl_seconds = 600
"""


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class MlflowServer:
    """Use it in a `with`. Inside, `stop` and `start` make an outage, and `freeze` and `thaw` a server that hangs."""

    def __init__(self, folder: Path, login: bool = False) -> None:
        if not shutil.which("initdb"):
            pytest.skip("PostgreSQL is not on PATH")
        self.folder, self.port, self.database_port = folder, free_port(), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.database = f"postgresql+psycopg2://mlflow@127.0.0.1:{self.database_port}/postgres"
        self.password = secrets.token_hex(12) if login else None
        self.postgres: subprocess.Popen | None = None
        self.server: subprocess.Popen | None = None

    @property
    def env(self) -> dict[str, str]:
        """What a client needs."""
        login = {"MLFLOW_TRACKING_USERNAME": "admin", "MLFLOW_TRACKING_PASSWORD": self.password}
        return SWITCHES | {"MLFLOW_TRACKING_URI": self.url} | (login if self.password else {})

    def __enter__(self) -> Self:
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            self._start_postgres()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        if self.postgres:
            self.postgres.send_signal(signal.SIGQUIT)
            self.postgres.wait()

    def start(self) -> None:
        """Return once it answers. It has the same port and the same records as before."""
        command = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={self.port}", "--workers=1"]
        command += [f"--backend-store-uri={self.database}", f"--artifacts-destination={self.folder / 'artifacts'}"]
        env = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW_")} | SWITCHES | UNUSED
        if self.password:
            (self.folder / "auth.ini").write_text(AUTH.format(database=self.database))
            command.append("--app-name=basic-auth")
            env["MLFLOW_AUTH_CONFIG_PATH"] = str(self.folder / "auth.ini")
            env |= dict.fromkeys(("MLFLOW_AUTH_ADMIN_PASSWORD", "MLFLOW_FLASK_SERVER_SECRET_KEY"), self.password)
        self.server = self._spawn("mlflow", command, env)
        self._wait_for(
            "mlflow", self.server, lambda: build_opener(ProxyHandler({})).open(f"{self.url}/health", None, 5)
        )

    def stop(self) -> None:
        """SIGKILL MLflow. PostgreSQL stays up."""
        if self.server:
            self._signal(signal.SIGKILL)
            self.server.wait()
            self.server = None

    def freeze(self) -> None:
        """Connections are still accepted, and their requests are carried out after `thaw`."""
        self._signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal(signal.SIGCONT)

    def runs(self, experiment: str = "anyshot3d") -> list:
        """Return an experiment's runs that are not deleted. They come from the database, so MLflow may be stopped."""
        os.environ.update(SWITCHES)
        from mlflow import MlflowClient

        client = MlflowClient(self.database)
        found = client.get_experiment_by_name(experiment)
        return list(client.search_runs([found.experiment_id], max_results=50_000)) if found else []

    def _signal(self, number: int) -> None:
        assert self.server
        with suppress(ProcessLookupError):
            os.killpg(self.server.pid, number)

    def _start_postgres(self) -> None:
        # PostgreSQL refuses to run as root. In a namespace of its own, root has another number and the same files.
        plain_user = ["unshare", "--user", "--map-user=65534", "--map-group=65534"] if os.geteuid() == 0 else []
        data = f"--pgdata={self.folder / 'postgres'}"
        options = ["--username=mlflow", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
        subprocess.run([*plain_user, "initdb", data, *options], check=True, stdout=subprocess.DEVNULL)
        command = [*plain_user, "postgres", "-D", str(self.folder / "postgres"), "-F", "-k", "", "-h", "127.0.0.1"]
        self.postgres = self._spawn("postgres", [*command, "-p", str(self.database_port)], dict(os.environ))
        ready = ["pg_isready", "--quiet", "--host=127.0.0.1", f"--port={self.database_port}", "--username=mlflow"]
        self._wait_for("postgres", self.postgres, lambda: subprocess.run(ready, check=True))

    def _spawn(self, name: str, command: list[str], env: dict[str, str]) -> subprocess.Popen:
        with (self.folder / f"{name}.log").open("ab") as log:
            return subprocess.Popen(command, cwd=self.folder, env=env, stdout=log, stderr=log, start_new_session=True)

    def _wait_for(self, name: str, process: subprocess.Popen, answers: Callable[[], object]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError, subprocess.CalledProcessError):
                answers()
                return
            time.sleep(0.2)
        raise RuntimeError(f"{name} did not start:\n{(self.folder / f'{name}.log').read_text()[-3000:]}")
