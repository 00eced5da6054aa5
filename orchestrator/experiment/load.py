"""Reads an experiment file and its overrides."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from components.data.settings import Classes, Dataset, FolderSettings
from components.errors import suggest
from components.settings import BadSetting
from orchestrator.experiment.convert import convert, fields_of
from orchestrator.experiment.folder_classes import with_folder_classes
from orchestrator.experiment.presets import Preset, with_preset
from orchestrator.experiment.settings import Experiment
from orchestrator.experiment.tree import SHORTHAND, Node, merge, read_file, read_overrides

# What belongs to a whole run, so that no trial can have its own.
RUN_LEVEL = ("name", "search", "variants", "support_seeds", "seeds", "only", "reference", "resources", "mlflow")


def read_tree(path: Path, arguments: Sequence[str]) -> tuple[Node, Node, dict[Path, str]]:
    """Return the file's settings with the overrides on top, the overrides alone, and the digest of each file."""
    files: dict[Path, str] = {}
    tree = read_file(path, files)
    overrides = read_overrides(arguments, tree.fields["variants"].fields if tree.has("variants") else ())
    named = merge(replace(tree, value=re.sub(r"[^\w .+-]|^\W", "_", path.stem)).under("name"), tree)
    return replace(merge(named, overrides), where=str(path)), overrides, files


def to_experiment(tree: Node) -> Experiment:
    """Return the checked settings, with each class spelled as its dataset spells it."""
    if tree.has("preset"):
        tree = with_preset(tree, convert(tree.fields["preset"], Preset, "preset"))
    rest = {name: node for name, node in tree.fields.items() if name != "classes"}
    experiment = convert(replace(tree, value=rest), Experiment)
    node, data = tree.fields.get("classes", replace(tree, value={})), experiment.data
    if not isinstance(data, FolderSettings):
        if experiment.support.examples:
            raise tree.nearest("support.examples").error("support.examples", "needs data.dataset: folder")
        return replace(experiment, classes=_classes(node, data))
    with located(tree):
        return with_folder_classes(experiment, convert(node, Classes, "classes"))


@contextmanager
def located(tree: Node) -> Iterator[None]:
    """Give a `BadSetting` the file and line of its field."""
    try:
        yield
    except BadSetting as error:
        raise tree.nearest(error.field).error(error.field, error.cause) from error


def _classes(node: Node, data: Dataset) -> Classes:
    lists = {kind: child for kind, child in node.section.items() if not child.for_default}
    benchmark = lists.pop(SHORTHAND, None)
    inherited = _benchmark(benchmark, data) if benchmark else None
    classes = convert(replace(node, value=lists) if benchmark else node, Classes, "classes", inherited)
    spelled = {name.lower(): name for name in data.classes}
    taken: dict[str, str] = {}
    for kind in fields_of(Classes):
        for place, name in _with_places(lists.get(kind, node), getattr(classes, kind)):
            if name.lower() not in spelled:
                raise place.error(
                    f"classes.{kind}", f"the dataset has no class {name!r}. {suggest(name, data.classes)}"
                )
            if (name := spelled[name.lower()]) in taken:
                raise place.error(f"classes.{kind}", f"{name!r} is already in classes.{taken[name]}")
            taken[name] = kind
    if not classes.base:
        raise node.error("classes.base", f"needs at least one of the dataset's classes: {', '.join(data.classes)}")
    return Classes(**{kind: tuple(name for name in taken if taken[name] == kind) for kind in fields_of(Classes)})


def _benchmark(node: Node, data: Dataset) -> Classes:
    name = str(node.value).lower()
    if name not in data.benchmarks:
        hint = suggest(name, data.benchmarks) if data.benchmarks else "List them under base, few_shot and zero_shot."
        raise node.error("classes", f"the dataset has no benchmark split {node.value!r}. {hint}")
    return data.benchmarks[name]


def _with_places(node: Node, names: Sequence[str]) -> Iterator[tuple[Node, str]]:
    return zip(node.value if isinstance(node.value, list) else [node] * len(names), names, strict=True)
