"""Reads a checkpoint's tensors without running any of its code, and loads them only if they all fit."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

from components.checkpoints.inert import stand_ins
from components.checkpoints.legacy import read_legacy
from components.errors import BadInput
from components.files import local_file

CONTAINERS = ("model_state", "state_dict", "model_state_dict", "model")
"""Where training scripts keep the network's tensors. The first that a file has is read, or else its top level."""
NAMES_SHOWN = 3


def read_tensors(path: Path) -> dict[str, Tensor]:
    """Return the network's tensors, on the CPU, from a safetensors file or from either format of `torch.save`."""
    with local_file(path) as file:
        stored = _contents(file)
    if not isinstance(stored, dict):
        raise BadInput(f"{path} holds no dictionary of tensors. Save the network's state_dict(), not the network")
    network = next((stored[key] for key in CONTAINERS if isinstance(stored.get(key), dict)), stored)
    tensors = {str(name): value.detach() for name, value in network.items() if isinstance(value, Tensor)}
    if not tensors:
        raise BadInput(f"{path} has no tensors at its top level or under any of {', '.join(CONTAINERS)}")
    # Training on several GPUs puts this before every name.
    prefix = "module." if all(name.startswith("module.") for name in tensors) else ""
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items()}


def load_strictly(module: nn.Module, tensors: Mapping[str, Tensor], path: Path, ignore: Iterable[str] = ()) -> None:
    """Copy `tensors`, which came from `path`, into `module`. If any does not fit, nothing is copied.

    Names that start with one of `ignore` play no part, in the file or in the module. Nor does `num_batches_tracked`.
    """
    prefixes = tuple(ignore)

    def counts(name: str) -> bool:
        return not name.startswith(prefixes) and name.rpartition(".")[2] != "num_batches_tracked"

    state = module.state_dict()
    wanted = {name: tensor for name, tensor in state.items() if counts(name)}
    given = {name: tensors[name].to(wanted[name].dtype) for name in wanted if name in tensors}
    faults = {
        "missing": [name for name in wanted if name not in given],
        "not in the network": [name for name in tensors if counts(name) and name not in wanted],
        "misshapen": [
            f"{name} is {tuple(tensor.shape)} instead of {tuple(wanted[name].shape)}"
            for name, tensor in given.items()
            if tensor.shape != wanted[name].shape
        ],
        "not finite": [name for name, tensor in given.items() if not tensor.isfinite().all()],
    }
    if found := [f"Tensors that are {fault}: {_some(names)}." for fault, names in faults.items() if names]:
        raise BadInput(f"{path} does not fit the network. {' '.join(found)}")
    module.load_state_dict(state | given)


def _some(names: list[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(names[:NAMES_SHOWN]) + more


def _contents(path: Path) -> object:
    try:
        with path.open("rb") as file:
            # Told by content, since a download cache keeps files without their suffix.
            if file.peek(9)[8:9] == b"{":
                from safetensors.torch import load_file

                return load_file(path)
            if not file.peek(4).startswith(b"PK\x03\x04"):
                return read_legacy(file)
            with torch.serialization.safe_globals(stand_ins(path)):
                return torch.load(file, map_location="cpu", weights_only=True)
    except MemoryError as error:
        raise BadInput(f"{path} cannot be read as a checkpoint: it is damaged, or does not fit in memory") from error
    except Exception as error:  # A damaged pickle can raise nearly anything.
        # torch wraps its refusals in advice to turn its checks off.
        cause = str(error.__context__ or error).strip().partition("\n")[0].partition(". ")[0] or "it ends early"
        raise BadInput(f"{path} cannot be read as a checkpoint: {cause}") from error
