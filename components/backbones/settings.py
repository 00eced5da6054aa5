"""Settings of the backbones."""

import dataclasses
from dataclasses import dataclass
from typing import Annotated, Literal

from components.settings import NOT_IN_KEY, BadSetting, Count, Fraction, Part, Positive, Range

Depth = Annotated[int, Range(at_least=1, at_most=1000)]
Order = Literal["z", "z-trans", "hilbert", "hilbert-trans"]
Input = Literal["colour", "normal", "one", "height", "intensity", "above_ground"]


@dataclass(frozen=True, kw_only=True)
class Backbone(Part):
    """Built with the number of input channels, into a module that maps `Voxels` to (M, `out_channels`).

    Rows keep the order of the voxels. The module may also have:
    - `with_early(voxels)`, which returns (M, `early_channels`), the first encoder stage's output at each voxel, and
      then the usual output. The baselines attMPTI and GW need it, and `register` learns from it.
    - `block_parameters()`, the list of parameters that GFS-VL pre-trains at a tenth of the rate.
    """


@dataclass(frozen=True, kw_only=True)
class SpUNetSettings(Backbone):
    """The sparse U-Net that GFS-VL calls SCN. The defaults are its full size."""

    kind = "spunet"
    code = "components.backbones.spunet:SpUNet"

    stem: Count = 32
    """Width of the first convolution."""
    stem_kernel: Count = 5
    """Side of the first convolution's kernel. Odd."""
    widths: tuple[Count, ...] = (32, 64, 128, 256, 256, 128, 96, 96)
    """Width of each encoder level from fine to coarse, then of each decoder level from coarse to fine."""
    depths: tuple[Depth, ...] = (2, 3, 4, 6, 2, 2, 2, 2)
    """Residual blocks at each level, in the order of `widths`."""
    norm_momentum: Fraction = 0.01
    """How fast batch norm's running statistics follow the batches. Short runs need more."""

    def __post_init__(self) -> None:
        if self.stem_kernel % 2 == 0:
            raise BadSetting("stem_kernel", f"must be odd, got {self.stem_kernel}")
        if not self.widths or len(self.widths) % 2:
            raise BadSetting("widths", f"needs as many decoder levels as encoder levels, got {len(self.widths)} in all")
        if len(self.depths) != len(self.widths):
            raise BadSetting("depths", f"needs one entry for each of the {len(self.widths)} widths")


@dataclass(frozen=True, kw_only=True)
class PTv3Settings(Backbone):
    """Point Transformer V3. The defaults are the size of GFS-VL's released networks."""

    kind = "ptv3"
    code = "components.backbones.ptv3:PTv3"

    encoder_widths: tuple[Count, ...] = (32, 64, 128, 256, 512)
    """Width of each level, from fine to coarse. At least two levels."""
    encoder_depths: tuple[Depth, ...] = (2, 2, 2, 6, 2)
    """Transformer blocks at each level."""
    encoder_heads: tuple[Count, ...] = (2, 4, 8, 16, 32)
    """Attention heads at each level. Each divides its width."""
    decoder_widths: tuple[Count, ...] = (64, 64, 128, 256)
    """Width of each level but the coarsest, from fine to coarse. The first is the output's."""
    decoder_depths: tuple[Depth, ...] = (2, 2, 2, 2)
    """Transformer blocks at each of those levels."""
    decoder_heads: tuple[Count, ...] = (4, 4, 8, 16)
    """Attention heads at each of those levels. Each divides its width."""
    patch: Count = 1024
    """Voxels that attend to each other."""
    shrink_patches: bool = False
    """Cap `patch` at the batch's smallest scene, at each level. For weights trained without flash attention."""
    orders: tuple[Order, ...] = ("z", "z-trans", "hilbert", "hilbert-trans")
    """The curves along which patches are cut. A level's blocks take them in turn."""
    shuffle_orders: bool = True
    """In training, shuffle `orders` anew for each level of each batch. Inference never does."""
    drop_path: Annotated[float, Range(at_least=0, below=1)] = 0.3
    """Stochastic depth: the chance, in the deepest blocks, that a voxel skips the attention or the MLP in training."""
    norm_momentum: Fraction = 0.01
    """How fast batch norm's running statistics follow the batches. Short runs need more."""
    recompute: bool = dataclasses.field(default=False, metadata=NOT_IN_KEY)
    """Run each block again in the backward pass, to keep fewer activations. Slower, with the same result and key."""

    def __post_init__(self) -> None:
        if not self.orders:
            raise BadSetting("orders", "needs at least one curve")
        if (levels := len(self.encoder_widths)) < 2:
            raise BadSetting("encoder_widths", f"needs at least two levels, got {levels}")
        for half, count in (("encoder", levels), ("decoder", levels - 1)):
            for field in (f"{half}_widths", f"{half}_depths", f"{half}_heads"):
                if (given := len(getattr(self, field))) != count:
                    raise BadSetting(field, f"has {given} entries, but {levels} encoder widths call for {count}")
            for width, heads in zip(getattr(self, f"{half}_widths"), getattr(self, f"{half}_heads"), strict=True):
                if width % heads:
                    raise BadSetting(f"{half}_heads", f"{heads} heads do not divide the width {width}")


@dataclass(frozen=True, kw_only=True)
class FKAConvSettings(Backbone):
    """The residual U-Net of FKAConv, SemABC's encoder on ScanNet. The defaults are its full size."""

    kind = "fkaconv"
    code = "components.backbones.points.fkaconv:FKAConv"

    widths: tuple[Count, ...] = (64, 128, 256, 512, 1024)
    """Width of each level, from fine to coarse. The first is the output's. At least two levels."""
    stride: Count = 4
    """Each level keeps one in this many points of the level before."""
    neighbours: Count = 16
    """Nearest points that a convolution reads."""
    norm_momentum: Fraction = 0.1
    """How fast the norms' running statistics and the running radii follow the batches."""

    def __post_init__(self) -> None:
        if len(self.widths) < 2:
            raise BadSetting("widths", f"needs at least two levels, got {len(self.widths)}")


@dataclass(frozen=True, kw_only=True)
class ConvPointSettings(Backbone):
    """ConvPoint's larger segmentation network, SemABC's encoder on S3DIS. The defaults are its full size."""

    kind = "convpoint"
    code = "components.backbones.points.convpoint:ConvPoint"

    widths: tuple[Count, ...] = (64, 64, 64, 64, 128, 128, 128)
    """Width of each level, from fine to coarse. The output is twice the first. At least two levels."""
    strides: tuple[Count, ...] = (4, 2, 4, 4, 4, 2)
    """Each level after the finest keeps one in this many points of the level before."""
    neighbours: tuple[Count, ...] = (16, 16, 16, 16, 8, 8, 4)
    """Nearest points that the encoder's convolution into each level reads."""
    decoder_neighbours: tuple[Count, ...] = (8, 8, 8, 4, 4, 4)
    """The same for the decoder, into each level but the coarsest, from fine to coarse."""
    norm_momentum: Fraction = 0.1
    """How fast batch norm's running statistics follow the batches. Short runs need more."""

    def __post_init__(self) -> None:
        if len(self.widths) < 2:
            raise BadSetting("widths", f"needs at least two levels, got {len(self.widths)}")
        levels = len(self.widths)
        for field, count in (("strides", levels - 1), ("neighbours", levels), ("decoder_neighbours", levels - 1)):
            if (given := len(getattr(self, field))) != count:
                raise BadSetting(field, f"has {given} entries, but {levels} widths call for {count}")


@dataclass(frozen=True, kw_only=True)
class KPConvSettings(Backbone):
    """The residual U-Net of rigid KPConv, SemABC's encoder on SemanticKITTI. The defaults are its full size."""

    kind = "kpconv"
    code = "components.backbones.points.kpconv:KPConv"

    widths: tuple[Count, ...] = (128, 256, 512, 1024, 2048)
    """Width of each level, from fine to coarse. The first is the output's. At least two levels."""
    cell: Positive = 0.06
    """Side of the finest level's cells, in metres, which doubles at each level. It must equal `voxel_size`."""
    neighbours: Count = 40
    """Most points that a convolution reads. It takes the nearest of those within 2.5 cells."""
    norm_momentum: Fraction = 0.02
    """How fast batch norm's running statistics follow the batches. Short runs need more."""

    def __post_init__(self) -> None:
        if len(self.widths) < 2:
            raise BadSetting("widths", f"needs at least two levels, got {len(self.widths)}")


@dataclass(frozen=True, kw_only=True)
class Network:
    """A backbone and the grid that it sees."""

    voxel_size: Annotated[float, Range(at_least=0.001)] = 0.02
    """Side of a voxel, in metres."""
    inputs: tuple[Input, ...] = ("colour", "normal")
    """A point's input channels: colour in [-1, 1], its normal, a constant 1, its z in metres, the strength of its
    return, or its height above the local ground. Only a `folder` has the last two."""
    bright: Positive = 1.0
    """The intensity, as the scans store it, that enters as 1. Zero enters as -1."""
    backbone: Backbone = SpUNetSettings()
    """The network that gives each voxel's features."""

    def __post_init__(self) -> None:
        if not self.inputs:
            raise BadSetting("inputs", "needs at least one. `one` gives a network the geometry alone")
        if isinstance(self.backbone, KPConvSettings) and self.backbone.cell != self.voxel_size:
            raise BadSetting("backbone.cell", f"must equal `voxel_size`, {self.voxel_size}, got {self.backbone.cell}")
