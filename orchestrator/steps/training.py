"""What the steps that train have in common."""

import numpy as np
import torch

from components.randomness import derive
from components.training.loop import Task, train
from components.training.weights import under
from orchestrator.graph.context import Arrays, Artifact, Context

CURVE_POINTS = 100


def seed_for(seed: int, name: str) -> int:
    """Return a step's own seed, and seed the initial weights from it."""
    torch.manual_seed(derive(seed, name, "start"))
    return derive(seed, name)


def run_task(context: Context, task: Task, previous: Artifact | None = None, end: int | None = None) -> Arrays:
    """Train from the last checkpoint, or else from the `previous` link, and put the loss curves in the summary."""
    start = context.checkpoint() or (previous[0] if previous else None)
    state = train(task, context.progress, start, end, context.team)
    context.summary["curves"] = {name: _thin(curve) for name, curve in under("curve/", state).items()}
    return state


def weights_of(state: Arrays) -> Arrays:
    return under("model/", state)


def _thin(curve: np.ndarray) -> list[tuple[int, float]]:
    """Return the last step and the mean of each stretch of a curve."""
    stretches = np.array_split(np.flatnonzero(~np.isnan(curve)), CURVE_POINTS)
    return [(int(steps[-1]) + 1, float(curve[steps].mean())) for steps in stretches if len(steps)]
