"""The one training loop."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from statistics import fmean
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from components.errors import Diverged
from components.randomness import derive
from components.training.loading import loaded
from components.training.optimisers import Updater
from components.training.team import Team
from components.training.weights import Arrays, prefixed, to_arrays, under, with_weights

Losses = dict[str, Tensor]
ADVICE = "Try a lower learning rate, or float32"


@dataclass(frozen=True)
class Task:
    """Something to train."""

    model: nn.Module
    updaters: Sequence[Updater]
    losses: Callable[[int], Losses]
    """Gives the terms of a group, counted from the start. `loss` is minimised, and no terms mean nothing to learn."""
    steps: int
    """The length of the schedule."""
    seed: int
    groups: int = 1
    """Groups in each step, whose gradients are averaged."""
    precision: str = "float32"
    describe: Callable[[int], str] = lambda group: ""
    """Says what a group was made of, for an error message."""
    load: Callable[[int], None] = lambda group: None
    """Does, in another thread and ahead of time, what it can of a group's work."""


class Monitor(Protocol):
    def __call__(self, done: float, state: Callable[[], Arrays]) -> None:
        """Called after each step with the share that is done. `state()` is what training could resume from."""


def train(
    task: Task,
    monitor: Monitor = lambda done, state: None,
    state: Mapping[str, np.ndarray] | None = None,
    end: int | None = None,
    team: Team | None = None,
) -> Arrays:
    """Train from `state`, or from the start, up to step `end`, and return the new state.

    The state holds `model/*`, `updater<i>/*`, `scaler/*`, `curve/*` (each term's value at each step) and `step`. Every
    group seeds its own draws, so stopping and resuming anywhere gives the same bits as not stopping.
    """
    device = next(task.model.parameters()).device.type
    scaler = torch.amp.GradScaler(device, enabled=task.precision == "float16")
    end = task.steps if end is None else end
    start = step = 0 if state is None else _restore(task, scaler, state)
    # The scale comes to be when it is first used, and a worker with nothing to learn from must still make the update.
    scaler.scale(torch.zeros((), device=device))
    curves = {name: curve.tolist() for name, curve in under("curve/", state or {}).items()}
    task.model.train()
    team, add = team or Team(), partial(_add_gradients, task, scaler, device)
    team.agree_on(step)
    own = range(start * task.groups + team.rank, end * task.groups, team.size)
    # A GPU would stand idle while the thread that feeds it made crops.
    loaders = team.loaders or int(device != "cpu")
    with closing(loaded(own, task.load, loaders)) as groups:
        while step < end:
            if found := list(filter(None, team.accumulate(task.model, islice(groups, task.groups // team.size), add))):
                for updater in task.updaters:
                    updater.step(step / task.steps, scaler)
                scaler.update()
                _extend(curves, step, found)
            step += 1
            monitor((step - start) / (end - start), partial(_snapshot, task, scaler, step, curves))
    return _snapshot(task, scaler, step, curves)


def _extend(curves: dict[str, list[float]], step: int, found: list[dict[str, float]]) -> None:
    for name in found[0]:
        curve = curves.setdefault(name, [])
        curve += [math.nan] * (step - len(curve)) + [fmean(values[name] for values in found if name in values)]


def _add_gradients(task: Task, scaler: torch.amp.GradScaler, device: str, group: int) -> dict[str, float]:
    # Not `torch.manual_seed`, which records a stack trace for every kind of device that is not in use.
    torch.default_generator.manual_seed(seed := derive(task.seed, group))
    if device == "cuda":
        torch.cuda.manual_seed(seed)
    mixed = task.precision != "float32"
    with torch.autocast(device, getattr(torch, task.precision) if mixed else None, enabled=mixed):
        losses = task.losses(group)
    if not losses:
        return {}
    values = dict(zip(losses, torch.stack([term.float() for term in losses.values()]).tolist(), strict=True))
    if not math.isfinite(values["loss"]):
        raise Diverged(f"the loss is {values['loss']} at step {group // task.groups}{task.describe(group)}. {ADVICE}")
    scaler.scale(losses["loss"] / task.groups).backward()
    return values


def _snapshot(task: Task, scaler: torch.amp.GradScaler, step: int, curves: dict[str, list[float]]) -> Arrays:
    state = prefixed("model/", to_arrays(task.model.state_dict()))
    # Checked here, so that ruined weights never replace the last good checkpoint.
    if not all(np.isfinite(array).all() for array in state.values()):
        raise Diverged(
            f"the weights are not finite after step {step - 1}{task.describe(step * task.groups - 1)}. {ADVICE}"
        )
    for index, updater in enumerate(task.updaters):
        state |= prefixed(f"updater{index}/", updater.state())
    state |= {f"scaler/{name}": np.array(value) for name, value in scaler.state_dict().items()}
    state |= {f"curve/{name}": np.array(curve, dtype=np.float32) for name, curve in curves.items()}
    return state | {"step": np.array(step)}


def _restore(task: Task, scaler: torch.amp.GradScaler, state: Mapping[str, np.ndarray]) -> int:
    with_weights(task.model, under("model/", state))
    for index, updater in enumerate(task.updaters):
        updater.restore(under(f"updater{index}/", state))
    scaler.load_state_dict({name: value.item() for name, value in under("scaler/", state).items()})
    return state["step"].item()
