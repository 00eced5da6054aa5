"""`register`."""

from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import typer

from components.data.formats.settings import Units, Up
from components.errors import BadInput
from components.refusals import expanded
from components.vlm.settings import Text
from orchestrator import api
from orchestrator.cli.options import ColumnNames, column_names

NAMES_ARE_WEAK = (
    "A name alone is weak. In our tests on S3DIS rooms, classes added so reached an IoU of 0 to 6, where five examples "
    "gave 14 to 66. Check its labels before you use them."
)
WEAK_RECALL = 30
NOTABLE_SHARE = 10

Examples = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=FILE",
        help="An object that was cut out, or a scan with a mask: FILE#FIELD, FILE#FIELD=7,8 or FILE#MASK.npy.",
    ),
]
Names = Annotated[list[str] | None, typer.Option(metavar="NAME", help="A class to add by its name alone.")]


def register(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="An exported model's folder.")],
    out: Annotated[Path, typer.Option(metavar="MODEL2", help="The folder to write.")],
    example: Examples = None,
    name: Names = None,
    units: Annotated[Units | None, typer.Option(help="Of the examples that declare none. By default m.")] = None,
    up: Annotated[Up | None, typer.Option(help="Their axis that points up. By default z.")] = None,
    columns: ColumnNames = None,
    anyway: Annotated[bool, typer.Option("--anyway", help="Take examples that do not suit the model.")] = False,
    encoder: Annotated[str, typer.Option(help="The text encoder for --name.")] = str(Text.encoder),
    trust_code: Annotated[bool, typer.Option("--trust-code", help="Import a backbone that the model names.")] = False,
    seed: Annotated[int, typer.Option(min=0, help="Fixes the random draws.")] = 0,
) -> None:
    """Add classes to an exported model, from examples or from names."""
    from components.inference.folder import check_destination

    files: dict[str, list[str]] = {}
    for given in example or ():
        own, _, file = map(str.strip, given.partition("="))
        if not own or not file:
            raise BadInput(f'--example: {given!r} is not a class and a file, as in "fire extinguisher=crop.ply"')
        files.setdefault(own, []).append(file)
    out = expanded(out)
    if out.resolve() == expanded(model).resolve():
        raise BadInput("--out: name another folder than MODEL, since a class cannot be taken out again")
    check_destination(out)
    before = api.load_model(model, trust_code=trust_code)
    after = before.register(
        files, name or (), units=units, up=up, columns=column_names(columns), anyway=anyway, encoder=encoder, seed=seed
    )
    after.save(out)
    for label, added in enumerate(after.provenance["registered"][len(before.classes) - len(after.classes) :]):
        print(f"{added['name']}, label {len(before.classes) + label}")
        print(*(f"  {line}" for line in _findings(added, files.get(added["name"], []))), sep="\n")
    print(f"Model  {out}")


def _findings(added: dict[str, Any], files: list[str]) -> list[str]:
    recalls = added["recalls"]
    if not files:
        lines = [NAMES_ARE_WEAK]
    elif len(files) == 1:
        lines = ["With one example there is none to leave out, so the recall is not measured."]
    else:
        lines = [f"Recall on each example when it is left out, {fmean(recalls):.0f}% on average:"]
        lines += [f"{recall:5.0f}%  {file}" for recall, file in zip(recalls, files, strict=True)]
        if fmean(recalls) < WEAK_RECALL:
            lines.append("That is low. Give more examples, or teach the class in a full run (docs/models.md).")
        elif any(added["cut_outs"]):
            lines.append("A cut-out is judged in made-up surroundings. Expect less in a real scan.")
    for earlier, share in added["takes"].items():
        if share >= NOTABLE_SHARE:
            lines.append(f"It claims {share:.0f}% of the rows of {earlier} in the bank.")
    return lines
