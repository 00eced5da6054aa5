"""Fingerprints of source code, made by reading it and never by running it."""

import ast
import importlib.util
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from orchestrator.graph.plain import digest

OWN_PACKAGES = frozenset({"components", "orchestrator"})


@cache
def fingerprint(roots: frozenset[str]) -> dict[str, str]:
    """Return a digest for each root module, and for all that it imports from this project or from a user's code."""
    packages = OWN_PACKAGES | {root.partition(".")[0] for root in roots}
    # What lies beside a user's module is the user's too, unless that is where libraries are installed.
    folders = {
        folder for top in packages - OWN_PACKAGES if (folder := _folder(top)) and not folder.name.endswith("-packages")
    }
    digests: dict[str, str] = {}
    waiting = list(roots)
    while waiting:
        module = waiting.pop()
        package, _, name = module.rpartition(".")
        top = module.partition(".")[0]
        # This project's settings files hold values alone, and the values that a step uses are in its key.
        if not module or module in digests or (top in OWN_PACKAGES and name == "settings"):
            continue
        if top not in packages and not (folders and _folder(top) in folders):
            continue
        if source := _read(module):
            digests[module], imports = source
            waiting += [package, *imports]
    return dict(sorted(digests.items()))


@cache
def _read(module: str) -> tuple[str, list[str]] | None:
    """Return a module's digest and the names that it imports, or None if no source file has that name."""
    path = _locate(module)
    if path is None:
        return None
    tree = ast.parse(path.read_bytes(), path)
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    return digest(_tokens(tree)), list(_imports(tree, package))


def _folder(top: str) -> Path | None:
    """Return the entry of the import path that holds a top-level module or package."""
    path = _locate(top)
    return path and (path.parents[1] if path.name == "__init__.py" else path.parent)


def _locate(module: str) -> Path | None:
    top, *rest = module.split(".")
    spec = None if top == "__main__" else importlib.util.find_spec(top)
    if spec is None:
        return None
    if spec.submodule_search_locations is None:
        return Path(spec.origin) if not rest and spec.origin and spec.origin.endswith(".py") else None
    for folder in spec.submodule_search_locations:
        base = Path(folder, *rest)
        for path in (base / "__init__.py", base.with_suffix(".py")):
            if path.is_file():
                return path
    return None


def _imports(tree: ast.Module, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield source
            # An imported name may itself be a module.
            yield from (f"{source}.{alias.name}" for alias in node.names)


def _tokens(node: Any) -> Any:
    """Return the syntax tree as lists, with no comments, docstrings or layout. Empty fields are left out."""
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.AST):
        children = ((name, _tokens(value)) for name, value in ast.iter_fields(node))
        return [type(node).__name__, *([name, child] for name, child in children if child)]
    if isinstance(node, list):
        return [_tokens(item) for item in node if not _is_docstring(item)]
    return node


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)
