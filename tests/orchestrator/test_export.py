import json
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

from components.errors import BadInput
from components.inference.exported import load_exported
from components.inference.folder import read_folder
from components.inference.labelling import label_arrays
from components.training.metrics import confusion
from orchestrator import api
from orchestrator.cli.app import app
from orchestrator.graph.manifest import content_digest
from orchestrator.places import Places
from orchestrator.report.find import find_run
from orchestrator.report.results import store_results
from orchestrator.tracking.model import log_model

VARIANTS = """
search: null
variants:
  few: {recipe: gfs_vl}
  zero: {recipe: semabc}
  seen: {recipe: seen_only}
  base: {classes.few_shot: [], classes.zero_shot: [], data.tune: 1}
  teacher: {recipe: vlm_alone}
"""


def assert_reproduces_its_test(folder, run):
    exported = load_exported(folder)
    test = run.manifest(exported.card.provenance["keys"]["test"])
    stored = run.shards(test, "confusion")[""]["matrices"]
    split = next(
        manifest
        for manifest in run.store.manifests("scenes")
        if (settings := manifest.key.work["settings"])["split"] == "test"
        and settings["classes"] == list(exported.card.provenance["test"]["iou"])
        and content_digest(manifest.outputs["points"]) == test.key.work["inputs"]["points"]
    )
    pairs = zip(run.shards(split, "points").values(), run.shards(split, "truth").values(), stored, strict=True)
    for points, truth, matrix in pairs:
        label, confidence = label_arrays(exported.model, exported.card, points["coord"], points["color"])
        assert np.array_equal(confusion(truth["label"], label, len(matrix)), matrix)
        assert 1 / len(matrix) <= confidence.min() < confidence.max() <= 1
    return exported.card


def test_a_search_exports_its_best_trial_from_the_store_alone(swept, tmp_path):
    store = swept.copy_to(tmp_path / "kept").path / "store"
    arguments = ["export", "tiny", tmp_path / "model", "--workdir", tmp_path / "gone", "--store", store]
    assert CliRunner().invoke(app, list(map(str, arguments))).exit_code == 0
    card = assert_reproduces_its_test(tmp_path / "model", find_run(Places.of(swept.path), "tiny"))
    shutil.rmtree(store)
    assert load_exported(tmp_path / "model").card == card
    text = (tmp_path / "model" / "model.json").read_text()
    assert json.loads(text)["classes"] == list(swept.first["best"]["test"]["iou"])
    assert card.calibration.beta == swept.first["best"]["params"]["calibration.beta"]
    assert 0.01 < card.preprocessing.spacing < 0.2
    assert str(tmp_path.parent) not in text


def test_each_variant_of_a_comparison_exports_or_says_why_not(compute, study, tiny, tmp_path):
    (tmp_path / "compared.yaml").write_text(f"extends: {tiny}\nname: compared\n{VARIANTS}")
    _, results = compute.follow(study(file=tmp_path / "compared.yaml"))
    store_results(compute.store, results | {"identity": "0", "store": str(compute.store)}, {})
    where = {"workdir": tmp_path / "none", "store": str(compute.store)}
    run, base = find_run(Places.of(*where.values()), "compared"), ("base",) * 4
    expected = {None: (*base, "few_shot", "few_shot"), "zero": (*base, "zero_shot", "zero_shot")}
    for variant, kinds in (expected | {"seen": base, "base": base}).items():
        api.export("compared", tmp_path / "model", variant=variant, **where)
        assert assert_reproduces_its_test(tmp_path / "model", run).kinds == kinds
    assert not (tmp_path / "model" / "branches.safetensors").exists()
    for variant, cause in {"teacher": "'teacher' of compared is a baseline", "fev": "Did you mean 'few'"}.items():
        with pytest.raises(BadInput, match=cause):
            api.export("compared", tmp_path / "other", variant=variant, **where)
    assert not (tmp_path / "other").exists()


@pytest.mark.parametrize("name", ["notes.txt", "model.json"])
def test_a_folder_that_is_no_model_is_left_as_it_is(swept, tmp_path, name):
    (tmp_path / name).write_text('{"format": 1}')
    for target in (tmp_path, tmp_path / name):
        with pytest.raises(BadInput, match="is no model to replace"):
            api.export("tiny", target, workdir=swept.path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, '{"format": 1}')]


def test_exporting_again_keeps_the_users_other_files(swept, tmp_path):
    api.export("tiny", tmp_path, workdir=swept.path)
    (tmp_path / "notes.txt").write_text("mine")
    api.export("tiny", tmp_path, workdir=swept.path)
    assert (tmp_path / "notes.txt").read_text() == "mine"
    assert set(read_folder(tmp_path).parts) == {"segmentor", "branches", "bank"}


def test_damaged_weights_are_named_and_computed_again(swept, compute, study, tmp_path):
    where = {"workdir": tmp_path / "none", "store": str(compute.store)}
    run = find_run(Places.of(*where.values()), "tiny")
    (blob,) = run.manifest(run.results["best"]["keys"]["heads"]).outputs["weights"]
    next((tmp_path / "in-process").rglob(f"{blob.digest}*")).write_bytes(b"torn")
    for cause in ("step heads was damaged", "no longer holds the weights that were tested"):
        with pytest.raises(BadInput, match=cause):
            api.export("tiny", tmp_path / "model", **where)
    compute.follow(study())
    assert api.export("tiny", tmp_path / "model", **where)["provenance"]["test"] == swept.first["best"]["test"]


def test_mlflow_opens_the_best_model_which_is_sent_once(swept, tmp_path, monkeypatch):
    client, runs = swept.mlflow_runs()
    import mlflow.pyfunc
    import pandas as pd

    parent = runs[swept.first["mlflow_run_id"]]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", client.tracking_uri)
    points = np.random.default_rng(0).integers(0, 256, (2000, 6)) / (100, 100, 100, 1, 1, 1)
    api.export("tiny", tmp_path, workdir=swept.path)
    own = api.load_model(tmp_path)
    label, confidence = own.predict(points[:, :3], points[:, 3:])

    logged = mlflow.pyfunc.load_model(parent.data.tags["model"])

    for given in (points, pd.DataFrame(points[:, ::-1], columns=["blue", "green", "red", "Z", "Y", "X"])):
        found = logged.predict(given)
        assert found["class"].tolist() == [own.classes[index] for index in label]
        assert np.array_equal(found["confidence"], confidence)
    assert not [file for file in client.list_artifacts(parent.info.run_id, "model") if file.path.endswith(".pkl")]
    monkeypatch.setattr(client, "log_artifacts", lambda *_: pytest.fail("sent again"))
    log_model(client, parent.info.run_id, swept.first, str(swept.path / "store"), lambda: None)
