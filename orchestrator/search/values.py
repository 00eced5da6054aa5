"""The values that an experiment has on the axes of a search."""

from dataclasses import fields, is_dataclass, replace
from functools import reduce
from typing import Any

from orchestrator.experiment.load import RUN_LEVEL, to_experiment
from orchestrator.experiment.settings import Experiment
from orchestrator.experiment.tree import AUTO, Node, merge
from orchestrator.graph.plain import plain, spelling
from orchestrator.search.space import Axis, Point


def one_trial(tree: Node) -> Experiment:
    """Return a tree's settings without those that make several trials of them."""
    several = set(RUN_LEVEL) - {"name", "resources", "mlflow"}
    return to_experiment(replace(tree, value={name: node for name, node in tree.fields.items() if name not in several}))


def values_of(experiment: Experiment, axes: list[Axis]) -> dict[str, Any]:
    """A setting of a part that is not chosen has no value."""

    def read(field: str) -> Any:
        section, *path = field.split(".")
        return reduce(lambda outer, name: (outer or {}).get(name), path, plain(getattr(experiment, section)))

    return {axis.field: read(axis.field) for axis in axes}


def published_values(experiment: Experiment, axes: list[Axis]) -> Point:
    found = {}
    for axis in axes:
        *path, last = axis.field.split(".")
        section: Any = experiment
        for name in path:
            section = getattr(section, name, None)
        for own in fields(section) if is_dataclass(section) else ():
            if spelling(own) == last and own.metadata.get("published"):
                found[axis.field] = own.default
    return found


def typed(tree: Node, axis: Axis) -> Axis:
    """Return an axis with its values, each checked and once only."""
    if axis.distribution == AUTO:
        return axis
    values = [values_of(one_trial(merge(tree, node.under(axis.field))), [axis])[axis.field] for node in axis.nodes]
    if axis.is_range and not all(type(value) in (int, float) for value in values):
        raise axis.error(f"this setting is no single number, so it takes grid or choice and not {axis.distribution}")
    firsts = [index for index, value in enumerate(values) if values.index(value) == index]
    return replace(axis, nodes=[axis.nodes[index] for index in firsts], values=[values[index] for index in firsts])
