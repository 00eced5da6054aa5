"""A real S3 server, SeaweedFS, on loopback."""

import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from orchestrator.store import s3

SERVICES = ("master", "volume", "filer", "s3")
START_SECONDS = 120


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def connected(env: dict[str, str]) -> Iterator[None]:
    """Point this process's S3 clients, which read the environment once, at a server."""

    def forget() -> None:
        for kind in (s3.Patient, s3.Hasty):
            kind.clear_instance_cache()
        s3.reach.cache_clear()

    with pytest.MonkeyPatch.context() as patch:
        for name, value in env.items():
            patch.setenv(name, value)
        forget()
        try:
            yield
        finally:
            forget()


def login_at(endpoint: str) -> dict[str, str]:
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "dummy-key",
        "AWS_SECRET_ACCESS_KEY": "dummy-secret-for-tests",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


class S3Server:
    """`with S3Server(folder) as server` starts one with an empty bucket at `server.url`, or skips the test."""

    bucket = "anyshot3d"
    url = f"s3://{bucket}"

    def __init__(self, folder: Path) -> None:
        if not shutil.which("weed"):
            pytest.skip("SeaweedFS's `weed` is not on the PATH")
        self.folder = folder
        names = [f"{service}.{kind}" for service in SERVICES for kind in ("port", "port.grpc")]
        self.ports = dict(zip(names, free_ports(len(names)), strict=True))
        self.env = login_at(f"http://127.0.0.1:{self.ports['s3.port']}")
        """What a client needs in its environment."""
        self.client = boto3.client(
            "s3",
            endpoint_url=self.env["AWS_ENDPOINT_URL"],
            aws_access_key_id=self.env["AWS_ACCESS_KEY_ID"],
            aws_secret_access_key=self.env["AWS_SECRET_ACCESS_KEY"],
            region_name=self.env["AWS_DEFAULT_REGION"],
            config=Config(retries={"total_max_attempts": 1}),
        )
        self.process: subprocess.Popen | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Return once it answers. After `stop` it has the same port and data, and holds writes back for 15 s."""
        self.folder.mkdir(parents=True, exist_ok=True)
        options = self.ports | {
            "dir": self.folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 1024,
            "master.electionTimeout": "200ms",
            "master.heartbeatInterval": "50ms",
            "volume.max": 100,
            "volume.minFreeSpace": "100MiB",
            "s3.port.iceberg": 0,
        }
        with (self.folder / "weed.log").open("ab") as log:
            self.process = subprocess.Popen(
                ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in options.items())],
                cwd=self.folder,
                env=os.environ | self.env,
                stdout=log,
                stderr=log,
            )
        try:
            self._wait_until_ready(self.process)
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        """Kill it, as a crash would."""
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None
            for port in self.ports.values():
                for leftover in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                    leftover.unlink()

    def upload(self, folder: Path, prefix: str) -> str:
        """Copy a folder's files into the bucket, and return their address."""
        for path in filter(Path.is_file, folder.rglob("*")):
            key = f"{prefix}/{path.relative_to(folder).as_posix()}"
            self.client.put_object(Bucket=self.bucket, Key=key, Body=path.read_bytes())
        return f"{self.url}/{prefix}"

    def _wait_until_ready(self, process: subprocess.Popen) -> None:
        deadline = time.monotonic() + START_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            try:
                if not self.client.list_buckets().get("Buckets"):
                    self.client.create_bucket(Bucket=self.bucket)
                return
            except BotoCoreError, ClientError:
                time.sleep(0.1)
        raise RuntimeError(f"SeaweedFS did not start:\n{(self.folder / 'weed.log').read_text()[-3000:]}")
