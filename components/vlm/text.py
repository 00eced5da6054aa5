"""Class embeddings from a text encoder."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from components.checkpoints.read import load_strictly, read_tensors
from components.errors import BadInput
from components.files import local_folder
from components.refusals import refusing
from components.vlm.hub import model_files, model_folder, weight_files

NOT_TEXT = ("vision_model.", "visual_projection.", "logit_scale", "text_model.embeddings.position_ids")


class TextEncoder(nn.Module):
    """CLIP gives its projected end token. Any other model gives the mean of its tokens."""

    def __init__(self, model: Path | str) -> None:
        super().__init__()
        found = model_folder(model)
        with local_folder(found, model_files(found)) as folder:
            self._load(folder, model)

    def _load(self, folder: Path, model: Path | str) -> None:
        from transformers import AutoConfig, AutoTokenizer

        with refusing(f"{model} cannot be loaded as a text encoder"):
            config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
            self.is_clip = config.model_type == "clip"
            self.tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            # With no files, transformers makes a tokenizer that reads every word as unknown.
            if len(self.tokenizer) <= len(self.tokenizer.all_special_tokens):
                raise BadInput(f"{model} lacks the files of its tokenizer")
            self.model = _text_tower(folder, config) if self.is_clip else _encoder(folder)
            self.embed(["wall"], "{name}")  # a model that needs more than text loads all the same

    @torch.no_grad()
    def embed(self, names: Sequence[str], prompt: str, bare: Collection[str] = ()) -> np.ndarray:
        """Return (classes, D) unit vectors. Names go in one by one, so that none depends on the others' padding."""
        vectors = []
        for name in names:
            text = name if name.lower() in bare else prompt.replace("{name}", name)
            out = self.model(**self.tokenizer(text, truncation=True, return_tensors="pt").to(self.model.device))
            vectors.append(out.text_embeds[0] if self.is_clip else out.last_hidden_state[0].mean(dim=0))
        return functional.normalize(torch.stack(vectors)).cpu().numpy()


def _encoder(folder: Path) -> Any:
    """transformers draws at random the tensors that a file lacks, and only warns. The pooler is not used."""
    from transformers import AutoModel

    encoder, found = AutoModel.from_pretrained(
        folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True, ignore_mismatched_sizes=True
    )
    drawn = [*found["missing_keys"], *(name for name, *_ in found["mismatched_keys"])]
    if drawn := [name for name in drawn if not name.startswith("pooler.")]:
        raise ValueError(f"{len(drawn)} tensors of config.json are missing or misshapen, such as {min(drawn)}")
    return encoder


def _text_tower(folder: Path, config: Any) -> Any:
    from transformers import CLIPTextModelWithProjection

    # The tower's own copy of this width is not always filled in.
    config.text_config.projection_dim = config.projection_dim
    tower = CLIPTextModelWithProjection(config.text_config)
    tensors = {name: tensor for path in weight_files(folder) for name, tensor in read_tensors(path).items()}
    load_strictly(tower, tensors, folder, ignore=NOT_TEXT)
    return tower.eval()
