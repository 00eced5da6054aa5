"""pyproject.toml allows no version below those that are tested."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
REQUIRED = {canonicalize_name(own.name): own for own in map(Requirement, PROJECT["dependencies"])}


def test_each_lower_bound_is_the_minor_version_that_is_tested():
    lines = (line.split("==") for line in (ROOT / "constraints.txt").read_text().splitlines() if "==" in line)
    pinned = {canonicalize_name(name): version for name, version in lines}
    bounds = {name: own.version for name in REQUIRED for own in REQUIRED[name].specifier if own.operator == ">="}

    assert {name: Version(bound).release[:2] for name, bound in bounds.items()} == {
        name: Version(pinned[name]).release[:2] for name in REQUIRED
    }
    assert [name for name, own in REQUIRED.items() if pinned[name] not in own.specifier] == []


def test_each_library_that_is_imported_has_a_bound():
    imported = set()
    for path in (path for package in ("components", "orchestrator") for path in (ROOT / package).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
                imported |= {name.partition(".")[0] for name in names}
    libraries = imported - sys.stdlib_module_names - {"components", "orchestrator", "spconv", "spconv_triton"}
    providers = packages_distributions()

    assert "torch" in libraries
    assert [name for name in libraries if REQUIRED.keys().isdisjoint(map(canonicalize_name, providers[name]))] == []
