"""An experiment with every setting spelled out, in a form that gives the same trials when it is run."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from orchestrator.experiment.presets import searched_defaults
from orchestrator.graph.plain import plain
from orchestrator.search.variant import Variant


def resolve(base: Variant, variants: Sequence[Variant]) -> dict[str, Any]:
    whole, space = base.whole, {field: values for variant in variants for field, values in variant.space.items()}
    # Spelled out, the rate that a preset gives one update rule would go to all that are searched.
    presets = {variant.experiment.preset for variant in (base, *variants)}
    left_open = [field for preset in presets for field in searched_defaults(preset, space)]
    settings = _spelled(base, left_open)
    if whole.search:
        settings["search"] = plain(replace(whole.search, space=None)) | {"space": space}
    if variants[0].name is not None:
        names = [variant.name for variant in variants]
        settings["variants"] = {variant.name: _changes(settings, variant, space, left_open) for variant in variants}
        settings |= {"support_seeds": list(whole.support_seeds), "seeds": list(whole.seeds)}
        settings["reference"] = whole.reference if whole.reference in names else None
    return settings


def _spelled(variant: Variant, left_open: Iterable[str]) -> dict[str, Any]:
    return _without(plain(variant.experiment), [field for field in left_open if not variant.tree.has(field)])


def _changes(
    base: dict[str, Any], variant: Variant, searched: Iterable[str], left_open: Iterable[str]
) -> dict[str, Any]:
    """A variant fixes each setting that it gives, so it gives none that it searches and all that it does not."""
    own = _spelled(variant, left_open)
    fixed = {field.partition(".")[0] for field in searched if field not in variant.space}
    changes = {
        name: value for name, value in own.items() if name in fixed or (value != base[name] and name != "search")
    }
    return _without(changes, variant.space)


def _without(settings: dict[str, Any], fields: Iterable[str]) -> dict[str, Any]:
    """Take the dotted fields out, in place."""
    for field in fields:
        *path, last = field.split(".")
        section = settings
        for name in path:
            section = section.get(name) or {}
        section.pop(last, None)
    return settings
