"""The converters of the datasets as released."""

import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from components.data import vocabularies
from components.data.raw import s3dis, scannet, scannetpp
from components.data.raw.chunks import chunks
from components.data.raw.mesh import vertex_normals
from components.data.text_files import read_table
from components.errors import BadInput
from tests.datasets import CHUNKS
from tests.releases import write_s3dis, write_scannet, write_scannetpp


def converted(module, raw):
    return {folder.name: folder for scan in module.release(raw).scans for folder in scan.convert()}


def test_scannet_gets_both_label_sets_and_later_objects_overwrite(tmp_path):
    _, fields, [note] = converted(scannet, write_scannet(tmp_path))["train/scene0000_00"]

    assert note.endswith("lacks them: 'not listed'.")
    assert fields["segment20"].tolist() == [0, 4, 19, -1, -1, -1]
    assert fields["segment200"].tolist() == [0, 9, 48, -1, -1, -1]
    assert fields["instance"].tolist() == [0, 1, 2, 3, 4, -1]
    assert (fields["coord"][5].tolist(), fields["color"][5].tolist()) == ([1, 2, 0], [5, 5, 5])
    assert fields["normal"].tolist() == [[0, 0, 1]] * 6


def test_scannet200s_names_are_those_of_the_official_table(samples):
    table = read_table(samples / "scannet-raw" / "scannetv2-labels.combined.tsv", ("id", "category"), "\t")
    official = {(int(number), name) for _, (number, name) in table}

    assert len(official & set(zip(scannet.SCANNET200_IDS, vocabularies.SCANNET200, strict=True))) == 200


def test_scannetpp_maps_synonyms_and_puts_the_smallest_object_first(tmp_path):
    fields = converted(scannetpp, write_scannetpp(tmp_path))["val/0a1b2c3d41"].fields

    # Vertex 3 is in a fourth object, which it does not keep.
    assert fields["segment"][:5].tolist() == [[0, -1, -1], [1, 0, -1], [2, 1, 0], [2, 1, 0], [3, -1, -1]]
    assert fields["instance"][:5].tolist() == [[1, -1, -1], [2, 1, -1], [3, 2, 1], [3, 2, 1], [4, -1, -1]]
    assert (fields["segment"][5:] == -1).all()


def test_a_long_narrow_scannetpp_room_is_chunked_to_its_far_end(tmp_path):
    folders = converted(scannetpp, write_scannetpp(tmp_path))
    along = [folders[f"{CHUNKS}/0a1b2c3d40_{number}"].fields["coord"][:, 1] for number in range(2)]
    first = folders[f"{CHUNKS}/0a1b2c3d40_0"].fields

    # The third window, from 6 m, has too few points.
    assert len(folders) == 4
    np.testing.assert_allclose([(y.min(), y.max()) for y in along], [(0, 6), (3, 9)], atol=0.031)
    assert first["segment"][:5, 0].tolist() == [0, 1, 2, 2, 3]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(0, 99), *[st.floats(0.01, 20) | st.sampled_from([3.0, 6.0, 9.0])] * 2)
def test_chunks_cover_every_voxel_of_a_room_of_any_shape(seed, width, length):
    corners = [[0, 0, 0], [width, length, 1]]
    coord = np.vstack([corners, np.random.default_rng(seed).uniform(*corners, (300, 3))])
    coord = np.vstack([coord, coord])
    found = list(chunks(coord, min_points=1))
    voxel = [tuple(cell) for cell in (coord / 0.01).astype(int)]

    assert {voxel[row] for rows in found for row in rows} == set(voxel)
    for rows in found:
        assert len({voxel[row] for row in rows}) == len(rows)
        assert np.ptp(coord[rows, :2], axis=0).max() <= 6


def test_normals_weigh_faces_by_area_and_are_estimated_where_there_is_none():
    coord = np.array([[0, 0, 0], [1, 0, 0], [0, 3, 0], [0, 0, 4]], dtype=np.float32)
    flat = np.array([[0, 0, 0], [0, 1, 0], [1, 0, 0], [5, 5, 0]], dtype=np.float32)

    np.testing.assert_allclose(vertex_normals(coord, np.array([[0, 1, 2], [0, 3, 1]]))[0], [0, 0.8, 0.6], atol=1e-6)
    assert vertex_normals(flat, np.array([[0, 1, 2]]))[:, 2].tolist() == [-1, -1, -1, 1]
    assert vertex_normals(flat, np.empty((0, 3), dtype=int))[:, 2].tolist() == [1] * 4


def test_s3dis_is_read_through_stray_bytes_and_unknown_classes_are_clutter(tmp_path):
    folders = converted(s3dis, write_s3dis(tmp_path))
    office, hallway = folders["Area_1/office_1"], folders["Area_5/hallway_6"]

    assert office.fields["segment"].tolist() == [[1], [1], [1], [12]]
    assert office.fields["instance"].tolist() == [[0], [0], [0], [1]]
    assert office.fields["normal"].tolist() == [[0, 0, 1]] * 4
    assert hallway.fields["color"].tolist() == [[1, 2, 3], [185, 187, 182], [9, 8, 103]]
    assert not office.notes
    assert [note.split("ceiling_1.txt, ")[1][:6] for note in hallway.notes] == ["line 2", "line 3"]


SCAN = "scans/scene0001_00/scene0001_00"
FLOOR = "Area_1/office_1/Annotations/floor_1.txt"
MAP = "metadata/semantic_benchmark/map_benchmark.csv"
WRITERS = {scannet: write_scannet, scannetpp: write_scannetpp, s3dis: write_s3dis}


@pytest.mark.parametrize(
    ("module", "file", "old", "new", "message"),
    [
        (s3dis, FLOOR, b"0 1 0 7", b"0 1 7", ", line 4: expected x y z"),
        (s3dis, FLOOR, b"1 0 0 4", b"1 nan 0 4", ", line 2: expected x y z"),
        (s3dis, FLOOR, b"1 0 0 4", b"1 1e39 0 4", ", line 2: expected x y z within 1,000 m"),
        (scannet, f"{SCAN}_vh_clean_2.ply", b"\0\0\x80\x3f", b"\0\0\x80\x4e", ": vertex 1 is not a point within"),
        (scannet, f"{SCAN}.aggregation.json", b'"id": 1', b'"id": true', ", line 3: an object needs a label"),
        pytest.param(scannet, f"{SCAN}.aggregation.json", b"[5]", b"9" * 5000, ": cannot be read as JSON", id="long"),
        (scannet, "scannetv2-labels.combined.tsv", b"\t39", b"\t" + b"9" * 10, ", line 4: nyu40id and id must be"),
        (s3dis, FLOOR, b"5 6", b"5 256", ", line 2: expected x y z"),
        (s3dis, FLOOR, b"0 0 0 1", b"0,5 0 0 1", ", line 1: expected x y z"),
        (scannet, f"{SCAN}_vh_clean_2.ply", b"vertex 6", b"vertex 7", ": not a whole PLY file"),
        (scannet, f"{SCAN}_vh_clean_2.ply", b"ply", b"", ": not a whole PLY file"),
        (scannet, f"{SCAN}_vh_clean_2.ply", b"uchar red", b"uchar heat", ": its vertices need red"),
        (scannet, f"{SCAN}_vh_clean_2.ply", b"\x05\0\0\0", b"\x06\0\0\0", ": face 1 names a vertex"),
        (scannet, f"{SCAN}_vh_clean_2.0.010000.segs.json", b", 3]", b"]", ": segIndices has 5 entries"),
        (scannet, f"{SCAN}_vh_clean_2.0.010000.segs.json", b"3]", b"null]", ": segIndices must hold whole"),
        (scannet, f"{SCAN}.aggregation.json", b'"garbage"', b"garbage", ", line 4: not valid JSON"),
        (scannet, f"{SCAN}.aggregation.json", b'"garbage"', b"null", ", line 4: an object needs a label"),
        (scannet, f"{SCAN}.aggregation.json", b"[5]", b'["5"]', ", line 5: an object needs a label"),
        (scannet, "scannetv2-labels.combined.tsv", b"\t39", b"\tx", ", line 4: nyu40id and id must be"),
        (scannetpp, MAP, b",", b";", ": its header has no column 'class'"),
        (scannetpp, MAP, b"\n", b",", ": holds no row"),
        (scannetpp, MAP, b"books,7,book,book", b"books", ", line 4: has 1 cells"),
        (scannetpp, "splits/nvs_sem_val.txt", b"41", b"40", ", line 1: 0a1b2c3d40 is also in nvs_sem_train.txt"),
    ],
)
def test_a_bad_record_is_named(module, file, old, new, message, tmp_path):
    path = WRITERS[module](tmp_path) / file
    path.write_bytes(path.read_bytes().replace(old, new))

    with pytest.raises(BadInput, match=file + message):
        converted(module, tmp_path)


@pytest.mark.parametrize(
    ("module", "file"),
    [(s3dis, FLOOR), (scannet, f"{SCAN}.aggregation.json"), (scannetpp, MAP), (scannetpp, "splits/nvs_sem_val.txt")],
)
def test_a_huge_file_is_refused_unread(module, file, tmp_path):
    os.truncate(WRITERS[module](tmp_path) / file, 10**11)

    with pytest.raises(BadInput, match=f"{file}: takes 100,000.0 MB"):
        converted(module, tmp_path)
