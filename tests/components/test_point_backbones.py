"""The three point-convolution networks, as backbones."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from components.backbones.inputs import Voxels
from components.backbones.points import core, kpconv, mlp
from components.backbones.settings import ConvPointSettings, FKAConvSettings, KPConvSettings, Network
from components.parts import build
from components.settings import BadSetting
from components.training.weights import to_arrays, with_weights

CELL = 1 / 16
SMALL = {
    "fkaconv": FKAConvSettings(widths=(8, 12, 16), neighbours=8),
    "convpoint": ConvPointSettings(widths=(6, 8, 10), strides=(4, 2), neighbours=(8, 6, 4), decoder_neighbours=(4, 3)),
    "kpconv": KPConvSettings(widths=(8, 12, 16), cell=CELL, norm_momentum=0.5),
}


def scene(count, seed=0):
    """Return the cells, points and features of a thick sheet. The points are multiples of 2⁻¹⁴, so shifts are exact."""
    rng = np.random.default_rng(seed)
    side = int(count**0.5) + 1
    cells = np.stack(np.unravel_index(rng.choice(2 * side**2, count, replace=False), (side, side, 2)), axis=1)
    return cells, (cells + rng.integers(0, 1024, cells.shape) / 1024) * CELL, rng.normal(size=(count, 3))


def batch(*scenes, device="cpu"):
    sites = np.concatenate([np.insert(cells, 0, place, axis=1) for place, (cells, _, _) in enumerate(scenes)])
    coord, feat = (torch.tensor(np.concatenate([own[part] for own in scenes])).float().to(device) for part in (1, 2))
    return Voxels(torch.tensor(sites, dtype=torch.int32, device=device), coord, feat)


def trained(settings, seed=0):
    torch.manual_seed(0)
    model = build(settings, 3)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.05)
    torch.manual_seed(seed)
    for number in range(3):
        voxels = batch(scene(300, number), scene(200, number + 3))
        optimiser.zero_grad()
        (model(voxels)[:, :3] - voxels.feat).square().mean().backward()
        optimiser.step()
    return model.eval()


def same_state(one, other):
    return one.keys() == other.keys() and all(np.array_equal(one[name], other[name]) for name in one)


@pytest.fixture(params=SMALL)
def settings(request):
    return SMALL[request.param]


@pytest.fixture
def model(settings):
    return trained(settings)


@pytest.mark.parametrize(
    ("settings", "parameters", "width"),
    [(FKAConvSettings(), 10_674_548, 64), (ConvPointSettings(), 2_333_616, 128), (KPConvSettings(), 18_325_248, 128)],
)
def test_the_defaults_have_the_documented_sizes(settings, parameters, width):
    model = build(settings, 6)

    assert (sum(parameter.numel() for parameter in model.parameters()), model.out_channels) == (parameters, width)


def test_the_contract_is_met_and_every_parameter_is_trained(model):
    voxels = batch(scene(300), scene(100))

    early, out = model.with_early(voxels)

    assert (early.shape, out.shape) == ((400, model.early_channels), (400, model.out_channels))
    assert torch.equal(out, model(voxels))
    assert not hasattr(model, "block_parameters")
    assert [name for name, parameter in model.named_parameters() if not parameter.grad.any()] == []


def test_training_repeats_to_the_bit(settings):
    first, again, other = (to_arrays(trained(settings, seed).state_dict()) for seed in (1, 1, 2))

    assert same_state(first, again)
    # KPConv's levels are grids, so it draws nothing.
    assert same_state(first, other) == (settings.kind == "kpconv")


def test_evaluation_draws_nothing_changes_nothing_and_needs_only_the_weights(settings, model):
    voxels, state = batch(scene(400)), to_arrays(model.state_dict())
    torch.manual_seed(5)
    loaded = with_weights(build(settings, 3), state).eval()
    generator = torch.get_rng_state()

    out = model(voxels)

    assert torch.equal(torch.get_rng_state(), generator)
    assert same_state(to_arrays(model.state_dict()), state)
    assert torch.equal(loaded(voxels), out)


def test_freezing_the_batch_norms_freezes_every_running_statistic(model):
    state = to_arrays(model.train().state_dict())
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm1d):
            module.eval()

    model(batch(scene(300), scene(100))).sum().backward()

    assert same_state(to_arrays(model.state_dict()), state)


@pytest.mark.parametrize("seed", range(3))
def test_a_scene_gets_the_same_features_anywhere_in_any_order_and_beside_any_other(model, seed):
    rng = np.random.default_rng(seed)
    cells, coord, feat = scene(rng.integers(20, 500), seed)
    alone, order = model(batch((cells, coord, feat))), rng.permutation(len(cells))

    moved = model(batch((cells + rng.integers(0, 999, 3), coord + rng.integers(-9999, 9999, 3) / 128, feat)))
    shuffled = model(batch((cells[order], coord[order], feat[order])))
    among = model(batch(scene(70, 8), (cells, coord, feat), scene(2, 9)))

    assert alone.std(dim=0).max() > 0.01
    assert torch.equal(moved, alone)
    torch.testing.assert_close(shuffled, alone[order], rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(among[70:-2], alone, rtol=1e-4, atol=1e-4)


def test_no_statistic_of_a_distant_part_of_the_scene_sways_a_point(model):
    cells, coord, feat = scene(320)
    # Only the spacing of the far points differs, since the thinning counts its picks over a whole scene.
    line = np.arange(320)[:, None] * [1, 0, 0] + [999, 0, 0]
    parts = [
        (np.vstack([cells, line]), np.vstack([coord, line * CELL * gap]), np.vstack([feat, feat])) for gap in (1, 4)
    ]

    near, far = (model(batch(part))[:320] for part in parts)

    torch.testing.assert_close(near, far, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("case", ["one", "few", "repeated", "far apart", "mixed"])
def test_degenerate_scenes_stay_finite(settings, training, case):
    cells, coord, feat = scene(60)
    scenes = {
        "one": [scene(1)],
        "few": [scene(3)],
        "repeated": [(cells, coord * 0, feat)],
        "far apart": [(cells * 10_000, coord * 10_000, feat)],
        "mixed": [scene(1), scene(60), scene(2)],
    }
    torch.manual_seed(0)
    model, voxels = build(settings, 3).train(training), batch(*scenes[case])

    out = model(voxels)
    out.square().sum().backward()

    assert out.shape == (len(voxels.feat), model.out_channels)
    found = [out, *model.buffers(), *(parameter.grad for parameter in model.parameters()), model.eval()(voxels)]
    assert all(tensor.isfinite().all() for tensor in found)


def test_no_voxels_give_no_rows_and_interleaved_scenes_are_refused(model):
    voxels = batch(scene(5), scene(5))

    assert model(batch(scene(0))).shape == (0, model.out_channels)
    with pytest.raises(ValueError, match="scene after scene"):
        model(replace(voxels, sites=voxels.sites.flip(0)))


def step(model, device="cpu", dtype=None):
    """Return the output of one training step, and all its gradients in a row."""
    voxels = batch(scene(300), scene(200), device=device)
    torch.manual_seed(0)
    with torch.autocast(device, dtype, enabled=dtype is not None):
        out = model.to(device).train()(voxels).float()
    grads = torch.autograd.grad((out[:, :3] - voxels.feat).square().mean(), list(model.parameters()))
    return out.flatten().cpu(), torch.cat([grad.flatten() for grad in grads]).cpu()


def agreement(one, other):
    return min(torch.cosine_similarity(*pair, dim=0) for pair in zip(one, other, strict=True))


@pytest.mark.parametrize(
    ("kernels", "dtype", "least"),
    [(True, torch.bfloat16, 0.95), (True, torch.float16, 0.99), (False, None, 0.9999), (False, torch.bfloat16, 0.95)],
)
def test_autocast_and_the_form_for_other_devices_stay_close(model, kernels, dtype, least, monkeypatch):
    expected = step(model)
    for module in [] if kernels else [core, kpconv, mlp]:
        monkeypatch.setattr(module, "is_cpu_float32", lambda tensor: False)

    assert agreement(step(model, dtype=dtype), expected) > least


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(("dtype", "least"), [(None, 0.999), (torch.bfloat16, 0.95)])
def test_cuda_agrees_with_the_cpu(model, dtype, least):
    assert agreement(step(model), step(model, "cuda", dtype)) > least


@pytest.mark.parametrize(
    ("make", "field"),
    [
        (lambda: FKAConvSettings(widths=(8,)), "widths"),
        (lambda: KPConvSettings(widths=()), "widths"),
        (lambda: ConvPointSettings(widths=(8, 8)), "strides"),
        (lambda: ConvPointSettings(decoder_neighbours=(8,)), "decoder_neighbours"),
        (lambda: Network(voxel_size=0.02, backbone=KPConvSettings()), "backbone.cell"),
    ],
)
def test_settings_that_do_not_fit_name_their_field(make, field):
    with pytest.raises(BadSetting) as raised:
        make()

    assert raised.value.field == field


WHOLE_SCENE = """
import pathlib, sys, torch
from components.backbones import settings
from components.parts import build
from tests.components.test_point_backbones import batch, scene

def peak():
    return int(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])

model = build(getattr(settings, sys.argv[1])(), 3).eval()
with torch.no_grad():
    model(batch(scene(100)))
    before = peak()
    out = model(batch(scene(200_000)))
assert len(out) == 200_000 and out.isfinite().all()
print(peak() - before)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads its peak memory from /proc")
@pytest.mark.parametrize("name", ["FKAConvSettings", "ConvPointSettings", "KPConvSettings"])
def test_a_full_size_network_takes_a_whole_scene_in_bounded_memory(name):
    kibibytes = subprocess.check_output([sys.executable, "-c", WHOLE_SCENE, name], cwd=Path(__file__).parents[2])

    assert int(kibibytes) < 2**20
