"""The released VLMs' networks, and their text encoders."""

import fnmatch
import json
import shutil
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from components.data.scene import Scene
from components.errors import BadInput
from components.parts import build
from components.sparse.level import Level
from components.vlm.openscene import OpenScene
from components.vlm.regionplc import RegionPLC, centred, spatial_shape, voxel_inputs
from components.vlm.settings import BuiltInSettings, OpenSceneSettings, RegionPLCSettings
from components.vlm.text import TextEncoder
from components.vlm.ties import TIES, check_clip
from tests import released

TIE = TIES["regionplc", "with_openscene"]
SMALL = [RegionPLCSettings(**released.SMALL_REGIONPLC), OpenSceneSettings(**released.SMALL_OPENSCENE)]


def random_vlm(settings):
    model = build(settings, 32)
    model.load_state_dict(released.random_tensors(released.shapes_of(model)))
    return model.eval()


def random_scene(seed, points=1500):
    """Its coordinates are multiples of 1/256, so that whole-metre shifts are exact."""
    rng = np.random.default_rng(seed)
    coord = (rng.integers(-250, 250, (points, 3)) * [1, 1, 0.25] // 1 / 256).astype(np.float32)
    return Scene(coord, rng.integers(0, 256, (points, 3), dtype=np.uint8), np.zeros_like(coord))


@pytest.mark.parametrize("text_width", [5, 40], ids=["narrower than the adapter", "wider"])
def test_the_built_in_vlm_trains_on_the_cosines_of_its_lifted_features(text_width):
    torch.manual_seed(0)
    model = build(BuiltInSettings(adapter=12), text_width).double()
    model.backbone = torch.nn.Identity()
    feat = torch.randn(50, model.width, dtype=torch.float64, requires_grad=True)
    text, grad = normalize(torch.randn(7, text_width).double()), torch.randn(50, 7).double()

    found, expected = (
        (logits, *torch.autograd.grad(logits, [feat, *model.parameters()], grad))
        for logits in (model(feat, text), normalize(model.lift(feat)) @ text.T / model.temperature)
    )

    torch.testing.assert_close(found, expected)


def per_point(model, scene):
    feat, voxel = model.encode(scene)
    return feat[voxel].numpy()


def close(found, expected):
    np.testing.assert_allclose(found, expected, atol=2e-4, rtol=0)


@pytest.fixture(scope="module")
def reference(parity):
    file = dict(parity("regionplc_small"))
    config = json.loads(str(file["config"]))
    model = RegionPLC(RegionPLCSettings(width=config["mid_channel"]), config["text_dim"], config["num_classes"])
    model.load_state_dict({name[6:]: torch.tensor(file[name]) for name in file if name.startswith("state/")})
    return model.eval().requires_grad_(False), file


@pytest.mark.parity
@pytest.mark.parametrize("case", ["small", "odd", "even"])
def test_regionplc_computes_what_the_reference_does(reference, case):
    model, file = reference
    assert case in file["cases"]
    expected = {name.removeprefix(f"{case}/"): array for name, array in file.items() if name.startswith(f"{case}/")}
    coord, color = expected["coord"], expected["color"]
    # The reference lays one grid over a whole batch.
    sites, inputs, voxels = [], [], []
    for scene, (start, end) in enumerate(pairwise([0, *expected["offset"]])):
        cells, feat, voxel = voxel_inputs(coord[start:end], color[start:end], 0.02, coord.min(axis=0))
        voxels.append(voxel + sum(map(len, sites)))
        sites.append(np.insert(cells, 0, scene, axis=1))
        inputs.append(feat)
    sites, inputs, voxel = map(np.concatenate, (sites, inputs, voxels))
    shape = spatial_shape(sites[:, 1:])
    taps, names = {}, [name.split("/")[1] for name in expected if name.startswith("tap/") and name.endswith("feat")]
    hooks = [
        model.get_submodule(name).register_forward_hook(
            lambda _, given, out, name=name: taps.update({name: (given[1].sites, out.clone())})
        )
        for name in names
    ]

    with torch.no_grad():
        feat = model.backbone_3d(torch.tensor(inputs), Level(torch.tensor(sites), shape))
    for hook in hooks:
        hook.remove()
    lifted = model.lift(feat)
    scores = model.task_head.cls_head(lifted)[voxel].numpy()

    # Our voxels are sorted. Theirs come in the order of their first points.
    order = np.argsort(np.unique(voxel, return_index=True)[1])
    assert shape == tuple(expected["spatial_shape"])
    np.testing.assert_array_equal(sites[order], expected["voxel_coord"])
    np.testing.assert_array_equal(np.argsort(order)[voxel], expected["point_to_voxel"])
    close(inputs[order], expected["voxel_feat"])
    assert len(taps) == 9
    for name, (tap_sites, tap_feat) in taps.items():
        np.testing.assert_array_equal(tap_sites, expected[f"tap/{name}/coord"])
        close(tap_feat, expected[f"tap/{name}/feat"])
    close(feat[order], expected["backbone_feat"])
    close(lifted[order], expected["adapter_feat"])
    close(scores, expected["scores"])
    clear = expected["pred_is_clear"]
    np.testing.assert_array_equal(scores.argmax(axis=1)[clear], expected["pred"][clear])


@pytest.mark.parity
def test_regionplc_encodes_a_scene_as_the_reference_does(reference, monkeypatch):
    model, file = reference
    coord = file["even/coord"]
    scene = Scene(coord, (file["even/color"] + 1) * np.float32(127.5), np.zeros_like(coord))
    # The reference was given this scene a few millimetres off centre.
    np.testing.assert_allclose(centred(coord + np.float32([3, -2, 1])), coord, atol=3e-3)
    monkeypatch.setattr("components.vlm.regionplc.centred", lambda coord: coord)

    close(per_point(model, scene), file["even/backbone_feat"][file["even/point_to_voxel"]])


@pytest.mark.parity
def test_the_full_size_networks_have_the_released_tensors():
    with torch.device("meta"):
        assert released.shapes_of(RegionPLC(RegionPLCSettings(), 512, 57)) == released.released_shapes("regionplc")
        for variant in ("openseg", "lseg"):
            model = OpenScene(OpenSceneSettings(variant=variant), TIES["openscene", variant].clip.width)
            assert released.shapes_of(model) == released.released_shapes("openscene", lseg=variant == "lseg")


def minkunet_by_lookup(state, cells):
    """MinkUNet with one block a stage, site by site. As in MinkowskiEngine, coarse sites keep fine coordinates."""

    def conv(name, feat, sites, size, step, sign=1):
        kernel = state[f"net3d.{name}.kernel"]
        reach = range(2) if size == 2 else range(-(size // 2), size // 2 + 1)
        offsets = [sign * step * np.array([x, y, z]) for z, y, x in product(reach, repeat=3)]
        kernel = kernel.reshape(len(offsets), *kernel.shape[-2:])
        near = {site: map(tuple, (np.array(site) + offsets).tolist()) for site in sites}
        return {site: sum(feat[p] @ kernel[k] for k, p in enumerate(near[site]) if p in feat) for site in sites}

    def norm(name, feat, floor=0):
        mean, var, weight, bias = (state[f"net3d.{name}.bn.{part}"] for part in parts)
        return {site: np.maximum((x - mean) / np.sqrt(var + 1e-5) * weight + bias, floor) for site, x in feat.items()}

    def block(name, feat, step):
        out = norm(f"{name}.norm1", conv(f"{name}.conv1", feat, feat, 3, step))
        out = norm(f"{name}.norm2", conv(f"{name}.conv2", out, out, 3, step), -np.inf)
        if f"net3d.{name}.downsample.0.kernel" in state:
            feat = norm(f"{name}.downsample.1", conv(f"{name}.downsample.0", feat, feat, 1, step), -np.inf)
        return {site: np.maximum(out[site] + feat[site], 0) for site in out}

    parts, sites = ("running_mean", "running_var", "weight", "bias"), list(map(tuple, cells.tolist()))
    feat, skips = norm("bn0", conv("conv0p1s1", dict.fromkeys(sites, np.ones(3)), set(sites), 5, 1)), []
    for stage, step in enumerate([1, 2, 4, 8], start=1):
        skips.append(feat)
        coarse = {tuple(c - c % (2 * step) for c in site) for site in feat}
        feat = norm(f"bn{stage}", conv(f"conv{stage}p{step}s2", feat, coarse, 2, step))
        feat = block(f"block{stage}.0", feat, 2 * step)
    for stage, step in enumerate([8, 4, 2, 1], start=4):
        skip = skips.pop()
        feat = norm(f"bntr{stage}", conv(f"convtr{stage}p{2 * step}s2", feat, skip, 2, step, sign=-1))
        feat = block(f"block{stage + 1}.0", {site: np.append(feat[site], skip[site]) for site in skip}, step)
    return np.stack([feat[site] @ state["net3d.final.kernel"] for site in sites])


def test_openscene_equals_a_minkunet_computed_site_by_site():
    model, scene = random_vlm(SMALL[1]), random_scene(0, 400)
    cells = np.floor(scene.coord.astype(float) * 10).astype(int)

    expected = minkunet_by_lookup({k: v.numpy() for k, v in model.state_dict().items()}, cells - cells.min(axis=0))

    assert expected.std(axis=0).min() > 1e-3
    with torch.no_grad():
        close(model.lift(torch.tensor(per_point(model, scene))), expected)


@pytest.mark.parametrize("settings", SMALL, ids=lambda settings: settings.kind)
@pytest.mark.parametrize("seed", range(3))
def test_features_depend_on_neither_place_order_nor_colour_type(settings, seed):
    model, scene = random_vlm(settings), random_scene(seed)
    order = np.random.default_rng(seed).permutation(len(scene))
    crop = Scene(scene.coord + np.float32([7, -3, 2]), scene.color.astype(np.float32), scene.normal + 1).take(order)
    expected = per_point(model, scene)

    close(per_point(model, crop), expected[order])
    sees_colour = not np.array_equal(per_point(model, replace(scene, color=255 - scene.color)), expected)
    assert sees_colour == (settings.kind == "regionplc")


@pytest.mark.parametrize("settings", [RegionPLCSettings(width=4, depth=1), SMALL[1]], ids=lambda part: part.kind)
@pytest.mark.parametrize("coord", [[[1, 2, 3]], [[0, 2.57, 0], [2.57, 0, 0]]], ids=["one point", "no parents"])
def test_a_crop_of_almost_nothing_has_features(settings, coord):
    coord = np.float32(coord)

    feat = per_point(random_vlm(settings), Scene(coord, np.zeros_like(coord), np.zeros_like(coord)))

    assert len(feat) == len(coord)
    assert np.isfinite(feat).all()


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return released.write_clip(tmp_path_factory.mktemp("clip"), TIE.clip)


@pytest.mark.parametrize("key", TIES, ids="-".join)
def test_each_variant_gets_its_own_prompts_through_clips_projection(clip, key):
    from transformers import AutoTokenizer, CLIPModel

    texts = {
        "with_openscene": ["Wall", "a sofa in a scene"],
        "plain": ["Wall", "sofa"],
    }.get(key[1], ["a Wall in a scene", "a sofa in a scene"])
    tokens = AutoTokenizer.from_pretrained(clip)(texts, padding=True, return_tensors="pt")
    with torch.no_grad():
        expected = CLIPModel.from_pretrained(clip)(**tokens, pixel_values=torch.zeros(1, 3, 224, 224)).text_embeds

    found = TextEncoder(clip).embed(["Wall", "sofa"], TIES[key].prompt, TIES[key].bare)

    close(found, expected)
    assert found[0] @ found[1] < 0.999


@pytest.mark.parametrize(
    ("edit", "has"),
    [
        ({"vision_config": {"patch_size": 16}}, "has patches of 16"),
        ({"vision_config_dict": {"patch_size": 16}}, "has patches of 16"),
        ({"vision_config": {"image_size": 256}}, "has .* images of 256"),
        ({"projection_dim": 768}, "has .* width 768"),
        ({"text_config": {"hidden_act": "gelu"}}, "has .* and gelu"),
        ({"model_type": "bert"}, "is no CLIP"),
    ],
)
def test_another_clip_is_refused(clip, tmp_path, edit, has):
    folder = shutil.copytree(clip, tmp_path / "other")
    check_clip(folder, TIE)
    (folder / "config.json").write_text(json.dumps(json.loads((clip / "config.json").read_text()) | edit))

    with pytest.raises(BadInput, match=f"needs openai/clip-vit-base-patch32.*other {has}"):
        check_clip(folder, TIE)


@pytest.mark.parametrize("has_safetensors", [False, True])
def test_a_clip_loads_by_name_in_either_format(clip, tmp_path, monkeypatch, has_safetensors):
    hub, cache = released.write_clip(tmp_path / "hub", TIE.clip, pickled=True), tmp_path / "cache"
    if has_safetensors:
        shutil.copy(clip / "model.safetensors", hub)
    cache.mkdir()

    def snapshot_download(name, allow_patterns, local_files_only):
        assert name == TIE.encoder
        for path in [] if local_files_only else hub.iterdir():
            if any(fnmatch.fnmatch(path.name, pattern) for pattern in allow_patterns):
                shutil.copy(path, cache)
        return str(cache)

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)

    found = TextEncoder(TIE.encoder).embed(["sofa"], TIE.prompt)

    np.testing.assert_array_equal(found, TextEncoder(clip).embed(["sofa"], TIE.prompt))
    assert (cache / "pytorch_model.bin").exists() != has_safetensors


class Opens:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return open, (self.path, "w")


def test_code_in_a_clips_weights_is_not_run(clip, tmp_path):
    file = released.write_clip(tmp_path / "clip", TIE.clip, pickled=True) / "pytorch_model.bin"
    torch.save(torch.load(file, weights_only=True) | {"extra": Opens(tmp_path / "ran")}, file)

    close(TextEncoder(file.parent).embed(["sofa"], "{name}"), TextEncoder(clip).embed(["sofa"], "{name}"))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("fault", "cause"), [("tensor", "missing: text_projection"), ("cut", "cannot be read"), ("vocab", "tokenizer")]
)
def test_a_faulty_clip_is_named(tmp_path, fault, cause):
    folder = released.write_clip(tmp_path / "faulty", TIE.clip, pickled=True)
    file = folder / "pytorch_model.bin"
    if fault == "tensor":
        state = torch.load(file, weights_only=True)
        torch.save({name: tensor for name, tensor in state.items() if "text_projection" not in name}, file)
    elif fault == "cut":
        file.write_bytes(file.read_bytes()[:5000])
    else:
        (folder / "vocab.json").unlink()
        (folder / "merges.txt").unlink()

    with pytest.raises(BadInput, match=f"faulty.* {cause}"):
        TextEncoder(folder)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"num_hidden_layers": 2}, "missing or misshapen, such as encoder.layer.1"),
        ({"intermediate_size": 4}, "missing or misshapen"),
        ({"hidden_size": "wide"}, "hidden_size"),
    ],
)
def test_a_text_encoder_is_refused_and_not_filled_with_random_weights(tmp_path, edit, cause):
    from transformers import BertConfig, BertModel

    config = BertConfig(vocab_size=6, hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8)
    BertModel(config, add_pooling_layer=False).save_pretrained(tmp_path)
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nwall\n")
    assert TextEncoder(tmp_path).embed(["wall"], "{name}").shape == (1, 8)

    (tmp_path / "config.json").write_text(json.dumps(json.loads((tmp_path / "config.json").read_text()) | edit))
    with pytest.raises(BadInput, match=f"cannot be loaded as a text encoder.*{cause}"):
        TextEncoder(tmp_path)
