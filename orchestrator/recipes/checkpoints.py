"""Checkpoints from elsewhere, as sources and as steps."""

from pathlib import Path
from typing import TYPE_CHECKING

from components.checkpoints.locate import checkpoint_file, hub_address
from orchestrator.graph.plain import digest
from orchestrator.graph.step import Step
from orchestrator.recipes.sources import Source, Sources

if TYPE_CHECKING:
    from orchestrator.recipes.steps import Steps


def checkpoint_source(sources: Sources, field: str, source: Path | str) -> dict[str, str]:
    """Return a step's `sources`. A file is known by its contents; one on a hub by its name, and not fetched."""

    def find() -> Source:
        if isinstance(source, str):
            return Source(digest(hub_address(source)))
        return Source(sources.digests.of([checkpoint_file(source)]))

    return {field: sources.once((field, source), field, find).digest}


def imported_segmentor(steps: Steps, checkpoint: Path | str) -> Step:
    """Return a `pretrain` step that reads its "weights" instead of training them."""
    settings = {"segmentor": steps.experiment.segmentor, "checkpoint": checkpoint, "num_base": len(steps.classes.base)}
    sources = checkpoint_source(steps.sources, "pretrain.checkpoint", checkpoint)
    function = "orchestrator.steps.checkpoint:run"
    return steps.step("pretrain", "segmentor", settings, function=function, sources=sources, detail="imported")
