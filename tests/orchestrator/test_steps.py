"""The real steps, run in this process."""

import threading
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from components.data.procedural import ProceduralRooms
from components.data.rooms.classes import ROOM_CLASSES
from components.data.sample import Sample
from components.data.settings import S3DISSettings
from components.errors import BadInput, Diverged
from components.fewshot.online_teacher import OnlineTeacher
from components.fewshot.teacher import CachedTeacher
from components.training.team import Team
from orchestrator.engine.execute import Handle, Job, Share, StepContext, execute
from orchestrator.graph.plan import key_of, plan
from orchestrator.graph.step import walk
from orchestrator.steps.views import as_scenes, as_shots
from orchestrator.steps.vlms import resident_vlm


@pytest.fixture
def step(study):
    """Return the last step of a name in the tiny experiment's one point."""

    def named(name, *overrides):
        pipeline = study("search=null", *overrides).trials[0].pipeline
        return [found for found in walk([pipeline.score, pipeline.test]) if found.name == name][-1]

    return named


def test_a_chain_of_links_equals_one_unbroken_run(compute, step):
    unbroken = compute(step("finetune"))
    assert compute.computed == []
    compute.store.fs.rm(f"{compute.store.root}/links", recursive=True)

    chained = compute(step("finetune", "pretrain.rungs=[1, 4]", "finetune.rungs=[3]"))

    assert compute.computed == ["pretrain"] * 3 + ["finetune"] * 2
    assert chained.outputs == unbroken.outputs
    assert chained.summary == unbroken.summary


def test_a_longer_constant_schedule_goes_on_from_the_stored_links(compute, step):
    constant = "finetune.optimiser.schedule=constant"
    compute(step("finetune", constant, "finetune.epochs=2"))
    longer = compute(step("finetune", constant, "finetune.epochs=3", "finetune.rungs=[2]"))

    assert compute.computed == ["finetune"] * 2
    compute.store.fs.rm(f"{compute.store.root}/links", recursive=True)
    assert longer.outputs == compute(step("finetune", constant, "finetune.epochs=3")).outputs


@pytest.mark.parametrize("name", ["finetune", "generator", "heads"])
def test_a_step_that_was_cut_off_resumes_from_its_checkpoint_to_the_same_bits(compute, step, name):
    whole = compute(step(name))
    compute.store.fs.rm(f"{compute.store.root}/steps/{name}", recursive=True)
    seen = []

    class Crashing(StepContext):
        def progress(self, done, state=None):
            self.saved_at = -np.inf
            super().progress(done, state)
            if done >= 0.5:
                raise KeyboardInterrupt

    class Counting(StepContext):
        def progress(self, done, state=None):
            seen.append(state()["step"])

    with pytest.raises(KeyboardInterrupt):
        compute(step(name), Crashing)

    assert compute(step(name), Counting).outputs == whole.outputs
    assert seen[0] == seen[-1] // 2 + 1


def test_loaders_change_no_bit(compute, step):
    whole = compute(step("finetune"))
    compute.store.fs.rm(f"{compute.store.root}/steps/finetune", recursive=True)
    threads = set()

    class Loading(StepContext):
        def progress(self, done, state=None):
            threads.update(thread.name for thread in threading.enumerate())

    assert compute(step("finetune"), partial(Loading, team=Team(loaders=2))).outputs == whole.outputs
    assert {"loader_0", "loader_1"} <= threads


def test_a_loss_that_is_not_finite_names_its_scenes_and_keeps_the_last_good_checkpoint(compute, step):
    class Saving(StepContext):
        def progress(self, done, state=None):
            self.saved_at = -np.inf
            super().progress(done, state)

    wild = step("finetune", "finetune.optimiser={method: sgd, rate: 1e8, schedule: constant, weight_decay: 1}")
    with pytest.raises(Diverged, match=r"step \d+, on the scenes train/room_\d, train/room_\d"):
        compute(wild, Saving)

    state = compute.store.checkpoint(plan([wild], compute.store)[wild.id].key)
    assert state["step"] >= 1
    assert all(np.isfinite(array).all() for name, array in state.items() if name.startswith("model/"))


def test_on_an_unchanged_whole_scene_both_teachers_give_the_same_targets(compute, step, study):
    labels = step("labels")
    made = compute(labels)
    points = labels.inputs["given"].step["points"]
    read = {
        name: Handle(compute(source).outputs[output], compute.store.read_blob)
        for name, (source, output) in (labels.inputs | {"points": points}).items()
    }
    vlm = resident_vlm(StepContext(None), labels.settings["vlm"], read["weights"])
    text, scenes = torch.tensor(read["text"][0]["vectors"]), as_scenes(read["points"])
    online = OnlineTeacher(vlm, text, as_shots(read["support"]), scenes, labels.settings["labels"])
    cached = CachedTeacher(Handle(made.outputs["labels"], compute.store.read_blob))
    samples = [Sample.of(scene, read["given"][index]["label"], index) for index, scene in enumerate(scenes)]

    first, second = (np.concatenate([teacher.targets(sample) for sample in samples]) for teacher in (online, cached))

    # The stored features are 16-bit.
    assert (first == second).mean() > 0.999
    assert (first >= 4).sum() > 100
    assert not {"labels", "features"} & {found.name for found in walk([step("finetune", "labels.teacher=online")])}


def write_rooms(folder, data, swap):
    """Save generated rooms as S3DIS. With `swap`, what training may not see is relabelled, apart from the shots."""
    rooms = ProceduralRooms(data)
    as_s3dis = np.array([S3DISSettings.classes.index(n) if n in S3DISSettings.classes else 12 for n in ROOM_CLASSES])
    for split in ("train", "tune", "test", "vlm"):
        for name in rooms.names(split):
            coord, color, label, *_ = rooms.read(name)
            label = as_s3dis[label]
            if split != "vlm":
                label = swap(name, label)
            (folder / name).mkdir(parents=True)
            for field, array in {"coord": coord, "color": color, "segment": label}.items():
                np.save(folder / name / f"{field}.npy", array)
    splits = [f"data.{split}=[{split}]" for split in ("train", "tune", "test", "vlm")]
    return ["data.dataset=s3dis", f"data.root={folder}", *splits]


def test_with_the_support_fixed_swapping_hidden_labels_changes_no_weight(compute, step, study, tmp_path):
    data, index = study().experiment.data, S3DISSettings.classes.index
    honest = write_rooms(tmp_path / "honest", data, lambda name, label: label)
    shots = compute(step("support", *honest)).summary["shots"]

    def swap(name, label):
        few_shot = [index(kind) for kind, scenes in shots.items() if name not in scenes]
        hidden = np.isin(label, [*few_shot, index("door"), index("window"), index("clutter")])
        return np.where(hidden, np.where(label == index("door"), index("window"), index("door")), label)

    swapped = write_rooms(tmp_path / "swapped", data, swap)
    compute(step("score", *honest))
    # Nothing that was trained is left in the store, so the weights are really made twice.
    first = {name: compute(step(name, *honest)).outputs["weights"] for name in ("pretrain", "finetune", "heads")}
    for name in ("pretrain", "labels", "finetune", "encode", "generator", "heads"):
        compute.store.fs.rm(f"{compute.store.root}/steps/{name}", recursive=True)

    assert compute(step("support", *swapped)).summary["shots"] == shots
    assert {name: compute(step(name, *swapped)).outputs["weights"] for name in first} == first
    assert compute(step("score", *swapped)).summary != compute(step("score", *honest)).summary


def test_where_a_dataset_lies_is_not_in_the_key_but_what_it_holds_is(step, study, tmp_path):
    here, there = (write_rooms(tmp_path / name, study().experiment.data, lambda _, label: label) for name in "ab")
    assert step("score", *here).id == step("score", *there).id

    path = tmp_path / "b" / "train" / "room_0" / "color.npy"
    np.save(path, 255 - np.load(path))
    assert step("pretrain", *here).id != step("pretrain", *there).id


def test_scoring_stored_votes_equals_scoring_through_predict(compute, step):
    score, test = step("score", "calibration.beta=8"), step("test", "calibration.beta=8")
    tune = score.inputs["crossings"].step.inputs["truth"].step
    on_tune = replace(test, inputs=test.inputs | {"points": tune["points"], "truth": tune["truth"]})

    assert compute(on_tune).outputs["confusion"] == compute(score).outputs["confusion"]
    assert compute(step("score", "calibration.beta=0")).outputs != compute(score).outputs


def test_thresholds_that_give_the_same_labels_share_one_fine_tune(compute, step):
    compute(step("finetune", "labels.tau=-1"))
    compute.computed.clear()
    compute(step("finetune", "labels.tau=-0.99"))

    assert compute.computed == ["labels"]


@pytest.mark.parametrize(
    ("overrides", "classes"),
    [
        (["recipe=gfs_vl"], 6),
        (["recipe=semabc"], 6),
        (["recipe=vlm_alone"], 6),
        (["recipe=support_only"], 6),
        (["recipe=fully_supervised"], 6),
        (["labels.teacher=online"], 8),
        (["scoring.passes=several"], 8),
        (["vlm=null"], 8),
        (["finetune.mix=null", "vlm=null"], 8),
        (["classes.few_shot=[]", "classes.zero_shot=[]"], 4),
    ],
)
def test_each_recipe_scores_its_own_classes(compute, step, overrides, classes):
    scores = compute(step("test", *overrides)).summary["scores"]

    assert len(scores["iou"]) == classes
    assert scores["miou_base"] > 20


def test_class_embeddings_can_come_from_a_table(compute, step, tmp_path):
    names = ["Window", "door", "floor", "ceiling", "wall", "chair", "sofa"]
    vectors = np.random.default_rng(0).normal(size=(7, 12)).astype(np.float32)
    np.savez(tmp_path / "words.npz", names=names, vectors=vectors)

    heads = compute(step("heads", "recipe=semabc", f"text.table={tmp_path}/words.npz"))

    used = compute.store.read_blob(heads.outputs["weights"][0])["text"]
    np.testing.assert_array_equal(used, vectors[[2, 3, 4, 5, 1, 0]])


def test_a_text_encoder_in_a_folder_gives_what_its_name_gives(compute, step, study):
    from components.vlm.hub import model_folder

    folder = model_folder(study().experiment.text.encoder)

    assert compute(step("text", f"text.encoder={folder}")).outputs == compute(step("text")).outputs
    assert compute.computed == ["text"]


def test_an_actor_loads_a_model_once_for_all_its_steps(compute, step):
    compute(step("labels", "labels.tau=0.11"))
    loaded = compute.models["vlm"][1]
    compute(step("labels", "labels.tau=0.12"))

    assert compute.computed == ["labels", "labels"]
    assert compute.models["vlm"][1] is loaded


def test_a_worker_refuses_code_that_differs_from_the_drivers(compute, step):
    scenes = step("scenes")
    key = replace(key_of(scenes, {}), code=scenes.code | {"components.data.normals": "other"})

    with pytest.raises(BadInput, match=r"components/data/normals\.py changed"):
        list(execute(StepContext(Job.of(scenes, key, {}, compute.store, 300)), compute.store.read_blob))


@pytest.mark.parametrize("share", [None, Share(0, 2)])
def test_a_worker_that_comes_late_does_not_begin_a_step_that_is_finished(in_process, step, share):
    scenes, began = step("scenes"), []
    job = replace(Job.of(scenes, key_of(scenes, {}), {}, in_process.store, 300), share=share)

    def attempt():
        return list(execute(StepContext(job), in_process.store.read_blob, lambda: began.append(1)))

    attempt()
    finished = in_process(scenes)

    assert attempt() == [finished]
    assert began == [1]
