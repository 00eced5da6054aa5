"""Adds classes to an exported model. Its own weights stay as they are, and each new class gets a small detector."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from components.data.examples import Example
from components.data.formats.settings import Options
from components.data.scene import UNLABELLED
from components.data.settings import OTHER
from components.errors import BadInput
from components.inference.exported import Exported
from components.inference.folder import Contents
from components.inference.registered import Detectors
from components.randomness import derive, stream
from components.registration.fitting import Rows, bar_for, fit
from components.registration.names import imagined
from components.registration.views import Marked, View, draw_view
from components.training.weights import Arrays, to_arrays
from components.zeroshot.bank import draw

VIEWS, FEWEST_VIEWS = 60, 2
"""Of each class, and of each of its examples."""
VIEW_ROWS = 500
KEPT_ROWS = 1000
"""What a new class adds to the bank, so that later ones leave it alone."""
SURELY_NOT = -3
"""A logit."""
MOST_TAKEN, TAKEN_BY_NAME = 0.04, 0.01
"""The share of an average earlier class's rows in the bank that a new class may take, and that one by name does."""


@dataclass(frozen=True)
class Added:
    """What `register` found out about one new class."""

    name: str
    recalls: list[float | None]
    """For each example, the percentage of its voxels that the other examples find. None where it is the only one."""
    cut_outs: list[bool]
    takes: dict[str, float]
    """By earlier class, the percentage of its rows in the bank that would go to this one, before smoothing."""


def check_names(known: Sequence[str], new: Sequence[str]) -> None:
    if not new:
        raise BadInput('name a class to add, with --example "NAME=FILE" or --name NAME')
    for index, name in enumerate(new):
        if not name or name != name.strip() or not name.isprintable():
            raise BadInput(f"{name!r} cannot name a class")
        if name.casefold() in map(str.casefold, known):
            raise BadInput(f"the model has the class {name!r} already. To teach it anew, run the experiment again")
        if name.casefold() in map(str.casefold, new[:index]):
            raise BadInput(f"the class {name!r} is given twice. Give it examples under one spelling, or its name alone")


def register(
    exported: Exported,
    examples: Mapping[str, Sequence[Example]],
    names: Sequence[str],
    embed: Callable[[Sequence[str]], np.ndarray],
    options: Options,
    seed: int = 0,
) -> Contents:
    """Return the model with the classes of `examples` and then those of `names`. `embed` gives (C, D) for names."""
    check_names(exported.card.classes, [*examples, *names])
    if bare := [name for name, own in examples.items() if not own]:
        raise BadInput(f"the class {bare[0]!r} has no example")
    marked = {name: [Marked.of(example, exported.card, options) for example in own] for name, own in examples.items()}
    growing = _Growing(exported, seed)
    text = torch.from_numpy(embed([*exported.card.classes, *examples, *names])) if names else None
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        for name, own in marked.items():
            growing.add_from_examples(name, own)
        if text is not None:
            growing.add_from_names(names, text)
    return growing.contents()


class _Growing:
    """A model to which one class after another is added. The detectors train on the CPU."""

    def __init__(self, exported: Exported, seed: int) -> None:
        self.exported, self.seed, self.classes = exported, seed, list(exported.card.classes)
        if "bank" not in exported.contents.parts:
            raise BadInput("this model has no bank, which `register` needs. Export it again")
        self.bank = exported.contents.parts["bank"]
        self.traits, self.label = _known_rows(exported)
        self.detectors = [exported.contents.parts[name] for name in ("registered",) if name in exported.contents.parts]
        self.kept: list[tuple[Tensor, Tensor]] = []
        self.added: list[Added] = []

    def add_from_examples(self, name: str, examples: Sequence[Marked]) -> None:
        model, inside, outside, first_views = self.exported.model.segmentor, [], [], []
        # The detector that is kept, and then one without each example.
        folds, seed = 1 + len(examples) if len(examples) > 1 else 1, derive(self.seed, name)
        torch.manual_seed(seed)
        for number, example in enumerate(examples):
            count = max(FEWEST_VIEWS, VIEWS // len(examples))
            for turn in range(count):
                view = draw_view(model, example, self.bank, stream(self.seed, name, number, turn))
                inside.append(Rows.of(draw(view.traits[view.inside], VIEW_ROWS).cpu(), folds, 1 + number))
                if view.outside.any():
                    outside.append(Rows.of(draw(view.traits[view.outside], VIEW_ROWS).cpu(), folds, 1 + number))
                if turn < FEWEST_VIEWS:
                    first_views.append(view)
        rows, unmarked = Rows.joined(inside), [Rows.joined(outside)] if outside else []
        detectors = fit(rows, [Rows.of(self.traits, folds), *unmarked], seed)
        if OTHER in self.classes:
            # The class's own points in the training scans were `other`, and must not speak against it.
            counted = self._named[:, None] | (detectors(self.traits) < SURELY_NOT)
            detectors = fit(rows, [Rows(self.traits, counted), *unmarked], seed)
        detectors.bias.sub_(self._bar(detectors, MOST_TAKEN).clamp(min=0)[:, None, None])
        self._add(name, detectors, examples, first_views if folds > 1 else [])
        kept = draw(rows.traits, KEPT_ROWS), torch.full((KEPT_ROWS,), len(self.classes) - 1)
        self.traits, self.label = torch.cat([self.traits, kept[0]]), torch.cat([self.label, kept[1]])
        self.kept.append(kept)

    def add_from_names(self, names: Sequence[str], text: Tensor) -> None:
        """The generator imagines the backbone's last features alone, so the detector reads no other trait."""
        feat, known = self.traits[:, : self.exported.model.segmentor.width], len(self.classes)
        made = imagined(feat, self.label, text, known, derive(self.seed, "names"))
        for index, name in enumerate(names, start=known):
            # Imagined rows of the other classes too, so that looking imagined is no sign of this one.
            others = made[torch.arange(len(made)) != index].flatten(0, 1)
            detector = fit(Rows.of(made[index]), [Rows.of(feat), Rows.of(others)], derive(self.seed, name))
            unread = self.traits.shape[1] - feat.shape[1]
            detector.hidden_weight.data = functional.pad(detector.hidden_weight, (0, 0, 0, unread))
            detector.bias.sub_(self._bar(detector, TAKEN_BY_NAME))
            self._add(name, detector, [], [])

    @property
    def _named(self) -> Tensor:
        return torch.tensor([name != OTHER for name in self.classes])[self.label]

    def _bar(self, detectors: Detectors, share: float) -> Tensor:
        """`other` is not protected, since the new class's points have been part of it."""
        rows = self._named if self._named.any() else ~self._named
        return bar_for(detectors, self.traits[rows], self.label[rows], share)

    def _add(self, name: str, detectors: Detectors, examples: Sequence[Marked], views: Sequence[View]) -> None:
        taken = (detectors(self.traits)[:, 0] > 0).double()
        takes = {self.classes[own]: 100 * taken[self.label == own].mean().item() for own in self.label.unique()}
        self.detectors.append({part: array[:1] for part, array in to_arrays(detectors.state_dict()).items()})
        detectors.to(self.exported.model.segmentor.device)
        found: list[list[Tensor]] = [[] for _ in examples]
        for index, view in enumerate(views):
            number = index // FEWEST_VIEWS
            found[number].append(detectors.chances(view.traits, view.level)[view.inside, 1 + number] > 0.5)
        recalls = [100 * torch.cat(own).double().mean().item() if own else None for own in found]
        self.added.append(Added(name, recalls, [bool(example.mask.all()) for example in examples], takes))
        self.classes.append(name)

    def contents(self) -> Contents:
        record, bank = self.exported.contents.record, dict(self.bank)
        for traits, label in self.kept:
            bank |= _joined([bank, {"traits": traits.half().numpy(), "label": label.short().numpy()}])
        provenance = record.get("provenance", {})
        record = record | {
            "classes": self.classes,
            "kinds": [*record["kinds"], *("examples" if added.recalls else "name" for added in self.added)],
            "provenance": provenance | {"registered": [*provenance.get("registered", ()), *map(asdict, self.added)]},
        }
        return Contents(record, self.exported.contents.parts | {"bank": bank, "registered": _joined(self.detectors)})


def _joined(parts: Sequence[Arrays]) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[-1]}


@torch.no_grad()
def _known_rows(exported: Exported) -> tuple[Tensor, Tensor]:
    """Return the bank's (R, T) traits and (R,) classes. An unlabelled row counts if it is taken for a novel class."""
    bank, model = exported.contents.parts["bank"], exported.model
    traits, label = torch.tensor(bank["traits"]).float(), torch.tensor(bank["label"]).long()
    guess = model.own_scores(traits.to(model.segmentor.device)).argmax(dim=1).cpu()
    label = torch.where((label == UNLABELLED) & (guess >= exported.card.kinds.count("base")), guess, label)
    return traits[label != UNLABELLED], label[label != UNLABELLED]
