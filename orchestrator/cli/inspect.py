"""`inspect`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from components.errors import BadInput
from components.refusals import expanded
from orchestrator.cli.options import ColumnNames, column_names


def inspect(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A scan, or the folder of a prepared dataset.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    columns: ColumnNames = None,
    dataset: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which dataset it is, if that is unclear.")
    ] = None,
    base: Annotated[int | None, typer.Option(min=1, help="Base classes to propose. By default as in gfs_vl.")] = None,
    novel: Annotated[int | None, typer.Option(min=1, help="Novel classes to propose. By default as in gfs_vl.")] = None,
) -> None:
    """Show what is read from a scan. For a dataset, count its classes and propose a base and novel split."""
    from components.data.formats.read import is_scan
    from orchestrator.report.terminal import open_console

    path = expanded(path)
    if not path.exists():
        raise BadInput(f"there is no file or folder {path}")
    if path.is_dir() and not is_scan(path):
        from orchestrator.report.dataset import describe_dataset, print_dataset

        report, show = describe_dataset(path, dataset, base, novel), print_dataset
    else:
        from orchestrator.report.scan import describe_scan, print_scan

        report, show = describe_scan(path, column_names(columns)), print_scan
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        show(open_console(), report)
