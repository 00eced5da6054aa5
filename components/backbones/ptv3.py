"""Point Transformer V3. Its tensors are named as in GFS-VL's checkpoints, hence the containers of one layer."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from components.backbones.curves import along_curve, depth_of
from components.backbones.inputs import Voxels
from components.backbones.patches import Patches, attend, cut
from components.backbones.settings import Order, PTv3Settings
from components.sparse.dense import Linear, by_tiles
from components.sparse.layers import Norm, SubmanifoldConv
from components.sparse.level import Level

MakeNorm = Callable[[int], Norm]
STEM_KERNEL = 5
MLP_RATIO = 4


class Serialised:
    """A level with its patches along each curve, which are cut on first use and shared by encoder and decoder."""

    def __init__(self, level: Level, depth: int, settings: PTv3Settings, shuffle: bool) -> None:
        self.level, self.depth, self.orders = level, depth, settings.orders
        if shuffle:
            self.orders = tuple(self.orders[place] for place in torch.randperm(len(self.orders)).tolist())
        self.counts = [count for count in level.sites[:, 0].bincount().tolist() if count]
        self.size = min([settings.patch, *self.counts]) if settings.shrink_patches else settings.patch
        self._patches: dict[Order, Patches] = {}

    def patches(self, block: int) -> Patches:
        order = self.orders[block % len(self.orders)]
        if order not in self._patches:
            self._patches[order] = cut(along_curve(self.level.sites, order, self.depth), self.counts, self.size)
        return self._patches[order]


class Attention(nn.Module):
    """The layers before and after attention."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv, self.proj = Linear(width, 3 * width), Linear(width, width)


class Block(nn.Module):
    """A convolution that tells position, attention, and an MLP, each added to its input."""

    def __init__(self, width: int, heads: int, drop: float) -> None:
        super().__init__()
        self.drop = drop
        self.cpe = nn.ModuleList([SubmanifoldConv(width, width, bias=True), Linear(width, width), nn.LayerNorm(width)])
        self.norm1, self.attn = nn.Sequential(nn.LayerNorm(width)), Attention(width, heads)
        hidden = MLP_RATIO * width
        mlp = OrderedDict(fc1=Linear(width, hidden), act=nn.GELU(), fc2=Linear(hidden, width))
        self.norm2, self.mlp = nn.Sequential(nn.LayerNorm(width)), nn.Sequential(nn.Sequential(mlp))

    def forward(self, feat: Tensor, convolved: Tensor, level: Level, patches: Patches) -> Tensor:
        """`convolved` is what the convolution reads."""
        conv, mix, norm = self.cpe
        feat = by_tiles(lambda own, around: own + norm(mix(around)), feat, conv(convolved, level))
        qkv = by_tiles(lambda own: self.attn.qkv(self.norm1(own)), feat)
        return by_tiles(self._after_attention, feat, attend(qkv.unflatten(1, (3, self.attn.heads, -1)), patches))

    def _after_attention(self, feat: Tensor, attended: Tensor) -> Tensor:
        feat = feat + self._dropped(self.attn.proj(attended))
        return feat + self._dropped(self.mlp(self.norm2(feat)))

    def _dropped(self, branch: Tensor) -> Tensor:
        """Stochastic depth, drawn for each voxel."""
        if not (self.training and self.drop):
            return branch
        return branch * functional.dropout(branch.new_ones(len(branch), 1), self.drop)


class Pooling(nn.Module):
    """From `level` to `level.coarser`: each channel's maximum over a parent's children."""

    def __init__(self, in_channels: int, width: int, make_norm: MakeNorm) -> None:
        super().__init__()
        self.proj, self.norm = Linear(in_channels, width), nn.Sequential(make_norm(width), nn.GELU())

    def forward(self, feat: Tensor, level: Level) -> Tensor:
        feat = self.proj(feat)
        lowest = feat.new_full((len(level.coarser), feat.shape[1]), -torch.inf)
        return self.norm(lowest.scatter_reduce(0, level.parent_rows[:, None].expand_as(feat), feat, "amax"))


class Unpooling(nn.Module):
    """From `level.coarser` and the encoder's features on `level`, to their sum and the encoder's share of it."""

    def __init__(self, in_channels: int, skip_channels: int, width: int, make_norm: MakeNorm) -> None:
        super().__init__()
        self.proj = nn.Sequential(Linear(in_channels, width), make_norm(width), nn.GELU())
        self.proj_skip = nn.Sequential(Linear(skip_channels, width), make_norm(width), nn.GELU())

    def forward(self, feat: Tensor, skip: Tensor, level: Level) -> tuple[Tensor, Tensor]:
        skip = self.proj_skip(skip)
        return skip + self.proj(feat).index_select(0, level.parent_rows), skip


class Stage(nn.Module):
    """The blocks of one level, after the pooling `down` or the unpooling `up` that leads to it."""

    def __init__(self, width: int, heads: int, drops: Sequence[float], recompute: bool, **entry: nn.Module) -> None:
        super().__init__()
        self.recompute = recompute
        for name, module in (entry | {f"block{i}": Block(width, heads, drop) for i, drop in enumerate(drops)}).items():
            self.add_module(name, module)

    def forward(self, feat: Tensor, at: Serialised, first_convolved: Tensor | None = None) -> Tensor:
        convolved = feat if first_convolved is None else first_convolved
        for index, block in enumerate(child for child in self.children() if isinstance(child, Block)):
            recomputed = self.recompute and torch.is_grad_enabled()
            run = partial(checkpoint, block, use_reentrant=False) if recomputed else block
            convolved = feat = run(feat, convolved, at.level, at.patches(index))
        return feat


class Stem(nn.Module):
    def __init__(self, in_channels: int, width: int, make_norm: MakeNorm) -> None:
        super().__init__()
        self.conv, self.norm = SubmanifoldConv(in_channels, width, STEM_KERNEL), make_norm(width)

    def forward(self, feat: Tensor, level: Level) -> Tensor:
        return functional.gelu(self.conv(feat, level, self.norm))


class PTv3(nn.Module):
    """Maps M voxels to features (M, out_channels), in their own order."""

    def __init__(self, settings: PTv3Settings, in_channels: int) -> None:
        super().__init__()
        self.settings = settings
        make_norm = partial(Norm, eps=1e-3, momentum=settings.norm_momentum)
        # Both run from fine to coarse. The coarsest level is only encoded, so it ends both.
        encoded = settings.encoder_widths
        decoded = (*settings.decoder_widths, encoded[-1])
        self.early_channels, self.out_channels = encoded[0], decoded[0]
        self.embedding = nn.ModuleDict({"stem": Stem(in_channels, encoded[0], make_norm)})
        self.enc, self.dec = nn.ModuleDict(), nn.ModuleDict()
        for s, drops in enumerate(_drop_rates(settings.encoder_depths, settings.drop_path)):
            down = {"down": Pooling(encoded[s - 1], encoded[s], make_norm)} if s else {}
            self.enc[f"enc{s}"] = Stage(encoded[s], settings.encoder_heads[s], drops, settings.recompute, **down)
        for s, drops in enumerate(_drop_rates(settings.decoder_depths, settings.drop_path)):
            up = Unpooling(decoded[s + 1], encoded[s], decoded[s], make_norm)
            self.dec[f"dec{s}"] = Stage(decoded[s], settings.decoder_heads[s], drops[::-1], settings.recompute, up=up)

    def block_parameters(self) -> list[nn.Parameter]:
        return [parameter for block in self.modules() if isinstance(block, Block) for parameter in block.parameters()]

    def forward(self, voxels: Voxels) -> Tensor:
        return self.with_early(voxels)[1]

    def with_early(self, voxels: Voxels) -> tuple[Tensor, Tensor]:
        given = Level(voxels.sites)
        # Sorting once here spares each convolution doing it.
        level, depth = given.sorted(), depth_of(voxels.sites)
        feat = self.embedding["stem"](given.sort(voxels.feat), level)
        skips: list[tuple[Tensor, Serialised]] = []
        for stage in self.enc.values():
            if skips:
                feat = stage.get_submodule("down")(feat, level)
                level, depth = level.coarser, max(depth - 1, 0)
            at = Serialised(level, depth, self.settings, self.training and self.settings.shuffle_orders)
            feat = stage(feat, at)
            skips.append((feat, at))
        early = skips[0][0]
        skips.pop()
        for stage in reversed(list(self.dec.values())):
            skip, at = skips.pop()
            feat, skip = stage.get_submodule("up")(feat, skip, at.level)
            # The first convolution reads the skip alone, not the sum. The released weights were trained so.
            feat = stage(feat, at, first_convolved=skip)
        return given.unsort(early), given.unsort(feat)


def _drop_rates(depths: Sequence[int], highest: float) -> list[list[float]]:
    """Return a rate for each block of each level. They rise evenly from 0 at the finest level to `highest`."""
    return [rates.tolist() for rates in np.split(np.linspace(0, highest, sum(depths)), np.cumsum(depths)[:-1])]
