"""Decides which of a file's axes each variant searches."""

import math
from collections.abc import Sequence
from dataclasses import replace

from components.errors import BadInput
from orchestrator.experiment.presets import with_preset
from orchestrator.experiment.settings import MAX_TRIALS
from orchestrator.experiment.tree import AUTO, Node
from orchestrator.search.space import Axis
from orchestrator.search.values import typed
from orchestrator.search.variant import Variant

DECIDING = ("recipe", "vlm", "labels.probe", "labels.distil")


def assign_axes(variants: Sequence[Variant], axes: Sequence[Axis], changes: Node | None) -> list[str]:
    """Give each variant its axes, checked, and return notices about those that it has no use for."""
    for axis in axes:
        if axis.field == "preset":
            raise axis.error("a preset stands for many settings, so compare presets as `variants`")
    notices = []
    refused: dict[str, BadInput] = {}
    for variant in variants:
        own = changes.fields[variant.name] if changes and variant.name else None
        idle = []
        for axis in axes:
            if own and own.has(axis.field):
                notices.append(f"Not searched in {variant.name!r}, which sets it: {axis.field}.")
                continue
            try:
                checked, is_idle = typed(variant.tree, axis), _is_idle(variant, axis, axes)
                if not is_idle:
                    variant.axes.append(_observable(variant, checked))
            except BadInput as error:
                # It may be a setting of a part that only other variants choose.
                refused.setdefault(axis.field, error)
                is_idle = True
            idle += [axis.field] if is_idle else []
        if idle:
            which = "this run" if variant.name is None else repr(variant.name)
            notices.append(f"Not searched, because no step of {which} reads them: {', '.join(idle)}.")
    for field, refusal in refused.items():
        if not any(field in variant.space for variant in variants):
            raise refusal
    for variant in variants:
        _fit_budget(variant)
    return notices


def _is_idle(variant: Variant, axis: Axis, axes: Sequence[Axis]) -> bool:
    tree = with_preset(variant.tree, variant.experiment.preset)
    # Setting a field of a section that is null would switch the section back on.
    if not tree.has(axis.field) and tree.nearest(axis.field).value is None:
        return True
    # These decide which sections are used, so the other trials may have a use for what this one has not.
    if any(other.field in DECIDING or other.field.startswith("classes") for other in axes):
        return False
    return any(f"{axis.field}.".startswith(f"{unused}.") for unused in variant.pipeline.unused)


def _observable(variant: Variant, axis: Axis) -> Axis:
    if axis.distribution == AUTO and axis.field not in (known := variant.pipeline.observers()):
        can = f"Only these have one: {', '.join(known)}" if known else "With this recipe no setting has one"
        raise axis.error(f"auto needs a range that a step observes. {can}")
    return axis


def _fit_budget(variant: Variant) -> None:
    if not variant.axes or variant.is_adaptive:
        return
    if variant.search.trials or variant.search.minutes:
        # A grid that may not be finished is searched, so that the budget is not spent on one corner of it.
        variant.axes = [replace(axis, distribution="choice") for axis in variant.axes]
    elif (count := math.prod(axis.size for axis in variant.axes)) > MAX_TRIALS:
        cause = f"makes {count:,} trials, and the limit is {MAX_TRIALS:,}. Give search.trials a budget"
        raise variant.axes[0].nodes[0].error("search.space", cause)
