"""SemABC's second stage: teaching the generator on the seen classes."""

import torch
from torch import Tensor

from components.errors import Diverged
from components.training.loop import Losses, Task
from components.training.optimisers import Updater
from components.zeroshot.bank import draw
from components.zeroshot.generator import Generator
from components.zeroshot.generator_losses import alignment, consistency, contrast, discrepancy, feature_prototypes
from components.zeroshot.settings import GeneratorSettings

PROTOTYPE_ROWS = 1024
FREE_SIZE_RATIO, MOST_SIZE_RATIO = 3, 10
ADVICE = "Lower generator.optimiser.rate"


def generator_task(
    generator: Generator,
    feat: Tensor,
    label: Tensor,
    text: Tensor,
    num_seen: int,
    settings: GeneratorSettings,
    seed: int,
) -> Task:
    """`feat` is (R, d), `label` is (R,), and `text` is (C, D) with the seen classes first."""
    seen = label.unique().tolist()
    own = {value: feat[label == value] for value in seen}
    prototypes = {value: feature_prototypes(draw(rows, min(len(rows), PROTOTYPE_ROWS))) for value, rows in own.items()}
    longest = FREE_SIZE_RATIO * max(synthetic_size(generator, text), feat.norm(dim=1).mean().item())
    everything = torch.arange(len(label), device=label.device)

    def losses(step: int) -> Losses:
        value = seen[step % len(seen)]
        real = draw(own[value], settings.rows)
        others = draw(everything, 2 * settings.rows)
        (synthetic,) = generator(text[value, None], settings.rows, settings.masking)
        with torch.no_grad():
            unseen_means = generator(text[num_seen:], settings.rows).mean(dim=1)
        means = torch.cat([synthetic.mean(dim=0, keepdim=True), unseen_means])
        terms = {
            "mmd": discrepancy(real, synthetic),
            "contrast": contrast(synthetic, real, feat[others[label[others] != value]], settings.contrast_temperature),
            "alignment": alignment(prototypes[value], generator.mapper(text[value])),
            "consistency": consistency(means, torch.cat([text[value, None], text[num_seen:]])),
        }
        weights = {
            "mmd": 1,
            "contrast": settings.contrast,
            "alignment": settings.alignment,
            "consistency": settings.alpha,
        }
        # Zero, unless the features drift to where the discrepancy could no longer pull them back.
        leash = (synthetic.norm(dim=1).mean() / longest - 1).relu()
        return {"loss": torch.stack([weights[name] * term for name, term in terms.items()]).sum() + leash} | terms

    return Task(generator, [Updater(generator.parameters(), settings.optimiser)], losses, settings.steps, seed)


@torch.no_grad()
def synthetic_size(generator: Generator, text: Tensor) -> float:
    return generator(text, 128).norm(dim=2).mean().item()


def check_growth(before: float, after: float, feat: Tensor) -> None:
    """Three of the losses ignore scale, and the discrepancy cannot pull back features that have drifted far off."""
    real = feat.norm(dim=1).mean().item()
    if after > MOST_SIZE_RATIO * max(before, real):
        raise Diverged(f"synthetic features grew to a length of {after:.0f}, and real ones have {real:.1f}. {ADVICE}")
