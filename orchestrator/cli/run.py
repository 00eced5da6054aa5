"""`run`."""

from typing import Annotated

import typer

from orchestrator import api
from orchestrator.cli.options import DEFAULT_WORKDIR, Experiment, Keep, Overrides, StoreUrl, Workdir
from orchestrator.engine.signals import stop_on_signals

Redo = Annotated[
    list[str] | None,
    typer.Option(metavar="STEP", help="Let this step run again after a change of code, though it took over an hour."),
]


def run(
    experiment: Experiment,
    overrides: Overrides = None,
    workdir: Workdir = DEFAULT_WORKDIR,
    store: StoreUrl = None,
    keep: Keep = None,
    redo: Redo = None,
) -> None:
    """Run or resume an experiment or a search."""
    stop_on_signals()
    results = api.run(experiment, overrides or (), workdir=workdir, store=store, keep=keep or (), redo=redo or ())
    if results["state"] != "finished":
        raise typer.Exit(1)
