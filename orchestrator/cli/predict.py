"""`predict`."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from components.data.formats.settings import TILE_VOXELS, Format, Options, Units, Up
from components.errors import BadInput
from components.refusals import expanded
from orchestrator.cli.options import ColumnNames, column_names
from orchestrator.collector import uncollected


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A folder that `export` or `register` wrote.")],
    scans: Annotated[list[Path], typer.Argument(metavar="SCAN...", help="LAS, PLY, PCD, E57, text, NumPy or KITTI.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write to.")],
    wanted: Annotated[
        Format | None, typer.Option("--format", help="By default each scan's own. npy holds the labels alone.")
    ] = None,
    classification: Annotated[
        bool, typer.Option("--classification", help="Also write the training labels' codes into that field of LAS.")
    ] = False,
    code: Annotated[
        list[str] | None, typer.Option(metavar="CLASS=N", help="Another code for a class. Implies --classification.")
    ] = None,
    units: Annotated[Units | None, typer.Option(help="For files that declare none. By default m.")] = None,
    up: Annotated[Up | None, typer.Option(help="The axis that points up, likewise. By default z.")] = None,
    columns: ColumnNames = None,
    label_field: Annotated[
        str | None, typer.Option(metavar="NAME", help="Score against this field. By default as in training.")
    ] = None,
    label_file: Annotated[
        str | None, typer.Option(metavar="SUFFIX", help="Score against the file beside each scan with this ending.")
    ] = None,
    anyway: Annotated[
        bool, typer.Option("--anyway", help="Label scans whose scale or fields do not suit the model.")
    ] = False,
    tile: Annotated[int, typer.Option(min=1, metavar="VOXELS", help="Smaller tiles take less memory.")] = TILE_VOXELS,
    device: Annotated[Literal["cpu", "cuda"], typer.Option(help="Where the network runs.")] = "cpu",
    trust_code: Annotated[
        bool, typer.Option("--trust-code", help="Import a backbone of your own that the model names.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Label every point of each scan. With RAY_ADDRESS set, several files are spread over that cluster."""
    with uncollected():
        import torch

    from components.inference.exported import load_exported
    from orchestrator.engine.cluster import cluster_address
    from orchestrator.engine.signals import stop_on_signals
    from orchestrator.predict.course import label_files, print_total
    from orchestrator.predict.request import Request, classification_codes, plan_jobs
    from orchestrator.report.terminal import open_console

    here = not (cluster_address() and len(scans) > 1)
    if here and device == "cuda" and not torch.cuda.is_available():
        raise BadInput("--device cuda: torch finds no GPU")
    exported = load_exported(model, device if here else "cpu", trust_code)
    request = Request(
        model=expanded(model).resolve(),
        out=expanded(out).resolve(),
        options=Options(units=units, up=up, anyway=anyway, tile=tile),
        format=wanted,
        columns=column_names(columns),
        codes=classification_codes(exported.card, code or []) if classification or code else None,
        label_field=label_field,
        label_file=label_file,
        device=device,
        trust_code=trust_code,
    )
    jobs = plan_jobs(request, [expanded(scan) for scan in scans])
    try:
        request.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"--out: the folder {out} cannot be made: {error.strerror}") from error
    stop_on_signals()
    console = open_console()
    console.quiet = as_json
    total, problems = label_files(request, exported, jobs, console)
    if total["files"] and as_json:
        print(json.dumps(total, indent=2))
    elif total["files"]:
        print_total(console, total)
    if problems:
        heading = [f"{len(problems)} of {len(jobs)} scans could not be labelled."] * (len(jobs) > 1)
        raise BadInput("\n".join([*heading, *problems]))
