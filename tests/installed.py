"""The project as users get it: a wheel, in an environment that cannot import the checkout."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]


@dataclass(frozen=True)
class Installed:
    bin: Path
    packages: Path


def install_wheel(folder: Path) -> Installed:
    """Needs no network: the dependencies are borrowed from this environment."""
    source, env = folder / "source", folder / "env"
    # Built from a copy, so that no earlier build's files get in.
    skipped = shutil.ignore_patterns("__pycache__")
    for name in ("components", "orchestrator", "experiments"):
        shutil.copytree(ROOT / name, source / name, symlinks=True, ignore=skipped)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    _call(sys.executable, "-c", "from setuptools import build_meta; build_meta.build_wheel('..')", cwd=source)
    shutil.rmtree(source)
    venv.create(env, symlinks=True)
    options = "--no-deps", "--no-index", "--no-cache", "--python", env / "bin" / "python"
    _call(sys.executable, "-m", "uv", "pip", "install", *options, *folder.glob("*.whl"), cwd=folder)
    (packages,) = env.glob("lib/*/site-packages")
    # A folder that is named here has its own `.pth` files passed over, and with them the editable checkout.
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    _share_compiled_kernels(packages)
    return Installed(env / "bin", packages)


def _share_compiled_kernels(packages: Path) -> None:
    """Spares numba compiling them again. It takes a cached kernel only for a file with the same size and time."""
    for package in (packages / "components").rglob("__init__.py"):
        own = ROOT / package.parent.relative_to(packages)
        for file in package.parent.glob("*.py"):
            shutil.copystat(own / file.name, file)
        (own / "__pycache__").mkdir(exist_ok=True)
        (package.parent / "__pycache__").symlink_to(own / "__pycache__")


def _call(*command: object, cwd: Path) -> None:
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
