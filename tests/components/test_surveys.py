"""What outdoor surveys need: heights above the ground, tiles and their split, and patches set on a slope."""

from collections import Counter

import numpy as np
import pytest

from components.backbones.encoder import Encoder
from components.backbones.settings import Network, SpUNetSettings
from components.data.folder.split import hold_out, tiles_of
from components.data.ground import REACH, above_ground
from components.data.sample import Sample
from components.data.scene import Scene
from components.data.settings import Classes
from components.data.support import Shot
from components.errors import BadInput
from components.fewshot.local_patches import LocalPatches
from components.fewshot.settings import LocalSettings
from components.training.metrics import scores
from components.training.settings import Scoring

SLOPE = 0.2


def hillside(seed, altitude=0.0):
    """Return 30 m of slope, of which the last 300 points are a roof 2 m up that hides the ground under it."""
    rng = np.random.default_rng(seed)
    flat = rng.uniform(0, 30, (20_000, 2))
    flat = np.concatenate([flat[(np.abs(flat - 15) > 1).any(axis=1)], rng.uniform(14, 16, (300, 2))])
    z = altitude + SLOPE * flat[:, 0] + 2 * (np.arange(len(flat)) >= len(flat) - 300)
    return np.column_stack([flat, z]).astype(np.float32)


def scene_of(coord, **fields):
    return Scene(coord, np.zeros(coord.shape, np.uint8), np.zeros_like(coord), **fields)


def test_heights_are_above_the_local_ground_at_any_altitude():
    coord = hillside(0)
    height, inner = above_ground(coord, 0.5), coord[:, 0] < 27

    assert height[:-300][inner[:-300]].max() < 0.15
    assert np.abs(height[-300:] - 2).max() < 0.4
    np.testing.assert_allclose(above_ground(hillside(0, altitude=900), 0.5), height, atol=1e-3)


def test_a_piece_with_its_surroundings_has_the_heights_of_the_whole_and_a_stray_point_changes_none():
    coord = hillside(1)
    whole, corner = above_ground(coord, 0.5), coord.min(axis=0)
    piece = np.abs(coord[:, 0] - 15) < 2 + REACH * 0.5
    core = np.abs(coord[piece, 0] - 15) < 2

    assert np.array_equal(above_ground(coord[piece], 0.5, corner)[core], whole[piece][core])
    assert np.array_equal(above_ground(np.vstack([coord, np.float32([1e4, 1e4, -50])]), 0.5)[:-1], whole)


def test_a_network_reads_intensity_on_its_own_scale_and_finds_heights_itself():
    backbone = SpUNetSettings(stem=4, widths=(4, 4), depths=(1, 1))
    encoder = Encoder(Network(voxel_size=0.1, inputs=("intensity", "above_ground"), bright=200, backbone=backbone))
    coord = np.float32([[0, 0, 50], [0, 0, 51], [0, 0, 52]])

    feat = encoder.whole(scene_of(coord, intensity=np.float32([0, 200, 9000])))[0].feat.numpy()
    np.testing.assert_allclose(feat, np.column_stack([[-1, 1, 3], np.arcsinh([0, 2, 4])]), atol=1e-6)
    with pytest.raises(BadInput, match="reads intensity"):
        encoder.whole(scene_of(coord))


@pytest.mark.parametrize("with_heights", [False, True])
@pytest.mark.parametrize("cut_out", [False, True])
def test_a_patch_stands_on_the_ground_where_it_lands(with_heights, cut_out):
    target, source = hillside(2)[:-300], hillside(3, altitude=400)
    if cut_out:
        source = np.column_stack([np.zeros((300, 2)), np.linspace(400, 402, 300)]).astype(np.float32)
    scenes = [scene_of(own, above_ground=above_ground(own, 0.5) if with_heights else None) for own in (target, source)]
    mix = LocalPatches(LocalSettings(size=4, decoys=0), [Shot(1, 7, np.arange(len(source))[-300:])], scenes)

    for seed in range(5):
        mixed = mix(Sample.of(scenes[0], np.zeros(len(target), np.int16), 0), np.random.default_rng(seed))
        marked, patch = mixed.coord[mixed.label == 7], mixed.coord[mixed.pasted]
        assert len(marked) == 300
        assert np.ptp(patch[:, :2], axis=0).max() <= 4
        assert abs(np.quantile(marked[:, 2] - SLOPE * marked[:, 0], 1 if cut_out else 0.5) - 2) < 0.5
        assert set(mixed.label[mixed.pasted]) <= {-1, 7}


def test_a_decoy_is_a_piece_of_the_crop_that_keeps_its_labels():
    scenes = [scene_of(hillside(4)), scene_of(np.zeros((1, 3), np.float32))]
    label = (np.arange(len(scenes[0])) % 5).astype(np.int16)
    mix = LocalPatches(LocalSettings(), [Shot(1, 7, np.arange(1))], scenes)
    mixed = mix(Sample.of(scenes[0], label, 0), np.random.default_rng(0))

    own = mixed.take(np.flatnonzero(mixed.scene == 0))
    assert 50 < (own.coord != scenes[0].coord[own.row]).any(axis=1).sum() < 600
    assert np.array_equal(own.label, label[own.row])


def test_scans_in_other_frames_are_cut_along_the_same_lines():
    world = np.random.default_rng(0).uniform(-40, 40, (500, 3)) + np.array([500_000, 5_400_000, 0])
    found = [tiles_of((world - corner).astype(np.float32), corner, 10) for corner in (world[0], world[1])]

    for tiles, of_point in found:
        assert np.array_equal(np.array(tiles)[of_point], world[:, :2] // 10)


@pytest.mark.parametrize(("count", "test", "tune"), [(0, 0, 0), (1, 0, 0), (2, 1, 0), (3, 1, 1), (300, 60, 30)])
def test_held_out_places_are_their_shares_and_leave_one_to_train_on(count, test, tune):
    places = [f"place {number}" for number in range(count)]
    held = hold_out(places, {"test": 0.2, "tune": 0.1})

    assert Counter(held.values()) == Counter(test=test, tune=tune)
    assert held == hold_out(places[::-1], {"test": 0.2, "tune": 0.1})


def test_other_counts_against_a_class_that_claims_it_and_is_in_no_mean():
    found = scores(np.array([[10, 0], [10, 80]]), Classes(base=("pole", "other")), Scoring())

    assert found["iou"] == pytest.approx({"pole": 50, "other": 800 / 9})
    assert found["miou_base"] == found["miou_all"] == 50
