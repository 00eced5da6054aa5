"""Features for classes that are known by name alone, from SemABC's generator."""

import torch
from torch import Tensor

from components.training.loop import train
from components.training.settings import Optimiser
from components.zeroshot.generator import Generator
from components.zeroshot.generator_training import generator_task
from components.zeroshot.settings import GeneratorSettings

SETTINGS = GeneratorSettings(steps=500, rows=64, noise=64, hidden=128, optimiser=Optimiser(rate=0.002))
ROWS = 2000


def imagined(feat: Tensor, label: Tensor, text: Tensor, num_known: int, seed: int) -> Tensor:
    """Return (C, ROWS, d) features for (C, D) embeddings, of which the first classes have (R, d) real ones."""
    torch.manual_seed(seed)
    generator = Generator(SETTINGS, text.shape[1], feat.shape[1])
    train(generator_task(generator, feat, label, text, num_known, SETTINGS, seed))
    with torch.no_grad():
        return generator(text, ROWS)
