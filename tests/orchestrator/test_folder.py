"""`data.dataset: folder` and `init`, in this process."""

import json
import shutil

import numpy as np
import pytest
import yaml
from typer.testing import CliRunner

from components.data.codes import codes_of
from components.data.folder import reader
from components.data.rooms.classes import ROOM_CLASSES
from components.data.rooms.practice import write_las
from components.data.rooms.room import generate_room
from components.data.settings import Classes
from components.errors import BadInput
from components.randomness import stream
from orchestrator.cli.app import app
from orchestrator.graph.step import walk
from tests.orchestrator.conftest import Computer
from tests.orchestrator.test_baseline_recipes import TINY_RECIPES

NAMED = {"floor": "floor", "wall": "wall", "table": "table", "door": "door", "clutter": "ignore"}
LABELS = {code: NAMED.get(name, "other") for code, name in enumerate(ROOM_CLASSES)}
TABLE = ROOM_CLASSES.index("table")
SITE = np.array([500_000.0, 5_400_000.0, 310.0])
FILE = """
data: {{dataset: folder, root: {root}, label_field: classification, labels: {labels}}}
segmentor: &tiny
  backbone: {{stem: 8, stem_kernel: 3, widths: [16, 16], depths: [1, 1], norm_momentum: 0.3}}
pretrain: {{epochs: 6, batch_size: 2, crop: 600, optimiser: {{rate: 0.03}}, augment: &light {{elastic: 0}}}}
finetune: {{epochs: 8, batch_size: 2, crop: 600, optimiser: {{rate: 0.03}}, augment: *light}}
encode: {{rows: 1000}}
generator: {{steps: 5, rows: 32, noise: 16, hidden: 32}}
heads: {{steps: 5, rows: 64, fusion_width: 16}}
"""


def room(number):
    return generate_room(stream(0, "folder", number), 4000)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Six rooms, and the table of two more: cut out, and in a scan with a mask."""
    folder = tmp_path_factory.mktemp("site")
    for number in range(6):
        coord, color, label = room(number)
        write_las(folder / "scans" / f"room {number}.las", coord, color, classification=label)
    coord, color, label = room(6)
    write_las(folder / "table.las", coord[label == TABLE], color[label == TABLE])
    coord, color, label = room(7)
    write_las(folder / "office.las", coord + SITE, color, classification=label)
    vectors = np.random.default_rng(0).normal(size=(5, 12))
    np.savez(folder / "words.npz", names=["floor", "wall", "table", "door", "other"], vectors=vectors)
    return folder


@pytest.fixture(scope="module")
def compute(site):
    return Computer(site / "store")


@pytest.fixture
def folder_study(study, site, tmp_path):
    def read(*overrides, root=site / "scans", labels=LABELS):
        (file := tmp_path / "own.yaml").write_text(FILE.format(root=json.dumps(str(root)), labels=labels))
        return study(*overrides, file=file)

    return read


@pytest.fixture
def examples(site):
    return "support.examples=" + json.dumps(
        {"Table": [f"{site}/table.las", f"{site}/office.las#classification={TABLE}"]}
    )


def shards(compute, step, output):
    return [compute.store.read_blob(blob) for blob in compute(step).outputs[output]]


def test_the_map_and_the_examples_give_the_classes_and_no_vlm_is_used(folder_study, examples):
    found = folder_study(examples, "classes.zero_shot=[bed]")

    assert found.experiment.classes == Classes(
        base=("floor", "wall", "door", "other"), few_shot=("table",), zero_shot=("bed",)
    )
    assert codes_of(found.experiment.data)["table"] == (TABLE,)
    assert not found.vlms
    assert (found.experiment.preset, folder_study("preset=paper").experiment.preset) == ("best", "paper")
    assert not {"vlm", "features"} & {step.name for step in found.steps}
    assert "labels" not in {step.name for step in folder_study(examples, "preset=paper").steps}
    assert "Scenes, split by file: 4 train, 1 tune, 1 test." in found.notices


def test_what_is_proposed_is_recorded_and_what_is_set_stays(folder_study, study, examples, tmp_path):
    found = folder_study(examples)
    assert (found.experiment.segmentor.voxel_size, found.experiment.finetune.mix.size) == (0.3, 9)
    assert found.experiment.segmentor.inputs == ("colour", "normal", "above_ground")
    (tmp_path / "resolved.yaml").write_text(yaml.safe_dump(found.resolved))
    assert [step.id for step in study(file=tmp_path / "resolved.yaml").steps] == [step.id for step in found.steps]

    own = folder_study(examples, "segmentor.voxel_size=0.1", "finetune.mix=novel_base", "data.tile=30")
    assert (own.experiment.segmentor.voxel_size, own.experiment.data.tile) == (0.1, 30)
    assert own.experiment.finetune.mix.kind == "novel_base"
    assert folder_study(examples, "finetune.mix.size=3").experiment.finetune.mix.size == 3
    assert any("suggests segmentor.voxel_size=0.3" in notice for notice in own.notices)


def test_unmapped_values_are_listed_with_their_counts(folder_study):
    counts = np.bincount(np.concatenate([room(number)[2] for number in range(6)]))
    (problem, *_) = folder_study(labels={code: name for code, name in LABELS.items() if code > 1}).missing

    assert f"data.labels: the scans have values that the map lacks: 0 ({counts[0]:,} points), 1 ({counts[1]:,} " in str(
        problem
    )
    assert f"0 ({counts[0]:,} points)" in str(folder_study(labels={}).missing[0])


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("data.label_field=kind", r"room 0.las: has no field 'kind'.*classification"),
        ("data.label_file=.labels", "room 0.las has no labels beside it"),
        ("data.test=[rom 1]", "no scan in .* matches 'rom 1'. Did you mean 'room 1.las'"),
        ("data={test: [room 1], tune: ['room [12]*']}", "room 1.las is also in data.tune"),
        ("data.units=km", "lie .* m apart. Name their unit"),
        ("data.labels.0=Wall", "differ only in case"),
        ("classes.few_shot=[tabel]", "Did you mean 'table'"),
        ("classes.few_shot=[other]", "cannot be novel"),
        ("segmentor.inputs=[intensity]", "room 0.las has no intensity"),
        ("segmentor.inputs=[height]", "Use `above_ground`"),
        ("support.examples={table: [absent.las]}", "absent.las: No such file"),
    ],
)
def test_bad_input_is_named_before_any_step_runs(folder_study, override, message):
    def plan():
        raise folder_study(override).missing[0]

    with pytest.raises(BadInput, match=message):
        plan()


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("odd.npz", lambda coord: coord * 30, "odd.npz: its points lie .* their unit"),
        ("odd.npz", lambda coord: (coord + SITE).astype(np.float32), "odd.npz: .* steps of 0.5 m"),
        ("odd.npz", lambda coord: coord[:, :2], "odd.npz: .* To leave it out"),
        ("odd/coord.npy", lambda coord: coord, "one array of a scan"),
    ],
)
def test_one_unfit_file_among_the_scans_is_named(folder_study, site, tmp_path, name, spoil, message):
    root, (coord, color, label) = shutil.copytree(site / "scans", tmp_path / "scans"), room(8)
    (root / name).parent.mkdir(exist_ok=True)
    with (root / name).open("wb") as file:
        np.savez(file, coord=spoil(coord), color=color, classification=label)

    with pytest.raises(BadInput, match=message):
        raise folder_study(root=root).missing[0]


def test_copies_of_a_scan_stay_in_one_split(folder_study, site, tmp_path):
    root = shutil.copytree(site / "scans", tmp_path / "scans")
    for number in range(6):
        coord, color, label = room(number)
        write_las(root / "copies" / f"{number}.laz", coord, color, classification=label)
    names = [step.settings["names"] for step in folder_study(root=root).steps if step.name == "scenes"]

    rooms = [{name[-5] for name in own} for own in names]
    assert (sum(map(len, names)), sum(map(len, rooms))) == (12, 6)
    assert "is a copy of copies/1.laz" in str(folder_study("data.test=room 1", root=root).missing[0])


def test_a_scored_scan_is_refused_as_an_example_even_as_a_copy(folder_study, site, tmp_path):
    copy = shutil.copy(site / "scans" / "room 1.las", tmp_path / "copy.las")
    found = folder_study("data.test=room 1", f"support.examples.table={copy}#classification={TABLE}")

    assert "is a scan of the test split" in str(found.missing[0])


@pytest.mark.parametrize("suffix", [".labels", "_labels.npy", ".label"])
def test_labels_beside_a_scan_give_the_same_scenes_as_a_field(folder_study, compute, tmp_path, suffix):
    (root := tmp_path / "text").mkdir()
    for number in range(3):
        coord, color, label = room(number)
        # With a point that the scanner missed.
        rows, label = np.vstack([[np.nan] * 3 + [0] * 3, np.hstack([coord, color])]), np.insert(label, 0, 99)
        np.savetxt(root / f"room {number}.csv", rows, "%.6f,%.6f,%.6f,%d,%d,%d", header="x,y,z,r,g,b", comments="")
        path = root / f"room {number}{suffix}"
        if suffix == ".labels":
            path.write_text("\ufeff" + "\r\n".join(map(str, label)))
        else:
            np.save(path, label) if "npy" in suffix else (label.astype("<u4") + (3 << 16)).tofile(path)
    (root / "._room 0.csv").write_bytes(b"\0\5\26\7")
    found = [
        folder_study("data.test=room 1", *more, **where).trials[0].pipeline.test_scenes
        for more, where in (((), {}), ([f"data.label_file={suffix}"], {"root": root}))
    ]

    field, beside = (shards(compute, step, "truth")[0]["label"] for step in found)
    assert np.array_equal(field, beside)
    assert np.array_equal(field == -1, room(1)[2] == ROOM_CLASSES.index("clutter"))
    field, beside = (shards(compute, step, "points")[0] for step in found)
    np.testing.assert_allclose(field["coord"], beside["coord"], atol=0.0021)
    assert np.array_equal(field["color"], beside["color"])


def test_a_plan_opens_only_the_scans_that_it_has_not_seen(folder_study, site, tmp_path, monkeypatch):
    root, opened, read = shutil.copytree(site / "scans", tmp_path / "scans"), [], reader.read_labelled
    folder_study("data.split_by=area", "data.tile=2", root=root)
    monkeypatch.setattr(reader, "read_labelled", lambda data, name: opened.append(name) or read(data, name))

    folder_study("data.split_by=area", "data.tile=2", "data.labels.1=ceiling", root=root)
    assert not opened
    coord, color, label = room(2)
    write_las(root / "room 2.las", coord, color, classification=label + 40)
    assert "40 (" in str(folder_study(root=root).missing[0])
    assert opened == ["room 2.las"]


def test_overlapping_strips_are_tiled_and_split_by_ground(folder_study, compute, tmp_path):
    rng = np.random.default_rng(0)
    for strip, start in enumerate((0, 40)):
        flat = rng.uniform([start, 0], [start + 100, 100], (20_000, 2))
        is_wall = rng.random(len(flat)) < 0.2
        coord = np.column_stack([flat, 0.1 * flat[:, 0] + 3 * is_wall]) + SITE
        # The intensity tells which tile of 20 m a point is in.
        tile = (flat // 20 @ [5, 1] + 1).astype(np.uint16)
        write_las(tmp_path / "survey" / f"{strip}.laz", coord, classification=2 * is_wall, intensity=tile)
    found = folder_study("data.tile=20", root=tmp_path / "survey")
    assert (found.experiment.data.split_by, found.experiment.segmentor.inputs[0]) == ("area", "intensity")
    assert found.experiment.segmentor.bright == (25 + 35) / 2
    splits = {step.detail: shards(compute, step, "points") for step in found.steps if step.name == "scenes"}

    tiles = [{int(np.median(scene["intensity"])) for scene in scenes} for scenes in splits.values()]
    assert sum(map(len, tiles)) == len(set.union(*tiles)) == 35
    assert sum(len(scene["coord"]) for scenes in splits.values() for scene in scenes) == pytest.approx(40_000, abs=5)
    assert sorted(map(len, tiles)) == [5, 5, 25]
    assert compute(found.trials[0].pipeline.test).summary["scores"]["iou"]["wall"] > 80


def test_base_classes_alone_train_with_no_tune_scenes(folder_study, compute):
    _, results = compute.follow(folder_study("data.tune_share=0"))

    assert results["best"]["tune"] is None
    assert results["best"]["test"]["hm"] is None
    assert results["best"]["test"]["iou"]["floor"] > 50
    assert results["best"]["test"]["iou"]["other"] > 30


def test_examples_are_the_shots_and_leave_pretraining_alone(folder_study, compute, examples, site):
    found = {step.name: step for step in folder_study(examples).steps}
    shots, scenes = shards(compute, found["support"], "shots"), shards(compute, found["examples"], "points")

    assert [len(shot["rows"]) for shot in shots] == [(room(number)[2] == TABLE).sum() for number in (6, 7)]
    assert np.array_equal(scenes[shots[1]["scene"]]["color"][shots[1]["rows"]], room(7)[1][room(7)[2] == TABLE])
    other = {step.name: step for step in folder_study(examples.replace(f"={TABLE}", "=6")).steps}
    assert other["pretrain"].id == found["pretrain"].id
    assert other["finetune"].id != found["finetune"].id


def test_a_class_that_the_scans_never_label_is_taught_by_its_examples(folder_study, compute, examples):
    labels = LABELS | {TABLE: "ignore"}
    found = folder_study(examples, "classes.few_shot=[door]", "support={shots: 1, min_points: 10}", labels=labels)
    _, results = compute.follow(found)

    assert results["best"]["test"]["iou"]["Table"] is None
    assert (results["absent"]["train"], results["absent"]["test"]) == ([], ["Table"])
    (support,) = (step for step in found.steps if step.name == "support")
    assert [shot["label"] for shot in shards(compute, support, "shots")] == [3, 4, 4]


def test_an_example_without_the_networks_inputs_is_refused(folder_study, compute, tmp_path):
    grey = write_las(tmp_path / "grey.las", room(6)[0])
    with pytest.raises(BadInput, match=r"grey\.las: has no colour"):
        compute(folder_study(f"support.examples.table={grey}").trials[0].pipeline.test)


VLM = "vlm={network: {voxel_size: 0.5, inputs: [colour, above_ground]}, training: {epochs: 2, batch_size: 1}}"
RECIPES = {
    **{name: [f"recipe={name}"] for name in ("anyshot", "semabc", "support_only", "fully_supervised")},
    **{name: [f"recipe={{kind: {name}, {own.replace('15', '1')}}}"] for name, own in TINY_RECIPES.items()},
    **{name: [f"recipe={{kind: {name}, training: {{steps: 5, rows: 64}}}}"] for name in ("devise", "zslpc")},
    "sv_seg": ["recipe=sv_seg"],
    "vlm_alone": ["recipe=vlm_alone", VLM, "data.vlm=room 5"],
    "cached teacher": ["recipe=gfs_vl", "preset=paper", VLM, "data.vlm=room 5"],
    "probe teacher": [VLM, "data.vlm=room 5"],
    "online teacher": ["recipe=gfs_vl", "preset=paper", VLM, "data.vlm=room 5", "labels.teacher=online"],
    "search": [
        "search.space={finetune.mix.size: {grid: [2, 4]}, calibration.beta: {uniform: [1, 4]}}",
        "search.trials=3",
    ],
}


@pytest.mark.parametrize("name", RECIPES)
def test_recipes_and_searches_run_on_it(folder_study, compute, examples, site, name):
    found = folder_study(examples, "classes.zero_shot=[door]", f"text.table={site}/words.npz", *RECIPES[name])
    _, results = compute.follow(found)

    assert not results["errors"]
    assert results["best"]["test"]["miou_novel"] is not None
    assert len(results["trials"]) == (3 if name == "search" else 1)
    assert ("features" in {step.name for step in walk(found.targets)}) == (
        name in ("vlm_alone", "cached teacher", "probe teacher")
    )


def test_a_vlm_teaches_names_with_no_example_to_paste(folder_study, compute):
    _, results = compute.follow(folder_study("classes.zero_shot=[door]", VLM, "data.vlm=room 5"))

    assert results["classes"]["distilled"] == ["door"]
    assert results["best"]["test"]["miou_distilled"] is not None


def test_examples_that_nothing_pastes_are_trained_on(folder_study, compute, examples):
    def steps(*overrides):
        (step,) = (step for step in folder_study(examples, *overrides).steps if step.name == "finetune")
        return shards(compute, step, "state")[0]["step"]

    # Eight epochs of two crops a step, and two more scenes.
    assert steps("finetune.mix=null") == steps() + 8


def test_init_copies_every_experiment_and_overwrites_none(root, tmp_path):
    (tmp_path / "indoor.yaml").write_text("mine")
    out = CliRunner().invoke(app, ["init", str(tmp_path)]).output

    assert (tmp_path / "indoor.yaml").read_text() == "mine"
    assert "since they exist: indoor.yaml" in out
    for file in (root / "experiments").rglob("*.yaml"):
        assert (
            file.stem == "indoor" or (tmp_path / file.relative_to(root / "experiments")).read_text() == file.read_text()
        )
    assert isinstance(CliRunner().invoke(app, ["init", str(tmp_path / "indoor.yaml")]).exception, BadInput)
