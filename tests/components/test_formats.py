import csv
import json

import laspy
import numpy as np
import pye57
import pyproj
import pytest
import trimesh
from plyfile import PlyData, PlyElement
from pypcd4 import Encoding, PointCloud
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner

from components.data.formats import las
from components.data.formats.columns import scan_of_arrays
from components.data.formats.e57 import _write_records
from components.data.formats.frame import localise
from components.data.formats.read import read_scan, read_stretches
from components.data.formats.write import suffix_for, write_labelled
from components.errors import BadInput
from orchestrator.cli.app import app
from tests.scan_files import SAVERS, save, save_las

RNG = np.random.default_rng(0)
COORD = RNG.integers(0, 4000, (300, 3)) / 1000
COLOR = RNG.integers(0, 256, (300, 3)).astype(np.uint8)
TITLE_WITH_AXES = "Points of my room as X Y Z and colour"
FAR = np.array([500_000, 5_400_000, 300])


def labelled_copy(source, folder, wanted=None, codes=None):
    """Write made-up labels, and return the new file and those labels."""
    count = len(read_scan(source))
    label, target = np.arange(count, dtype=np.int32) % 7, folder / f"labelled{suffix_for(source, wanted)}"
    assert write_labelled(source, target, wanted, [(label, (label / 8).astype(np.float32))], codes=codes) == []
    return target, label


def assert_keeps_everything(source, target, label):
    old, new = read_scan(source), read_scan(target)
    for name in ("coord", "color", "normal", "intensity"):
        np.testing.assert_array_equal(getattr(new, name), getattr(old, name))
    for name, values in old.fields.items():
        np.testing.assert_array_equal(new.fields["original_label" if name == "label" else name], values)
    assert new.declared == old.declared
    # Plain arrays and PTS have no names for their columns.
    *_, found, confidence = (values for name, values in new.fields.items() if name != "scan")
    np.testing.assert_array_equal(found, label)
    np.testing.assert_array_equal(confidence, label / 8)


@pytest.mark.parametrize("suffix", SAVERS)
def test_each_format_is_read_in_full_precision_and_written_back_with_labels(tmp_path, suffix):
    source = save(tmp_path / f"room{suffix}", COORD + FAR, COLOR)
    scan = read_scan(source)

    assert np.abs(scan.coord - COORD - FAR).max() < 1e-6
    assert np.array_equal(scan.color, COLOR)
    assert np.array_equal(localise(scan).coord, localise(scan_of_arrays(COORD)).coord)
    assert_keeps_everything(source, *labelled_copy(source, tmp_path))


@pytest.mark.parametrize("suffix", SAVERS)
def test_a_file_that_is_cut_short_or_misnamed_is_refused(tmp_path, suffix):
    source = save(tmp_path / f"room{suffix}", COORD, COLOR)
    data = source.read_bytes()
    misnamed = source.with_suffix(".las" if suffix == ".ply" else ".ply")
    misnamed.write_bytes(data)
    source.write_bytes(
        data[: data.index(b"\n", 999) + 12] if suffix in (".xyz", ".csv") else data[: len(data) * 2 // 3]
    )

    with pytest.raises(BadInput, match=rf"room\{suffix}.*cut short"):
        read_scan(source)
    with pytest.raises(BadInput, match="wrong extension"):
        read_scan(misnamed)


@pytest.mark.parametrize("wanted", ["las", "laz", "ply", "pcd", "csv"])
def test_another_format_keeps_the_points_and_their_fields(tmp_path, wanted):
    source, coord = tmp_path / "room.npz", np.vstack([COORD[1:] + FAR, np.full(3, np.nan)])
    np.savez(source, coord=coord, color=COLOR, intensity=np.arange(300), label=np.arange(300) % 3, time=COORD[:, 0])
    target, label = labelled_copy(source, tmp_path, wanted)
    scan = read_scan(target)

    assert np.abs(scan.coord - coord)[:-1].max() < 1e-6
    assert scan.field("withheld")[-1] if wanted in ("las", "laz") else np.isnan(scan.coord[-1]).all()
    assert np.array_equal(scan.color, COLOR)
    expected = {"intensity": np.arange(300), "original_label": np.arange(300) % 3, "time": COORD[:, 0], "label": label}
    for name, values in expected.items():
        assert np.array_equal(scan.field(name), values)


def test_las_keeps_its_system_and_takes_codes(tmp_path):
    source = save_las(tmp_path / "survey.laz", COORD + FAR, COLOR, pyproj.CRS("EPSG:2263+5703"))
    target, label = labelled_copy(source, tmp_path, codes=np.arange(60, 67))
    as_ply, _ = labelled_copy(source, tmp_path, "ply")

    assert np.array_equal(laspy.read(target).classification, label + 60)
    assert laspy.read(target).header.parse_crs() == laspy.read(source).header.parse_crs()
    assert read_scan(as_ply).declared == read_scan(source).declared
    # x and y are in feet and z in metres, and what the file declares holds.
    sides = np.ptp(localise(read_scan(source), units="mm").coord, axis=0)
    assert sides == pytest.approx(np.ptp(COORD, axis=0) * [0.3048, 0.3048, 1], abs=0.002)


def test_extra_bytes_keep_their_value_for_none_and_get_no_false_range(tmp_path):
    data = laspy.read(save_las(tmp_path / "survey.las", COORD, COLOR))
    data.add_extra_dim(laspy.ExtraBytesParams("depth", "i2", no_data=[-99]))
    data.depth = np.arange(300)
    data.write(tmp_path / "survey.las")
    [record] = laspy.read(labelled_copy(tmp_path / "survey.las", tmp_path)[0]).vlrs.get("ExtraBytesVlr")

    assert record.extra_bytes_structs[0].no_data == [-99]
    assert all(field.min is None or field.min < field.max for field in record.extra_bytes_structs)


def test_a_dark_stretch_of_16_bit_colour_is_not_taken_for_8_bits(tmp_path, monkeypatch):
    monkeypatch.setattr(las, "STRETCH", 100)
    deep = COLOR.astype(np.uint16) * np.where(np.arange(300) < 100, 1, 257).astype(np.uint16)[:, None]
    source = save_las(tmp_path / "room.las", COORD, deep)

    assert np.array_equal(np.concatenate([scan.color for scan in read_stretches(source)]), deep >> 8)


@pytest.mark.parametrize("stored", [COLOR / 255, COLOR * 1.0, COLOR.astype(int) * 256, COLOR / 127.5 - 1])
def test_colour_of_any_range_becomes_8_bits(stored):
    assert np.array_equal(scan_of_arrays(COORD, stored).color, COLOR)
    assert scan_of_arrays(COORD, stored * 0).color is None
    assert scan_of_arrays(COORD, stored * 0 + stored.max()).color is None


def test_colour_that_overshoots_its_range_a_little_keeps_that_range():
    assert np.array_equal(scan_of_arrays(COORD, COLOR / 255 * 1.0002 - 0.0001).color, COLOR)


def test_an_alpha_column_is_neither_colour_nor_intensity(tmp_path):
    trimesh.PointCloud(COORD, COLOR).export(tmp_path / "room.xyz")
    scan = read_scan(tmp_path / "room.xyz")
    assert np.array_equal(scan.color, COLOR)
    assert scan.intensity is None


@pytest.mark.parametrize("text", [False, True])
@pytest.mark.parametrize("sizes", [(3, 3), (3, 4), (4, 4), (4, 3)])
def test_a_mesh_keeps_faces_of_any_size(tmp_path, sizes, text):
    source = save(tmp_path / "room.ply", COORD, COLOR)
    faces = np.array([(np.arange(size), 7) for size in sizes], [("vertex_indices", object), ("material", "u1")])
    elements = [*PlyData.read(source, mmap=False), PlyElement.describe(faces, "face")]
    PlyData(elements, text=text, byte_order=">").write(source)
    target, label = labelled_copy(source, tmp_path)

    assert_keeps_everything(source, target, label)
    assert [(list(corners), own) for corners, own in PlyData.read(target)["face"]] == [
        (list(range(size)), 7) for size in sizes
    ]
    source.write_bytes(source.read_bytes()[:-6])
    with pytest.raises(BadInput, match=r"cut short.*element 'face'"):
        read_scan(source)


def test_a_header_that_claims_more_points_than_memory_holds_is_refused(tmp_path):
    header = f"ply\nformat ascii 1.0\nelement vertex {10**15}\nproperty float x\nend_header\n"
    (tmp_path / "room.ply").write_text(header)
    with pytest.raises(BadInput, match="damaged"):
        read_scan(tmp_path / "room.ply")


def test_tabs_mixed_with_spaces_and_units_apart_from_their_names(tmp_path):
    source = tmp_path / "room.txt"
    source.write_text("X [mm] Y [mm] Z [mm] R G B\n1\t2\t3 10 20 30\n4\t5\t6 40 50 60\n")
    scan = read_scan(source)

    assert (scan.declared.metres, scan.color.tolist()) == (0.001, [[10, 20, 30], [40, 50, 60]])
    assert_keeps_everything(source, *labelled_copy(source, tmp_path))


def test_an_e57_pose_is_read_by_name_and_not_by_order(tmp_path):
    turn, source = Rotation.from_euler("z", 60, degrees=True), tmp_path / "station.e57"
    with pye57.E57(str(source), "w") as file:
        image, e57 = file.image_file, pye57.libe57

        def structure(**children):
            node = e57.StructureNode(image)
            for name, child in children.items():
                node.set(name, e57.FloatNode(image, child) if isinstance(child, float) else child)
            return node

        columns = {f"cartesian{axis}": values.copy() for axis, values in zip("XYZ", COORD.T, strict=True)}
        points = e57.CompressedVectorNode(image, structure(**dict.fromkeys(columns, 0.0)), e57.VectorNode(image, True))
        rotation = structure(**dict(zip("xyzw", turn.as_quat(), strict=True)))
        pose = structure(rotation=rotation, translation=structure(z=3.0, y=2.0, x=1.0))
        file.data3d.append(structure(pose=pose, points=points))
        _write_records(image, points, columns, len(COORD))

    assert np.abs(read_scan(source).coord - turn.apply(COORD) - [1, 2, 3]).max() < 1e-6


@pytest.mark.parametrize("up", ["y", "-y", "x", "-x", "-z"])
def test_the_up_axis_is_turned_and_never_mirrored(up):
    turned = localise(scan_of_arrays(np.eye(3), normal=np.eye(3)), up=up).normal
    assert np.linalg.det(turned) == pytest.approx(1)
    assert turned["xyz".index(up[-1]), 2] == (-1 if up[0] == "-" else 1)


def test_degrees_are_refused_or_projected():
    scan = scan_of_arrays(COORD * [2 / 111_320, 1 / 111_412, 1] + [10, 60, 0])
    with pytest.raises(BadInput, match="--units degrees"):
        localise(scan)
    assert np.abs(localise(scan, "degrees").coord - localise(scan_of_arrays(COORD)).coord).max() < 0.02


def test_every_scan_of_an_e57_is_moved_by_its_pose(tmp_path):
    turn, source = Rotation.from_euler("z", 90, degrees=True), tmp_path / "stations.e57"
    points = dict(zip(("cartesianX", "cartesianY", "cartesianZ"), COORD.T, strict=True))
    with pye57.E57(str(source), "w") as file:
        file.write_scan_raw(points | {"cartesianInvalidState": (np.arange(300) == 0).astype(np.int8)})
        file.write_scan_raw(points, rotation=np.roll(turn.as_quat(), 1), translation=FAR * 1.0)
    coord = read_scan(source).coord

    assert np.isnan(coord[0]).all()
    assert np.abs(coord - np.vstack([COORD, turn.apply(COORD) + FAR]))[1:].max() < 1e-6
    target, label = labelled_copy(source, tmp_path)
    assert np.array_equal(read_scan(target).field("label"), label)
    np.testing.assert_array_equal(read_scan(target).coord, coord)


@pytest.mark.parametrize("separator", [" ", "   ", "\t", ",", ", ", ";", "|"])
@pytest.mark.parametrize(
    "above",
    ["", "{}", "//{}", "% {}", "Office 12, scanned 3 May 2024\n\n{}", "# by a scanner", "My room", TITLE_WITH_AXES],
)
def test_text_as_people_save_it(tmp_path, separator, above):
    lines = [separator.join(map(str, [*point, *colour])) for point, colour in zip(COORD, COLOR, strict=True)]
    lines = [line.replace(".", ",") + ";" for line in lines] if separator == ";" else lines
    source = tmp_path / "room.txt"
    text = "\n".join([above.format(separator.join("XYZRGB")), *lines, "", ""])
    source.write_text(text, encoding="utf-8-sig", newline="\r\n")

    assert np.array_equal(read_scan(source).coord, COORD)
    assert np.array_equal(read_scan(source).color, COLOR)
    assert_keeps_everything(source, *labelled_copy(source, tmp_path))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2 3\n4 five 6\n", "line 2: 'five' in column 2"),
        ("1 two 3 4\n4 5 6 7\n", "line 1: 'two' in column 2"),
        ("1 2 3\n\n4 5 6 7\n", "line 3: has 4 values"),
        ("a,b,c\n1,2,3\n", "--columns"),
        ("x;y;z\n1,5;2;3\n1.234,5;2;3\n", "line 3: '1.234,5'"),
        ("x,y,z\n#VALUE!,2,3\n4,5,6\n", "line 2: '#VALUE!'"),
        ("one 2 3\n4 5 6\n", "line 1: 'one'"),
        ("Dear reader\n", "no line with the numbers"),
    ],
)
def test_text_that_is_wrong_is_refused_by_line(tmp_path, text, message):
    (tmp_path / "room.txt").write_text(text)
    with pytest.raises(BadInput, match=message):
        read_scan(tmp_path / "room.txt")


def test_columns_with_no_names_are_told_apart_or_asked_for(tmp_path):
    def read(*parts, columns=None):
        np.save(tmp_path / "room.npy", np.column_stack([COORD, *parts]))
        return read_scan(tmp_path / "room.npy", columns)

    label, bright, normal = np.arange(300) % 5, np.arange(300) % 256, np.tile([0.6, 0, 0.8], (300, 1))
    for parts in ([COLOR, label], [label, COLOR], [bright * 9, COLOR], [normal, COLOR], [COLOR, normal, label]):
        assert np.array_equal(read(*parts).color, COLOR)
    assert read(normal).color is None
    assert read(label).intensity is None
    with pytest.raises(BadInput, match="column 4 or 5"):
        read(bright, COLOR)
    assert np.array_equal(read(bright, COLOR, columns=list("xyzirgb")).intensity, bright)


@pytest.mark.parametrize("start", ["x,y,z\n,2,3", "x,y,z\nm,m,m\nNA,2,3", ",2,3", "#N/A,2,3", "# 7,8,9\nnan,2,3"])
def test_a_first_point_with_a_value_missing_keeps_its_place(tmp_path, start):
    (tmp_path / "room.csv").write_text(f"{start}\n4,5,6\n")
    np.testing.assert_array_equal(read_scan(tmp_path / "room.csv").coord, [[np.nan, 2, 3], [4, 5, 6]])


def test_headers_and_lines_that_the_libraries_would_refuse(tmp_path):
    ply, pcd = (save(tmp_path / f"room{suffix}", COORD, COLOR) for suffix in (".ply", ".pcd"))
    ply.write_bytes(ply.read_bytes().replace(b"element", "comment Büro\ncomment units mm\nelement".encode(), 1))
    PointCloud.from_xyz_points(COORD).save(pcd, Encoding.ASCII)
    pcd.write_bytes(pcd.read_bytes().replace(b"\n", b" \r\n"))

    assert read_scan(ply).declared.metres == 0.001
    for source in (ply, pcd):
        assert np.abs(read_scan(source).coord - COORD).max() < 1e-6
        assert_keeps_everything(source, *labelled_copy(source, tmp_path))


@pytest.mark.parametrize("text", [True, False])
@pytest.mark.parametrize("faces", [[[0, 1, 2], [4, 3, 2]], [[0, 1, 2], [1, 2, 3, 4]], []])
def test_a_mesh_keeps_its_faces_and_one_that_is_cut_short_is_refused(tmp_path, text, faces):
    vertex = PlyData.read(save(tmp_path / "points.ply", COORD, COLOR))["vertex"]
    face = np.array([(np.array(own), len(own)) for own in faces], [("vertex_indices", object), ("corners", "i2")])
    PlyData([vertex, PlyElement.describe(face, "face")], text=text).write(source := tmp_path / "mesh.ply")
    target, label = labelled_copy(source, tmp_path)

    assert np.array_equal(read_scan(source).coord, COORD)
    assert_keeps_everything(source, target, label)
    assert [(own.tolist(), count) for own, count in PlyData.read(target)["face"]] == [(own, len(own)) for own in faces]
    whole = source.read_bytes()
    source.write_bytes(whole[: whole.rindex(b"\n", 0, -1) + 1] if text else whole[:-4])
    with pytest.raises(BadInput, match="cut short"):
        read_scan(source)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_text_headers_with_any_line_end_and_a_comment_that_names_their_last_line(tmp_path, line_end):
    ply = ["ply", "format ascii 1.0", "comment up to end_header", "element vertex 300"]
    ply += [*(f"property float {axis}" for axis in "xyz"), "end_header"]
    pcd = ["# up to DATA ascii", "VERSION 0.7", "FIELDS x y z", "SIZE 4 4 4", "TYPE F F F", "COUNT 1 1 1"]
    pcd += ["WIDTH 300", "HEIGHT 1", "POINTS 300", "DATA ascii"]
    for name, header in (("scan.ply", ply), ("scan.pcd", pcd)):
        lines = [*header, *(" ".join(map(str, point)) for point in COORD), ""]
        (tmp_path / name).write_bytes(line_end.join(lines).encode())

        np.testing.assert_allclose(read_scan(tmp_path / name).coord, COORD, atol=1e-6)


def test_a_kitti_scan_becomes_a_ply_and_other_bytes_are_refused(tmp_path):
    source, table = tmp_path / "000000.bin", np.column_stack([COORD - 2, COLOR[:, 0] / 255]).astype("<f4")
    table.tofile(source)
    scan = read_scan(labelled_copy(source, tmp_path)[0])
    assert np.array_equal(np.column_stack([scan.coord, scan.intensity]), table)

    for data, message in (
        (b"1 2 3 4\n" * 20, "as text"),
        (table[:, :3].tobytes(), "not KITTI's"),
        (bytes(20), "20 bytes"),
    ):
        source.write_bytes(data)
        with pytest.raises(BadInput, match=message):
            read_scan(source)


def test_a_header_can_declare_its_unit(tmp_path):
    (tmp_path / "room.csv").write_text("Name,Northing (mm),Easting (mm),Height (mm)\nP1,0,0,0\nP2,2000,1000,500\n")
    assert localise(read_scan(tmp_path / "room.csv")).coord.tolist() == [[0, 0, 0], [1, 2, 0.5]]


def test_real_files_are_read_as_expected_and_written_back_whole(samples, tmp_path):
    folder = samples / "formats"
    with (folder / "EXPECTED.tsv").open() as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    assert rows
    for row in rows:
        source = folder / row["file"]
        report = json.loads(CliRunner().invoke(app, ["inspect", str(source), "--json"]).stdout)
        assert [report["points"], report["finite_points"]] == [int(row["points"]), int(row["finite_points"])]
        for end in ("min", "max"):
            assert report[end] == pytest.approx([float(row[f"{end}_{axis}"]) for axis in "xyz"], rel=0, abs=1e-6)
        assert report["has_colour"] == (row["has_colour"] == "yes")
        assert_keeps_everything(source, *labelled_copy(source, tmp_path))
    assert len(PlyData.read(labelled_copy(folder / "diamond_ascii.ply", tmp_path)[0])["face"]) == 8
    assert PointCloud.from_path(labelled_copy(folder / "office1.pcd", tmp_path)[0]).metadata.height == 480
    assert len(laspy.read(labelled_copy(folder / "1_4_w_evlr.las", tmp_path)[0]).evlrs) == 1


@pytest.mark.parametrize("spelling", ["{whole}", "{bits:.9g}"])
def test_a_packed_colour_in_a_text_pcd_may_be_printed_as_an_integer(tmp_path, spelling):
    colours = np.array([[200, 100, 51], [1, 2, 3]])
    packed = (colours << [16, 8, 0]).sum(axis=1).astype(np.uint32)
    rows = [f"{whole % 7} 0 1 " + spelling.format(whole=whole, bits=whole.view(np.float32)) for whole in packed]
    header = "VERSION 0.7\nFIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F F\nCOUNT 1 1 1 1\nWIDTH 2\nHEIGHT 1\nPOINTS 2"
    (path := tmp_path / "scan.pcd").write_text("\n".join([header, "DATA ascii", *rows]))

    assert read_scan(path).color.tolist() == colours.tolist()
