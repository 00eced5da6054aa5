"""The classes of an experiment on a folder, which its map of labels and its examples imply."""

from dataclasses import replace

from components.data.settings import IGNORE, OTHER, Classes
from components.errors import suggest
from components.settings import BadSetting
from orchestrator.experiment.settings import Experiment


def with_folder_classes(experiment: Experiment, given: Classes) -> Experiment:
    """Return the experiment with all its classes listed, each in one spelling.

    A class with examples is few-shot. Unless `base` is given, it is every other mapped class. `other` is always base.
    """
    mapped, spelled = experiment.data.classes, {name.lower(): name for name in experiment.data.classes}
    examples = tuple((spelled.setdefault(name.lower(), name), files) for name, files in experiment.support.examples)
    shown = [name for name, _ in examples]
    for name, files in examples:
        if not files or shown.count(name) > 1:
            raise BadSetting("support.examples", f"{name!r} needs one list, of at least one file")
    kinds: dict[str, str] = {}
    for kind, names in vars(given).items():
        for name in names:
            # With no map at all, the error that lists the scans' values is of more use.
            if mapped and kind in ("base", "few_shot") and name.lower() not in spelled:
                sources = "data.labels" if kind == "base" else "data.labels or support.examples"
                raise BadSetting(f"classes.{kind}", f"{name!r} is not in {sources}. {suggest(name, spelled.values())}")
            if (name := spelled.setdefault(name.lower(), name)) in kinds:
                raise BadSetting(f"classes.{kind}", f"{name!r} is already in classes.{kinds[name]}")
            kinds[name] = kind
    for name in shown:
        if kinds.setdefault(name, "few_shot") != "few_shot":
            raise BadSetting("support.examples", f"{name!r} is in classes.{kinds[name]}, so it takes no examples")
    for name, kind in kinds.items():
        if name.lower() in (OTHER, IGNORE) and kind != "base":
            raise BadSetting("support.examples" if name in shown else f"classes.{kind}", f"{name!r} cannot be novel")
    # `other` comes last, so that the user's own classes keep their numbers with or without it.
    for name in sorted(mapped, key=OTHER.__eq__):
        if name == OTHER or not given.base:
            kinds.setdefault(name, "base")
    classes = Classes(**{kind: tuple(name for name in kinds if kinds[name] == kind) for kind in vars(given)})
    if mapped and not classes.base:
        raise BadSetting("classes.base", f"needs at least one class of data.labels, or `{OTHER}`")
    return replace(experiment, classes=classes, support=replace(experiment.support, examples=examples))
