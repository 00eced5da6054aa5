"""`export`."""

from pathlib import Path
from typing import Annotated

import typer

from orchestrator import api
from orchestrator.cli.options import DEFAULT_WORKDIR, StoreUrl, Workdir

Name = Annotated[str, typer.Argument(metavar="NAME", help="A run's name, or NAME/history/ID.")]
Folder = Annotated[Path, typer.Argument(metavar="MODEL", help="The folder to write. An earlier model is replaced.")]
Variant = Annotated[str | None, typer.Option(metavar="NAME", help="Of a comparison. By default, its first.")]


def export(
    name: Name, model: Folder, variant: Variant = None, workdir: Workdir = DEFAULT_WORKDIR, store: StoreUrl = None
) -> None:
    """Write a run's best model as one self-contained folder."""
    record = api.export(name, model, variant=variant, workdir=workdir, store=store)
    print(f"Model    {model}\nClasses  {', '.join(record['classes'])}")
    match record["provenance"]["test"]:
        case {"miou_all": float(score)}:
            print(f"Test     {score:.1f} mIoU")
