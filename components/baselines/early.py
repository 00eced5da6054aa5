"""The shallow features that attMPTI and GW join to the deep ones."""

from typing import Any

from torch import Tensor

from components.backbones.inputs import Voxels
from components.errors import BadInput


def early_and_late(backbone: Any, voxels: Voxels) -> tuple[Tensor, Tensor]:
    if not hasattr(backbone, "with_early"):
        raise BadInput(f"segmentor.backbone: this recipe needs `with_early`, which {type(backbone).__name__} lacks")
    return backbone.with_early(voxels)
