import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from benchmarks.runs import OUTSIDE_SETTINGS, InProcess
from orchestrator.places import Places
from orchestrator.report.results import describe_run
from orchestrator.search.expand import read_study
from orchestrator.store.digests import FileDigests
from orchestrator.tracking.client import open_client
from tests.patience import HUNG_SECONDS

ROOT = Path(__file__).parents[2]
TINY = ROOT / "tests" / "tiny.yaml"


@dataclass
class Workdir:
    """The command line, on one work folder."""

    path: Path
    source: Path = ROOT

    def start(self, *arguments, env=None, **options):
        inherited = {name: value for name, value in os.environ.items() if name not in OUTSIDE_SETTINGS}
        return subprocess.Popen(
            [sys.executable, "-m", "orchestrator", *map(str, arguments), "--workdir", self.path],
            cwd=self.source,
            env=inherited | (env or {}),
            text=True,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options,
        )

    def call(self, *arguments, status=0, env=None):
        process = self.start(*arguments, env=env)
        try:
            out, error = process.communicate(timeout=HUNG_SECONDS)
        finally:
            process.terminate()
        assert process.returncode == status, out + error
        return subprocess.CompletedProcess(arguments, status, out, error)

    def results(self, name="tiny"):
        return json.loads((self.path / "runs" / name / "results.json").read_text())

    def computed(self, name="tiny"):
        return [step["name"] for step in self.results(name)["steps"] if not step["cached"]]

    def mlflow_runs(self):
        with pytest.MonkeyPatch.context() as patch:
            patch.delenv("MLFLOW_TRACKING_URI", raising=False)
            client, experiment = open_client(Places.of(self.path))
        return client, {run.info.run_id: run for run in client.search_runs([experiment])}

    def copy_to(self, path):
        """Return a new work folder that has this one's store."""
        shutil.copytree(self.path / "store", path / "store")
        return Workdir(path, self.source)


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def tiny():
    return TINY


@pytest.fixture(scope="session")
def new_workdir(tmp_path_factory):
    return lambda: Workdir(tmp_path_factory.mktemp("work") / "my work é")


@pytest.fixture
def workdir(new_workdir):
    return new_workdir()


@pytest.fixture(scope="session")
def swept(new_workdir):
    """A work folder in which the tiny search has run, from an empty store. Tests that change it work on a copy."""
    folder = new_workdir()
    folder.output = folder.call("run", TINY, "resources.workers=null")
    folder.first = folder.results()
    return folder


@pytest.fixture
def study(tmp_path):
    """Return a reader of the tiny experiment, or of another file."""
    return lambda *overrides, file=TINY: read_study(file, overrides, FileDigests(tmp_path / "digests.json"))


class Computer(InProcess):
    def follow(self, study):
        """Return the course of a whole run, and its results."""
        course = self.take_course(study)
        return course, describe_run(study, course, self.store, "finished", 0)


@pytest.fixture
def in_process(tmp_path):
    """Return a runner with an empty store."""
    return Computer(tmp_path / "store")


@pytest.fixture
def compute(swept, tmp_path):
    """Return a runner whose store starts with the tiny search's results."""
    return Computer(swept.copy_to(tmp_path / "in-process").path / "store")
