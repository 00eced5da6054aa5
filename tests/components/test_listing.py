"""No scan may drop out of a dataset because it is out of reach."""

import errno
import os
from pathlib import Path

import pytest

from components.data.folder.listing import scans_by_split
from components.data.raw import s3dis
from components.data.raw.release import folders_in
from components.data.settings import FolderSettings, ScanNetSettings, SemanticKITTISettings
from components.errors import BadInput
from components.parts import build
from tests.datasets import write_benchmark, write_kitti


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def own_scans(root):
    return scans_by_split(FolderSettings(root=root, label_field="classification", labels=((1, "floor"),)))["train"]


@pytest.fixture(params=["folder", "scannet", "kitti", "release", "s3dis release"])
def dataset(request, tmp_path):
    """Return a function that lists a dataset, a folder in it, and a name that a scan there could have."""
    match request.param:
        case "folder":
            return lambda: own_scans(tmp_path), touch(tmp_path, "a/1.las", "b/2.las") / "b", "3.las"
        case "scannet":
            settings = ScanNetSettings(root=write_benchmark("scannet", tmp_path, points=500))
            return lambda: build(settings).names("train"), settings.root / "train", "scene0900_00"
        case "kitti":
            settings = SemanticKITTISettings(root=write_kitti(tmp_path, points=100))
            return lambda: build(settings).names("test"), build(settings).sequences / "08/velodyne", "000009.bin"
        case "release":
            return lambda: folders_in(tmp_path), touch(tmp_path, "scene0000_00/mesh.ply"), "scene0001_00"
    touch(tmp_path, "Area_1/office_1/a.txt", "Area_2/office_1/a.txt")
    return lambda: s3dis.release(tmp_path), tmp_path / "Area_2", "office_2"


def test_a_link_to_nothing_is_named(dataset):
    list_it, folder, name = dataset
    assert list_it()

    (folder / name).symlink_to("unmounted")

    with pytest.raises(BadInput, match=f"{folder / name}: it is a link to nothing"):
        list_it()


def test_a_locked_folder_is_named(dataset, monkeypatch):
    (list_it, folder, _), scandir = dataset, os.scandir

    # The tests may run as root, whom no permission stops.
    def locked(path):
        if Path(path) == folder:
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", locked)

    with pytest.raises(BadInput, match=f"{folder}: Permission denied"):
        list_it()


def test_linked_folders_count_and_hidden_ones_do_not(tmp_path):
    touch(tmp_path, "scans/1.las", "scans/.trash/2.las", "scans/lost+found/3.las", "disk/4.las")
    (tmp_path / "scans" / "more").symlink_to(tmp_path / "disk")

    assert own_scans(tmp_path / "scans") == ["1.las", "more/4.las"]

    (tmp_path / "disk" / "back").symlink_to(tmp_path / "scans")
    with pytest.raises(BadInput, match="Too many levels of symbolic links"):
        own_scans(tmp_path / "scans")
