"""Settings as JSON values, and digests of those."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import Field, fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any

from components.settings import Part
from orchestrator.masking import for_keys


def spelling(field: Field) -> str:
    """Return a field's name in YAML, where `lambda` is no keyword."""
    return field.name.removesuffix("_")


def is_built_in(part: type[Part]) -> bool:
    return part.__module__.startswith(("components.", "orchestrator."))


def choice_name(part: type[Part]) -> str:
    """Return what picks this part in YAML."""
    return part.kind if is_built_in(part) else f"{part.__module__}:{part.__qualname__}"


@cache
def _constants(part: type[Part]) -> str:
    """Return a digest of what a part's class fixes, such as the code that it names and a dataset's order of labels."""
    names = {name for name in dir(part) if not name.startswith("_")} - {field.name for field in fields(part)}
    values = {name: getattr(part, name) for name in names - {"description"}}
    return digest({name: repr(value) for name, value in values.items() if isinstance(value, str | int | float | tuple)})


def plain(value: Any, for_key: bool = False) -> Any:
    """Return settings as dicts, lists and scalars. A key holds a part's constants too, and no path."""
    if isinstance(value, str):
        return for_keys(value) if for_key else value
    if value is None or isinstance(value, bool | int | float):
        return value
    if isinstance(value, Path):
        return "(a path)" if for_key else str(value)
    if isinstance(value, tuple | list):
        return [plain(item, for_key) for item in value]
    if isinstance(value, Mapping):
        return {name: plain(item, for_key) for name, item in value.items()}
    if not is_dataclass(value):
        raise TypeError(f"a {type(value).__name__} cannot be a setting")
    chosen = {}
    if isinstance(value, Part):
        part: type = type(value)
        chosen = {value.chosen_by: choice_name(part)} | ({"(code)": _constants(part)} if for_key else {})
    kept = [field for field in fields(value) if field.metadata.get("in_key", True) or not for_key]
    return chosen | {spelling(field): plain(getattr(value, field.name), for_key) for field in kept}


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return nested dicts as one, with dotted names."""
    flat: dict[str, Any] = {}
    for name, value in tree.items():
        flat |= flatten(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: value}
    return flat


def parts_in(value: Any) -> Iterator[Part]:
    if isinstance(value, Part):
        yield value
    if is_dataclass(value):
        value = tuple(vars(value).values())
    for item in value if isinstance(value, tuple) else ():
        if not isinstance(item, str | int | float):  # most are, and a large grid has millions
            yield from parts_in(item)


def digest(value: Any) -> str:
    """Return the SHA-256 of a JSON value in its canonical form."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
