"""`report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from components.errors import BadInput
from orchestrator.cli.options import DEFAULT_WORKDIR, StoreUrl, Workdir

if TYPE_CHECKING:
    from orchestrator.places import Places
    from orchestrator.report.page.runs import Run

Names = Annotated[
    list[str], typer.Argument(metavar="NAME...", help="A run's name, or NAME/history/ID. Several are compared.")
]
Attach = Annotated[bool, typer.Option(help="Attach the report of one run to its MLflow run.")]


def report(names: Names, workdir: Workdir = DEFAULT_WORKDIR, store: StoreUrl = None, attach: Attach = True) -> None:
    """Write a run's HTML report, or compare runs."""
    from orchestrator.places import Places
    from orchestrator.report.find import blaming_damage, find_run
    from orchestrator.report.page.facts import differing_settings
    from orchestrator.report.page.write import write_runs
    from orchestrator.report.summary import new_table
    from orchestrator.report.terminal import open_console

    places, console = Places.of(workdir, store), open_console()
    runs = [find_run(places, name) for name in names]
    if len({run.entry for run in runs}) < len(runs):
        raise BadInput("NAME: a run is named twice. An earlier run of the same name is NAME/history/ID")
    folder = places.run_folder(runs[0].entry)
    if len(runs) == 1:
        out = folder / "report"
    else:
        out = places.workdir / "reports" / " vs ".join(run.name for run in runs)[:120]
    with blaming_damage(places, runs):
        if len(runs) > 1:
            settings = differing_settings(runs)
            table = new_table(*settings.header)
            for row in settings.rows:
                table.add_row(*row)
            console.print(table if settings.rows else "The runs have the same settings.")
        page, *_ = write_runs(runs, out)
    for run in runs:
        if run.lost:
            console.print(f"Left out of {run.name}, as {run.store} no longer has them: {', '.join(sorted(run.lost))}.")
    console.print(f"Report   {page}", soft_wrap=True)
    if attach and len(runs) == 1:
        console.print(f"MLflow   {_attach(places, runs[0], folder)}", soft_wrap=True)


def _attach(places: Places, run: Run, folder: Path) -> str:
    """The report is whole without MLflow, so a run that it does not hold is no error."""
    from orchestrator.tracking.attach import attach_report
    from orchestrator.tracking.client import Unreachable

    try:
        attach_report(places, run.results["mlflow_run_id"], folder)
    except (BadInput, Unreachable) as error:
        return f"not attached: {error}"
    return places.how_to_browse()
