"""Who made a run, and with which code and packages."""

import json
import os
import platform
import subprocess
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from orchestrator.store.references import this_user

JOB = "ray.job"
CHECKOUT = Path(__file__).parents[2]
MAIN_PACKAGES = ("anyshot3d", "torch", "ray", "mlflow", "numpy", "numba", "scipy", "transformers")


def origin() -> dict[str, str]:
    """Return the tags for the user, and for the id that `ray job submit` gave."""
    job = json.loads(os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR") or "{}").get("metadata") or {}
    user = os.environ.get("MLFLOW_TRACKING_USERNAME") or this_user().rpartition("@")[0]
    return {"mlflow.user": user} | ({JOB: job["job_submission_id"]} if "job_submission_id" in job else {})


def package_versions() -> dict[str, str]:
    installed = {package.name.lower(): package.version for package in metadata.distributions() if package.name}
    return {"python": platform.python_version()} | dict(sorted(installed.items()))


def git_commit() -> str | None:
    """Return the commit, marked `-dirty` if files were edited, when the code runs from a checkout."""
    if (CHECKOUT / ".git").exists():
        with suppress(OSError, subprocess.CalledProcessError):
            command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
            return subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, check=True).stdout.strip()
    return None
