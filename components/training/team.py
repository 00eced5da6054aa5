"""The processes that share one training. Each takes some groups of every batch, and all make the same update."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, distributed, nn

from components.errors import Disbanded

AddGradients = Callable[[int], dict[str, float]]
"""Adds a group's gradients to the model's, and returns its loss terms."""


@dataclass(frozen=True)
class Team:
    """A team of several needs torch's default process group."""

    rank: int = 0
    size: int = 1
    loaders: int = 0
    """Threads in each process that make its groups ahead of their turn."""

    def agree_on(self, step: int) -> None:
        if self.size > 1:
            with _together():
                if len(set(self._gather(step))) > 1:
                    raise Disbanded("the workers found different checkpoints")

    def accumulate(self, model: nn.Module, own: Iterable[int], add: AddGradients) -> list[dict[str, float]]:
        """Leave in the model the gradients of all workers' groups, and return the loss terms of all, in order.

        Gradients are added in the groups' order, as one process would add them, so the sum has the same bits.
        """
        if self.size == 1:
            return [add(group) for group in own]
        parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        sizes = [parameter.numel() for parameter in parameters]
        sizes.append(-sum(sizes) % self.size)
        # Each worker sums one slice of the gradients, which moves as few bytes as an all-reduce does.
        total, reports = parameters[0].new_zeros(sum(sizes) // self.size), []
        for group in own:
            before = _buffers(model)
            terms = add(group)
            used = [index for index, parameter in enumerate(parameters) if parameter.grad is not None]
            gradients = _take_gradients(parameters, padding=sizes[-1])
            with _together():
                distributed.all_to_all_single(slices := torch.empty_like(gradients), gradients)
                reports += self._gather((terms, used))
                reached = self._stack(_buffers(model))
            for part in slices.view(self.size, -1):
                total += part
            _merge_buffers(model, before, reached)
        with _together():
            summed = self._stack(total).flatten().split(sizes)
        # A parameter that no group used keeps no gradient, so the optimiser passes over it.
        for index in {index for _, used in reports for index in used}:
            parameters[index].grad = torch.empty_like(parameters[index]).copy_(summed[index].view_as(parameters[index]))
        return [terms for terms, _ in reports]

    def _gather(self, value: Any) -> list[Any]:
        distributed.all_gather_object(values := [None] * self.size, value)
        return values

    def _stack(self, own: Tensor) -> Tensor:
        """(N,) on each worker to (workers, N)."""
        distributed.all_gather(rows := [torch.empty_like(own) for _ in range(self.size)], own)
        return torch.stack(rows)


@contextmanager
def _together() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:  # all that gloo and NCCL say of a worker that has gone
        raise Disbanded(str(error)) from error


def _take_gradients(parameters: list[nn.Parameter], padding: int) -> Tensor:
    found = [torch.zeros_like(parameter) if parameter.grad is None else parameter.grad for parameter in parameters]
    for parameter in parameters:
        parameter.grad = None
    return torch.cat([*(gradient.flatten() for gradient in found), found[0].new_zeros(padding)])


def _buffers(model: nn.Module) -> Tensor:
    nothing = next(model.parameters()).new_zeros(0, dtype=torch.float64)
    return torch.cat([nothing, *(buffer.flatten().double() for buffer in model.buffers())])


def _merge_buffers(model: nn.Module, before: Tensor, reached: Tensor) -> None:
    """Set the buffers as if the groups had run in turn. Each took them from (N,) `before` to its row of `reached`."""
    buffers = list(model.buffers())
    sizes = [buffer.numel() for buffer in buffers]
    place = {id(buffer): index for index, buffer in enumerate(buffers)}
    norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm1d) and module.track_running_stats]
    merged = before
    for after in reached:
        changes = (after - before).split(sizes)
        # The share that a group keeps of what earlier ones changed. Counters add up, and any other state is the last's.
        kept = [
            change == 0 if buffer.is_floating_point() else torch.ones_like(change)
            for buffer, change in zip(buffers, changes, strict=True)
        ]
        for norm in norms:
            decay = (1 - (norm.momentum or 0)) ** changes[place[id(norm.num_batches_tracked)]]
            for running in (norm.running_mean, norm.running_var):
                kept[place[id(running)]] = decay.expand(norm.num_features)
        merged = after + torch.cat([before[:0], *kept]) * (merged - before)
    for buffer, values in zip(buffers, merged.split(sizes), strict=True):
        buffer.copy_(values.view_as(buffer))
