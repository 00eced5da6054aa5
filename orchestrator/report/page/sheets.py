"""The 3D views. A sheet is one scene in several panels, which all share a camera."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from orchestrator.graph.context import Arrays
from orchestrator.report.page.classes import STAGES
from orchestrator.report.page.runs import Model

MOST_SCENES = 6
NAMED_MODELS = 2


@dataclass(frozen=True, eq=False)
class Cloud:
    coord: np.ndarray
    """(N, 3) float32. Any first few points are spread over the whole scene."""
    color: np.ndarray
    """(N, 3) uint8."""


@dataclass(eq=False)
class Panel:
    what: str
    cloud: Cloud
    label: np.ndarray | None
    """(N,) 0 for none, or else one more than the class's place in the report. Without it, the scan's colour shows."""
    truth: np.ndarray | None
    """The same, for telling mistakes."""
    models: list[str] = field(default_factory=list)
    title: str = ""


@dataclass(eq=False)
class Sheet:
    kind: str
    scene: str
    clouds: dict[bytes, Cloud] = field(default_factory=dict)
    panels: list[Panel] = field(default_factory=list)

    def add(self, model: Model, what: str, sample: Arrays, label: Any = None, truth: Any = None) -> None:
        """Models that show the very same thing share a panel."""
        cloud = self.clouds.setdefault(_identity(sample), Cloud(sample["coord"], sample["color"]))
        alike = (panel for panel in self.panels if (panel.what, panel.cloud) == (what, cloud))
        panel = next((panel for panel in alike if np.array_equal(panel.label, label)), None)  # type: ignore[arg-type]
        if panel is None:
            self.panels.append(panel := Panel(what, cloud, label, truth))
        panel.models.append(model.name)


class Sheets:
    def __init__(self, models: Sequence[Model], classes: Sequence[str], novel: Iterable[str]) -> None:
        self.models, self.places = models, {name: place for place, name in enumerate(classes, start=1)}
        self.novel = [self.places[name] for name in novel]

    def by_kind(self) -> list[list[Sheet]]:
        """Return the sheets of each kind, with the scene that has the most novel classes first."""
        kinds = [self._predictions(), self._pseudo_labels(), self._mixes()]
        ranked = [sorted(sheets.values(), key=self._variety, reverse=True)[:MOST_SCENES] for sheets in kinds if sheets]
        for sheets in ranked:
            for sheet in sheets:
                self._name_panels(sheet)
        return ranked

    def _predictions(self) -> dict[Any, Sheet]:
        sheets: dict[Any, Sheet] = {}
        for model in self.models:
            predicted = model.run.shards(model.first("test"), "samples")
            for scene, sample in self._samples(model, "show_scenes"):
                sheet, truth = self._begin(sheets, "prediction", model, scene, sample)
                if scene in predicted:
                    sheet.add(model, "prediction", sample, self._placed(model, predicted[scene]["prediction"]), truth)
        return sheets

    def _pseudo_labels(self) -> dict[Any, Sheet]:
        sheets: dict[Any, Sheet] = {}
        for model in self.models:
            for scene, sample in self._samples(model, "show_labels"):
                sheet, truth = self._begin(sheets, "pseudo-labels", model, scene, sample)
                for stage in filter(sample.__contains__, STAGES):
                    what = f"after {'the ' * (stage in ('vlm', 'probe'))}{STAGES[stage]}"
                    sheet.add(model, what, sample, self._placed(model, sample[stage]), truth)
        return sheets

    def _mixes(self) -> dict[Any, Sheet]:
        sheets: dict[Any, Sheet] = {}
        for model in self.models:
            for scene, sample in self._samples(model, "show_mix"):
                sheet = sheets.setdefault((scene, model.run.results["data"]), Sheet("mix", scene))
                sheet.add(model, "mixed", sample)
                sheet.add(model, "given labels", sample, self._placed(model, sample["given"]))
        return sheets

    def _begin(
        self, sheets: dict[Any, Sheet], kind: str, model: Model, scene: str, sample: Arrays
    ) -> tuple[Sheet, np.ndarray]:
        # By its points too: two datasets may each have a scene of this name.
        sheet = sheets.setdefault((scene, _identity(sample)), Sheet(kind, scene))
        truth = self._placed(model, sample["truth"])
        sheet.add(model, "colour", sample)
        sheet.add(model, "truth", sample, truth)
        return sheet, truth

    def _samples(self, model: Model, step: str) -> Iterator[tuple[str, Arrays]]:
        yield from model.run.shards(model.first(step), "samples").items()

    def _placed(self, model: Model, label: np.ndarray) -> np.ndarray:
        """Number a model's labels as the report does. The last entry is what -1 reads."""
        kind = np.uint8 if len(self.places) < 256 else np.uint16
        return np.array([*(self.places[name] for name in model.classes), 0], dtype=kind)[label]

    def _variety(self, sheet: Sheet) -> tuple[int, int]:
        label = next(panel.label for panel in sheet.panels if panel.label is not None)
        counts = np.bincount(label, minlength=len(self.places) + 1)[self.novel]
        return int(np.count_nonzero(counts)), int(counts.sum())

    def _name_panels(self, sheet: Sheet) -> None:
        kinds = [panel.what for panel in sheet.panels]
        if sheet.kind != "mix":
            sheet.panels.sort(key=lambda panel: kinds.index(panel.what))
        for panel in sheet.panels:
            names = ", ".join(panel.models[:NAMED_MODELS])
            if more := len(panel.models[NAMED_MODELS:]):
                names = "all" if len(panel.models) == len(self.models) else f"{names} and {more} more"
            of_the_scene = panel.what in ("colour", "truth") and kinds.count(panel.what) == 1
            panel.title = panel.what if of_the_scene or len(self.models) == 1 else f"{panel.what}: {names}"


def _identity(sample: Arrays) -> bytes:
    return hashlib.sha256(sample["coord"].tobytes() + sample["color"].tobytes()).digest()
