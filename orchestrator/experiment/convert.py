"""From a tree of text to typed settings."""

import pkgutil
from contextlib import suppress
from dataclasses import MISSING, Field, fields, is_dataclass, replace
from functools import cache
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from components.errors import BadInput, suggest
from components.ranges import within
from components.settings import BadSetting, Part, Range
from orchestrator.experiment.tree import SHORTHAND, Node
from orchestrator.graph.plain import choice_name, spelling
from orchestrator.store.remote_path import SCHEME, remote_path

EXPECTED = {int: "a whole number", float: "a finite number", bool: "true or false", str: "text"}


def convert(node: Node, hint: Any, path: str = "", default: Any = None) -> Any:
    """Return the value of type `hint`. What a section leaves out comes from `default`."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        value = convert(node, arguments[0], path, default)
        for limits in arguments[1:]:
            if isinstance(limits, Range) and not within(limits, value):
                raise node.error(path, f"must be {describe(limits)}, got {node.value}")
        return value
    if origin is Union:
        return _one_of(node, arguments, path, default)
    if origin in (tuple, list):
        # Settings are frozen, so a list becomes a tuple too.
        return _items(node, arguments if origin is tuple else (*arguments, ...), path)
    if origin is Literal:
        return _named(node, {str(option): option for option in arguments}, path)
    if hint is Node:
        return node
    if is_dataclass(hint) and isinstance(hint, type):
        if node.value is None:
            raise node.error(path, "cannot be switched off. Leave it out to keep it as it is")
        return _part(node, hint, path, default) if issubclass(hint, Part) else _section(node, hint, path, default)
    if hint is Path:
        return _path(node, path)
    return _scalar(node, hint, path)


def describe(limits: Range) -> str:
    return " and ".join(f"{name.replace('_', ' ')} {end:,}" for name, end in vars(limits).items() if end is not None)


@cache
def fields_of(section: type) -> dict[str, tuple[Field, Any]]:
    """Return each field and its type, by its name in YAML."""
    hints = get_type_hints(section, include_extras=True)
    return {spelling(field): (field, hints[field.name]) for field in fields(section)}


def choices(family: type[Part]) -> dict[str, type[Part]]:
    """Return the built-in parts of a family, by name."""
    return {part.kind: part for part in family.__subclasses__() if part.kind == choice_name(part)}


def _text(node: Node, expected: str, path: str) -> str:
    if not isinstance(node.value, str):
        # An empty value on top of an earlier one leaves that as a section's choice.
        is_empty = not node.value or node.fields.keys() == {SHORTHAND}
        found = "nothing" if is_empty else "a list" if isinstance(node.value, list) else "a section"
        raise node.error(path, f"expected {expected}, got {found}")
    return node.value.strip()


@cache
def _adapter(hint: Any) -> TypeAdapter:
    return TypeAdapter(hint, config=ConfigDict(allow_inf_nan=False))


def _scalar(node: Node, hint: Any, path: str) -> Any:
    expected = EXPECTED.get(hint, str(hint))
    text = _text(node, expected, path)
    with suppress(ValidationError):
        return _adapter(hint).validate_python(text)
    if hint is int:
        with suppress(ValidationError):  # such as 1e4
            return _adapter(int).validate_python(_adapter(float).validate_python(text))
    raise node.error(path, f"expected {expected}, got {text!r}")


def _path(node: Node, path: str) -> Path:
    text = _text(node, "a path", path)
    try:
        return remote_path(text) if "://" in text else node.path(path, node.folder).resolve()
    except ValueError as error:
        raise node.error(path, str(error)) from error


def _named(node: Node, options: dict[str, Any], path: str) -> Any:
    text = _text(node, "a name", path)
    for name, option in options.items():
        if name.lower() == text.lower():
            return option
    raise node.error(path, f"unknown name {text!r}. {suggest(text, options)}")


def _one_of(node: Node, options: tuple[Any, ...], path: str, default: Any) -> Any:
    is_section = any(is_dataclass(option) and option is not Node for option in options)
    if NoneType in options and (node.value is None or (node.value == {} and not is_section)):
        return None
    if NoneType in options and is_section and str(node.value).lower() in ("none", "off", "false", "no"):
        raise node.error(path, f"to switch it off write null, not {node.value}")
    if Path in options and str in options:
        text, place = _text(node, "a name or a path", path), convert(node, Path, path)
        return place if text.startswith((".", "/", "~", SCHEME)) or place.exists() else text
    *others, last = (option for option in options if option is not NoneType)
    for option in others:
        with suppress(BadInput):
            return convert(node, option, path, default)
    return convert(node, last, path, default)


def _items(node: Node, hints: tuple[Any, ...], path: str) -> tuple:
    if node.fields and get_origin(hints[0]) is tuple and len(get_args(hints[0])) == 2:
        # Pairs may be written as a map, from which `null` takes an entry that was inherited.
        given = [(name, child) for name, child in node.fields.items() if child.value is not None]
        node = replace(node, value=[replace(child, value=[replace(child, value=name), child]) for name, child in given])
    if node.fields:
        raise node.error(path, "expected a list, got a section")
    items = node.value if isinstance(node.value, list) else [] if node.value in (None, {}) else [node]
    if hints[-1] is Ellipsis:
        hints = hints[:1] * len(items)
    if len(items) != len(hints):
        raise node.error(path, f"expected {len(hints)} values, got {len(items)}")
    return tuple(convert(item, hint, path) for item, hint in zip(items, hints, strict=True))


def _part(node: Node, family: type[Part], path: str, default: Any) -> Part:
    given = node.section
    shorthand = given.pop(SHORTHAND, None)
    choice = given.pop(family.chosen_by, shorthand)
    if choice is None and default is None:
        raise node.error(path, f"needs `{family.chosen_by}`, one of: {', '.join(choices(family))}")
    chosen = (
        type(default)
        if choice is None
        else _chosen(choice, family, path if shorthand else f"{path}.{family.chosen_by}")
    )
    if chosen is not type(default):
        given = {name: child for name, child in given.items() if not child.for_default}
    rest = node if isinstance(node.value, list) else replace(node, value=given)
    return _section(rest, chosen, path, default if type(default) is chosen else None)


def _chosen(node: Node, family: type[Part], path: str) -> type[Part]:
    name = _text(node, "a name", path)
    if ":" not in name:
        return _named(node, choices(family), path)
    try:
        chosen = pkgutil.resolve_name(name)
    except Exception as error:  # importing a user's module can raise anything
        raise node.error(path, f"{name} cannot be imported: {error}") from error
    if not (isinstance(chosen, type) and issubclass(chosen, family) and hasattr(chosen, "code")):
        raise node.error(path, f"{name} must be a subclass of {family.__module__}.{family.__name__} that sets `code`")
    if unset := [f"`{own}`" for own in family.__annotations__ if not hasattr(chosen, own)]:
        raise node.error(path, f"{name} must set {' and '.join(unset)}")
    try:
        pkgutil.resolve_name(chosen.code)
    except Exception as error:
        raise node.error(path, f"{name} names the code {chosen.code}, which cannot be imported: {error}") from error
    return chosen


def _section(node: Node, section: type, path: str, default: Any) -> Any:
    known = fields_of(section)
    if isinstance(node.value, str | list) or SHORTHAND in node.fields:
        raise node.error(path, f"expected a section with any of: {', '.join(known)}")
    values = {field.name: getattr(default, field.name) for field in fields(default)} if default is not None else {}
    for name, child in node.fields.items():
        if name not in known:
            valid = [*known, section.chosen_by] if issubclass(section, Part) else known
            raise child.error(_below(path, name), f"unknown setting. {suggest(name, valid)}")
        field, hint = known[name]
        inherited = values.get(field.name, None if field.default is MISSING else field.default)
        values[field.name] = convert(child, hint, _below(path, name), inherited)
    try:
        return section(**values)
    except BadSetting as error:
        raise node.nearest(error.field).error(_below(path, error.field), error.cause) from error
    except (TypeError, ValueError) as error:  # from a user's own settings class
        raise node.error(path, str(error)) from error


def _below(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name
