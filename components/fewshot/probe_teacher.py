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
from components.fewshot.sight import Sight
from components.fewshot.votes import votes
from components.fewshot.witnesses import Witnesses
from components.inference.traits import smoothed
from components.randomness import derive, stream
from components.transfer import sent
from components.zeroshot.bank import draw_rows

ROWS, CLASS_FLOOR, WITNESSES = 60_000, 200, 1500
TEMPERATURES = np.geomspace(0.003, 0.3, 13)
CHECK_SMOOTHING = 2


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
        traits, cosines, label, self.sizes = self._rows(self._known)
        self.mean, self.spread = traits.mean(dim=0), traits.std(dim=0, correction=0).clamp(min=1e-3)
        self.base_rows = self._some(self._standard(traits[label < num_base]), WITNESSES)
        self.witnesses = self._witnesses_by_name() if settings.check else {}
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
        claimed = self._claims(sight)
        if self.witnesses:
            claimed = claimed.masked_fill(self._is_doubted(sight, claimed), self.refuted)
            for shot in self.shots:
                if shot.scene == index and not sight.is_example:
                    claimed = claimed.masked_fill(claimed == shot.label, self.refuted)
        return self._known(index, sight, torch.where(sight.given == UNLABELLED, claimed[sight.voxel], sight.given))

    def _claims(self, sight: Sight) -> Tensor:
        """Return the (M,) novel class of each voxel's unlabelled points, before the shots check it, or -1."""
        if self.probe:
            chances = self.probe(self._standard(sight.traits)).softmax(dim=1)
        else:
            assert sight.cosines is not None
            chances = functional.pad((sight.cosines / self.temperature).softmax(dim=1), (0, 1))
        base, novel = self.sizes[: self.num_base], self.sizes[self.num_base : self.refuted]
        # A probe has seen as much of each class, where a VLM knows that walls are larger than boards.
        odds = (base / novel.mean().clamp(min=1)).clamp(min=1) if self.probe else torch.ones_like(base)
        best = votes(sight, chances, odds, self.settings).argmax(dim=1)
        return best.masked_fill((best < self.num_base) | (sight.unlabelled == 0), UNLABELLED)

    def _is_doubted(self, sight: Sight, claimed: Tensor) -> Tensor:
        """Return an (M,) mask of the claims that the witnesses do not believe, nor those of their class nearby."""
        leaning = sight.traits.new_zeros(len(claimed), len(self.witnesses))
        for column, (label, witnesses) in enumerate(self.witnesses.items()):
            if (rows := claimed == label).any():
                leaning[rows, column] = witnesses.belief(self._standard(sight.traits[rows])) - 0.5
        is_own = claimed[:, None] == claimed.new_tensor(list(self.witnesses))
        return (is_own & (smoothed(leaning, sight.level, min(CHECK_SMOOTHING, self.settings.smoothing)) < 0)).any(dim=1)

    def _find_witnesses(self) -> None:
        if not self.settings.check:
            return
        for shots in by_class(self.shots):
            traits, genuine, is_checked = [], [], False
            for shot in shots:
                sight = self.sight_of(shot.scene)
                judged = marked = sight.count(sent(shot.rows, sight.voxel.device, torch.int64)) > 0
                if not sight.is_example:
                    judged, is_checked = marked | (self._claims(sight) == shot.label), True
                rows = self._some(torch.where(judged)[0], WITNESSES // len(shots) + 1)
                traits.append(self._standard(sight.traits[rows]))
                genuine.append(marked[rows].float())
            found = Witnesses(torch.cat(traits), torch.cat(genuine))
            self.witnesses[shots[0].label] = found if is_checked else found.against(self.base_rows)

    def _witnesses_by_name(self) -> dict[int, Witnesses]:
        """A class with no shot has for its witnesses what the VLM names so, with no thought of missing labels."""
        named = sorted(set(range(self.num_base, self.refuted)) - {shot.label for shot in self.shots})
        found: dict[int, list[Tensor]] = {label: [] for label in named}
        for sight in map(self.sight_of, self.scenes if named else ()):
            assert sight.cosines is not None
            # Smoothed, or a few stray voxels would vouch for the whole of another object.
            best = smoothed(sight.cosines, sight.level, self.settings.smoothing).argmax(dim=1)
            best = best.masked_fill(sight.unlabelled == 0, UNLABELLED)
            for label, traits in found.items():
                traits.append(self._some(sight.traits[best == label], WITNESSES // 4))
        rows = {label: self._some(self._standard(torch.cat(traits)), WITNESSES) for label, traits in found.items()}
        return {label: Witnesses(own, own.new_ones(len(own))).against(self.base_rows) for label, own in rows.items()}

    def _rows(self, labels_of: Callable[[int, Sight], Tensor]) -> tuple[Tensor, Tensor | None, Tensor, Tensor]:
        """Return the traits, cosines and labels of some labelled points of each scene, and all classes' sizes."""
        traits, cosines, labels, sizes = [], [], [], []
        for index in self.scenes:
            label = labels_of(index, sight := self.sight_of(index))
            drawn = draw_rows(label.cpu().numpy(), ROWS // len(self.scenes), CLASS_FLOOR, stream(self.seed, index))
            points = sent(drawn, label.device, torch.int64)
            traits.append(sight.traits[sight.voxel[points]])
            cosines += [] if sight.cosines is None else [sight.cosines[sight.voxel[points]]]
            labels.append(label[points])
            sizes.append(torch.bincount(label + 1, minlength=self.refuted + 2)[1:].float())
        return (
            torch.cat(traits),
            torch.cat(cosines) if cosines else None,
            torch.cat(labels),
            torch.stack(sizes).sum(dim=0),
        )

    def _some(self, rows: Tensor, most: int) -> Tensor:
        return rows[sent(stream(self.seed, "some").permutation(len(rows))[:most], rows.device, torch.int64)]

    def _standard(self, traits: Tensor) -> Tensor:
        return (traits - self.mean) / self.spread


def _temperature(cosines: Tensor, label: Tensor) -> float:
    """Return the temperature under which the VLM's (R, C) cosines make the known labels most likely."""
    return float(min(TEMPERATURES, key=lambda tried: functional.cross_entropy(cosines / tried, label).item()))
