"""YAML as a tree of text that remembers where each value was written.

Scalars stay text until a setting's type is known, so that `1e-3` can be a number and `no` can be a class.
"""

import hashlib
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from components.errors import BadInput, suggest
from components.refusals import expanded
from orchestrator.masking import remember

MAX_BYTES = 1_000_000
MAX_VALUES = 200_000
MAX_CHARACTERS = 10_000
NULL_TAG = "tag:yaml.org,2002:null"
# Stands for the field that holds a choice, where the text does not say which field that is.
SHORTHAND = "(choice)"
CHOICE_FIELDS = ("kind", "dataset", SHORTHAND)
DISTRIBUTIONS = ("grid", "choice", "uniform", "loguniform", "randint")
AUTO = "auto"


@dataclass(frozen=True)
class Node:
    value: str | list[Node] | dict[str, Node] | None
    where: str
    """A file and a line, or an override."""
    folder: Path
    """What a relative path here starts from."""
    for_default: bool = False
    """Written for the default part, by a file that named none. It lapses if another part has been chosen since."""

    def error(self, field: str, cause: str) -> BadInput:
        return BadInput(f"{self.where}: {field}: {cause}" if field else f"{self.where}: {cause}")

    def path(self, field: str, folder: Path) -> Path:
        """Return its text as a path that starts from `folder`."""
        try:
            return expanded(str(self.value).strip(), folder)
        except BadInput as error:
            raise self.error(field, str(error)) from error

    @property
    def fields(self) -> dict[str, Node]:
        return self.value if isinstance(self.value, dict) else {}

    @property
    def section(self) -> dict[str, Node]:
        """Its fields, where `loss: name` is short for `loss: {kind: name}`."""
        return {SHORTHAND: self} if isinstance(self.value, str) else dict(self.fields)

    def nearest(self, field: str) -> Node:
        """Return the node of a dotted field or, where it is left at its default, that of the section around it."""
        head, _, rest = field.partition(".")
        return self.fields[head].nearest(rest) if head in self.fields else self

    def has(self, field: str) -> bool:
        head, _, rest = field.partition(".")
        return head in self.fields and (not rest or self.fields[head].has(rest))

    def leaves(self, path: str = "") -> Iterator[tuple[str, Node]]:
        """Yield each value that is no section, with its dotted name."""
        for name, child in self.fields.items():
            yield from child.leaves(f"{path}{name}.") if isinstance(child.value, dict) else [(path + name, child)]

    def under(self, field: str) -> Node:
        """Return a tree that has this node at a dotted field."""
        node = self
        for name in reversed(field.split(".")):
            node = replace(self, value={name: node})
        return node


def read_file(path: Path, digests: dict[Path, str], extended_by: Sequence[Path] = ()) -> Node:
    """Return a file's settings on top of those of the files that it extends. `digests` gets the SHA-256 of each."""
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from error
    if len(text) > MAX_BYTES:
        raise BadInput(f"{path}: an experiment file holds at most {MAX_BYTES:,} bytes")
    digests[path.resolve()] = hashlib.sha256(text).hexdigest()
    tree = _Reader(f"{path}, line {{line}}", path.resolve().parent).parse(text)
    if not isinstance(tree.value, dict):
        raise tree.error("", "expected settings, as lines of `name: value`")
    extends = tree.value.pop("extends", None)
    if extends is None or not extends.value:
        return tree
    base, chain = replace(tree, value={}), [*extended_by, path.resolve()]
    for entry in extends.value if isinstance(extends.value, list) else [extends]:
        if not isinstance(entry.value, str):
            raise entry.error("extends", "expected the path of a file, or a list of them")
        if not (parent := entry.path("extends", path.parent)).is_file():
            raise entry.error("extends", f"there is no file {parent}")
        if parent.resolve() in chain:
            raise entry.error("extends", f"{parent} ends up extending itself")
        base = merge(base, read_file(parent, digests, chain))
    # A value given here fixes a setting that the extended file searches, as an override would.
    for field, node in tree.leaves():
        if base.has(axis := f"search.space.{field}") and not tree.has(axis):
            base = merge(base, replace(node, value=None).under(axis))
    return merge(base, tree)


def read_overrides(overrides: Iterable[str], variants: Collection[str]) -> Node:
    """Return `key=value` arguments as one tree. They may change the file's `variants`, whose names can hold dots."""
    tree = Node({}, "the command line", Path.cwd())
    for override in overrides:
        field, equals, text = (part.strip() for part in override.partition("="))
        reader = _Reader(f"the override {override!r}", Path.cwd())
        if not equals or not field:
            raise reader.node(None).error("", "expected key=value, as in labels.tau=0.7")
        # Anything else is one value as it stands, even a path with `#` or `: ` in it.
        is_yaml = re.match(r"""[\["']|{(?!name})""", text) or text.lower() in ("", "~", "null")
        value = reader.parse(text, field) if is_yaml else reader.node(reader.checked(text, field))
        named = [name for name in variants if f"{field}.".startswith(f"variants.{name}.")]
        if name := max(named, key=len, default=None):
            if rest := field.removeprefix(f"variants.{name}")[1:]:
                value = value.under(rest)
            value, field = replace(value, value={name: value}), "variants"
        tree = _join(tree, value.under(field))
    for name, node in tree.nearest("variants").fields.items() if variants and tree.has("variants") else ():
        if name not in variants:
            raise node.error("variants", f"the file has no variant {name!r}. {suggest(name, variants)}")
    return tree


def merge(base: Node, over: Node) -> Node:
    """Return `over` on top of `base`. Sections merge, unless `over` chooses another part or a distribution."""
    if not isinstance(base.value, dict) and not isinstance(over.value, dict):
        return over
    old, new = base.section, over.section
    was, now = _choice(old), _choice(new)
    is_axis = any(name in new or (name in old and now == AUTO) for name in DISTRIBUTIONS)
    if (not new and over.value != {}) or (was and now and was != now) or is_axis:
        return over
    if now and not was and old:
        old = {name: replace(node, for_default=True) for name, node in old.items()}
    merged = {name: merge(old[name], node) if name in old else node for name, node in new.items()}
    return replace(over, value=old | merged)


def under(tree: Node, values: dict[str, Any], where: str) -> Node:
    """Return the tree on top of some values, which are named by dotted fields. Errors say that they are `where`."""

    def node(value: Any) -> Node:
        if isinstance(value, dict):
            return replace(tree, value={name: node(item) for name, item in value.items()}, where=where)
        if isinstance(value, list):
            return replace(tree, value=[node(item) for item in value], where=where)
        return replace(tree, value=None if value is None else str(value), where=where)

    below = replace(tree, value={})
    for field, value in values.items():
        below = merge(below, node(value).under(field))
    return merge(below, tree)


def _choice(fields: dict[str, Node]) -> str | None:
    return next((str(fields[name].value).lower() for name in CHOICE_FIELDS if name in fields), None)


def _join(first: Node, second: Node, path: str = "") -> Node:
    """Return two parts of one source as one tree. They may not set the same thing."""
    if (
        not (first.value == {} or first.section)
        or not second.section
        or (_choice(first.section) and _choice(second.section))
    ):
        raise second.error(path, f"is set twice; the other is at {first.where}")
    joined = first.section
    for name, node in second.section.items():
        joined[name] = _join(joined[name], node, f"{path}.{name}".lstrip(".")) if name in joined else node
    return replace(first, value=joined)


class _Reader:
    def __init__(self, where: str, folder: Path) -> None:
        self.where, self.folder = where, folder
        self.values = 0

    def node(self, value: str | list[Node] | dict[str, Node] | None, line: int = 0) -> Node:
        return Node(value, self.where.replace("{line}", str(line + 1)), self.folder)

    def checked(self, text: str, path: str, line: int = 0) -> str:
        """A surrogate, which is how Python holds a stray byte, would fail only once the results are written."""
        if len(text) > MAX_CHARACTERS:
            raise self.node(None, line).error(path, f"a value holds at most {MAX_CHARACTERS:,} characters")
        if re.search(r"[\ud800-\udfff]", text):
            raise self.node(None, line).error(path, f"{text!r} is not UTF-8 text")
        return text

    def parse(self, text: str | bytes, path: str = "") -> Node:
        try:
            root = yaml.compose(text, yaml.SafeLoader)
            return self._convert(root, path, root.start_mark.line) if root else self.node(None)
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            opened = (
                error.context_mark and error.context and f" ({error.context} from line {error.context_mark.line + 1})"
            )
            cause = (
                "indent with spaces, not tabs" if "'\\t'" in str(error.problem) else f"{error.problem}{opened or ''}"
            )
            raise self.node(None, mark.line if mark else 0).error("", f"not valid YAML: {cause}") from error
        except yaml.reader.ReaderError as error:
            cause = f"not UTF-8 text at position {error.position} ({error.reason}). Save the file as UTF-8"
            line = text[: error.position].count(b"\n") if isinstance(text, bytes) else 0
            raise self.node(None, line).error("", cause) from error
        except (OverflowError, ValueError) as error:
            raise self.node(None).error("", "not valid YAML: a \\U in double quotes names no character") from error
        except RecursionError as error:
            raise self.node(None).error("", "is nested without end") from error

    def _convert(self, source: yaml.Node, path: str, line: int) -> Node:
        self.values += 1
        if self.values > MAX_VALUES:
            raise self.node(None, line).error(path, f"an experiment holds at most {MAX_VALUES:,} values")
        if isinstance(source, yaml.ScalarNode):
            remember(self.checked(source.value, path, line))
            # A section whose lines are all commented out changes nothing, where `null` switches it off.
            return self.node(source.value if source.tag != NULL_TAG else None if source.value else {}, line)
        if isinstance(source, yaml.SequenceNode):
            return self.node([self._convert(item, path, item.start_mark.line) for item in source.value], line)
        tree = self.node({}, line)
        inherited: dict[str, Node] = {}
        for key, value in source.value:
            if not isinstance(key.value, str):
                raise self.node(None, key.start_mark.line).error(path, "a setting's name must be plain text")
            self.checked(key.value, path, key.start_mark.line)
            child = self._convert(value, f"{path}.{key.value}".lstrip("."), key.start_mark.line)
            if key.value == "<<":
                for anchored in child.value if isinstance(child.value, list) else [child]:
                    inherited = anchored.fields | inherited
            else:
                # A variant's name is free text, in which a dot is only a dot.
                entry = replace(child, value={key.value: child}) if path == "variants" else child.under(key.value)
                if path == "variants" and key.value in tree.fields:
                    raise child.error(f"variants.{key.value}", "is listed twice")
                tree = _join(tree, entry, path)
        return replace(tree, value=inherited | tree.fields)
