"""From JSON that anyone may have written to typed settings. Imports no torch."""

import math
import pkgutil
from dataclasses import fields, is_dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from components.errors import BadInput
from components.ranges import within
from components.settings import BadSetting, Part, Range

LONGEST_LIST = 32_767


def decode(value: Any, hint: Any, trust_code: bool, path: str = "") -> Any:
    """Return the value of type `hint`, or raise `BadSetting`. Only with `trust_code` is a named module imported."""
    origin, arguments = get_origin(hint), get_args(hint)

    def below(item: Any, kind: Any, name: object) -> Any:
        return decode(item, kind, trust_code, f"{path}.{name}".lstrip("."))

    if hint is Any or (value is None and NoneType in arguments):
        return value
    if origin in (Union, UnionType):
        *others, last = (option for option in arguments if option is not NoneType)
        fitting = (option for option in others if _fits(value, option))
        return decode(value, next(fitting, last), trust_code, path)
    if not _fits(value, hint):
        raise BadSetting(path, f"cannot be {value!r:.60}")
    if origin is Annotated:
        return decode(value, arguments[0], trust_code, path)
    if origin in (tuple, list):
        if len(value) > LONGEST_LIST:
            raise BadSetting(path, f"has {len(value):,} entries, and may have {LONGEST_LIST:,}")
        kinds = arguments if origin is tuple and arguments[-1] is not ... else arguments[:1] * len(value)
        return tuple(below(item, kind, index) for index, (item, kind) in enumerate(zip(value, kinds, strict=True)))
    if origin is dict:
        return {name: below(item, arguments[1], name) for name, item in value.items()}
    if not (isinstance(hint, type) and is_dataclass(hint)):
        return value
    given = dict(value)
    section: Any = _chosen(given.pop(hint.chosen_by, ""), hint, trust_code, path) if issubclass(hint, Part) else hint
    hints = get_type_hints(section, include_extras=True)
    names = {field.name.removesuffix("_"): field.name for field in fields(section)}
    if unknown := [name for name in given if name not in names]:
        raise BadSetting(path, f"has the unknown field {unknown[0]!r}")
    return section(**{names[name]: below(item, hints[names[name]], name) for name, item in given.items()})


def _fits(value: Any, hint: Any) -> bool:
    """Whether the value is of the right kind at its top level."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        limits = [limit for limit in arguments[1:] if isinstance(limit, Range)]
        return _fits(value, arguments[0]) and all(within(limit, value) for limit in limits)
    if origin is Literal:
        return value in arguments
    if hint is float:
        return type(value) in (int, float) and math.isfinite(value)
    expected = list if origin in (tuple, list) else dict if origin is dict or is_dataclass(hint) else hint
    return type(value) is expected


def _chosen(name: str, family: type[Part], trust_code: bool, path: str) -> type[Part]:
    if ":" not in name:
        own = {part.kind: part for part in family.__subclasses__() if part.__module__.startswith("components.")}
        if name not in own:
            raise BadSetting(path, f"this version of anyshot3d has no {name!r}")
        return own[name]
    if not trust_code:
        raise BadInput(
            f"the model's {path} is {name!r}, which is not part of anyshot3d. Loading it imports and runs that code. "
            "If you trust it, add --trust-code (in Python, trust_code=True)"
        )
    try:
        chosen = pkgutil.resolve_name(name)
        pkgutil.resolve_name(chosen.code)
    except Exception as error:  # importing a user's module can raise anything
        raise BadInput(f"the model's {path} is {name!r}, which cannot be imported: {error}") from error
    if not (isinstance(chosen, type) and issubclass(chosen, family)):
        raise BadSetting(path, f"{name!r} is not a {family.__name__}")
    return chosen
