from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import kstest, norm

from components.data.classes import relabel
from components.data.elastic import distort
from components.data.noise import add_noise
from components.data.normals import estimate_normals
from components.data.pointcept import PointceptFolder
from components.data.sample import Sample
from components.data.scene import Scene
from components.data.settings import Augment, Region, S3DISSettings, SupportSettings
from components.data.support import choose_scenes
from components.data.transforms import cut, training_crop
from components.errors import BadInput
from components.inference.normals import normals_at
from components.settings import BadSetting
from components.sparse.voxels import voxelise

seeded = settings(derandomize=True, max_examples=25, deadline=None)
STILL = Augment(dropout=0, rotate=0, scale=0, mirror=0, jitter=0, elastic=0, contrast=0, colour_shift=0, colour_noise=0)


def cloud(seed, points=2000):
    rng = np.random.default_rng(seed)
    coord = rng.uniform(-2, 2, (points, 3)).astype(np.float32)
    normal = coord / np.linalg.norm(coord, axis=1, keepdims=True)
    scene = Scene(coord, rng.integers(0, 256, (points, 3), dtype=np.uint8), normal)
    return Sample.of(scene, rng.integers(-1, 5, points).astype(np.int16), 7)


@seeded
@given(st.integers(0, 99), st.integers(1, 500), st.floats(0.05, 3))
def test_voxels_equal_the_plain_definition_in_any_order_of_points(seed, points, size):
    coord = cloud(seed, points).coord
    position = (coord - coord.min(axis=0).astype(np.float64)) / size
    cells, voxel = np.unique(position.astype(int), axis=0, return_inverse=True)
    off_centre = ((position % 1 - 0.5) ** 2).sum(axis=1)

    grid = voxelise(coord, size)

    np.testing.assert_array_equal(grid.cells, cells)
    np.testing.assert_array_equal(grid.voxel, voxel.ravel())
    assert (off_centre[grid.picks][grid.voxel] <= off_centre + 1e-12).all()
    np.testing.assert_array_equal(coord[::-1][voxelise(coord[::-1].copy(), size).picks], coord[grid.picks])


@pytest.mark.parametrize("stray", [np.nan, np.inf, 1e7])
def test_a_point_that_fits_no_grid_is_refused(stray):
    with pytest.raises(BadInput, match="finite"):
        voxelise(np.array([[0, 0, 0], [stray, 0, 0]], dtype=np.float32), 0.02)


@seeded
@given(st.integers(0, 99), st.integers(1, 2000), st.integers(16, 400))
def test_a_crop_has_one_point_a_voxel_and_each_keeps_its_label(seed, points, most):
    sample = cloud(seed, points)
    crop, cells = training_crop(sample, Augment(), 0.3, most, np.random.default_rng(seed))
    again, _ = training_crop(sample, Augment(), 0.3, most, np.random.default_rng(seed))

    assert 0 < len(np.unique(cells, axis=0)) == len(cells) == len(crop.coord) <= most
    np.testing.assert_array_equal(crop.label, sample.label[crop.row])
    np.testing.assert_array_equal(crop.coord, again.coord)
    np.testing.assert_array_equal(sample.coord, cloud(seed, points).coord)
    assert 0 <= crop.color.min() <= crop.color.max() <= 255


@seeded
@given(st.integers(0, 99))
def test_normals_turn_with_their_points(seed):
    sample, turning = cloud(seed, 200), replace(STILL, rotate=1, mirror=0.5)
    crop, _ = training_crop(sample, turning, 0.001, 200, np.random.default_rng(seed))
    before = sample.take(crop.row)

    assert not np.allclose(crop.normal, before.normal, atol=1e-3)
    facing = [(part.coord - part.coord[0]) @ part.normal.T for part in (crop, before)]
    np.testing.assert_allclose(*facing, atol=1e-4)
    np.testing.assert_array_equal(crop.color, before.color)


@seeded
@given(st.integers(0, 99), st.sampled_from(["pillar", "sphere"]))
def test_a_region_is_all_the_points_around_one_of_them(seed, shape):
    sample = cloud(seed)
    sample = replace(sample, label=np.where(np.arange(2000) == 7, 3, -1))
    offset = np.abs(sample.coord - sample.coord[7])

    found = cut(sample, Region(shape=shape, size=2, balanced=True), np.random.default_rng(seed))

    distance = offset[:, :2].max(1) if shape == "pillar" else np.linalg.norm(offset, axis=1)
    np.testing.assert_array_equal(found.row, np.flatnonzero(distance <= 1))


def test_elastic_distortion_moves_neighbours_together():
    line = np.linspace([0, 0, 0], [4, 3, 2], 2000, dtype=np.float32)
    moved = line.copy()
    distort(moved, 0.8, 1.6, np.random.default_rng(0))

    assert 0.02 < np.abs(moved - line).mean() < 0.4
    assert np.abs(np.diff(moved - line, axis=0)).max() < 0.002


def test_noise_is_gaussian_clipped_and_independent():
    add_noise(values := np.ones((100_001, 3), np.float32), 2, np.random.default_rng(0))

    assert kstest(values.ravel(), norm(1, 2).cdf).pvalue > 0.01
    assert np.abs(values - 1).max() == 8
    np.testing.assert_allclose(np.corrcoef(values.T), np.eye(3), atol=0.01)


def test_voxels_are_sorted_on_the_largest_grid_too():
    cells = np.random.default_rng(0).integers(0, 2**21, (500, 3))

    np.testing.assert_array_equal(voxelise(cells + 0.5, 1.0, np.zeros(3)).cells, np.unique(cells, axis=0))


def test_estimated_normals_are_those_of_the_plane():
    flat = np.random.default_rng(0).uniform(0, 1, (500, 2))
    coord = np.column_stack([flat, 0.5 * flat[:, 0]]).astype(np.float32)

    np.testing.assert_allclose(estimate_normals(coord), np.tile([-0.5, 0, 1] / np.hypot(0.5, 1), (500, 1)), atol=1e-3)
    assert np.linalg.norm(estimate_normals(coord[:1])) == pytest.approx(1)


@pytest.mark.parametrize("normals", [estimate_normals, normals_at])
def test_estimated_normals_fit_the_nearest_points_however_many_repeat(normals):
    rng = np.random.default_rng(0)
    coord = rng.permutation(np.vstack([rng.random((300, 3)), np.full((200, 3), 2.0)]))
    at = rng.random((400, 3)) * 1.2
    patches = coord[np.linalg.norm(at[:, None] - coord, axis=2).argsort(axis=1)[:, :16]]
    across = np.linalg.svd(patches - patches.mean(axis=1, keepdims=True))[2][:, 2]

    np.testing.assert_allclose(normals(coord, at), across * np.sign(across.sum(axis=1))[:, None], atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(normals(coord, coord), axis=1), 1, rtol=1e-6)
    assert normals(coord, at[:0]).shape == (0, 3)
    line = np.outer(rng.random(40), [1, 2, 3])
    np.testing.assert_allclose(normals(line, line) @ [1, 2, 3], 0, atol=1e-5)


def test_labels_are_mapped_by_name():
    assert relabel(np.array([0, 1, 2, -1]), ["a", "b", "c"], ["c", "a"]).tolist() == [1, -1, 0, -1]


def test_a_seed_fixes_the_support_whatever_the_order_of_the_scenes():
    counts = {name: {f"room{n}": 100 + n for n in range(12)} for name in ("table", "board")}
    backwards = {name: dict(reversed(by_scene.items())) for name, by_scene in counts.items()}
    chosen = choose_scenes(counts, SupportSettings(shots=5), seed=1)

    assert chosen == choose_scenes(backwards, SupportSettings(shots=5), seed=1)
    assert chosen != choose_scenes(counts, SupportSettings(shots=5), seed=2)
    assert len({*chosen["table"], *chosen["board"]} - {"room0"}) == 10


def test_classes_share_support_scenes_only_when_they_must():
    counts = {name: dict.fromkeys("abcd", 500) for name in ("table", "board")}
    chosen = choose_scenes(counts, SupportSettings(shots=3), seed=0)

    assert len(set(chosen["board"])) == 3
    assert {*chosen["table"], *chosen["board"]} == set("abcd")
    with pytest.raises(BadInput, match="5 shots of 'table' were asked for, but only 4"):
        choose_scenes(counts, SupportSettings(shots=5), seed=0)


@pytest.fixture
def s3dis(tmp_path):
    for room in ("Area_1/b", "Area_1/a", "Area_2/c"):
        (tmp_path / room).mkdir(parents=True)
        np.save(tmp_path / room / "coord.npy", np.array([[5e6, 0, 0], [5e6 + 0.01, 0, 1]]))
        np.save(tmp_path / room / "color.npy", np.array([[0, 1, 2], [3, 4, 255]], dtype=np.float32))
        np.save(tmp_path / room / "segment.npy", np.array([[12], [-1]], dtype=np.int16))
    return S3DISSettings(root=tmp_path, train=("Area_1",), tune=("Area_2/c",), test=(), vlm=())


def test_pointcepts_layout_is_read_in_a_fixed_order_and_keeps_its_precision(s3dis):
    reader = PointceptFolder(s3dis)
    record = reader.read("Area_1/a")

    assert reader.names("train") == ["Area_1/a", "Area_1/b"]
    assert record.coord[1, 0] - record.coord[0, 0] == pytest.approx(0.01, abs=2e-5)
    assert (record.label.tolist(), record.color[1].tolist(), record.normal) == ([12, -1], [3, 4, 255], None)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("coord.npy", b"", "not a readable .npy file"),
        ("coord.npy", np.zeros((2, 2)), "expected 3 numbers"),
        ("coord.npy", np.zeros((0, 3)), "holds no point"),
        ("coord.npy", np.array([[0, 0, 0], [0, np.nan, 0]]), "row 1 is not finite"),
        ("coord.npy", np.array([None, None]), "not a readable .npy file"),
        ("color.npy", np.zeros((3, 3)), "has 3 rows, but coord.npy has 2"),
        ("color.npy", np.full((2, 3), 0.5), "between 0 and 1"),
        ("color.npy", np.full((2, 3), 4000), "from 0 to 255"),
        ("segment.npy", np.array([0, 13]), "from -1 to 12"),
    ],
)
def test_a_bad_file_is_named(s3dis, file, content, message):
    path = s3dis.root / "Area_1" / "a" / file
    path.write_bytes(content) if isinstance(content, bytes) else np.save(path, content)

    with pytest.raises(BadInput, match=f"Area_1/a/{file}: .*{message}"):
        PointceptFolder(s3dis).read("Area_1/a")


@pytest.mark.parametrize(
    ("tune", "message"),
    [
        ("Area_1/a", "is also in data.train"),
        ("Area_2/../Area_1/a", "is also in data.train"),
        ("Area_2/d", "Did you mean 'Area_2/c'"),
    ],
)
def test_a_bad_split_is_named(s3dis, tune, message):
    with pytest.raises(BadSetting, match=message):
        PointceptFolder(replace(s3dis, tune=(tune,))).names("tune")
