"""`ui`."""

import os
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from components.errors import BadInput
from orchestrator.cli.options import DEFAULT_WORKDIR, MlflowExperiment, Workdir

if TYPE_CHECKING:
    from orchestrator.places import Places

LATEST_VIEWS = 6
# MLflow's parts for language models. The catalogue of those would be downloaded.
UNUSED = {
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    "MLFLOW_MODEL_CATALOG_URI": "",
}


def ui(
    workdir: Workdir = DEFAULT_WORKDIR,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 5000,
    experiment: MlflowExperiment = None,
) -> None:
    """Open MLflow on the work folder, for this machine only."""
    from orchestrator.places import Places
    from orchestrator.report.find import with_experiment
    from orchestrator.tracking.client import SWITCHES

    places = with_experiment(Places.of(workdir), experiment)
    if places.tracking.startswith("http"):
        raise BadInput(f"MLFLOW_TRACKING_URI names a server. Open {places.how_to_browse()} in a browser")
    if not (places.workdir / "runs").is_dir():
        raise BadInput(f"--workdir: {places.workdir} holds no run")
    print("MLflow is starting. Ctrl-C ends it.", *_links(places, f"http://127.0.0.1:{port}/"), sep="\n", flush=True)
    command = ["-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}", "--workers=1", "--no-serve-artifacts"]
    command.append("--uvicorn-opts=--no-access-log")  # which would scroll the links away
    # In the environment, because the address may hold a password and command lines are public.
    settings = {"MLFLOW_BACKEND_STORE_URI": places.tracking}
    os.chdir(places.workdir)
    os.execve(sys.executable, [sys.executable, *command], os.environ | SWITCHES | UNUSED | settings)


def _links(places: Places, server: str) -> list[str]:
    from orchestrator.tracking.client import open_client
    from orchestrator.tracking.views import runs_address, saved_views, view_address

    client, experiment = open_client(places)
    views = list(saved_views(client.get_experiment(experiment).tags).items())[:LATEST_VIEWS]
    links = [*((title, view_address(experiment, key)) for key, title in views), ("all runs", runs_address(experiment))]
    return [f"\n{title}\n  {server}{address}" for title, address in links]
