"""Files that are cut short, damaged or mistyped are read or refused by name, and never crash."""

import struct

import laspy
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from components.checkpoints.locate import checkpoint_file
from components.data.formats.read import read_scan
from components.data.label_files import read_values
from components.errors import BadInput
from components.refusals import refusing
from components.vlm.hub import model_folder
from tests.scan_files import save

COORD = np.arange(60).reshape(20, 3) / 8
COLOR = np.arange(60, dtype=np.uint8).reshape(20, 3)
NOISE = st.text(' \t\n,;|.-+e#/"09xé', max_size=3)


def overwrite(path, place, data):
    with path.open("r+b") as file:
        file.seek(place)
        file.write(data)


@pytest.mark.parametrize("suffix", [".csv", ".xyz", ".pts"])
@settings(derandomize=True, max_examples=60, deadline=None)
@given(data=st.data())
def test_an_edit_to_one_point_changes_no_point_above_it(tmp_path_factory, suffix, data):
    path = save(tmp_path_factory.getbasetemp() / f"edited{suffix}", COORD, COLOR)
    *above, last = path.read_text().splitlines(keepends=True)
    start = data.draw(st.integers(0, len(last)))
    path.write_text("".join(above) + last[:start] + data.draw(NOISE) + last[start + data.draw(st.integers(0, 9)) :])
    try:
        is_right = np.array_equal(read_scan(path).coord[:19], COORD[:19])
    except BadInput as error:
        is_right = str(error).startswith(str(path))
    assert is_right


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize("place", [96, 100], ids=["start of the points", "count of records"])
def test_a_las_header_that_counts_more_records_than_there_are_is_refused(tmp_path, suffix, place):
    path = save(tmp_path / f"scan{suffix}", COORD, COLOR)
    overwrite(path, place, struct.pack("<I", 2**31))

    with pytest.raises(BadInput, match="lacks records"):
        read_scan(path)


def test_a_las_file_that_has_lost_the_units_at_its_end_is_not_read_as_metres(tmp_path):
    import pyproj

    data = laspy.read(path := save(tmp_path / "feet.las", COORD, COLOR))
    data.evlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr(pyproj.CRS("EPSG:2263").to_wkt()))
    points_end = path.stat().st_size
    data.write(path)
    assert read_scan(path).declared.metres == pytest.approx(0.3048, rel=1e-4)

    path.write_bytes(path.read_bytes()[:points_end])
    with pytest.raises(BadInput, match="cut short"):
        read_scan(path)


@pytest.mark.parametrize("part", ["count", "lengths", "chunk size", "points"])
def test_a_laz_file_whose_chunks_would_take_all_memory_is_refused(tmp_path, part):
    import lazrs

    path = save(tmp_path / "scan.laz", COORD, COLOR)
    with laspy.open(path) as reader:
        start, layout = reader.header.offset_to_point_data, reader.header.vlrs.get("LasZipVlr")[0].record_data
    [table] = struct.unpack_from("<q", path.read_bytes(), start)
    if part == "lengths":
        with path.open("r+b") as file:
            file.seek(table)
            lazrs.write_chunk_table(file, [(20, 2**30)], lazrs.LazVlr(layout))
    else:
        places = {"count": table + 4, "chunk size": start - len(layout) + 12, "points": 247}
        overwrite(path, places[part], struct.pack("<I", 2**31))

    with pytest.raises(BadInput, match="table of compressed chunks"):
        read_scan(path)


@pytest.mark.parametrize(
    "write",
    [
        lambda file: file.write(b"\x93NUMPY\x01\x00\x04\x00(((("),
        lambda file: np.savez(file, label=[1]),
        lambda file: np.save(file, ["wall"]),
        lambda file: None,
    ],
)
def test_a_label_file_that_holds_no_numbers_is_refused(tmp_path, write):
    with (tmp_path / "labels.npy").open("wb") as file:
        write(file)

    with pytest.raises(BadInput, match=r"labels\.npy: (not a readable \.npy file|cannot be .* holds <U4)"):
        read_values(tmp_path / "labels.npy")


def test_a_missing_label_file_and_a_file_beyond_memory_are_refused_with_their_causes(tmp_path):
    with pytest.raises(BadInput, match=r"absent\.npy.*No such file"):
        read_values(tmp_path / "absent.npy")
    with pytest.raises(BadInput, match=r"^huge \(it does not fit in memory\)"), refusing("huge"):
        np.empty(2**60, np.uint8)


def test_a_proxy_that_refuses_a_download_is_reported(monkeypatch):
    import httpx2

    def refuse(*_, local_files_only=False, **__):
        raise FileNotFoundError if local_files_only else httpx2.ProxyError("407 Proxy Authentication Required")

    for name in ("snapshot_download", "hf_hub_download"):
        monkeypatch.setattr(f"huggingface_hub.{name}", refuse)
    for fetch, name in ((model_folder, "owner/model"), (checkpoint_file, "owner/model/weights.pth")):
        with pytest.raises(BadInput, match=f"{name}.*407"):
            fetch(name)
