"""`init`."""

from pathlib import Path
from typing import Annotated

import typer

from components.errors import BadInput
from components.refusals import expanded

# In a checkout this is a link to experiments/, which a wheel's build follows.
BUNDLED = Path(__file__).parents[1] / "bundled"


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where they go. It is made if need be.")],
) -> None:
    """Copy the bundled experiments out, with templates for your own scans. Overwrites nothing."""
    folder = expanded(folder)
    names = sorted(path.relative_to(BUNDLED) for path in BUNDLED.rglob("*.yaml"))
    if not names:
        raise FileNotFoundError(f"this installation lacks its experiments, which belong in {BUNDLED}")
    for parent in sorted({(folder / name).parent for name in names}):
        try:
            parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise BadInput(f"{parent} cannot be made a folder: {error.strerror}") from error
    kept = []
    for name in names:
        try:
            with (folder / name).open("xb") as file:
                file.write((BUNDLED / name).read_bytes())
        except FileExistsError:
            kept.append(name)
    print(f"Wrote {len(names) - len(kept)} of {len(names)} experiments to {folder}.")
    if kept:
        print(f"Left as they were, since they exist: {', '.join(map(str, kept))}.")
    print(f"For your own scans, edit {folder / 'indoor.yaml'} or {folder / 'outdoor.yaml'}, and `plan` it.")
    print(f"{folder / 'sweep.yaml'} runs as it is, on generated rooms.")
