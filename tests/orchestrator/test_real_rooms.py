"""The bundled experiments on real S3DIS rooms, over three seeds."""

from statistics import fmean

import numpy as np
import pytest

from components.data.scene import Scene
from components.inference.model import Model
from components.inference.segmentor import Segmentor
from components.zeroshot.branches import Branches
from orchestrator.graph.plan import plan
from orchestrator.store.store import Store

pytestmark = pytest.mark.slow
# Each half reaches this far past the middle, in metres.
OVERLAP = 1.0


@pytest.fixture(scope="module")
def searched(samples, new_workdir):
    folder, results = new_workdir(), {"anyshot": [], "gfs_vl": []}
    for seed in range(3):
        for recipe, found in results.items():
            folder.call(
                "run", "experiments/s3dis.yaml", f"data.root={samples}/s3dis", f"seed={seed}", f"recipe={recipe}"
            )
            found.append(folder.results("s3dis"))
    return folder, results


def mean(results, score):
    return fmean(found["best"]["test"][score] for found in results)


def test_few_shot_and_zero_shot_classes_are_learnt(searched):
    results = searched[1]

    assert mean(results["anyshot"], "hm") >= 40
    assert mean(results["anyshot"], "miou_zero_shot") >= 3
    assert mean(results["gfs_vl"], "hm") >= 60


def test_a_room_labelled_in_overlapping_halves_agrees_with_the_whole(searched, study, samples, root):
    folder, results = searched
    found = study(f"data.root={samples}/s3dis", file=root / "experiments" / "s3dis.yaml")
    (trial,) = [trial for trial in found.trials if trial.params == results["anyshot"][0]["best"]["params"]]
    store, test, settings = Store(str(folder.path / "store")), trial.pipeline.test, trial.experiment
    entries = plan([test], store)

    def read(name):
        step, output = test.inputs[name]
        return [store.read_blob(blob) for blob in store.manifest(entries[step.id].key).outputs[output]]

    branches = Branches.load(settings.heads, read("branches")[0])
    model = Model(Segmentor.load(settings.segmentor, read("weights")[0]), (branches, settings.calibration))
    for room in (Scene(**arrays) for arrays in read("points")):
        whole, pieced = model.predict(room), np.full(len(room), -1)
        along = room.coord[:, np.ptp(room.coord[:, :2], axis=0).argmax()]
        past_middle = along - (along.min() + along.max()) / 2
        for side in (past_middle, -past_middle):
            rows = np.flatnonzero(side <= OVERLAP)
            assert len(rows) < 0.9 * len(room)
            own = side[rows] <= 0
            pieced[rows[own]] = model.predict(room.take(rows), origin=room.coord.min(axis=0))[own]

        assert len(np.unique(whole)) >= 6
        assert (pieced == whole).mean() >= 0.99


def test_names_teach_more_than_random_vectors_do(samples, workdir):
    real = f"data.root={samples}/s3dis", f"text.table={samples}/embeddings/s3dis_glove_w2v.npz", "seeds=[0, 1, 2]"

    def rows(name, *more):
        workdir.call("run", f"experiments/semabc/{name}.yaml", *real, *more)
        return [row["test"] for row in workdir.results(f"semabc_{name}")["variants"]]

    named, random = rows("sample_s3dis", "only=[SemABC, SemABC with random name vectors]")
    assert named["miou_novel"] >= random["miou_novel"] + 2
    named, random, seen_only = rows("sample_s3dis_spunet")
    assert named["miou_novel"] >= max(5, random["miou_novel"] + 2)
    assert named["miou_base"] >= 0.75 * seen_only["miou_base"]
