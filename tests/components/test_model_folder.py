import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from components.data.scene import Scene
from components.errors import BadInput
from components.inference.card import Card
from components.inference.decode import decode
from components.inference.exported import load_exported
from components.inference.folder import Contents, write_folder
from components.inference.segmentor import Segmentor
from components.training.weights import to_arrays

RECORD = {
    "classes": ["floor", "Tür"],
    "kinds": ["base", "base"],
    "codes": {"floor": [2, 11]},
    "segmentor": {"voxel_size": 0.2, "backbone": {"kind": "spunet", "stem": 4, "widths": [4, 4], "depths": [1, 1]}},
    "preprocessing": {"normals": "estimated", "spacing": 0.02},
    "scoring": {},
}
OWN_BACKBONE = """
from dataclasses import dataclass
from components.backbones.settings import SpUNetSettings

@dataclass(frozen=True, kw_only=True)
class Own(SpUNetSettings):
    pass
"""


@pytest.fixture
def folder(tmp_path):
    torch.manual_seed(0)
    weights = to_arrays(Segmentor(decode(RECORD, Card, False).segmentor, 2).state_dict())
    write_folder(tmp_path / "model", Contents(RECORD, {"segmentor": weights}))
    return tmp_path / "model"


def edit(folder, path, value):
    record = place = json.loads((folder / "model.json").read_bytes())
    *above, last = path.split(".")
    for name in above:
        place = place[name]
    place[last] = value
    (folder / "model.json").write_text(json.dumps(record))


@pytest.mark.parametrize("count", [0, 1, 50])
@pytest.mark.parametrize("passes", ["one", "several"])
def test_a_confidence_is_the_probability_of_the_label(folder, passes, count):
    edit(folder, "scoring.passes", passes)
    coord = np.random.default_rng(0).random((count, 3), dtype=np.float32) / 2

    label, confidence = load_exported(folder).model.label(Scene(coord, (coord * 255).astype(np.uint8), coord))

    assert label.shape == confidence.shape == (count,)
    assert confidence.dtype == np.float32
    # Of two classes, after sums over up to a dozen passes.
    assert ((confidence >= 0.5) & (confidence < 0.99)).all()


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        ("format", 2, "has format 2, and this version reads 1. Upgrade"),
        ("product", None, "does not describe an anyshot3d model"),
        ("classes", ["floor", "floor"], "classes needs one distinct name"),
        ("classes", "floor", "classes cannot be 'floor'"),
        ("codes", {"roof": [1]}, "'roof' is not one of"),
        ("segmentor.voxel_size", 0, "segmentor.voxel_size cannot be 0"),
        ("segmentor.voxel_size", float("nan"), "cannot be nan"),
        ("segmentor.colour", True, "unknown field 'colour'"),
        ("segmentor.backbone.kind", "newnet", "has no 'newnet'"),
        ("segmentor.backbone.stem", 8, "weights do not fit model.json"),
        ("segmentor.backbone.stem", 200_000, "describes a far larger network"),
        ("segmentor.backbone.depths", [10**6, 1], "cannot be 1000000"),
        ("segmentor.backbone.depths", [1000, 1000], "describes a far larger network"),
        ("segmentor.backbone.depths", [1] * 40_000, "depths has 40,000 entries"),
        ("segmentor.backbone", {"kind": "ptv3", "decoder_depths": [10**9] * 4}, "cannot be 1000000000"),
        ("provenance", {"registered": 3}, "provenance.registered must be a list"),
        ("sha256", {"../other.safetensors": ""}, "does not list the files of a model"),
    ],
)
def test_a_wrong_field_is_named(folder, path, value, cause):
    edit(folder, path, value)

    with pytest.raises(BadInput, match=cause):
        load_exported(folder)


@pytest.mark.parametrize("name", ["model.json", "segmentor.safetensors"])
def test_a_torn_or_lost_file_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-9])
    with pytest.raises(BadInput, match=f"{name} (is damaged|cannot be read)"):
        load_exported(folder)
    (folder / name).unlink()
    with pytest.raises(BadInput, match=f"has no {name}|{name} is missing"):
        load_exported(folder)


def test_code_that_a_model_names_is_imported_only_when_trusted(folder, tmp_path, monkeypatch):
    (tmp_path / "named_backbone.py").write_text(OWN_BACKBONE)
    monkeypatch.syspath_prepend(tmp_path)
    edit(folder, "segmentor.backbone.kind", "named_backbone:Own")

    with pytest.raises(BadInput, match="--trust-code"):
        load_exported(folder)
    assert "named_backbone" not in sys.modules
    assert type(load_exported(folder, trust_code=True).card.segmentor.backbone).__name__ == "Own"


def test_the_api_imports_nothing_heavy_and_loading_imports_no_orchestration(folder):
    code = f"""
import sys
from orchestrator import api
assert not {{"numpy", "torch"}} & sys.modules.keys()
assert api.load_model({str(folder)!r}).classes[0] == "floor"
assert not {{"ray", "mlflow", "fsspec", "pydantic", "orchestrator.experiment"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2], timeout=120)
