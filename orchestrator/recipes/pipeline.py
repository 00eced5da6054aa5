"""What a recipe returns."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from components.data.settings import Classes
from orchestrator.graph.step import Step


@dataclass(frozen=True)
class Pipeline:
    classes: Classes
    """The classes that it uses."""
    score: Step | None
    """Scores the model on `tune`, where there is such a split."""
    test: Step
    """Scores it on `test`."""
    tune_scenes: Step | None
    test_scenes: Step
    unused: tuple[str, ...]
    """The sections and fields of the experiment that none of its steps reads."""
    vlm: str | None
    """Which VLM teaches, and what it was trained on."""
    notices: tuple[str, ...] = ()
    """What a reader of its scores must know."""
    tunes_itself: str | None = None
    """The setting, if any, that one of its own steps chooses with the novel classes' labels in `tune`."""
    exhibits: Callable[[], tuple[Step, ...]] = tuple
    """Makes the steps that only the report needs."""
    rungs: Callable[[], dict[int, Step]] = dict
    """Makes, by epoch, the steps that score the unfinished segmentor on `tune`. Pruning judges by them."""
    observers: Callable[[], dict[str, Step]] = dict
    """Makes, for each setting that may be `auto`, a step whose summary has its useful range under `ranges`."""

    def with_notices(self, *notices: str) -> Pipeline:
        return replace(self, notices=(*self.notices, *notices))
