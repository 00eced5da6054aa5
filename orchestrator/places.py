"""Where a run's results go."""

import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlsplit

from components.errors import BadInput
from components.refusals import expanded

EXPERIMENT = "anyshot3d"
# Ray unpacks a job's --working-dir here, and deletes it after the job.
JOB_SCRATCH = "runtime_resources/working_dir_files"


@dataclass(frozen=True)
class Places:
    workdir: Path
    store: str
    tracking: str
    store_is_given: bool = False
    experiment: str = EXPERIMENT
    """In MLflow, unless the setting `mlflow.experiment` names another."""

    @classmethod
    def of(cls, workdir: Path, store: str | None = None) -> Places:
        # A `Path` has made the two slashes one.
        if found := re.match(r"([a-zA-Z][\w+]+):(/|$)", str(workdir)):
            raise BadInput(
                f"--workdir: must be a folder on this machine. Give the {found[1]}:// address to --store: "
                "the store also keeps each run's results, so `report` and `export` need no work folder"
            )
        workdir = expanded(workdir).resolve()
        if store and "://" not in store:
            if re.match(r"s3(:|//)", store, re.IGNORECASE):
                raise BadInput("--store: a bucket's address starts with s3://. For a folder, put ./ before its name")
            store = str(expanded(store).resolve())
        for option, place in (("--workdir", str(workdir)), ("--store", store or "")):
            if JOB_SCRATCH in place:
                raise BadInput(
                    f"{option}: {place} is in the job's scratch folder, which Ray deletes. Give an absolute path"
                )
        if workdir.exists() and not workdir.is_dir():
            raise BadInput(f"--workdir: {workdir} is a file, not a folder")
        tracking = os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{quote(str(workdir / 'mlflow.db'))}"
        experiment = os.environ.get("MLFLOW_EXPERIMENT_NAME") or EXPERIMENT
        return cls(workdir, store or str(workdir / "store"), tracking, bool(store), experiment)

    @property
    def digests(self) -> Path:
        return self.workdir / "digests.json"

    @property
    def tracks_locally(self) -> bool:
        return self.tracking.startswith("sqlite")

    def how_to_browse(self) -> str:
        """Return the server's address without its login, or the command that opens a database."""
        address = urlsplit(self.tracking)
        if address.scheme in ("http", "https"):
            return f"{address.scheme}://{address.netloc.rpartition('@')[2]}{address.path}"
        return shlex.join(["python", "-m", "orchestrator", "ui", "--workdir", str(self.workdir)])

    def run_folder(self, name: str) -> Path:
        return self.workdir / "runs" / name
