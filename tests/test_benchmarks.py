import json
import sys
from functools import partial

import numpy as np
import pytest
import torch

from benchmarks import __main__ as command
from benchmarks import calibration, labels, scans, timing, training
from benchmarks.room import scanned_room
from components.backbones import settings
from components.sparse.level import Level
from components.vlm.settings import RegionPLCSettings
from tests.components.test_ptv3 import SMALL


@pytest.fixture(autouse=True)
def _one_round_on_one_thread(monkeypatch):
    monkeypatch.delenv("ANYSHOT3D_SAMPLES", raising=False)  # the same input everywhere
    monkeypatch.setattr(timing, "FEWEST_ROUNDS", 1)
    monkeypatch.setattr(timing, "SECONDS", 0)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def networks(monkeypatch):
    """The benchmarks of the sparse networks, shrunk."""
    pytest.importorskip("spconv", reason="`make test-peers` runs this")
    from benchmarks import networks

    monkeypatch.setattr(networks, "SpUNetSettings", partial(settings.SpUNetSettings, stem=8, widths=(16,) * 8))
    monkeypatch.setattr(networks, "RegionPLCSettings", partial(RegionPLCSettings, width=8, levels=3))
    monkeypatch.setattr(networks, "PTv3Settings", lambda **_: SMALL)
    return networks


@pytest.mark.peers
def test_json_lists_both_sizes_with_times_memory_and_ratio(networks, monkeypatch, capsys):
    monkeypatch.setitem(command.KERNELS, "spunet", ("networks:spunet", 10_000))

    command.main(["spunet", "--json"])

    rows = json.loads(capsys.readouterr().out)
    assert [row["name"] for row in rows] == ["spunet_small", "spunet"]
    assert all(set(row) == {"name", "ours", "peer", "ratio", "ours_mib", "peer_mib", "first_call"} for row in rows)
    assert all(row["ratio"] == row["peer"] / row["ours"] for row in rows)


@pytest.mark.peers
def test_nothing_is_timed_if_the_outputs_differ(networks, monkeypatch):
    forward = networks.SpconvUNet.forward
    monkeypatch.setattr(networks.SpconvUNet, "forward", lambda *arguments: forward(*arguments) * 1.01)

    with pytest.raises(AssertionError, match="not close"):
        networks.spunet(2000)


@pytest.mark.peers
@pytest.mark.parametrize("name", ["regionplc", "ptv3"])
def test_a_network_agrees_with_its_copy_on_spconv(networks, name):
    assert getattr(networks, name)(2000).name == name


@pytest.mark.parametrize(
    ("name", "kind", "sizes"),
    [
        ("spunet", "SpUNetSettings", {"stem": 8, "widths": (16,) * 4, "depths": (1,) * 4}),
        ("fkaconv", "FKAConvSettings", {"widths": (16, 32)}),
        ("kpconv", "KPConvSettings", {"widths": (16, 32)}),
        ("convpoint", "ConvPointSettings", {"widths": (8,) * 7}),
    ],
)
def test_a_training_step_agrees_with_its_plain_form(name, kind, sizes, monkeypatch):
    monkeypatch.setattr(training, kind, partial(getattr(settings, kind), **sizes))

    assert getattr(training, name)(3000).name.startswith(name)


def test_the_orders_agree_with_their_bit_by_bit_form(monkeypatch):
    monkeypatch.setitem(command.KERNELS, "serialise", ("serialise:run", 5000))

    assert [row.name for row in command.rows_of("serialise", full=False)] == ["serialise_small", "serialise"]


def test_memory_is_the_peak_of_each_side_alone():
    # Over 64 MiB, which is the most that malloc can keep untrimmed in a heap that an earlier test left.
    row = timing.race("", lambda: np.ones(80 << 20, np.uint8)[0], lambda: np.ones(160 << 20, np.uint8)[0])

    assert (row.ours_mib, row.peer_mib) == pytest.approx((80, 160), abs=10)


def test_labels_are_timed_on_a_scene_where_both_stages_accept_and_refuse():
    feat, raw, given, prototypes = labels.scene(3000, 900)
    target = labels.broadcast(feat, raw, given, prototypes)

    assert (given == -1).sum() == 900
    for stage in (raw >= labels.BASE, (raw < labels.BASE) & (given == -1)):
        assert 0.2 < (target[stage] >= 0).float().mean() < 0.8
    assert labels.run(3000).name == "labels"


def test_calibration_is_timed_where_the_branches_often_disagree():
    assert 0.3 < len(calibration.scene(5000)[0].disputed()[0]) / 5000 < 0.45
    assert calibration.run(5000).name == "calibration"


def test_an_unknown_name_is_refused(capsys):
    with pytest.raises(SystemExit) as stop:
        command.main(["nothing"])

    assert stop.value.code == 2
    assert "spunet" in capsys.readouterr().err


def test_without_spconv_the_environment_that_has_it_is_named(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "spconv", None)
    monkeypatch.setattr(command, "rows_of", lambda *_: __import__("spconv.pytorch"))

    with pytest.raises(SystemExit):
        command.main(["spunet"])

    assert "spconv is not installed. Run `make setup-peers`" in capsys.readouterr().err


@pytest.mark.parametrize("count", [1000, 250_000])
def test_a_scan_has_as_many_distinct_voxels_as_asked(count):
    assert len(Level(scans.voxels(count).sites)) == count


@pytest.mark.parametrize("count", [1000, 250_000])
def test_so_has_a_real_one(samples, monkeypatch, count):
    monkeypatch.setenv("ANYSHOT3D_SAMPLES", str(samples))

    assert scans.mesh_path()
    assert len(Level(scans.voxels(count).sites)) == count


def test_the_room_is_seeded_and_has_the_neighbours_of_a_surface():
    room = scanned_room(5000, cell=0.1)

    assert torch.equal(room.sites, scanned_room(5000, cell=0.1).sites)
    assert 9 < len(Level(room.sites).neighbours(3).source) / 5000 < 16
