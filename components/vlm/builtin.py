"""The built-in VLM."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from components.backbones.encoder import Encoder
from components.backbones.inputs import Voxels
from components.vlm.settings import BuiltInSettings


class BuiltInVLM(Encoder):
    def __init__(self, settings: BuiltInSettings, text_width: int) -> None:
        super().__init__(settings.network)
        self.temperature = settings.temperature
        self.adapter = nn.Sequential(
            nn.Linear(self.width, settings.adapter), nn.ReLU(), nn.Linear(settings.adapter, text_width)
        )

    def lift(self, feat: Tensor) -> Tensor:
        """(M, width) compact features to (M, D) features in the text embeddings' space."""
        return self.adapter(feat)

    def forward(self, voxels: Voxels, text: Tensor) -> Tensor:
        """Return (M, classes) logits against (classes, D) unit embeddings."""
        first, relu, last = self.adapter
        assert isinstance(last, nn.Linear)
        affine = torch.column_stack([last.weight, last.bias])  # (D, adapter + 1)
        # Lifted features lie in its span, so their lengths can be taken there, and no (M, D) tensor is made.
        basis = torch.linalg.qr(affine.detach()).Q
        folded = torch.cat([text, basis.T]) @ affine
        out = functional.linear(relu(first(self.backbone(voxels))), folded[:, :-1], folded[:, -1])
        products, spanned = out.split([len(text), basis.shape[1]], dim=1)
        return products / (spanned.norm(dim=1, keepdim=True).clamp(min=1e-6) * self.temperature)
