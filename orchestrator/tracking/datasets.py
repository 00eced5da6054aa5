"""The scenes behind a run, as MLflow's inputs."""

import json
from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING

from components.data.settings import Dataset
from orchestrator.graph.plain import choice_name, digest, plain
from orchestrator.graph.step import Step

if TYPE_CHECKING:
    from mlflow.entities import DatasetInput


def dataset_inputs(steps: Iterable[Step]) -> list[DatasetInput]:
    scenes = [step for step in steps if step.name == "scenes"]
    return [_input(step.settings["data"], *source) for step in scenes for source in step.sources.items()]


@lru_cache(maxsize=64)
def _input(data: Dataset, split: str, files: str) -> DatasetInput:
    """The source is the dataset's kind and never its place, which may hold a login and differs between machines."""
    from mlflow.entities import Dataset as Described
    from mlflow.entities import DatasetInput, InputTag

    kind = choice_name(type(data))
    # Generated scenes have no files, so the settings count too.
    contents = digest([files, plain(data, for_key=True)])[:12]
    source = json.dumps({"tags": {"dataset": kind, "split": split}})
    described = Described(f"{kind} {split}", contents, "code", source)
    return DatasetInput(described, [InputTag("mlflow.data.context", split)])
