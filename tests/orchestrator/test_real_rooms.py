"""The bundled experiments on real S3DIS rooms, over three seeds."""

from statistics import fmean

import numpy as np
import pytest

from components.data.scene import Scene
from components.inference.model import Model
from components.inference.segmentor import Segmentor
from components.zeroshot.branches import Branches
from orchestrator.graph.plan import plan
from orchestrator.search.expand import read_study
from orchestrator.store.digests import FileDigests
from orchestrator.store.store import Store
from tests.orchestrator.conftest import Computer

pytestmark = pytest.mark.slow
# Each half reaches this far past the middle, in metres.
OVERLAP = 1.0
ONE_FINE_TUNE = ("labels.tau=0.98", "labels.delta=0.85")  # the file's own values


@pytest.fixture(scope="module")
def searched(samples, new_workdir, root):
    """The first search is the whole command. The other seeds must do without a search of τ and δ, to save time."""
    folder, file, data = new_workdir(), root / "experiments" / "s3dis.yaml", f"data.root={samples}/s3dis"
    folder.call("run", file, data)
    computer, digests = Computer(folder.path / "store"), FileDigests(folder.path / "digests.json")

    def search(recipe, seed):
        overrides = [data, f"seed={seed}", f"recipe={recipe}", *(ONE_FINE_TUNE if seed else ())]
        return computer.follow(read_study(file, overrides, digests))[1]

    anyshot = [folder.results("s3dis"), search("anyshot", 1), search("anyshot", 2)]
    return folder, {"anyshot": anyshot, "gfs_vl": [search("gfs_vl", seed) for seed in range(3)]}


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
