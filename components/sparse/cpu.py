"""The built-in back end on the CPU: lays tensors out for the compiled kernels."""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from components.sparse import kernels, memory
from components.sparse.pairs import Pairs
from components.sparse.threads import share_out

TILE_ROWS = 512
"""Output rows that stay in the L2 cache, with their inputs, while every offset is applied."""


def is_cpu_float32(tensor: Tensor) -> bool:
    """Whether every compiled kernel takes it as it is. Otherwise torch's own operations do the same."""
    return tensor.is_cpu and tensor.dtype == torch.float32


def matches(keys: Tensor, steps: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Return for each of `steps` (runs, size) the rows with `keys[source] == keys[target] + step`.

    `keys` ascend, and the steps of a run are consecutive.
    """
    source, target = torch.empty((2, *steps.shape, len(keys)), dtype=torch.int32).numpy()
    counts = np.zeros(steps.shape, np.int64)
    share_out(kernels.match_runs, len(steps), keys.numpy(), steps.numpy(), source, target, counts)
    return [
        (torch.from_numpy(source[i][:count]), torch.from_numpy(target[i][:count]))
        for i, count in np.ndenumerate(counts)
    ]


def convolve(
    feat: Tensor,
    weight: Tensor,
    pairs: Pairs,
    *,
    back: bool = False,
    scale: Tensor | None = None,
    shift: Tensor | None = None,
    residual: Tensor | None = None,
    relu: bool = False,
) -> Tensor:
    """Return `relu(convolution * scale + shift + residual)`, (targets, out), for `weight` (out, K, in).

    `back` exchanges the weight's in and out, as the input's gradient needs. With `feat` in bfloat16 the weight is
    rounded likewise, and the sums and the result are float32, as all other arguments must be.
    """
    weights = _array(weight)
    dtype, offsets, channels = weights.dtype, weight.shape[1], weight.shape[2 if back else 0]
    edges = _panel_edges(channels, dtype.itemsize)
    width = int(edges[-1])
    panels = memory.empty((len(edges) - 1, offsets, feat.shape[1], int(edges[-1] - edges[-2])), dtype)
    factors = np.ones(channels, dtype) if scale is None else _array(scale)
    share_out(kernels.pack_panels, offsets * len(panels), panels, weights, factors, edges, back)
    inputs, panels = _in_twos(feat, panels) if feat.dtype == torch.bfloat16 else (_array(feat), panels)

    out = memory.empty((pairs.num_targets, width), dtype)
    shifts = np.zeros(width, dtype) if shift is None else _array(shift, width)
    extra = out[:0] if residual is None else _array(residual, width)
    tiles = _round_up(math.ceil(len(out) / TILE_ROWS), torch.get_num_threads())
    share_out(kernels.convolve_tiles, tiles, tiles, out, inputs, panels, edges, *_lists(pairs), shifts, extra, relu)
    return torch.from_numpy(np.ascontiguousarray(out[:, :channels]))


def weight_gradient(feat: Tensor, grad: Tensor, pairs: Pairs) -> Tensor:
    """Return the gradient (out, K, in) of the weight, from the input (sources, in) and `grad` (targets, out)."""
    rounded = feat.dtype == torch.bfloat16
    dtype = np.dtype(np.float64 if feat.dtype == torch.float64 else np.float32)
    edges = _panel_edges(feat.shape[1], dtype.itemsize)
    rows, columns = _round_up(grad.shape[1], kernels.ROWS), int(edges[-1])
    inputs, grads = _array(feat, columns), _array(grad, rows)
    offsets = len(pairs.starts) - 1
    out = memory.empty((rows, offsets, columns), dtype)
    out.fill(0)
    parts = math.ceil(torch.get_num_threads() / offsets)
    twos = np.arange(kernels.PAIRS_AT_ONCE, dtype=np.int32) if rounded else None
    given = out, inputs, grads, edges, *_lists(pairs), twos
    share_out(kernels.add_weight_gradient, offsets * parts, parts, TILE_ROWS, *given)
    return torch.from_numpy(np.ascontiguousarray(out[: grad.shape[1], :, : feat.shape[1]]))


def join(parts: list[Tensor]) -> Tensor:
    """Concatenate channels, into memory that is cheaper to touch than torch's."""
    shape = (len(parts[0]), sum(part.shape[1] for part in parts))
    return torch.cat(parts, dim=1, out=torch.from_numpy(memory.empty(shape, parts[0].numpy().dtype)))


def _in_twos(feat: Tensor, panels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return features and panels as int32, each number being two input channels in bfloat16."""
    inputs = _array(feat, _round_up(feat.shape[1], 2))
    twos = memory.empty((*panels.shape[:2], inputs.shape[1], panels.shape[3]), inputs.dtype)
    matrices = [part.view(np.int32).reshape(-1, *part.shape[2:]) for part in (twos, panels)]
    share_out(kernels.round_in_twos, len(matrices[0]), *matrices)
    return inputs, twos


def _round_up(count: int, multiple: int) -> int:
    return math.ceil(count / multiple) * multiple


@cache
def _panel_edges(channels: int, itemsize: int) -> np.ndarray:
    """Cut `channels`, padded to whole vectors, into nearly equal panels that fit the registers. The last is widest."""
    lanes = kernels.VECTOR_BYTES // itemsize
    vectors = math.ceil(channels / lanes)
    panels = math.ceil(vectors / kernels.VECTORS)
    return np.arange(panels + 1, dtype=np.int64) * vectors // panels * lanes


def _array(tensor: Tensor, width: int | None = None) -> np.ndarray:
    """Return a contiguous array, with its last axis padded to `width` by zeros. An int32 stands for two bfloat16."""
    if width is not None and width != tensor.shape[-1]:
        tensor = functional.pad(tensor, (0, width - tensor.shape[-1]))
    if tensor.dtype == torch.bfloat16:
        return np.ascontiguousarray(tensor.view(torch.int16).numpy()).view(np.int32)
    return np.ascontiguousarray(tensor.numpy(force=True))


def _lists(pairs: Pairs) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return pairs.source.numpy(), pairs.target.numpy(), pairs.starts.numpy()
