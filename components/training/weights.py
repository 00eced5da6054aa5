"""A module's weights as plain arrays, which is how they are stored."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

Arrays = dict[str, np.ndarray]


def to_arrays(tensors: Mapping[str, Tensor]) -> Arrays:
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}


def to_tensors(arrays: Mapping[str, np.ndarray]) -> dict[str, Tensor]:
    # A copy, because arrays from the object store are read-only.
    return {name: torch.tensor(array) for name, array in arrays.items()}


def with_weights[Module: nn.Module](module: Module, weights: Mapping[str, np.ndarray]) -> Module:
    module.load_state_dict(to_tensors(weights))
    return module


def prefixed(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    return {prefix + name: array for name, array in arrays.items()}


def under(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    """Undo `prefixed`, leaving out the other arrays."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
