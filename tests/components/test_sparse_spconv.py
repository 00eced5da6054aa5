import copy
import logging
import sys

import pytest
import torch

from components.sparse import spconv_backend, spconv_check
from components.sparse.layers import DownConv, SubmanifoldConv, UpConv
from components.sparse.level import Level

CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)

# The CPU build of spconv has no backward pass, so the check is tried on dense convolutions behind spconv's interface.
STAND_IN = """
import torch
from torch.nn import functional


class SparseConvTensor:
    def __init__(self, features, indices, shape, scenes, finer=None):
        self.features, self.indices, self.shape, self.scenes, self.finer = features, indices, shape, scenes, finer

    def replace_feature(self, features):
        return SparseConvTensor(features, self.indices, self.shape, self.scenes, self.finer)

    def dense(self):
        grid = self.features.new_zeros(self.scenes, *self.shape, self.features.shape[1])
        return grid.index_put(tuple(self.indices.long().T), self.features).movedim(-1, 1)

    def read(self, grid):
        return self.replace_feature(grid.movedim(1, -1)[tuple(self.indices.long().T)])


class SubMConv3d(torch.nn.Module):
    def __init__(self, inputs, outputs, size, **options):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.empty(outputs, size, size, size, inputs))

    def forward(self, x):
        return x.read(functional.conv3d(x.dense(), self.weight.movedim(-1, 1), padding="same"))


class SparseConv3d(SubMConv3d):
    def forward(self, x):
        grid = functional.conv3d(x.dense(), self.weight.movedim(-1, 1), stride=2)
        parents = functional.max_pool3d(x.dense().abs().sum(1), 2).nonzero().int().flip(0)
        return SparseConvTensor(None, parents, grid.shape[2:], x.scenes, x).read(grid)


class SparseInverseConv3d(SubMConv3d):
    def forward(self, x):
        weight = self.weight.movedim(-1, 0)
        grid = functional.conv_transpose3d(x.dense(), weight, stride=2)
        return x.finer.read(functional.pad(grid, (0, 1) * 3))
"""
WRONG_GRADIENT = STAND_IN.replace(
    "weight = self.weight.movedim(-1, 0)", "weight = (2 * self.weight - self.weight.detach()).movedim(-1, 0)"
)
DIES = "import os, resource, signal; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); os.kill(os.getpid(), signal.{})"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Return a function that installs some source as spconv-triton, on a node that has checked nothing yet."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def install(source, version="1.0"):
        for name, text in {
            "spconv_triton/__init__.py": "",
            "spconv_triton/pytorch.py": source,
            "spconv_triton.dist-info/METADATA": f"Name: spconv-triton\nVersion: {version}\n",
        }.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.delitem(sys.modules, "spconv_triton", raising=False)

    return install


@pytest.fixture
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def through_layers(layers, sites, shape, feat):
    level = Level(sites, shape)
    for layer in layers:
        feat = layer(feat, level)
    return feat


def example():
    torch.manual_seed(0)
    sites = (torch.rand(2, 13, 10, 9) < 0.3).nonzero().int()
    layers = [
        SubmanifoldConv(6, 8, 5, bias=True),
        SubmanifoldConv(8, 8),
        SubmanifoldConv(8, 4, 1),
        SubmanifoldConv(4, 8),
    ]
    layers += [DownConv(8, 16), UpConv(16, 8), SubmanifoldConv(8, 8)]
    return torch.nn.ModuleList(layers), sites[torch.randperm(len(sites))], torch.randn(len(sites), 6)


@pytest.fixture
def spconv_on_the_cpu(monkeypatch, one_thread):
    """Return a function that sends layers to spconv from then on, and returns the kinds that it has run."""
    pytest.importorskip("spconv", reason="`make test-peers` runs this")
    if spconv_backend.installed() != "spconv":
        pytest.skip("spconv-triton does not run on the CPU")

    def switch():
        kinds, convolve = [], spconv_backend.convolve
        monkeypatch.setattr(spconv_check, "trusted", lambda device, dtype: True)
        monkeypatch.setattr(spconv_backend, "convolve", lambda kind, *rest: kinds.append(kind) or convolve(kind, *rest))
        return kinds

    return switch


@pytest.mark.peers
@pytest.mark.parametrize("shape", [None, (13, 10, 9)])
def test_spconv_gives_the_built_in_outputs(spconv_on_the_cpu, shape):
    layers, sites, feat = example()
    expected = through_layers(layers, sites, shape, feat)
    kinds, random_state = spconv_on_the_cpu(), torch.get_rng_state()

    torch.testing.assert_close(through_layers(layers, sites, shape, feat), expected)
    assert kinds == ["submanifold"] * 3 + ["down", "up", "submanifold"]
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.peers
def test_an_inverse_convolution_needs_no_strided_one_before_it(spconv_on_the_cpu):
    _, sites, _ = example()
    layers, feat = [UpConv(3, 5)], torch.randn(len(Level(sites).coarser), 3)
    expected = through_layers(layers, sites, None, feat)
    kinds = spconv_on_the_cpu()

    torch.testing.assert_close(through_layers(layers, sites, None, feat), expected)
    assert "up" in kinds


@pytest.mark.peers
@pytest.mark.parametrize("sites", [[], [[0, 2000, 2000, 2000]]], ids=["empty", "vast"])
def test_what_does_not_suit_spconv_stays_built_in(spconv_on_the_cpu, sites):
    kinds = spconv_on_the_cpu()

    out = through_layers(example()[0], torch.tensor(sites).int().view(-1, 4), None, torch.ones(len(sites), 6))

    assert out.shape == (len(sites), 8)
    assert kinds == []


def test_a_pass_is_remembered_until_a_version_changes(install):
    install(STAND_IN)
    assert spconv_check.objection(CPU, torch.float32) == ""

    install(DIES.format("SIGFPE"))
    assert spconv_check.objection(CPU, torch.float32) == ""

    install(DIES.format("SIGFPE"), version="1.1")
    assert "died of SIGFPE" in spconv_check.objection(CPU, torch.float32)


def test_a_wrong_gradient_is_named_and_remembered(install):
    install(WRONG_GRADIENT)
    reason = spconv_check.objection(CPU, torch.float32)
    install(STAND_IN)

    assert "weight gradient differs from the built-in one in UpConv" in reason
    assert spconv_check.objection(CPU, torch.float32) == reason


def test_a_trial_that_runs_out_of_time_leaves_no_verdict(install, monkeypatch, tmp_path):
    install(STAND_IN)
    monkeypatch.setattr(spconv_check, "TIMEOUT", 0)

    assert "did not finish" in spconv_check.objection(CPU, torch.float32)
    assert not (tmp_path / "cache").exists()


def test_falling_back_is_logged_with_its_reason(monkeypatch, caplog):
    monkeypatch.setattr(spconv_backend, "installed", lambda: None)

    with caplog.at_level(logging.WARNING):
        assert not spconv_check.trusted.__wrapped__(GPU, torch.float32)

    assert "spconv is not installed" in caplog.text


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("use_spconv", [False, True])
def test_a_gpu_gives_the_outputs_and_gradients_of_the_cpu(monkeypatch, use_spconv):
    if not use_spconv:
        monkeypatch.setattr(spconv_check, "trusted", lambda device, dtype: False)
    elif spconv_backend.installed() is None:
        pytest.skip("spconv is not installed")
    else:
        assert spconv_check.objection(GPU, torch.float32) == ""
    layers, sites, feat = example()
    results = []
    for device in (CPU, GPU):
        moved = copy.deepcopy(layers).to(device)
        out = through_layers(moved, sites.to(device), (13, 10, 9), feat.to(device))
        results.append([out, *torch.autograd.grad(out.square().sum(), list(moved.parameters()))])

    torch.testing.assert_close(*results, check_device=False, rtol=1e-3, atol=1e-4)
