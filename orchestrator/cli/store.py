"""`store ls`, `verify`, `gc` and `forget`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from components.errors import BadInput
from orchestrator.cli.options import DEFAULT_WORKDIR, StoreUrl, Workdir

if TYPE_CHECKING:
    from orchestrator.store.store import Store

commands = typer.Typer(help="List, check and clean the store.", no_args_is_help=True, rich_markup_mode=None)


@commands.command()
def ls(workdir: Workdir = DEFAULT_WORKDIR, store: StoreUrl = None) -> None:
    """Show the runs, and what each step's results take."""
    from orchestrator.report.store import print_contents
    from orchestrator.report.terminal import open_console

    print_contents(open_console(), _open(workdir, store))


@commands.command()
def verify(
    mend: Annotated[bool, typer.Option("--mend", help="Remove damaged results, so that they are made again.")] = False,
    workdir: Workdir = DEFAULT_WORKDIR,
    store: StoreUrl = None,
) -> None:
    """Check every result against its digests. Exits with 1 if damage is left."""
    from orchestrator.report.store import print_verdict
    from orchestrator.report.terminal import open_console
    from orchestrator.store import verify as checks

    opened = _open(workdir, store)
    verdict = checks.verify(opened)
    if mend:
        checks.mend(opened, verdict)
    print_verdict(open_console(), verdict, mend)
    if any(not (mend and fault.remove) for fault in verdict.faults):
        raise typer.Exit(1)


@commands.command()
def gc(
    delete: Annotated[bool, typer.Option("--delete", help="Remove it, and do not only show it.")] = False,
    workdir: Workdir = DEFAULT_WORKDIR,
    store: StoreUrl = None,
) -> None:
    """Show what no run refers to. Safe beside running jobs."""
    from orchestrator.report.store import print_garbage
    from orchestrator.report.terminal import open_console
    from orchestrator.store.garbage import collect, find_garbage

    opened = _open(workdir, store)
    garbage = find_garbage(opened.volume)
    if delete:
        try:
            garbage = collect(opened.volume, garbage)
        finally:
            opened.remove_partial_files()
    print_garbage(open_console(), garbage, delete)


@commands.command()
def forget(
    runs: Annotated[
        list[str], typer.Argument(metavar="RUN...", help="An id from `store ls`, or the name of your own runs.")
    ],
    workdir: Workdir = DEFAULT_WORKDIR,
    store: StoreUrl = None,
) -> None:
    """Drop runs' references. `gc` may then remove what they alone use."""
    from orchestrator.places import Places
    from orchestrator.report.terminal import open_console
    from orchestrator.store import garbage

    console = open_console()
    for run in garbage.forget(_open(workdir, store).volume, runs, Places.of(workdir).workdir):
        console.print(f"Forgot {run.title}.")
    console.print("No result has been removed. `store gc` shows what can go now.")


def _open(workdir: Path, url: str | None) -> Store:
    from orchestrator.places import Places
    from orchestrator.store.store import Store

    store = Store(Places.of(workdir, url).store)
    if not store.exists():
        raise BadInput(f"{'--store' if url else '--workdir'}: there is no store at {store}")
    return store
