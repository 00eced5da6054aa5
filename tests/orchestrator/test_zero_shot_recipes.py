"""SemABC and its baselines: what they may see, and that the paper's files say what it says and run."""

import inspect
from pathlib import Path

import numpy as np
import pytest

from benchmarks.runs import InProcess
from components.data.normals import estimate_normals
from components.data.procedural import ProceduralRooms
from components.data.rooms.classes import ROOM_CLASSES
from components.data.settings import S3DISSettings
from components.errors import BadInput
from components.inference.model import Model
from orchestrator.graph.step import walk
from orchestrator.steps.shown import sample_of
from orchestrator.steps.views import as_scene
from tests.datasets import write_benchmark, write_kitti

EXPERIMENTS = Path(__file__).parents[2] / "experiments" / "semabc"
READOUT = "training: {steps: 30, rows: 128}"
TRAINING = {"pretrain", "encode", "generator", "heads", "readout"}


@pytest.fixture(scope="module")
def compute(tmp_path_factory):
    return InProcess(tmp_path_factory.mktemp("zero-shot") / "store")


@pytest.fixture
def pipeline(study):
    def of(recipe, *overrides):
        return study("search=null", "text.random=false", f"recipe={recipe}", *overrides).trials[0].pipeline

    return of


def write_rooms(folder, data, change):
    """Save generated rooms as S3DIS, after `change` has had its way with the doors and windows of the training ones."""
    rooms, names = ProceduralRooms(data), S3DISSettings.classes
    as_s3dis = np.array([names.index(name if name in names else "clutter") for name in ROOM_CLASSES])
    for name in (name for split in ("train", "tune", "test") for name in rooms.names(split)):
        coord, color, label, *_ = rooms.read(name)
        fields = {"coord": coord, "color": color, "segment": as_s3dis[label]}
        if name.startswith("train"):
            change(fields, np.isin(fields["segment"], [names.index("door"), names.index("window")]))
        fields["normal"] = estimate_normals(fields["coord"])
        (folder / name).mkdir(parents=True)
        for field, array in fields.items():
            np.save(folder / name / f"{field}.npy", array)
    return [f"data={{dataset: s3dis, root: {folder}, train: [train], tune: [tune], test: [test]}}"]


def disturb(fields, unseen):
    fields["coord"][unseen] -= 3.3
    fields["color"][unseen] //= 2
    fields["segment"][unseen] = 11 - fields["segment"][unseen]  # door and window swap


def test_moving_recolouring_and_relabelling_unseen_points_changes_no_weight(pipeline, study, tmp_path):
    data = study().experiment.data
    honest, disturbed = write_rooms(tmp_path / "a", data, lambda *_: None), write_rooms(tmp_path / "b", data, disturb)

    def weights(recipe, rooms, store):
        run = InProcess(tmp_path / store)
        trained = [step for step in walk([pipeline(recipe, *rooms).test]) if step.name in TRAINING - {"encode"}]
        return [run(step).outputs["weights"] for step in trained]

    for recipe in ("semabc", f"{{kind: devise, {READOUT}}}"):
        assert weights(recipe, honest, "first") == weights(recipe, disturbed, "second")
    lenient = "{kind: semabc, unseen: unlabelled}"
    assert weights(lenient, honest, "first")[0] != weights(lenient, disturbed, "second")[0]


@pytest.mark.parametrize("recipe", ["semabc", "sv_seg", "3dgenz", "devise", "zslpc", "seen_only"])
def test_only_scoring_reads_a_truth_and_prediction_takes_no_label(pipeline, recipe):
    found = pipeline(recipe)
    steps = walk([found.score, found.test])

    readers = {step.name for step in steps for read in step.inputs.values() if read.name == "truth"}
    assert readers <= {"contest", "score", "test"}
    assert [step.settings["removed"] for step in steps if step.detail == "train"] == [("door", "window")]
    assert list(inspect.signature(Model.predict).parameters) == ["self", "scene", "origin"]


def test_a_scan_with_no_colour_and_no_use_for_normals_stores_neither(compute, study, tmp_path):
    found = study(f"data.root={write_kitti(tmp_path, 1000)}", file=EXPERIMENTS / "kitti.yaml").trials[0].pipeline
    stored = compute.store.read_blob(compute(found.test_scenes).outputs["points"][0])
    scene = as_scene(stored)

    assert list(stored) == ["coord"]
    assert (scene.color.dtype, scene.normal.dtype) == (np.uint8, np.float32)
    assert scene.color.tolist() == scene.normal.tolist() == sample_of(stored)["color"].tolist() == [[0, 0, 0]] * 1000


def test_changing_the_calibrator_trains_nothing(compute, pipeline):
    compute(pipeline("semabc").score)
    compute.computed.clear()
    calibrations = [f"{{confidence: {name}, beta: 8}}" for name in ("kurtosis", "max", "entropy", "energy", "variance")]

    made = [
        compute(pipeline("semabc", f"calibration={one}").score) for one in (*calibrations, "{kind: fixed, bias: 0.3}")
    ]

    assert set(compute.computed) == {"contest", "score"}
    assert len({found.outputs["confusion"][0] for found in made}) == 6
    assert compute(pipeline("{kind: sv_seg, bias: 0.3}").score).outputs == made[-1].outputs


@pytest.mark.parametrize("recipe", ["kind: sv_seg", f"kind: devise, {READOUT}"])
def test_a_tuned_bias_is_the_best_on_tune_and_never_sees_test(compute, pipeline, recipe):
    tuned = pipeline(f"{{{recipe}, bias: tuned}}")
    choice = tuned.test.inputs["tuned"].step

    def hm(bias):
        return compute(pipeline(f"{{{recipe}, bias: {bias}}}").score).summary["scores"]["hm"]

    best = hm(compute(choice).summary["chosen"]["bias"])
    assert compute(tuned.score).summary["scores"]["hm"] == best
    assert all(hm(bias) <= best for bias in choice.settings["biases"][::3])
    assert "test" not in {step.detail for step in walk([choice])}


def test_the_bounds_bracket_the_unseen_classes(compute, pipeline):
    def unseen(recipe):
        return compute(pipeline(recipe, "pretrain.epochs=40", "pretrain.balance=0.5").score).summary["scores"][
            "miou_novel"
        ]

    assert unseen("seen_only") == 0 < unseen("all_labels")
    assert all("upper bound" in pipeline(recipe).notices[0] for recipe in ("real_head", "all_labels"))
    bank = pipeline("real_head").test.inputs["readout"].step.inputs["bank"].step
    assert bank.inputs["weights"].step.id == pipeline("seen_only").test.inputs["weights"].step.id
    assert max(compute.store.read_blob(blob)["label"].max() for blob in compute(bank).outputs["bank"]) == 5


def test_word_vector_files_give_two_unit_halves_and_a_class_can_take_other_words(compute, pipeline, tmp_path):
    words = ["floor", "ceiling", "wall", "chair", "door", "glass", "pane"]
    (tmp_path / "glove.txt").write_text("".join(f"{word} {n} 1.5\n" for n, word in enumerate(words)))
    (tmp_path / "w2v.txt").write_text("7 3\n" + "".join(f"{word} 0 {n + 1} 0\n" for n, word in enumerate(words)))
    files = f"text.glove={tmp_path}/glove.txt", f"text.word2vec={tmp_path}/w2v.txt"

    def vectors(*more):
        text = pipeline("semabc", *files, *more).test.inputs["branches"].step.inputs["text"].step
        return compute.store.read_blob(compute(text).outputs["text"][0])["vectors"]

    found = vectors("text.words=[[window, glass pane]]")
    np.testing.assert_allclose(
        found[[0, 5]], [[0, 1, 0, 1, 0], [*np.array([5.5, 1.5]) / np.hypot(5.5, 1.5), 0, 1, 0]], rtol=1e-6
    )
    with pytest.raises(BadInput, match="no vector for 'window'"):
        vectors()


BENCHMARKS = {
    "scannet": ("fkaconv", 16, ("desk", "bookshelf", "sofa", "toilet"), ("val",)),
    "s3dis": ("convpoint", 9, ("beam", "column", "window", "sofa"), ("Area_1",)),
    "kitti": ("kpconv", 15, ("motorcycle", "truck", "bicyclist", "traffic-sign"), ("08",)),
}


@pytest.mark.parametrize("name", BENCHMARKS)
def test_table_1_follows_the_paper(study, name):
    encoder, seen, unseen, test = BENCHMARKS[name]
    trials = study(file=EXPERIMENTS / f"table1_{name}.yaml").trials

    biased = [(kind, bias) for kind in ("sv_seg", "3dgenz", "devise", "zslpc") for bias in (0, "tuned")]
    bounds = [(kind, None) for kind in ("seen_only", "real_head", "all_labels")]
    rows = [(trial.experiment.recipe.kind, getattr(trial.experiment.recipe, "bias", None)) for trial in trials]
    assert rows == [("semabc", None), *biased, *bounds]
    for trial, (_, bias) in zip(trials, rows, strict=True):
        found, backbone = trial.experiment, trial.experiment.segmentor.backbone
        assert (backbone.kind, backbone) == (encoder, type(backbone)())
        assert (len(found.classes.base), found.classes.zero_shot, found.data.test) == (seen, unseen, test)
        assert (trial.pipeline.score is not None) == (bias == "tuned")
        assert (found.calibration.beta, found.calibration.rho, found.heads.lambda_) == (1.2, 1, 0.7)
        rates = [part.rate for part in (found.generator.optimiser, found.heads.optimiser, found.heads.fusion_optimiser)]
        assert (rates, found.heads.context) == ([2e-4, 0.07, 2e-4], "scene")


SMALL = {
    "fkaconv": "{widths: [8, 16], neighbours: 4}",
    "convpoint": "{widths: [8, 8], strides: [4], neighbours: [4, 4], decoder_neighbours: [4]}",
    "kpconv": "{widths: [8, 16], cell: 0.25, neighbours: 8}",
    "spunet": "{widths: [8, 8], depths: [1, 1]}",
}


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    """Return the overrides that shrink a file, on generated data and random word vectors."""
    folder = tmp_path_factory.mktemp("stand-ins")

    def overrides(found):
        data, own = found.experiment.data, []
        root, table = folder / data.kind, folder / f"{data.kind}.npz"
        if not root.exists():
            write_kitti(root, 2000) if data.kind == "semantickitti" else write_benchmark(data.kind, root, 2000)
            np.savez(table, names=data.classes, vectors=np.random.default_rng(0).normal(size=(len(data.classes), 12)))
        if found.experiment.name.startswith("semabc_sample") and data.kind != "semantickitti":
            splits = (
                ("Area_1", "Area_2", "Area_6")
                if data.kind == "s3dis"
                else ("train/scene0000_00", "train/scene0001_00", "val")
            )
            own += [f"data.{split}=[{scenes}]" for split, scenes in zip(("train", "tune", "test"), splits, strict=True)]
        for trial in found.trials if found.is_comparison else ():
            if getattr(trial.experiment.data, "hold_out", 0):
                own.append(f"variants.{trial.variant}.data.hold_out=1")
            if hasattr(trial.experiment.recipe, "training"):
                own.append(f"variants.{trial.variant}.recipe={{{READOUT}}}")
        own += ["data.hold_out=1", "search.trials=1"] if found.search else []
        return [
            *(f"data.root={root}", f"text.table={table}", "segmentor.voxel_size=0.25", *own),
            f"segmentor.backbone={SMALL[found.experiment.segmentor.backbone.kind]}",
            *("pretrain={epochs: 1, batch_size: 2}", "encode.rows=2000", "generator={steps: 3, rows: 16, hidden: 8}"),
            "heads={steps: 5, rows: 64, fusion_width: 8}",
        ]

    return overrides


@pytest.mark.slow
@pytest.mark.parametrize("file", sorted(EXPERIMENTS.glob("*.yaml")), ids=lambda path: path.stem)
def test_every_row_of_every_file_runs_to_the_end_when_shrunk(study, stand_ins, compute, file):
    found = study(*stand_ins(study(file=file)), file=file)

    assert found.missing == []
    for trial in found.trials:
        scores = compute(trial.pipeline.test).summary["scores"]
        assert len(scores["iou"]) == len(trial.pipeline.classes.base + trial.pipeline.classes.zero_shot)
        assert scores["miou_all"] > 0


@pytest.mark.slow
def test_a_real_sample_says_which_classes_it_lacks(study, stand_ins, workdir, samples):
    file = EXPERIMENTS / "sample_kitti.yaml"
    small = [
        override for override in stand_ins(study(file=file)) if not override.startswith(("data.root", "text.table"))
    ]
    real = f"data.root={samples}/semantickitti", f"text.table={samples}/embeddings/semantickitti_glove_w2v.npz"

    out = workdir.call("run", file, *small, *real, "data.train=[00]", "only=[SemABC, SV-Seg tuned]").stdout

    assert "motorcycle, truck, bicyclist. They are left out of its means." in out
    assert "SV-Seg tuned chose the bias" in out
    assert workdir.results("semabc_sample_kitti")["best"]["test"]["iou"]["truck"] is None


@pytest.mark.parametrize("recipe", ["real_head", "sv_seg", "devise", "seen_only", "semabc"])
def test_every_recipe_says_that_an_imported_encoder_may_have_seen_unseen_points(study, recipe):
    found = study("search=null", f"recipe={recipe}", "pretrain.checkpoint=owner/repository/base.pth")

    assert any("imported encoder" in notice for notice in found.notices)
