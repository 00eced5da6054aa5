import os
import subprocess
import sys
from functools import partial
from itertools import product

import numpy as np
import pytest
import torch
from numba.core.codegen import get_host_cpu_features
from torch.nn import functional

from components.errors import BadInput
from components.sparse import builtin, dense, kernels, memory, portable, spconv_check
from components.sparse.layers import DownConv, Norm, SubmanifoldConv, UpConv, join
from components.sparse.level import Level

LAYERS = {
    "size1": lambda *widths: SubmanifoldConv(*widths, size=1),
    "size3": lambda *widths: SubmanifoldConv(*widths, size=3, bias=True),
    "size5": lambda *widths: SubmanifoldConv(*widths, size=5),
    "size7": lambda *widths: SubmanifoldConv(*widths, size=7),
    "down": DownConv,
    "up": UpConv,
}
needs_gpu = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]


@pytest.fixture(autouse=True)
def _seeded_and_threads_restored():
    torch.manual_seed(0)
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


@pytest.fixture(params=["kernels", "torch", pytest.param("cuda", marks=needs_gpu)])
def device(request, monkeypatch):
    """Each built-in path: the compiled one, and the plain torch one on the CPU and on a GPU."""
    monkeypatch.setattr(spconv_check, "trusted", lambda device, dtype: False)
    if request.param == "torch":
        monkeypatch.setattr(builtin, "routines", lambda device: portable)
    return "cuda" if request.param == "cuda" else "cpu"


def shuffled_sites(shape, share=0.4):
    sites = (torch.rand(2, *shape) < share).nonzero().int()
    return sites[torch.randperm(len(sites))]


def dense_result(layer, feat, level, shape):
    """Compute a layer with torch's dense convolutions, on a grid that is padded to even extents."""
    source, target = layer.ends(level)
    halves = [(extent + 1) // 2 for extent in shape]
    grid = feat.new_zeros(2, *(halves if layer.kind == "up" else [2 * half for half in halves]), feat.shape[1])
    grid = grid.index_put(tuple(source.sites.long().T), feat).movedim(-1, 1)
    if layer.kind == "up":
        out = functional.conv_transpose3d(grid, layer.weight.movedim(-1, 0), stride=2)
    elif layer.kind == "down":
        out = functional.conv3d(grid, layer.weight.movedim(-1, 1), stride=2)
    else:
        out = functional.conv3d(grid, layer.weight.movedim(-1, 1), padding=layer.size // 2)
    out = out.movedim(1, -1)[tuple(target.sites.long().T)]
    return out if layer.bias is None else out + layer.bias


def assert_equals_dense(name, widths, sites, shape, dtype=torch.float64, bounded=False):
    layer = LAYERS[name](*widths).to(sites.device, dtype)
    if layer.bias is not None:
        torch.nn.init.normal_(layer.bias)
    level = Level(sites, shape if bounded else None)
    feat = torch.randn(len(layer.ends(level)[0]), widths[0], dtype=dtype, device=sites.device, requires_grad=True)
    found, expected = layer(feat, level), dense_result(layer, feat, level, shape)
    grad, inputs = torch.randn_like(expected), (feat, *layer.parameters())
    tolerance = {"atol": 2e-4, "rtol": 1e-4} if dtype == torch.float32 else {}

    torch.testing.assert_close(found, expected, **tolerance)
    gradients = [torch.autograd.grad(out, inputs, grad) for out in (found, expected)]
    torch.testing.assert_close(*gradients, **tolerance)


@pytest.mark.parametrize("name", LAYERS)
def test_outputs_and_gradients_equal_dense_convolution(device, name):
    rng = np.random.default_rng(0)
    for share, bounded in product([0.05, 0.4, 1.0], [False, True] * 3):
        shape, widths = tuple(rng.integers(1, 8, 3).tolist()), rng.integers(1, 36, 2).tolist()
        assert_equals_dense(name, widths, shuffled_sites(shape, share).to(device), shape, bounded=bounded)


@pytest.mark.parametrize("name", ["size3", "down", "up"])
@pytest.mark.parametrize("widths", [(6, 16), (32, 48), (70, 112)])
def test_float32_over_several_tiles_and_panels(name, widths):
    assert_equals_dense(name, widths, shuffled_sites((17, 16, 15)), (17, 16, 15), torch.float32)


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("count", [0, 1])
def test_no_site_and_one_site(device, name, count):
    assert_equals_dense(name, (3, 5), torch.tensor([[1, 2, 0, 3]], device=device)[:count], (4, 4, 4))


@pytest.mark.parametrize("name", ["size3", "down", "up"])
def test_gradients_equal_finite_differences(name):
    layer, level = LAYERS[name](3, 2).double(), Level(shuffled_sites((3, 4, 3)), (3, 4, 3))
    feat = torch.randn(len(layer.ends(level)[0]), 3, dtype=torch.float64, requires_grad=True)

    def convolve(feat, weight):
        return torch.func.functional_call(layer, {"weight": weight}, (feat, level))

    assert torch.autograd.gradcheck(convolve, (feat, layer.weight))


def test_parents_are_the_sorted_halves_of_the_sites(device):
    sites = shuffled_sites((9, 6, 7), 0.1).to(device)

    expected = sorted({(scene, x // 2, y // 2, z // 2) for scene, x, y, z in sites.tolist()})
    assert [tuple(site) for site in Level(sites).coarser.sites.tolist()] == expected


def test_the_last_cell_of_an_odd_extent_has_no_parent(device):
    level = Level(torch.tensor([[0, 6, 0, 0], [0, 5, 1, 3], [0, 0, 0, 0]], device=device), (7, 4, 4))

    back = UpConv(2, 2).to(device)(torch.ones(2, 2, device=device), level)

    assert level.coarser.sites.tolist() == [[0, 0, 0, 0], [0, 2, 0, 1]]
    assert level.coarser.shape == (3, 2, 2)
    assert level.coarser.coarser.sites.tolist() == [[0, 0, 0, 0]]
    assert back.any(dim=1).tolist() == [False, True, True]


@pytest.mark.parametrize("name", ["size3", "down", "up"])
@pytest.mark.parametrize("width", [5, 32])
def test_folding_norm_residual_and_relu_changes_nothing(name, width):
    layer, norm, level = LAYERS[name](7, width), Norm(width).eval(), Level(shuffled_sites((9, 9, 9)), (9, 9, 9))
    for values in (norm.weight, norm.bias, norm.running_mean, norm.running_var, layer.bias):
        if values is not None:
            torch.nn.init.uniform_(values, 0.5, 1.5)
    source, target = layer.ends(level)
    feat, residual = torch.randn(len(source), 7), torch.randn(len(target), width)

    expected = (norm(layer(feat, level)) + residual).relu()

    torch.testing.assert_close(layer(feat, level, norm, residual, relu=True), expected)
    with torch.no_grad():
        torch.testing.assert_close(layer(feat, level, norm, residual, relu=True), expected)


def test_results_are_bit_equal_on_any_number_of_threads():
    sites = shuffled_sites((20, 20, 20))
    layers = torch.nn.ModuleList(LAYERS[name](24, 24) for name in ("size5", "down", "up"))
    feat = torch.randn(len(sites), 24, requires_grad=True)

    def results(threads):
        torch.set_num_threads(threads)
        out, level = feat, Level(sites)
        for layer in layers:
            out = layer(out, level)
        return out, *torch.autograd.grad(out, (feat, *layers.parameters()), out)

    for threads in (1, 2, 5):
        torch.testing.assert_close(results(threads), results(1), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_is_accepted_and_returned(device, dtype):
    layer, level = SubmanifoldConv(8, 8).to(device), Level(shuffled_sites((5, 5, 5)).to(device))
    feat = torch.randn(len(level), 8, device=device).to(dtype)

    with torch.autocast(device, dtype):
        out = layer(feat, level)
    out.sum().backward()

    torch.testing.assert_close(out, layer(feat.float(), level).to(dtype), atol=0.02, rtol=0.02)
    assert layer.weight.grad.isfinite().all()


@pytest.mark.skipif(not kernels.HAS_BFLOAT16, reason="this CPU has no bfloat16 instructions")
@pytest.mark.parametrize("name", ["size3", "down", "up"])
@pytest.mark.parametrize("widths", [(1, 5), (7, 33), (64, 112)])
def test_bfloat16_rounds_the_operands_and_sums_in_float32(name, widths):
    layer, level = LAYERS[name](*widths), Level(shuffled_sites((9, 9, 9)))
    source, target = layer.ends(level)
    feat, grad = torch.randn(len(source), widths[0], requires_grad=True), torch.randn(len(target), widths[1])
    unrounded = layer(feat, level)
    rounded = torch.autocast("cpu", torch.bfloat16)(layer)

    found = rounded(feat, level)
    with torch.no_grad():
        in_one_pass = rounded(feat, level)
    gradients = torch.autograd.grad(found, (feat, layer.weight), grad)

    for tensor in (feat, layer.weight):
        tensor.data = tensor.data.bfloat16().float()
    expected = layer(feat, level)
    assert not torch.allclose(found, unrounded, atol=1e-4)
    torch.testing.assert_close([found, in_one_pass], [expected, expected])
    for one, other in zip(gradients, torch.autograd.grad(expected, (feat, layer.weight), grad), strict=True):
        torch.testing.assert_close(one, other, rtol=0, atol=0.01 * other.abs().max().item())


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("sizes", [(0, 3, 4), (1, 1, 1), (700, 37, 50), (9, 200, 113)])
def test_float32_dense_products_equal_torchs(sizes, threads):
    torch.set_num_threads(threads)
    count, inputs, outputs = sizes
    layer, feat = dense.Linear(inputs, outputs), torch.randn(count, inputs, requires_grad=True)
    grad, weight, leaves = torch.randn(count, outputs), layer.weight.detach(), (feat, *layer.parameters())
    found, expected = layer(feat), functional.linear(feat, layer.weight, layer.bias)
    close = partial(torch.testing.assert_close, atol=2e-4, rtol=1e-4)

    close(*([out, *torch.autograd.grad(out, leaves, grad)] for out in (found, expected)))
    with torch.no_grad():
        close(layer(feat), expected)
        for left, right in [(feat, weight.T), (grad, weight), (grad.T, feat), (feat[::2], weight.T)]:
            close(dense.matmul(left, right), left @ right)


def test_tiles_are_put_together_in_order(monkeypatch):
    monkeypatch.setattr(dense, "TILE_NUMBERS", 1)
    monkeypatch.setattr(dense, "FEWEST_ROWS", 4)
    torch.set_num_threads(1)
    one, other, seen = torch.randn(11, 3), torch.randn(11, 2), []

    with torch.no_grad():
        out = dense.by_tiles(lambda *tiles: seen.append(len(tiles[0])) or torch.hstack(tiles), one, other)

    assert seen == [4, 4, 3]
    assert torch.equal(out, torch.hstack([one, other]))


def test_join_concatenates_with_and_without_gradients():
    parts = torch.randn(9, 3, requires_grad=True), torch.randn(9, 16)

    assert join(*parts).requires_grad
    with torch.no_grad():
        assert torch.equal(join(*parts), torch.cat(parts, dim=1))


def test_memory_is_used_again_only_when_no_view_of_it_is_left():
    shape, dtype = (2048, 1024), np.dtype(np.float32)
    view = torch.from_numpy(memory.empty(shape, dtype)[:, :5])[:7]
    address = view.data_ptr()
    others = [memory.empty(shape, dtype) for _ in range(5)]
    assert address not in [other.ctypes.data for other in others]

    del view
    assert memory.empty(shape, dtype).ctypes.data == address
    assert address % 64 == 0


def test_layers_share_a_map():
    level = Level(shuffled_sites((4, 4, 4)))

    assert SubmanifoldConv(2, 3).pairs(level) is SubmanifoldConv(3, 4).pairs(level)


def test_distant_sites_are_neither_wrapped_nor_refused(device):
    far = 2**31 - 1
    level = Level(
        torch.tensor([[0, 0, 0, far], [0, 0, 1, 0], [0, 9999, 9999, far], [0, 9999, 9999, far - 1]]).int().to(device)
    )

    assert len(level.neighbours(3).source) == 4 + 2
    assert len(level.coarser) == 3


def test_a_grid_beyond_64_bits_is_refused():
    with pytest.raises(BadInput, match="too large to index"):
        Level(torch.tensor([[0, 2**21, 2**21, 2**21]]))


@pytest.mark.parametrize(
    ("sites", "shape", "message"),
    [
        ([[0, 1, 2, 3], [0, 1, 2, 3]], None, "distinct"),
        ([[0, -1, 2, 3]], None, "negative"),
        ([[1, 2, 3]], None, r"\(M, 4\)"),
        ([[0.0, 1.0, 2.0, 3.0]], None, "int32 or int64"),
        ([[0, 1, 2, 3]], (4, 4, 3), "spatial shape"),
    ],
)
def test_bad_sites_are_refused(sites, shape, message):
    with pytest.raises(ValueError, match=message):
        Level(torch.tensor(sites), shape)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"feat": torch.ones(2, 2)}, r"features must have the shape \(1, 2\)"),
        ({"feat": torch.ones(1, 3)}, r"features must have the shape \(1, 2\)"),
        ({"feat": torch.ones(1, 2), "residual": torch.ones(1, 2)}, r"residual must have the shape \(1, 4\)"),
        ({"feat": torch.ones(1, 2), "norm": Norm(5)}, "norm must have 4 channels"),
    ],
)
def test_wrong_shapes_never_reach_the_kernels(arguments, message):
    with pytest.raises(ValueError, match=message):
        SubmanifoldConv(2, 4)(level=Level(torch.zeros(1, 4, dtype=torch.int32)), **arguments)


def test_an_even_size_is_refused():
    with pytest.raises(ValueError, match="odd"):
        SubmanifoldConv(2, 2, size=4)


@pytest.mark.slow
@pytest.mark.parametrize("features", ["+avx,+avx2,+fma,+sse2", "+sse2"])
def test_the_kernels_are_right_on_narrower_registers(features, tmp_path):
    if not set(features.split(",")) <= set(get_host_cpu_features().split(",")):
        pytest.skip(f"this CPU lacks {features}")
    target = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    files = [__file__, __file__.replace("test_sparse", "test_ptv3")]
    command = [sys.executable, "-m", "pytest", "-q", *files, "-k", "float32 or folding or bit_equal"]

    run = subprocess.run(command, env=os.environ | target, capture_output=True, text=True)

    assert run.returncode == 0, run.stdout
