import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional

from components.backbones.curves import along_curve, curve_index, depth_of
from components.backbones.inputs import Voxels
from components.backbones.patches import attend, cut
from components.backbones.ptv3 import PTv3
from components.backbones.settings import Network, PTv3Settings
from components.errors import BadInput
from components.inference.segmentor import Segmentor
from components.settings import BadSetting

SMALL = PTv3Settings(
    encoder_widths=(8, 16),
    encoder_depths=(2, 1),
    encoder_heads=(2, 2),
    decoder_widths=(12,),
    decoder_depths=(2,),
    decoder_heads=(3,),
    patch=32,
    norm_momentum=0.5,
)
DEEP = PTv3Settings(
    encoder_widths=(4,) * 5, encoder_heads=(1,) * 5, decoder_widths=(12,) * 4, decoder_heads=(1,) * 4, patch=32
)


def voxels_at(sites):
    sites = torch.as_tensor(sites, dtype=torch.int32).reshape(-1, 4)
    return Voxels(sites, sites[:, 1:].float(), torch.randn(len(sites), 3, generator=torch.Generator().manual_seed(0)))


def scattered(count=500):
    cells = np.random.default_rng(0).choice(2 * 12**3, count, replace=False)
    return voxels_at(np.stack(np.unravel_index(cells, (2, 12, 12, 12)), axis=1))


def network(settings=SMALL, **changes):
    torch.manual_seed(0)
    return PTv3(replace(settings, **changes), 3)


def gradients(model, voxels, seed=0):
    torch.manual_seed(seed)
    model.zero_grad()
    model(voxels).float().square().sum().backward()
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters()])


@pytest.mark.parity
@pytest.mark.parametrize("case", ["cube1", "cube3", "room", "power_of_two", "deep", "depth16"])
def test_the_orders_match_the_reference(parity, case):
    vectors = parity("ptv3_codes")
    sites = torch.tensor(np.column_stack([vectors[f"{case}/batch"], vectors[f"{case}/grid_coord"]]))

    depth = depth_of(sites)

    assert depth == vectors[f"{case}/depth"]
    for row, order in enumerate(vectors["orders"].tolist()):
        code = (sites[:, 0] << 3 * depth) + curve_index(sites[:, 1:], order, depth)
        rows = along_curve(sites.int(), order, depth)
        np.testing.assert_array_equal(code, vectors[f"{case}/code"][row])
        np.testing.assert_array_equal(rows, vectors[f"{case}/order"][row])
        np.testing.assert_array_equal(rows.argsort(), vectors[f"{case}/inverse"][row])


@pytest.mark.parity
@pytest.mark.parametrize("case", ["ragged", "short"])
@pytest.mark.parametrize("with_gradients", [False, True])
@pytest.mark.parametrize("output", ["out", "out_noflash"])
def test_outputs_match_the_reference(parity, case, with_gradients, output):
    vectors = parity("ptv3_tiny")
    config = json.loads(str(vectors["config"]))["backbone"]
    sizes = {
        f"{half}_{ours}": tuple(config[f"{half[:3]}_{theirs}"])
        for half in ("encoder", "decoder")
        for ours, theirs in (("widths", "channels"), ("depths", "depths"), ("heads", "num_head"))
    }
    settings = PTv3Settings(**sizes, patch=config["enc_patch_size"][0], shrink_patches=output == "out_noflash")
    weights = {name.removeprefix("state/"): vectors[name] for name in vectors if name.startswith("state/")}
    model = Segmentor.load(Network(backbone=settings), weights).eval()
    cells = vectors[f"{case}/grid_coord"]
    scene = np.searchsorted(vectors[f"{case}/offset"], np.arange(len(cells)), side="right")
    sites = torch.tensor(np.column_stack([scene, cells]), dtype=torch.int32)
    voxels = Voxels(sites, torch.tensor(vectors[f"{case}/coord"]), torch.tensor(vectors[f"{case}/feat"]))

    with torch.set_grad_enabled(with_gradients):
        early, out = model.backbone.with_early(voxels)

    np.testing.assert_allclose(out.detach(), vectors[f"{case}/{output}"], atol=2e-4, rtol=0)
    if output == "out":
        tap = vectors[f"{case}/tap/backbone.enc.enc0/feat"]
        np.testing.assert_allclose(early.detach()[np.lexsort(sites.numpy().T[::-1])], tap, atol=2e-4, rtol=0)
        np.testing.assert_allclose(model.classify(out).detach(), vectors[f"{case}/logits"], atol=2e-4, rtol=0)


@pytest.mark.parametrize("corner", [0, 2**21 - 8])
@pytest.mark.parametrize("order", ["hilbert", "hilbert-trans"])
def test_the_hilbert_curve_steps_from_each_cell_to_a_neighbour(order, corner):
    sites = torch.cartesian_prod(torch.arange(2), *[torch.arange(corner, corner + 8)] * 3)

    path = sites[along_curve(sites, order, depth_of(sites))].view(2, 512, 4)

    assert path[:, 0, 0].tolist() == [0, 1]
    assert (path.diff(dim=1).abs().sum(dim=2) == 1).all()


def test_a_grid_too_deep_for_the_curves_is_refused():
    with pytest.raises(BadInput, match="from the grid's corner"):
        network()(voxels_at([[0, 2**21, 0, 0]]))


@pytest.mark.parametrize("seed", range(10))
def test_each_voxel_attends_to_its_own_patch(seed):
    torch.manual_seed(seed)
    counts, size = torch.randint(1, 14, (5,)).tolist(), 4
    rows, qkv = torch.randperm(sum(counts)), torch.randn(sum(counts), 3, 2, 5)

    out = attend(qkv, cut(rows, counts, size))

    for scene in rows.split(counts):
        for place, row in enumerate(scene):
            patch = scene[: place - place % size + size][-size:]
            scores = torch.einsum("hw,phw->ph", qkv[row, 0], qkv[patch, 1]) / 5**0.5
            torch.testing.assert_close(out[row], torch.einsum("ph,phw->hw", scores.softmax(0), qkv[patch, 2]).flatten())


@pytest.mark.parametrize(("width", "spread"), [(16, 1), (16, 12), (5, 1), (33, 3)])
def test_the_float32_attention_kernel_equals_torchs_however_sharp_the_scores(width, spread):
    torch.manual_seed(width)
    counts = [700, 41, 301, 1]
    patches, qkv = cut(torch.randperm(sum(counts)), counts, 300), torch.randn(sum(counts), 3, 2, width)
    qkv[:, :2] *= spread

    torch.testing.assert_close(
        attend(qkv, patches), attend(qkv.double(), patches).float(), atol=3e-6 * spread**2, rtol=0
    )


@pytest.mark.parametrize("order", PTv3Settings.orders)
@pytest.mark.parametrize("depth", [1, 9, 17, 18, 21])
def test_rows_follow_the_curve_scene_after_scene_at_any_depth(order, depth):
    torch.manual_seed(depth)
    sites = torch.hstack([torch.randint(3, (300, 1)), torch.randint(2**depth, (300, 3))]).unique(dim=0).flip(0)

    expected = np.lexsort((curve_index(sites[:, 1:], order, depth), sites[:, 0]))

    np.testing.assert_array_equal(along_curve(sites.int(), order, depth), expected)


@pytest.mark.parametrize("settings", [SMALL, DEEP], ids=["two levels", "five levels"])
@pytest.mark.parametrize(
    "sites",
    [[], [[0, 0, 0, 0]], [[0, 900, 4, 5]], [[0, 0, 0, 0], [0, 0, 0, 1]], [[0, 0, 0, 0], [2, 0, 0, 0]]],
    ids=["none", "one", "one far out", "siblings", "an empty scene"],
)
def test_training_survives_levels_with_hardly_any_sites(settings, sites):
    model = network(settings)

    assert gradients(model, voxels_at(sites)).isfinite().all()
    assert all(buffer.isfinite().all() for buffer in model.buffers())
    with torch.no_grad():
        assert model.eval()(voxels_at(sites)).shape == (len(sites), 12)


def test_inference_draws_nothing_and_ignores_the_order_of_the_voxels():
    model, voxels = network().eval(), scattered()
    turned = Voxels(voxels.sites.flip(0), voxels.coord.flip(0), voxels.feat.flip(0))
    state = torch.get_rng_state()

    assert torch.equal(model(voxels), model(turned).flip(0))
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(("drop_path", "shuffle_orders"), [(0.3, False), (0, True), (0, False)])
def test_training_depends_on_the_seed_through_drops_and_shuffles_alone(drop_path, shuffle_orders):
    model, voxels = network(drop_path=drop_path, shuffle_orders=shuffle_orders), scattered()

    first, again, other = (gradients(model, voxels, seed) for seed in (1, 1, 2))

    assert torch.equal(first, again)
    assert torch.equal(first, other) == (not drop_path and not shuffle_orders)


def test_recomputing_changes_no_gradient():
    assert torch.equal(gradients(network(recompute=True), scattered()), gradients(network(), scattered()))


def test_autocast_gives_nearly_the_same_features_and_gradients():
    model, voxels = network(drop_path=0), scattered()
    exact = gradients(model, voxels)

    with torch.autocast("cpu", dtype=torch.bfloat16):
        rounded = gradients(model, voxels)
        with torch.no_grad():
            out = model.eval()(voxels)

    assert not torch.equal(exact, rounded)
    assert functional.cosine_similarity(exact, rounded, dim=0) > 0.99
    assert functional.cosine_similarity(out.float(), model(voxels)).min() > 0.99


def test_it_learns():
    model, voxels = network(), scattered()
    target = (voxels.feat[:, 0] > 0).long()
    optimiser = torch.optim.Adam(model.parameters(), lr=0.02)
    for _ in range(50):
        optimiser.zero_grad()
        functional.cross_entropy(model(voxels), target).backward()
        optimiser.step()

    with torch.inference_mode():
        assert (model.eval()(voxels).argmax(dim=1) == target).float().mean() > 0.95


def test_block_parameters_leave_out_the_stem_and_the_poolings():
    model = network()
    chosen = set(model.block_parameters())

    assert chosen == {parameter for name, parameter in model.named_parameters() if ".block" in name}


def test_drop_rates_rise_through_the_encoder_and_fall_through_the_decoder():
    model = network(DEEP)
    encoder, decoder = (
        [block.drop for stage in stages for block in stage.children() if hasattr(block, "drop")]
        for stages in (model.enc.values(), reversed(list(model.dec.values())))
    )

    assert encoder == pytest.approx(np.linspace(0, 0.3, 14))
    assert decoder == pytest.approx(np.linspace(0.3, 0, 8))


@pytest.mark.parametrize(
    "change",
    [
        {"encoder_widths": (8,)},
        {"encoder_depths": (1,)},
        {"decoder_widths": (12, 12)},
        {"decoder_heads": (5,)},
        {"orders": ()},
    ],
)
def test_settings_that_do_not_fit_together_name_the_field(change):
    with pytest.raises(BadSetting) as caught:
        replace(SMALL, **change)

    assert {caught.value.field} == set(change)


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_a_gpu_agrees_with_the_cpu():
    model, voxels = network(drop_path=0), scattered()
    expected = gradients(model, voxels)

    found = gradients(model.cuda(), Voxels(voxels.sites.cuda(), voxels.coord.cuda(), voxels.feat.cuda()))

    assert functional.cosine_similarity(expected, found.cpu(), dim=0) > 0.9999
