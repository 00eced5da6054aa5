import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
import torch

from benchmarks import finetune, gpu_spunet, timing, transforms
from benchmarks.peers.finetune import PlainTeacher
from components.backbones.settings import PTv3Settings, SpUNetSettings
from components.data.sample import Sample
from components.fewshot.online_teacher import OnlineTeacher
from components.sparse import builtin, portable
from components.vlm.settings import RegionPLCSettings
from tests.components.test_device_path import PTV3, SPUNET
from tests.components.test_sparse_spconv import STAND_IN

CONTAINERS = """
class SparseModule(torch.nn.Module):
    pass


class SparseSequential(torch.nn.Sequential):
    def forward(self, x):
        for layer in self:
            if isinstance(layer, SubMConv3d) and layer.weight.shape[1] == 1:
                x = x.replace_feature(x.features @ layer.weight.view(x.features.shape[1], -1))
            elif isinstance(layer, (SubMConv3d, SparseModule)):
                x = layer(x)
            else:
                x = x.replace_feature(layer(x.features))
        return x
"""


@pytest.fixture(autouse=True)
def _shrunk(monkeypatch):
    monkeypatch.delenv("ANYSHOT3D_SAMPLES", raising=False)  # the same input everywhere
    monkeypatch.setattr(timing, "FEWEST_ROUNDS", 1)
    monkeypatch.setattr(timing, "SECONDS", 0)
    monkeypatch.setattr(finetune, "VLM", RegionPLCSettings(width=16, levels=2, depth=1))
    monkeypatch.setattr(finetune, PTv3Settings.__name__, lambda: PTV3)
    for module in (finetune, gpu_spunet):
        monkeypatch.setattr(module, SpUNetSettings.__name__, lambda: SPUNET)


def test_our_crops_are_those_of_plain_numpy_and_scipy():
    assert transforms.run(5000).name == "transforms"

    sample = Sample.of(transforms.scan(2000), np.zeros(2000, np.int16), 0)
    every_change = replace(transforms.SETTINGS.augment, dropout=1, rotate=1, elastic=1, contrast=1)
    ours, our_cells = transforms.training_crop(sample, every_change, 0.1, 50, np.random.default_rng(0))
    plain, cells = transforms.plain_crop(sample, every_change, 0.1, 50, np.random.default_rng(0), transforms.our_noise)
    np.testing.assert_array_equal(our_cells, cells)
    torch.testing.assert_close(ours.arrays, plain.arrays, rtol=1e-5, atol=1e-4)


def test_transforms_that_differ_are_not_reported(monkeypatch):
    monkeypatch.setattr("components.data.transforms.distort", lambda *arguments: None)

    with pytest.raises(AssertionError, match=r"[Nn]ot (close|equal)"):
        transforms.run(5000)


def test_the_plain_teacher_gives_the_targets_of_ours():
    taught = finetune.lesson(3000, 1, "cpu")
    crop = replace(Sample.of(taught.scenes[0], taught.given[0], 0), pasted=np.arange(3000) % 4 == 0)
    ours = OnlineTeacher(taught.vlm, taught.text, taught.shots, taught.scenes, finetune.SETTINGS)
    ours.prototypes = taught.prototypes

    target = PlainTeacher(taught.vlm, taught.text, taught.prototypes).targets(crop)

    assert (target == ours.targets(crop)).float().mean() > 0.998
    assert 0.05 < (target[crop.label < 0] >= 0).float().mean() < 0.95


def test_an_epoch_is_timed_with_the_cost_of_caching():
    assert re.search(r"cached once in \d", finetune.on_cpu(1000).note)


def test_no_epoch_is_timed_if_the_cached_teacher_teaches_nothing(monkeypatch):
    monkeypatch.setattr(finetune.CachedTeacher, "targets", lambda self, crop: crop.label)

    with pytest.raises(AssertionError, match="teachers are not close"):
        finetune.on_cpu(1000)


def test_the_gpus_epoch_runs_on_cpu_tensors(monkeypatch):
    monkeypatch.setattr(builtin, "routines", lambda device: portable)

    assert finetune.on_gpu(500, "cpu", scenes=3).name == "gpu_finetune"


def test_the_gpus_spunet_runs_against_a_dense_stand_in_for_spconv_triton(monkeypatch):
    package = ModuleType("spconv_triton")
    package.pytorch = ModuleType("spconv_triton.pytorch")
    exec(STAND_IN + CONTAINERS, vars(package.pytorch))
    for module in (package, package.pytorch):
        monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setattr(builtin, "routines", lambda device: portable)

    assert gpu_spunet.run(300, "cpu").name == "gpu_spunet"
    assert sys.modules.get("spconv") is not package


def test_the_gpus_command_needs_only_torch_numpy_scipy_numba_and_pytest():
    root = Path(__file__).parents[1]
    shown = subprocess.run(["make", "-n", "test-gpu", "PYTHON=false"], cwd=root, capture_output=True, text=True).stdout
    (arguments,) = re.findall(r"false -m pytest (.*)", shown)
    script = """
import sys
from importlib.metadata import packages_distributions, requires
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name as name

needed = ["torch", "numpy", "scipy", "numba", "pytest"]
for package in needed:
    asked = map(Requirement, requires(package) or ())
    needed += {name(one.name) for one in asked if not one.marker or one.marker.evaluate({"extra": ""})} - set(needed)
others = {module for module, owners in packages_distributions().items() if not set(map(name, owners)) & set(needed)}
blocked = (others | {"orchestrator"}) - {"components", "benchmarks", "tests", *sys.modules, *sys.stdlib_module_names}
assert {"ray", "mlflow", "hypothesis"} <= blocked
sys.modules.update(dict.fromkeys(blocked))
import benchmarks.__main__, benchmarks.finetune, benchmarks.gpu_spunet
sys.exit(pytest.main(["--collect-only", "--disable-plugin-autoload", *sys.argv[1:]]))
"""
    done = subprocess.run([sys.executable, "-c", script, *arguments.split()], cwd=root, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    assert "test_fine_tuning_follows_the_compiled_path[cuda" in done.stdout
