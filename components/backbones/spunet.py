"""SpUNet: a residual U-Net of sparse convolutions. Its tensors are named as in GFS-VL's checkpoints."""

from collections.abc import Callable
from functools import partial

from torch import Tensor, nn

from components.backbones.inputs import Voxels
from components.backbones.settings import SpUNetSettings
from components.sparse.layers import DownConv, Norm, SparseConv, SubmanifoldConv, UpConv, join
from components.sparse.level import Level

MakeNorm = Callable[[int], Norm]


class Projection(SubmanifoldConv):
    """A convolution of size 1. Checkpoints declare its weight (out, 1, 1, 1, in), but fill that memory as (in, out)."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels, size=1)

    def kernel(self) -> Tensor:
        return self.weight.reshape(self.in_channels, self.out_channels).T[:, None, None, None]


class ConvNorm(nn.ModuleList):
    """A convolution, its norm and, unless it is turned off, a ReLU."""

    def __init__(self, conv: SparseConv, make_norm: MakeNorm) -> None:
        super().__init__([conv, make_norm(conv.out_channels)])

    def forward(self, feat: Tensor, level: Level, relu: bool = True) -> Tensor:
        conv, norm = self
        return conv(feat, level, norm, relu=relu)


class Block(nn.Module):
    """Two convolutions and a shortcut."""

    def __init__(self, in_channels: int, width: int, make_norm: MakeNorm) -> None:
        super().__init__()
        self.proj = None if in_channels == width else ConvNorm(Projection(in_channels, width), make_norm)
        self.conv1, self.bn1 = SubmanifoldConv(in_channels, width), make_norm(width)
        self.conv2, self.bn2 = SubmanifoldConv(width, width), make_norm(width)

    def forward(self, feat: Tensor, level: Level) -> Tensor:
        shortcut = feat if self.proj is None else self.proj(feat, level, relu=False)
        feat = self.conv1(feat, level, self.bn1, relu=True)
        return self.conv2(feat, level, self.bn2, shortcut, relu=True)


class Stage(nn.ModuleDict):
    """The blocks of one level."""

    def __init__(self, in_channels: int, width: int, depth: int, make_norm: MakeNorm) -> None:
        super().__init__({f"block{i}": Block(width if i else in_channels, width, make_norm) for i in range(depth)})

    def forward(self, feat: Tensor, level: Level) -> Tensor:
        for block in self.values():
            feat = block(feat, level)
        return feat


class SpUNet(nn.Module):
    """Maps M voxels to features (M, out_channels), in their own order."""

    def __init__(self, settings: SpUNetSettings, in_channels: int) -> None:
        super().__init__()
        make_norm = partial(Norm, eps=1e-3, momentum=settings.norm_momentum)
        count = len(settings.widths) // 2
        # Both lists run from fine to coarse. The coarsest level is only encoded, so it ends both.
        encoded = [settings.stem, *settings.widths[:count]]
        decoded = [*reversed(settings.widths[count:]), encoded[-1]]
        self.early_channels, self.out_channels = encoded[1], decoded[0]
        self.conv_input = ConvNorm(SubmanifoldConv(in_channels, settings.stem, settings.stem_kernel), make_norm)
        self.down, self.up, self.enc, self.dec = (nn.ModuleList() for _ in range(4))
        for s in range(count):
            self.down.append(ConvNorm(DownConv(encoded[s], encoded[s + 1]), make_norm))
            self.enc.append(Stage(encoded[s + 1], encoded[s + 1], settings.depths[s], make_norm))
            self.up.append(ConvNorm(UpConv(decoded[s + 1], decoded[s]), make_norm))
            self.dec.append(Stage(decoded[s] + encoded[s], decoded[s], settings.depths[-1 - s], make_norm))
        for module in self.modules():
            if isinstance(module, SubmanifoldConv):
                nn.init.normal_(module.weight, std=0.02)

    def forward(self, voxels: Voxels) -> Tensor:
        given = Level(voxels.sites)
        # Sorting once here spares each layer doing it.
        _, out = self._run(given.sort(voxels.feat), given.sorted())
        return given.unsort(out)

    def with_early(self, voxels: Voxels) -> tuple[Tensor, Tensor]:
        """The first stage works at half the resolution, so each voxel gets the row of its parent."""
        given = Level(voxels.sites)
        level = given.sorted()
        early, out = self._run(given.sort(voxels.feat), level)
        return early.index_select(0, given.unsort(level.parent_rows)), given.unsort(out)

    def _run(self, feat: Tensor, level: Level) -> tuple[Tensor, Tensor]:
        """Return the first stage's output, on `level.coarser`, and the last one's, on `level`."""
        feat = self.conv_input(feat, level)
        skips = []
        for down, stage in zip(self.down, self.enc, strict=True):
            skips.append((feat, level))
            feat = stage(down(feat, level), level.coarser)
            level = level.coarser
        early = skips[1][0] if len(skips) > 1 else feat
        for up, stage in zip(reversed(self.up), reversed(self.dec), strict=True):
            skip, level = skips.pop()
            feat = stage(join(up(feat, level), skip), level)
        return early, feat
