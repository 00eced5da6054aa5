"""Optimisers whose schedule is a function of the step, so that it has no state to carry."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from components.training.settings import Optimiser
from components.training.weights import Arrays, prefixed, to_arrays, to_tensors, under

WARM_UP = 0.05
ADAM_SIZE = 0.2
"""The usual root mean square of Adam's update. Muon's is scaled to it, so that one rate suits both."""


def _cosine(start: float, end: float, progress: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


def schedule(settings: Optimiser, progress: float) -> tuple[float, float]:
    """Return the rate and the momentum at `progress`, which goes from 0 to 1."""
    if settings.schedule == "constant":
        return settings.rate, settings.momentum
    if settings.schedule == "poly":
        return settings.rate * (1 - progress) ** 0.9, settings.momentum
    if progress < WARM_UP:
        return settings.rate * _cosine(0.1, 1, progress / WARM_UP), _cosine(0.95, 0.85, progress / WARM_UP)
    falling = (progress - WARM_UP) / (1 - WARM_UP)
    return settings.rate * _cosine(1, 1e-4, falling), _cosine(0.85, 0.95, falling)


def orthogonalised(matrix: Tensor) -> Tensor:
    """Return the matrix with every singular value brought near 1, by five Newton-Schulz steps (Jordan et al., 2024)."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / matrix.norm().clamp(min=1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix


class _Rule:
    """torch's update functions, in the shape that `GradScaler` steps.

    Its optimiser classes import the compiler, which would cost each worker over a second.
    """

    def __init__(self, parameters: Iterable[Tensor]) -> None:
        self.parameters = list(parameters)
        self.param_groups = [{"params": self.parameters}]
        self.memory: dict[int, dict[str, Tensor]] = {}
        """By a parameter's place, from its first gradient on."""

    @torch.no_grad()
    def step(self, settings: Optimiser, rate: float, momentum: float) -> None:
        places = [place for place, own in enumerate(self.parameters) if own.grad is not None]
        kernels = {place for place in places if settings.method == "muon" and self.parameters[place].ndim == 5}
        for place in kernels:
            self._muon(place, rate, momentum, settings.weight_decay)
        places = [place for place in places if place not in kernels]
        parameters = [self.parameters[place] for place in places]
        gradients = [cast(Tensor, own.grad) for own in parameters]
        shared: dict[str, Any] = {"lr": rate, "weight_decay": settings.weight_decay, "maximize": False}

        def kept(name: str, start: Callable[[Tensor], Tensor] = torch.zeros_like) -> list[Any]:
            return [self._kept(place, name, start) for place in places]

        if settings.method == "sgd":
            shared |= {"momentum": momentum, "dampening": 0, "nesterov": settings.nesterov}
            sgd(parameters, gradients, kept("momentum_buffer"), **shared)
            return
        shared |= {"fused": True, "amsgrad": False, "beta1": momentum, "beta2": 0.999, "eps": 1e-8}
        steps = kept("step", lambda own: own.new_zeros((), dtype=torch.float32))
        update = adam if settings.method == "adam" else adamw
        update(parameters, gradients, kept("exp_avg"), kept("exp_avg_sq"), [], steps, **shared)

    def _muon(self, place: int, rate: float, momentum: float, decay: float) -> None:
        """torch's own takes matrices alone, and works in bfloat16, which most CPUs only emulate."""
        kernel = self.parameters[place]
        gradient = cast(Tensor, kernel.grad)
        mean = self._kept(place, "momentum_buffer", torch.zeros_like).lerp_(gradient, 1 - momentum)
        direction = orthogonalised(gradient.lerp(mean, momentum).flatten(1))
        size = ADAM_SIZE * max(direction.shape) ** 0.5
        kernel.mul_(1 - rate * decay).add_(direction.reshape(kernel.shape), alpha=-rate * size)

    def _kept(self, place: int, name: str, start: Callable[[Tensor], Tensor]) -> Tensor:
        if name not in (own := self.memory.setdefault(place, {})):
            own[name] = start(self.parameters[place])
        return own[name]


class Updater:
    """Updates one group of parameters, which must already be on their device."""

    def __init__(self, parameters: Iterable[nn.Parameter], settings: Optimiser, rate_share: float = 1.0) -> None:
        self.settings = replace(settings, rate=settings.rate * rate_share)
        self.rule: Any = _Rule(parameters)

    def step(self, progress: float, scaler: torch.amp.GradScaler) -> None:
        if all(parameter.grad is None for parameter in self.rule.parameters):
            return  # `GradScaler` would refuse them
        scaler.step(self.rule, self.settings, *schedule(self.settings, progress))
        for parameter in self.rule.parameters:
            parameter.grad = None

    def state(self) -> Arrays:
        arrays: Arrays = {}
        for place, tensors in self.rule.memory.items():
            arrays |= prefixed(f"{place}/", to_arrays(tensors))
        return arrays

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.rule.memory = {
            place: {name: kept.to(parameter.device) for name, kept in tensors.items()}
            for place, parameter in enumerate(self.rule.parameters)
            if (tensors := to_tensors(under(f"{place}/", arrays)))
        }
