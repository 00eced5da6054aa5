"""The Python API. The commands call the same functions. Each imports what it needs, so importing this is instant."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from orchestrator.places import Places

DEFAULT_WORKDIR = Path("~/anyshot3d")


def export(
    name: str,
    folder: Path | str,
    *,
    variant: str | None = None,
    workdir: Path | str | None = None,
    store: str | None = None,
) -> dict[str, Any]:
    """Write the best model of the run `name` as a folder, and return what its `model.json` says of it."""
    from components.inference.folder import check_destination, write_folder
    from orchestrator.report.find import find_run
    from orchestrator.report.model import chosen_model

    folder = Path(folder).expanduser()
    check_destination(folder)
    contents = chosen_model(find_run(_places(workdir, store), name), variant)
    write_folder(folder, contents)
    return contents.record


def _places(workdir: Path | str | None, store: str | None) -> "Places":
    from orchestrator.places import Places

    workdir = workdir or os.environ.get("ANYSHOT3D_WORKDIR") or DEFAULT_WORKDIR
    return Places.of(Path(workdir), store or os.environ.get("ANYSHOT3D_STORE"))
