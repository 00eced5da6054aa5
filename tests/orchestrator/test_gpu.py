"""From an experiment's file to a labelled scan, with every step on a GPU."""

import numpy as np
import pytest
import torch

from components.data.settings import ProceduralSettings
from components.parts import build
from orchestrator import api
from orchestrator.report.results import store_results
from tests.orchestrator.conftest import Computer

pytestmark = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]


@pytest.mark.parametrize(
    "overrides",
    [
        ["pretrain.precision=float16", "finetune.precision=bfloat16"],
        ["recipe=gfs_vl", "labels.teacher=online"],
        ["preset=best"],
        ["preset=best", "recipe=semabc"],
    ],
    ids=" ".join,
)
def test_a_model_from_a_gpu_labels_alike_on_the_cpu_and_learns_a_class(study, tmp_path, overrides):
    runner = Computer(tmp_path / "store", "cuda")
    _, results = runner.follow(study("search=null", *overrides))
    store_results(runner.store, results | {"identity": "0", "store": str(runner.store)}, {})
    api.export("tiny", tmp_path / "model", workdir=tmp_path / "none", store=str(runner.store))
    reader = build(ProceduralSettings(points=6000, train=1, tune=1, test=1, seed=5))
    room = reader.read(reader.names("test")[0])
    marked = np.linalg.norm(room.coord - room.coord[0], axis=1) < 0.8
    green = np.where(marked[:, None], np.uint8([40, 220, 60]), room.color)

    on_gpu, on_cpu = (api.load_model(tmp_path / "model", device=device) for device in ("cuda", "cpu"))
    grown = on_gpu.register({"paint": {"coord": room.coord, "color": green, "mask": marked}}, names=["sofa"])

    assert results["best"]["test"]["miou_base"] > 30
    assert np.mean(on_gpu.predict(room.coord, room.color).label == on_cpu.predict(room.coord, room.color).label) > 0.995
    assert np.mean(grown.predict(room.coord, green).label[marked] == grown.classes.index("paint")) > 0.5
