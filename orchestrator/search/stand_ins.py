"""Tuning with no label of a novel class: some base classes play the novel ones."""

from dataclasses import replace

from components.data.settings import Classes
from components.errors import suggest
from components.settings import BadSetting
from orchestrator.experiment.settings import Experiment, StandIns

NOVEL_LABELS = "Settings were tuned on the true labels of the novel classes in the tune scenes."
NOT_TUNED = "Nothing was searched: the settings were run as they were given."


def withheld(stand_ins: StandIns, classes: Classes) -> Classes:
    """Return the classes to tune on, given the real ones. A kind of class that these lack has no stand-in either."""
    spelled = {name.lower(): name for name in classes.base}
    taken: dict[str, str] = {}
    named = "distilled" if classes.distilled and not classes.zero_shot else "zero_shot"
    classes = replace(classes, zero_shot=classes.distilled + classes.zero_shot)
    for kind in ("few_shot", "zero_shot"):
        field, names = f"search.stand_ins.{kind}", getattr(stand_ins, kind)
        if getattr(classes, kind) and not names:
            raise BadSetting(field, f"name base classes to stand in for classes.{kind}")
        for name in names if getattr(classes, kind) else ():
            if name.lower() not in spelled:
                raise BadSetting(field, f"{name!r} is no base class. {suggest(name, classes.base)}")
            if spelled[name.lower()] in taken:
                raise BadSetting(field, f"{name!r} already stands in")
            taken[spelled[name.lower()]] = kind
    base = tuple(name for name in classes.base if name not in taken)
    if not base or not taken:
        raise BadSetting("search.stand_ins", "needs novel classes to stand in for, and a base class that is left")
    few_shot, zero_shot = (tuple(name for name in taken if taken[name] == kind) for kind in ("few_shot", "zero_shot"))
    return Classes(base=base, few_shot=few_shot, **{named: zero_shot})


def with_stand_ins(experiment: Experiment, classes: Classes) -> Experiment:
    if experiment.pretrain.checkpoint:
        raise BadSetting(
            "search.stand_ins", "the segmentor of pretrain.checkpoint has learnt the stand-ins as base classes"
        )
    # A support list has shots of the real classes only.
    return replace(experiment, classes=classes, support=replace(experiment.support, lists=False))


def protocol(stand_ins: StandIns | None) -> str:
    if stand_ins is None:
        return NOVEL_LABELS
    kinds = [f"{kind.replace('_', '-')}: {', '.join(names)}" for kind, names in vars(stand_ins).items() if names]
    return f"Settings were tuned with no label of a novel class. Base classes stood in for them ({'; '.join(kinds)})."
