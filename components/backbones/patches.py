"""Attention within patches: runs of voxels that follow each other along a curve."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from components.backbones.attention import attend_in_place
from components.sparse import memory
from components.sparse.cpu import is_cpu_float32
from components.sparse.threads import share_out


@dataclass(frozen=True)
class Patches:
    members: Tensor
    """(T,) the voxel at each place of each patch, patch after patch. A voxel may be in two patches."""
    home: Tensor
    """(M,) the place in `members` whose result each voxel takes."""
    groups: list[tuple[int, int]]
    """The number and the length of the patches in each run of equally long ones."""


def cut(rows: Tensor, counts: list[int], size: int) -> Patches:
    """Cut (M,) `rows`, which go through scenes of `counts` voxels in turn, into patches of `size`.

    A smaller scene is one short patch. In any other the last patch is the scene's last `size` voxels, and those that
    it shares with the patch before keep that one's result. So nothing is padded, and nothing needs a mask.
    """
    scenes = rows.split(counts)
    members, home, taken = [rows[:0]], torch.empty_like(rows), 0
    short = [scene for scene in scenes if 0 < len(scene) < size]
    for scene in [*short, *(scene for scene in scenes if len(scene) >= size)]:
        whole = len(scene) - len(scene) % size
        places = torch.arange(taken, taken + len(scene), device=rows.device)
        if 0 < whole < len(scene):
            members += [scene[:whole], scene[-size:]]
            places[whole:] += whole + size - len(scene)
            taken += whole + size
        else:
            members.append(scene)
            taken += len(scene)
        home[scene] = places
    groups = [(1, len(scene)) for scene in short]
    full = (taken - sum(map(len, short))) // size
    return Patches(torch.cat(members), home, [*groups, (full, size)] if full or not groups else groups)


def attend(qkv: Tensor, patches: Patches) -> Tensor:
    """Return (M, heads * width) from the queries, keys and values (M, 3, heads, width)."""
    if is_cpu_float32(qkv) and not qkv.requires_grad:
        return _by_kernel(qkv, patches)
    return attend_by_torch(qkv, patches)


def attend_by_torch(qkv: Tensor, patches: Patches) -> Tensor:
    runs = qkv.index_select(0, patches.members).split([number * length for number, length in patches.groups])
    results = []
    for run, group in zip(runs, patches.groups, strict=True):
        # Each is (patches, heads, length, width), the form for which torch never holds all the scores.
        query, key, value = (part.transpose(1, 2) for part in run.unflatten(0, group).unbind(2))
        results.append(functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(0, 1))
    joined = results[0] if len(results) == 1 else torch.cat(results)
    return joined.flatten(1).index_select(0, patches.home)


def _by_kernel(qkv: Tensor, patches: Patches) -> Tensor:
    count, _, heads, width = qkv.shape
    if count != len(patches.home):
        raise ValueError(f"the patches hold {len(patches.home)} voxels, got {count}")
    out = memory.empty((count, heads, width), np.dtype(np.float32))
    starts = np.cumsum([0, *(length for number, length in patches.groups for _ in range(number))])
    given = qkv.contiguous().numpy(), patches.members.numpy(), patches.home.numpy()
    share_out(attend_in_place, (len(starts) - 1) * heads, out, *given, starts)
    return torch.from_numpy(out).flatten(1)
