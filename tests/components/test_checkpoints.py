import argparse
import collections
import os
import pickle
import re
import subprocess
from contextlib import suppress
from pathlib import Path

import huggingface_hub.constants
import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from benchmarks.timing import added_mib
from components.checkpoints.locate import checkpoint_file
from components.checkpoints.read import load_strictly, read_tensors
from components.errors import BadInput

FORMATS = pytest.mark.parametrize("zipped", [True, False], ids=["zip", "legacy"])
FILE = Path("some.pth")


class Options(dict):
    """A dictionary with attributes, as training scripts keep their settings in."""


class Call:
    def __init__(self, function, *arguments):
        self.reduced = function, arguments

    def __reduce__(self):
        return self.reduced


def network(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Linear(4, 2))


def baggage(model):
    optimiser = torch.optim.AdamW(model.parameters())
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimiser, max_lr=0.1, total_steps=10)
    model(torch.randn(5, 3)).sum().backward()
    optimiser.step()
    options = Options(rate=0.1)
    options.name = "run"
    return {
        "epoch": 3,
        "optimizer": optimiser.state_dict(),
        # Older schedulers save a bound method, and with it themselves and their optimiser.
        "scheduler": scheduler.state_dict() | {"anneal_func": scheduler.get_lr},
        "best_metric_value": np.float64(0.7),
        "others": [np.arange(3), options, argparse.Namespace(a=Path("b")), collections.deque([1, 2]), range(3), {1}],
    }


def assert_same(tensors, model):
    torch.testing.assert_close(tensors, dict(model.state_dict()), rtol=0, atol=0)


@FORMATS
@pytest.mark.parametrize("prefix", ["", "module."])
@pytest.mark.parametrize("container", ["state_dict", "model_state"])
def test_the_tensors_are_read_from_among_a_training_runs_baggage(tmp_path, zipped, prefix, container):
    model, path = network(), tmp_path / "model.pth.tar"
    torch.save(
        baggage(model) | {container: model.state_dict(prefix=prefix)}, path, _use_new_zipfile_serialization=zipped
    )
    allowed = set(torch.serialization.get_safe_globals())

    assert_same(read_tensors(path), model)
    assert set(torch.serialization.get_safe_globals()) == allowed


@pytest.mark.parametrize("save", [torch.save, save_file])
def test_bare_tensors_are_read_whatever_the_file_is_called(tmp_path, save):
    save(network().state_dict(), tmp_path / "blob")

    assert_same(read_tensors(tmp_path / "blob"), network())


@FORMATS
@pytest.mark.parametrize("way", ["numpy", "exec", "subprocess", "system"])
def test_pickled_code_is_never_run(tmp_path, zipped, way):
    marker, path = tmp_path / "marker", tmp_path / "model.pth"
    call = {
        "numpy": Call(np.savetxt, str(marker), [1]),
        "exec": Call(exec, f"open({str(marker)!r}, 'w').close()"),
        "subprocess": Call(subprocess.call, ["touch", str(marker)]),
        "system": Call(os.system, f"touch '{marker}'"),
    }[way]
    torch.save({"state_dict": network().state_dict(), "extra": call}, path, _use_new_zipfile_serialization=zipped)

    # torch refuses this name outright, and it reads the zip format.
    if way == "system" and zipped:
        with pytest.raises(BadInput, match=r"model\.pth cannot be read.*system"):
            read_tensors(path)
    else:
        assert_same(read_tensors(path), network())

    assert not marker.exists()
    torch.load(path, weights_only=False)
    assert marker.exists()


@pytest.mark.parametrize("kind", ["zip", "legacy", "safetensors"])
@pytest.mark.parametrize("share", [0, 0.01, 0.3, 0.6, 0.99])
def test_a_file_that_was_cut_short_is_refused(tmp_path, kind, share):
    path = tmp_path / "cut"
    if kind == "safetensors":
        save_file(network().state_dict(), path)
    else:
        torch.save(network().state_dict(), path, _use_new_zipfile_serialization=kind == "zip")
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])

    with pytest.raises(BadInput, match=r"cut cannot be read as a checkpoint: \w"):
        read_tensors(path)


def test_a_legacy_file_with_any_byte_damaged_is_read_or_refused_in_little_memory(tmp_path):
    path, rng = tmp_path / "model.pth", np.random.default_rng(0)
    torch.save({str(name): torch.ones(1) for name in range(60)}, path, _use_new_zipfile_serialization=False)
    whole = path.read_bytes()
    memo_index = whole.index(pickle.LONG_BINPUT + (256).to_bytes(4, "little")) + 4

    def read_each():
        for place in [memo_index, *rng.integers(len(whole), size=100)]:
            path.write_bytes(whole[:place] + b"\x04" + whole[place + 1 :])
            with suppress(BadInput):
                read_tensors(path)

    assert added_mib(read_each) < 200


@FORMATS
def test_views_parameters_and_every_type_are_read_as_they_were_saved(tmp_path, zipped):
    whole, types = (
        torch.arange(24.0).view(4, 6),
        (torch.float16, torch.bfloat16, torch.float64, torch.int32, torch.bool),
    )
    tensors = {"view": whole[1:, ::2].T, "parameter": nn.Parameter(whole), "empty": torch.zeros(0, 3)}
    tensors["noted"] = whole.clone()
    tensors["noted"].note = 1
    tensors |= {str(dtype): whole.to(dtype) for dtype in types}
    torch.save({"model": tensors}, tmp_path / "model.pth", _use_new_zipfile_serialization=zipped)

    torch.testing.assert_close(read_tensors(tmp_path / "model.pth"), tensors, rtol=0, atol=0)


@FORMATS
@pytest.mark.parametrize(("stored", "cause"), [(network(), "Save the network's state_dict"), ({"a": 1}, "no tensors")])
def test_a_file_without_named_tensors_is_refused(tmp_path, stored, cause, zipped):
    torch.save(stored, tmp_path / "model.pth", _use_new_zipfile_serialization=zipped)

    with pytest.raises(BadInput, match=cause):
        read_tensors(tmp_path / "model.pth")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"2.bias": None}, "missing: 2.bias."),
        ({"3.bias": torch.zeros(1)}, "not in the network: 3.bias."),
        ({"0.weight": torch.zeros(3, 4)}, "misshapen: 0.weight is (3, 4) instead of (4, 3)."),
        ({"1.running_var": torch.full((4,), torch.nan)}, "not finite: 1.running_var."),
        ({"2.bias": torch.full((2,), 1e300, dtype=torch.float64)}, "not finite: 2.bias."),
    ],
)
def test_a_tensor_that_does_not_fit_is_named_and_nothing_is_loaded(change, message):
    model = network()
    tensors = {name: tensor for name, tensor in (network(1).state_dict() | change).items() if tensor is not None}

    with pytest.raises(BadInput, match=f"some.pth does not fit.*{re.escape(message)}"):
        load_strictly(model, tensors, FILE)

    assert_same(dict(model.state_dict()), network())


def test_ignored_names_and_batch_counts_play_no_part():
    model, tensors = network(), network(1).state_dict() | {"2.weight": torch.zeros(9), "head.bias": torch.zeros(1)}
    del tensors["1.num_batches_tracked"]

    load_strictly(model, tensors, FILE, ignore=["2.", "head."])

    assert torch.equal(model[0].weight, network(1)[0].weight)
    assert torch.equal(model[2].weight, network()[2].weight)


@pytest.fixture
def requests(tmp_path, monkeypatch):
    """Return the downloads that were tried, from an empty cache in `tmp_path`. Each fails."""
    tried = []

    def download(*address):
        tried.append(address)
        raise OSError("no connection\nand more")

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return tried


def test_a_name_that_was_downloaded_before_causes_no_request(tmp_path, requests):
    repository, commit = tmp_path / "models--owner--repo", "a" * 40
    file = repository / "snapshots" / commit / "weights" / "model.pth"
    for path, text in ((file, ""), (repository / "refs" / "main", commit)):
        path.parent.mkdir(parents=True)
        path.write_text(text)

    assert checkpoint_file("owner/repo/weights/model.pth") == file
    assert requests == []


def test_a_source_that_cannot_be_had_is_refused(tmp_path, requests):
    for source, cause in [
        (tmp_path / "absent.pth", "absent.pth does not exist"),
        (tmp_path, "is a folder"),
        ("weights/model.pth", "no Hugging Face name"),
        ("owner/repo/weights/model.pth", r"could not be downloaded from Hugging Face \(no connection\)$"),
    ]:
        with pytest.raises(BadInput, match=cause):
            checkpoint_file(source)

    assert requests == [("owner/repo", "weights/model.pth")]
