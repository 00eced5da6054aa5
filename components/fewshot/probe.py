"""A small classifier of a voxel's traits, which is quick to train."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from components.training.loop import Losses, Task, train
from components.training.optimisers import Updater
from components.training.settings import Optimiser

HIDDEN, STEPS, CLASS_ROWS = 64, 300, 32
OPTIMISER = Optimiser(method="adamw", rate=0.01, schedule="poly", weight_decay=0.05)


class Probe(nn.Module):
    absent: Tensor
    """(C,) bool: the classes that it had no row of, and never predicts."""

    def __init__(self, width: int, absent: Tensor) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(width, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, len(absent)))
        self.register_buffer("absent", absent)

    def forward(self, traits: Tensor) -> Tensor:
        """(M, T) standardised traits to (M, C) logits."""
        return self.layers(traits).masked_fill(self.absent, -torch.inf)


@torch.enable_grad()
def fit_probe(traits: Tensor, label: Tensor, num_classes: int, seed: int) -> Probe:
    """Train on (R, T) traits and (R,) labels, with as many rows of each class in every step."""
    counts, order = torch.bincount(label, minlength=num_classes), label.argsort(stable=True)
    (present,) = torch.where(counts > 0)
    starts, sizes = (counts.cumsum(0) - counts)[present, None], counts[present, None]
    torch.manual_seed(seed)
    probe = Probe(traits.shape[1], counts == 0).to(traits.device)

    def losses(_: int) -> Losses:
        rows = order[starts + torch.randint(len(label), (len(present), CLASS_ROWS), device=label.device) % sizes]
        return {"loss": functional.cross_entropy(probe(traits[rows.flatten()]), label[rows.flatten()])}

    train(Task(probe, [Updater(probe.parameters(), OPTIMISER)], losses, STEPS, seed))
    return probe.eval()
