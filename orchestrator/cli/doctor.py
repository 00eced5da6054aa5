"""`doctor`."""

from typing import Annotated

import typer

from orchestrator.cli.options import DEFAULT_WORKDIR, MlflowExperiment, StoreUrl, Workdir

Timeout = Annotated[int, typer.Option(min=1, max=86_400, metavar="SECONDS", help="How long each check may take.")]


def doctor(
    workdir: Workdir = DEFAULT_WORKDIR,
    store: StoreUrl = None,
    timeout: Timeout = 60,
    experiment: MlflowExperiment = None,
) -> None:
    """Check this machine, or each node of the cluster."""
    from orchestrator.doctor.examine import examine
    from orchestrator.doctor.table import print_findings
    from orchestrator.engine.signals import stop_on_signals
    from orchestrator.places import Places
    from orchestrator.report.find import with_experiment
    from orchestrator.report.terminal import open_console

    stop_on_signals()
    if print_findings(open_console(), *examine(with_experiment(Places.of(workdir, store), experiment), timeout)):
        raise typer.Exit(1)
