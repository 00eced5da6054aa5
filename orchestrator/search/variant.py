"""One row of a comparison, or else the whole experiment: its settings, and the trials that they give."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any

from cachetools import LRUCache

from components.data.classes import class_names
from components.errors import BadInput
from components.parts import build
from orchestrator.experiment.load import located
from orchestrator.experiment.settings import MAX_TRIALS, Experiment, Search
from orchestrator.experiment.tree import AUTO, Node, merge
from orchestrator.graph.plain import digest
from orchestrator.graph.step import Step
from orchestrator.recipes.pipeline import Pipeline
from orchestrator.recipes.refit import held_out, hold_out_notices, on_fold, refitted
from orchestrator.recipes.sources import Sources
from orchestrator.search.space import Axis, Point, grid
from orchestrator.search.stand_ins import with_stand_ins, withheld
from orchestrator.search.trial import Trial
from orchestrator.search.values import one_trial, published_values, values_of

DEFAULT_TRIALS = 100


@dataclass
class Variant:
    name: str | None
    """None outside a comparison."""
    tree: Node
    whole: Experiment
    """The settings of the run that it is part of."""
    sources: Sources
    is_searched: bool
    """Whether the run searches, even if it has nothing to search in this variant."""
    axes: list[Axis] = field(default_factory=list)
    refusal: str | None = None
    """Why some combination of values is no valid experiment."""
    recent: LRUCache[str, Trial] = field(default_factory=lambda: LRUCache(256))

    @property
    def search(self) -> Search:
        return self.whole.search or Search()

    @property
    def is_adaptive(self) -> bool:
        return any(axis.distribution != "grid" for axis in self.axes)

    @property
    def budget(self) -> int:
        """The most trials that its search makes."""
        if not self.is_adaptive:
            return len(self.foreseen)
        return self.search.trials or (MAX_TRIALS if self.search.minutes else DEFAULT_TRIALS)

    @cached_property
    def experiment(self) -> Experiment:
        return one_trial(self.tree)

    @cached_property
    def pipeline(self) -> Pipeline:
        """That of its settings as they stand."""
        return self._pipeline(self.experiment)

    @cached_property
    def published(self) -> Point:
        """For each axis whose paper tuned it, the paper's value."""
        return published_values(self.experiment, self.axes)

    @cached_property
    def start(self) -> Point:
        """The paper's values. Where it has none, the experiment's own, or the nearest that the axis holds."""
        own = values_of(self.experiment, self.axes)
        return {
            axis.field: axis.nearest(own[axis.field]) if axis.values else own[axis.field] for axis in self.axes
        } | self.published

    @cached_property
    def foreseen(self) -> list[tuple[Point, Trial]]:
        """The trials of its search that no result decides."""
        if self.name is not None and not self.axes:
            return []
        return [(point, self.trial(point)) for point in ([self.start] if self.is_adaptive else grid(self.axes))]

    @cached_property
    def first_finals(self) -> list[Trial]:
        """What would be tested if its first trial won."""
        return self.finals(self.foreseen[0][0] if self.foreseen else {})

    @cached_property
    def examples(self) -> list[Trial]:
        """Trials that have, between them, every choice and every end of a range."""
        points = [{axis.field: value} for axis in self.axes for value in axis.values] if self.is_adaptive else []
        drawn = [self.trial(self.start | point) for point in points if self.is_valid(self.start | point)]
        return [*(trial for _, trial in self.foreseen), *drawn, *self.first_finals]

    @cached_property
    def observers(self) -> dict[str, Step]:
        """The steps that its `auto` axes take their ranges from."""
        fields = [axis.field for axis in self.axes if axis.distribution == AUTO]
        return {field: self.foreseen[0][1].pipeline.observers()[field] for field in fields}

    @property
    def steps(self) -> list[Step]:
        rungs = self.examples[0].pipeline.rungs().values() if self.axes and self.search.prune else ()
        asked = [step for trial in self.examples for step in trial.requests]
        return [*asked, *self.observers.values(), *rungs, *self.first_finals[0].pipeline.exhibits()]

    @property
    def space(self) -> dict[str, Any]:
        return {axis.field: axis.as_json for axis in self.axes}

    def observe(self, ranges: dict[str, list[float]]) -> None:
        self.axes = [
            replace(axis, distribution="uniform", values=ranges[axis.field]) if axis.field in self.observers else axis
            for axis in self.axes
        ]

    def is_valid(self, point: Point) -> bool:
        """Values that are each allowed may not be so together, as a batch that its groups do not divide."""
        try:
            self.trial(point)
        except BadInput as error:
            self.refusal = self.refusal or str(error)
            return False
        return True

    def trial(self, point: Point) -> Trial:
        """Return a trial of its search, which is made on the first of the seeds."""
        if (name := digest(point)) not in self.recent:
            self.recent[name] = self._trial(point)
        return self.recent[name]

    def _trial(self, point: Point) -> Trial:
        experiment = self._seeded(self._at(point), self.repeats[0])
        params = values_of(experiment, self.axes)
        if self.axes and self.search.stand_ins:
            with located(self.tree):
                used = class_names(self.pipeline.classes)
                kinds = vars(experiment.classes).items()
                real = replace(
                    experiment.classes, **{kind: () for kind, names in kinds if names and names[0] not in used}
                )
                experiment = with_stand_ins(experiment, withheld(self.search.stand_ins, real))
        pipeline = self._pipeline(experiment)
        if self.axes and pipeline.score is None:
            cause = "a search needs tune scenes. Set data.tune or data.hold_out, or search to null"
            raise self.tree.nearest("search").error("search", cause)
        return Trial(
            params,
            experiment,
            pipeline.with_notices(*hold_out_notices(pipeline, experiment, not pipeline.tunes_itself)),
            self.name,
        )

    def finals(self, point: Point) -> list[Trial]:
        """Return the runs that are scored on `test`: the point with the real classes, on every seed."""
        chosen, trials = self._at(point), []
        # A comparison that does not search tests each variant as it was trained.
        may_refit = self.is_searched or self.name is None
        for repeat in self.repeats:
            experiment = self._seeded(chosen, repeat)
            # One that tunes itself needs its tune scenes to the end.
            refit = may_refit and not (held_out(experiment) and self._pipeline(experiment).tunes_itself)
            experiment = refitted(experiment) if refit else experiment
            pipeline = self._pipeline(experiment)
            pipeline = pipeline.with_notices(*hold_out_notices(pipeline, experiment, refit))
            if self.is_searched and self.search.stand_ins:
                if own := pipeline.tunes_itself:
                    cause = "would be tuned on the novel classes' labels. With search.stand_ins, search it as an axis"
                    raise self.tree.nearest(own).error(own, cause)
                pipeline = replace(pipeline, score=None)
            seeds = {"seed": experiment.seed} | (
                {"support.seed": experiment.support.seed} if chosen.classes.few_shot else {}
            )
            params = (seeds if self.name is not None else {}) | values_of(chosen, self.axes)
            trials.append(Trial(params, experiment, pipeline, self.name, True, repeat))
        return trials

    @property
    def repeats(self) -> list[tuple[int | None, int | None]]:
        return list(product(self.whole.seeds or [None], self.whole.support_seeds or [None]))

    def _at(self, point: Point) -> Experiment:
        tree = self.tree
        for axis in self.axes:
            if axis.field in point:
                tree = merge(tree, axis.node(point[axis.field]).under(axis.field))
        # Thousands of trials then hold one copy of each section that they leave as it is.
        own = one_trial(tree)
        return replace(
            self.experiment, **{name: new for name, new in vars(own).items() if new != getattr(self.experiment, name)}
        )

    def _seeded(self, experiment: Experiment, repeat: tuple[int | None, int | None]) -> Experiment:
        seed = experiment.seed if repeat[0] is None else repeat[0]
        support_seed = next(value for value in (repeat[1], experiment.support.seed, seed) if value is not None)
        return replace(on_fold(experiment, seed), seed=seed, support=replace(experiment.support, seed=support_seed))

    def _pipeline(self, experiment: Experiment) -> Pipeline:
        finetune, factor = experiment.finetune, self.search.factor
        if self.axes and self.search.prune and not finetune.rungs:
            epochs = {max(round(finetune.epochs / factor**power), 1) for power in (1, 2)} - {finetune.epochs}
            experiment = replace(experiment, finetune=replace(finetune, rungs=tuple(sorted(epochs))))
        with located(self.tree):
            return build(experiment.recipe, experiment, self.sources)
