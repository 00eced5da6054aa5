"""The teacher of `preset: best`, which labels what has no label in the training scenes.

A point with no label is seldom of a base class, and how seldom is measured in each scene. Among the classes that are
left, the VLM chooses first. Then, in rounds, a probe learns from the labels so far and chooses again. With no VLM, the
first probe learns from the shots alone. Whatever the shots refute is one more class, which is never taught.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from components.data.scene import UNLABELLED
from components.data.support import Shot, by_class
from components.fewshot.probe import Probe, fit_probe
from components.fewshot.settings import Probing
from components.fewshot.sight import Sight, missing_shares
from components.fewshot.witnesses import Witnesses
from components.inference.traits import smoothed
from components.randomness import derive, stream
from components.transfer import sent
from components.zeroshot.bank import draw_rows

ROWS, CLASS_FLOOR, WITNESSES = 60_000, 200, 1500
TEMPERATURES = np.geomspace(0.003, 0.3, 13)
LEAST_ODDS = 1e-5
"""Of a base class against a novel one, however complete its labels are."""
POWER, NATURAL, VOTE = 2, 0.0, 1.0


class ProbeTeacher:
    @torch.no_grad()
    def __init__(
        self,
        sight_of: Callable[[int], Sight],
        scenes: Sequence[int],
        shots: Sequence[Shot],
        num_base: int,
        num_classes: int,
        settings: Probing,
        seed: int,
    ) -> None:
        """Learn from the `scenes`, among which are those of all shots. Only one is held at a time."""
        self.sight_of, self.scenes, self.shots = sight_of, scenes, shots
        self.num_base, self.refuted, self.settings, self.seed = num_base, num_classes, settings, seed
        self.probe: Probe | None = None
        self.witnesses: dict[int, Witnesses] = {}
        traits, cosines, label, self.sizes = self._rows(self._known)
        self.mean, self.spread = traits.mean(dim=0), traits.std(dim=0, correction=0).clamp(min=1e-3)
        self.base_rows = self._standard(traits[label < num_base])
        self.temperature = 1.0 if cosines is None else _temperature(cosines, label)
        if cosines is None:
            self.probe = fit_probe(self._standard(traits), label, num_classes + 1, derive(seed, "shots"))
        self._find_witnesses()
        for number in range(settings.rounds):
            traits, _, label, self.sizes = self._rows(self._labels)
            self.probe = fit_probe(self._standard(traits), label, num_classes + 1, derive(seed, number))
            self._find_witnesses()

    @torch.no_grad()
    def targets(self, index: int) -> Tensor:
        """Return a scene's (N,) labels: the given ones, its shots, the novel classes that are found, and else -1."""
        label = self._labels(index, self.sight_of(index))
        return label.masked_fill(label == self.refuted, UNLABELLED)

    def _known(self, index: int, sight: Sight, label: Tensor | None = None) -> Tensor:
        """Return the given labels, or `label`, with the scene's shots marked."""
        label = (sight.given if label is None else label).clone()
        for shot in self.shots:
            if shot.scene == index:
                label[sent(shot.rows, label.device, torch.int64)] = shot.label
        return label

    def _labels(self, index: int, sight: Sight) -> Tensor:
        claimed, unlabelled = self._claims(sight), sight.unlabelled
        belief = torch.ones_like(unlabelled)
        for label, witnesses in self.witnesses.items():
            if (rows := claimed == label).any():
                belief[rows] = witnesses.belief(self._standard(sight.traits[rows]))
        if self.witnesses:
            doubt = functional.one_hot(claimed + 1, self.refuted + 2) * (belief - 0.5)[:, None]
            doubt = smoothed(doubt, sight.level, min(2, self.settings.smoothing)).gather(1, claimed[:, None] + 1)[:, 0]
            claimed = claimed.masked_fill(doubt < 0, self.refuted)
            for shot in self.shots:
                if shot.scene == index:
                    claimed = claimed.masked_fill(claimed == shot.label, self.refuted)
        return self._known(index, sight, torch.where(sight.given == UNLABELLED, claimed[sight.voxel], sight.given))

    def _claims(self, sight: Sight) -> Tensor:
        """Return the (M,) novel class of each voxel's unlabelled points, before the shots check it, or -1."""
        if self.probe:
            chances = self.probe(self._standard(sight.traits)).softmax(dim=1)
        else:
            assert sight.cosines is not None
            chances = functional.pad((sight.cosines / self.temperature).softmax(dim=1), (0, 1))
        missing = (
            missing_shares(sight, chances, self.num_base) if self.settings.missing else chances.new_ones(self.num_base)
        )
        odds = missing**POWER + LEAST_ODDS
        if self.probe:
            novel = self.sizes[self.num_base : self.refuted]
            odds = odds * (self.sizes[: self.num_base] / novel.mean()).clamp(min=1) ** NATURAL
        chances = functional.normalize(chances * functional.pad(odds, (0, chances.shape[1] - len(odds)), value=1), p=1)
        votes = chances * sight.unlabelled[:, None]
        # Where labels have gaps, a labelled point speaks for the unlabelled ones beside it.
        (labelled,) = torch.where(sight.given != UNLABELLED)
        votes.index_put_(
            (sight.voxel[labelled], sight.given[labelled]), VOTE * missing[sight.given[labelled]], accumulate=True
        )
        best = smoothed(votes, sight.level, self.settings.smoothing).argmax(dim=1)
        return best.masked_fill((best < self.num_base) | (sight.unlabelled == 0), UNLABELLED)

    def _find_witnesses(self) -> None:
        for shots in by_class(self.shots) if self.settings.check else ():
            label, traits, genuine, has_surroundings = shots[0].label, [], [], False
            for shot in shots:
                sight = self.sight_of(shot.scene)
                marked = sight.count(sent(shot.rows, sight.voxel.device, torch.int64)) > 0
                has_surroundings |= len(shot.rows) < len(sight.voxel)
                rows = self._some(torch.where(marked | (self._claims(sight) == label))[0], WITNESSES // len(shots) + 1)
                traits.append(self._standard(sight.traits[rows]))
                genuine.append(marked[rows].float())
            if not has_surroundings:
                # Objects that were cut out show no mistake, so a claim must be more like them than like a base class.
                traits.append(self._some(self.base_rows, WITNESSES))
                genuine.append(self.mean.new_zeros(len(traits[-1])))
            self.witnesses[label] = Witnesses(torch.cat(traits), torch.cat(genuine))

    def _rows(self, labels_of: Callable[[int, Sight], Tensor]) -> tuple[Tensor, Tensor | None, Tensor, Tensor]:
        """Return the traits, cosines and labels of some labelled points of each scene, and all classes' sizes."""
        traits, cosines, labels, sizes = [], [], [], 0
        for index in self.scenes:
            label = labels_of(index, sight := self.sight_of(index))
            drawn = draw_rows(label.cpu().numpy(), ROWS // len(self.scenes), CLASS_FLOOR, stream(self.seed, index))
            points = sent(drawn, label.device, torch.int64)
            traits.append(sight.traits[sight.voxel[points]])
            cosines += [] if sight.cosines is None else [sight.cosines[sight.voxel[points]]]
            labels.append(label[points])
            sizes = sizes + torch.bincount(label + 1, minlength=self.refuted + 2)[1:].float()
        return torch.cat(traits), torch.cat(cosines) if cosines else None, torch.cat(labels), sizes

    def _some(self, rows: Tensor, most: int) -> Tensor:
        return rows[sent(stream(self.seed, "some").permutation(len(rows))[:most], rows.device, torch.int64)]

    def _standard(self, traits: Tensor) -> Tensor:
        return (traits - self.mean) / self.spread


def _temperature(cosines: Tensor, label: Tensor) -> float:
    """Return the temperature under which the VLM's (R, C) cosines make the known labels most likely."""
    return float(min(TEMPERATURES, key=lambda tried: functional.cross_entropy(cosines / tried, label).item()))
