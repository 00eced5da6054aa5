"""`prepare`."""

import pkgutil
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from components.errors import BadInput, suggest
from components.refusals import expanded

RELEASES = {"s3dis": "s3dis", "scannet": "scannet", "scannet200": "scannet", "scannetpp": "scannetpp"}
MOST_WORKERS = 8


def prepare(
    dataset: Annotated[str, typer.Argument(metavar="DATASET", help=f"One of {', '.join(RELEASES)}.")],
    raw: Annotated[Path, typer.Argument(metavar="RAW", help="The dataset as it was released.")],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The folder to write, which data.root then names.")],
    workers: Annotated[
        int | None, typer.Option(min=1, help=f"Scans to convert at once. By default one a CPU, up to {MOST_WORKERS}.")
    ] = None,
) -> None:
    """Convert a dataset as released. Running it again goes on where it stopped."""
    import psutil

    from orchestrator.conversion import convert, resume, writing_to
    from orchestrator.engine.signals import stop_on_signals
    from orchestrator.report.terminal import counted, open_console

    raw, out = expanded(raw), expanded(out)
    if dataset.lower() not in RELEASES:
        raise BadInput(f"there is no converter for {dataset!r}. {suggest(dataset, RELEASES)}")
    if not raw.is_dir():
        raise BadInput(f"there is no folder {raw}")
    if out.resolve() == raw.resolve():
        raise BadInput(f"{out} holds the release. Name another folder to write to")
    release = pkgutil.resolve_name(f"components.data.raw.{RELEASES[dataset.lower()]}:release")(raw)
    stop_on_signals()
    console, problems = open_console(), []
    for note in release.notes:
        console.print(note)
    with writing_to(out):
        scans = resume(release, out)
        console.print(f"{counted(len(scans), 'scan')} to convert, {len(release.scans) - len(scans)} already in {out}.")
        with closing(convert(scans, out, workers or min(psutil.cpu_count() or 1, MOST_WORKERS))) as results:
            for done, (name, notes, problem) in enumerate(results, start=1):
                console.print(f"[{done}/{len(scans)}] {name}{' failed' if problem else ''}", *notes, sep="\n")
                problems += [problem] if problem else []
    console.print(f"{len(release.scans) - len(problems)} of {counted(len(release.scans), 'scan')} ready in {out}.")
    if problems:
        heading = f"{counted(len(problems), 'scan')} could not be converted. Mend the files, and run this again."
        raise BadInput("\n".join([heading, *sorted(problems)]))
