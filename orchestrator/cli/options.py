"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

from orchestrator import api

DEFAULT_WORKDIR = api.DEFAULT_WORKDIR

Experiment = Annotated[Path, typer.Argument(metavar="EXPERIMENT", help="The experiment's YAML file.")]
Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Settings to change, as in labels.tau=0.7.")
]
Workdir = Annotated[Path, typer.Option(envvar="ANYSHOT3D_WORKDIR", help="Holds store/, mlflow.db and runs/.")]
StoreUrl = Annotated[
    str | None,
    typer.Option(envvar="ANYSHOT3D_STORE", metavar="URL", help="Another folder, or s3://..., for the store."),
]
Keep = Annotated[
    list[str] | None, typer.Option(metavar="STEP", help="Accept this step's stored result even if older code made it.")
]
MlflowExperiment = Annotated[
    str | None, typer.Option(metavar="NAME", help="MLflow's experiment. By default, that of the latest run.")
]
ColumnNames = Annotated[
    str | None,
    typer.Option(metavar="NAMES", help="The columns of a text or NumPy file, as in x,y,z,intensity,r,g,b."),
]


def column_names(option: str | None) -> tuple[str, ...] | None:
    return tuple(name.strip() for name in option.split(",")) if option else None
