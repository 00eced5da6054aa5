"""`preset: best`, cross-validation and erased labels, in this process."""

from html import unescape

import numpy as np
import pytest

from components.data.settings import S3DISSettings
from components.errors import BadInput
from components.settings import BadSetting
from components.training.settings import Optimiser
from orchestrator import api
from orchestrator.graph.ledger import Ledger
from orchestrator.graph.step import walk
from orchestrator.places import Places
from orchestrator.report.find import find_run
from orchestrator.report.page.write import write_runs
from orchestrator.report.results import as_yaml, store_results
from orchestrator.runner.preflight import check_metric
from tests.datasets import write_benchmark
from tests.orchestrator.conftest import ROOT, Computer
from tests.orchestrator.test_export import assert_reproduces_its_test
from tests.orchestrator.test_steps import write_rooms

BEST = ("preset=best", "search=null")
COMPARISON = """
name: presets
search: null
preset: best
variants:
  distilled: {}
  no VLM: {vlm: null}
  both: {labels.distil: false, classes: {distilled: [door], zero_shot: [window]}}
  names alone: {classes.few_shot: []}
"""
FILES = [path for path in sorted((ROOT / "experiments").rglob("*.yaml")) if path.parent.name in ("gfs_vl", "semabc")]


@pytest.fixture(scope="module")
def compute(tmp_path_factory):
    return Computer(tmp_path_factory.mktemp("presets") / "store")


def named(found):
    return {step.name: step for step in walk([found.trials[0].pipeline.test])}


def shards(compute, step, output):
    return [compute.store.read_blob(blob) for blob in compute(step).outputs[output]]


def test_a_preset_changes_defaults_and_never_what_is_set(study):
    paper, best = study().experiment, study(*BEST, "finetune.loss.lovasz=3", "novelty=null").experiment

    assert (paper.preset, paper.labels.probe, paper.novelty, paper.finetune.loss.lovasz) == ("paper", None, None, 0)
    assert (best.finetune.loss.balance, best.finetune.loss.lovasz, best.novelty) == (0.5, 3, None)
    assert (best.finetune.optimiser.method, best.finetune.optimiser.rate) == ("muon", paper.finetune.optimiser.rate)
    assert study(*BEST, "finetune.mix.blocks=1").experiment.finetune.mix.blocks == 1
    own = study(*BEST, "finetune.optimiser={method: sgd, schedule: poly}").experiment.finetune.optimiser
    assert own == Optimiser(method="sgd", rate=0.03, schedule="poly")
    with pytest.raises(BadInput, match=r"preset: unknown name 'bets'\. Did you mean 'best'"):
        study("preset=bets")


def test_the_settings_that_a_run_records_give_the_same_steps(study, tmp_path):
    found = study(*BEST, "vlm=null")
    (tmp_path / "again.yaml").write_text(as_yaml(found.resolved))

    assert named(study(file=tmp_path / "again.yaml"))["test"].id == named(found)["test"].id
    (tmp_path / "paper.yaml").write_text(as_yaml(study("search=null").resolved))
    assert any("changes nothing" in notice for notice in study("preset=best", file=tmp_path / "paper.yaml").notices)
    assert not any("changes nothing" in notice for notice in found.notices)


METHODS = "search: {space: {finetune.optimiser.method: {grid: [muon, sgd]}}}\n"
PRESETS = "variants: {paper: {}, best: {preset: best}, fixed: {preset: best, finetune.optimiser.method: adam}}\n"


@pytest.mark.parametrize(
    "text",
    [
        METHODS + "preset: best",
        METHODS + "preset: best\nfinetune.optimiser.weight_decay: 0.3",
        METHODS + PRESETS,
        METHODS + "preset: best\nvariants: {best: {}, paper: {preset: paper}}",
        PRESETS + "search: {space: {finetune.loss.balance: {uniform: [0, 1]}}}",
        "preset: best\nsearch: {space: {pretrain.optimiser: {grid: [{method: muon}, {method: sgd}]}}}",
    ],
    ids=range(6),
)
def test_a_recorded_search_of_what_a_preset_sets_gives_the_same_trials(study, tiny, tmp_path, text):
    (tmp_path / "one.yaml").write_text(f"extends: {tiny}\nsearch: null")
    (tmp_path / "first.yaml").write_text(f"extends: one.yaml\n{text}")
    first = study(file=tmp_path / "first.yaml")
    (tmp_path / "again.yaml").write_text(as_yaml(first.resolved))

    assert [step.id for step in study(file=tmp_path / "again.yaml").targets] == [step.id for step in first.targets]


def test_the_vlm_alone_is_asked_for_the_classes_that_would_be_distilled(study):
    def classes(*overrides):
        return study("search=null", "recipe=vlm_alone", *overrides).trials[0].pipeline.classes

    assert classes("preset=best") == study(*BEST).trials[0].pipeline.classes
    assert classes().distilled == classes().zero_shot == ()
    assert classes("labels.distil=true", "classes.few_shot=[]").distilled == ("door", "window")
    with pytest.raises(BadInput, match="needs at least one few-shot or distilled class"):
        classes("classes.few_shot=[]")


@pytest.mark.parametrize(
    "file",
    [*FILES, *(ROOT / "experiments" / f"{name}.yaml" for name in ("sweep", "s3dis"))],
    ids=lambda path: path.name,
)
def test_the_bundled_experiments_are_the_papers_until_best_is_asked_for(study, file):
    assert study(file=file).experiment.preset == "paper"
    for trial in study("preset=best", file=file).trials:
        if trial.experiment.recipe.kind in ("anyshot", "gfs_vl", "semabc"):
            functions = {step.function.split(".")[-1] for step in walk([trial.pipeline.test])}
            assert functions & {"probe_labels:run", "novelty:run"}


def test_a_search_leaves_out_what_best_does_not_read_and_says_so(study):
    assert study("preset=best").searched == []
    assert study("preset=best", "vlm=null").searched == ["heads.lambda", "calibration.beta"]
    assert any("not read by the probe teacher" in notice and "labels.tau" in notice for notice in study(*BEST).notices)
    with pytest.raises(BadInput, match="compare presets as `variants`"):
        study("search.space.preset={grid: [paper, best]}")
    found = study("preset=best", "search={metric: miou_zero_shot, space: {labels.probe.rounds: {grid: [0, 1]}}}")
    with pytest.raises(BadSetting, match="miou_zero_shot cannot be measured"):
        check_metric(found, Ledger())
    assert named(study(*BEST, "labels.tau=0.1"))["test"].id == named(study(*BEST))["test"].id


def test_only_a_vlm_that_is_allowed_to_hears_the_names_of_zero_shot_classes(study):
    def prompts(*overrides):
        return named(study(*overrides))["labels"].inputs["text"].step.settings["names"][4:]

    assert prompts(*BEST) == ("table", "bookcase", "door", "window")
    assert prompts(*BEST, "labels.distil=false") == prompts("labels.distil=true") == ("table", "bookcase")
    assert not {"vlm", "labels"} & named(study(*BEST, "recipe=semabc")).keys()
    with pytest.raises(BadInput, match=r"classes\.distilled: needs a `vlm`, and `labels\.probe`"):
        study("classes={distilled: [door], zero_shot: []}")


def test_distillation_is_reported_apart_and_every_model_exports(compute, study, tiny, tmp_path):
    (tmp_path / "presets.yaml").write_text(f"extends: {tiny}\n{COMPARISON}")
    found = study(file=tmp_path / "presets.yaml")
    _, results = compute.follow(found)
    store_results(compute.store, results | {"identity": "0", "store": str(compute.store)}, found.resolved)
    where = {"workdir": tmp_path / "none", "store": str(compute.store)}
    run, scores = (
        find_run(Places.of(*where.values()), "presets"),
        {row["variant"]: row["test"] for row in results["variants"]},
    )

    assert (scores["distilled"]["miou_zero_shot"], scores["no VLM"]["miou_distilled"]) == (None, None)
    assert scores["both"]["miou_distilled"] == scores["both"]["iou"]["door"]
    for variant, kinds in {
        "distilled": ("few_shot", "few_shot", "distilled", "distilled"),
        "no VLM": ("few_shot", "few_shot", "zero_shot", "zero_shot"),
        "both": ("few_shot", "few_shot", "distilled", "zero_shot"),
        "names alone": ("distilled", "distilled"),
    }.items():
        api.export("presets", tmp_path / "model", variant=variant, **where)
        assert assert_reproduces_its_test(tmp_path / "model", run).kinds[4:] == kinds
        assert (tmp_path / "model" / "novelty.safetensors").exists() == ("zero_shot" in kinds)
    page = unescape(write_runs([run], tmp_path / "report")[0].read_text())
    assert "open-vocabulary distillation" in page
    assert "probe precision" in page
    assert "on ignored points" in page
    assert "door, window (in no VLM); window (in both)" in page


@pytest.mark.parametrize("vlm", [[], ["vlm=null"]], ids=["distilled", "no VLM"])
def test_with_the_support_fixed_swapping_hidden_labels_changes_no_label_of_the_probe(compute, study, tmp_path, vlm):
    data, index = study().experiment.data, S3DISSettings.classes.index
    door, window = index("door"), index("window")

    def steps(name, swap):
        return named(study(*BEST, *vlm, *write_rooms(tmp_path / name, data, swap)))

    honest = steps("honest", lambda _, label: label)
    first = compute(honest["labels"]).outputs
    compute.store.fs.rm(f"{compute.store.root}/steps/labels", recursive=True)
    swapped = steps("swapped", lambda _, label: np.select([label == door, label == window], [window, door], label))

    assert compute(swapped["labels"]).outputs == first
    assert (
        compute(swapped["labels"].inputs["given"].step).outputs["truth"]
        != compute(honest["labels"].inputs["given"].step).outputs["truth"]
    )


def test_erasing_hides_whole_cubes_of_the_training_labels_and_nothing_else(compute, study):
    whole, erased = (named(study("search=null", f"erase={share}")) for share in (0, 0.3))
    scenes = [found["pretrain"].inputs["given"].step for found in (whole, erased)]
    before, after = (np.concatenate([own["label"] for own in shards(compute, step, "labels")]) for step in scenes)

    assert (after[before >= 0] < 0).mean() == pytest.approx(0.3, abs=0.05)
    assert np.array_equal(after[after >= 0], before[after >= 0])
    assert compute(scenes[0]).outputs["truth"] == compute(scenes[1]).outputs["truth"]
    assert whole["test"].inputs["truth"].step.id == erased["test"].inputs["truth"].step.id


def test_a_cross_validation_can_be_planned_with_a_search_before_its_data_is_there(study):
    found = study("data={dataset: scannet, folds: 3}", "classes=gfs_vl", "vlm=null")

    assert found.trials[0].pipeline.score
    assert "data.root" in str(found.missing)


def test_the_seeds_score_each_place_once_on_models_that_never_saw_it_and_leave_test_unread(compute, study, tmp_path):
    root = write_benchmark("scannet", tmp_path / "scans", points=500)
    shared = ("data={dataset: scannet, folds: 3}", f"data.root={root}", "classes=gfs_vl", "vlm=null", "search=null")
    found, scored = study(*shared, "support.shots=1", "seeds=[0, 1, 2]"), []

    def places(step):
        return [blob.name.split("_")[0] for blob in compute(step).outputs["points"]]

    for trial in found.trials:
        steps = {step.detail: step for step in walk(trial.requests) if step.name == "scenes"}
        assert places(steps["tune"]) == places(steps["test"])
        assert not set(places(steps["train"])) & set(places(steps["test"]))
        scored += places(steps["test"])

    assert sorted(scored) == sorted(f"train/{path.name.split('_')[0]}" for path in (root / "train").iterdir())
    assert not any("like for like" in notice for notice in found.notices)
    assert "places for 99 folds" in str(study(*shared, "variants={a: {data.folds: 99}}").missing)
