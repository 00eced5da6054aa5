from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from components.data.examples import read_example
from components.data.settings import ProceduralSettings
from components.errors import BadInput
from components.inference.exported import from_contents
from components.inference.folder import Contents, read_folder
from components.parts import build
from components.registration import fitting, register
from components.training.metrics import scores
from components.zeroshot.novelty import Familiar
from orchestrator import api
from orchestrator.cli.app import app

ROOMS = ProceduralSettings(points=6000, train=1, tune=1, test=12, seed=5)


@pytest.fixture(scope="module", autouse=True)
def _quick():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(register, "VIEWS", 12)
        patch.setattr(fitting, "STEPS", 150)
        yield


@pytest.fixture(scope="module")
def folder(swept, tmp_path_factory):
    api.export("tiny", path := tmp_path_factory.mktemp("model"), workdir=swept.path)
    return path


@pytest.fixture(scope="module")
def rooms():
    """Rooms with something green on the floor, which the model has never seen."""
    reader, rng, made = build(ROOMS), np.random.default_rng(0), []
    for name in reader.names("test")[:4]:
        room = reader.read(name)
        ball = rng.normal(size=(500, 3))
        ball = 0.4 * ball / np.linalg.norm(ball, axis=1, keepdims=True) + (*room.coord[:, :2].mean(axis=0), 0.4)
        coord = np.vstack([room.coord, ball])
        color = np.vstack([room.color, rng.normal((40, 170, 60), 10, ball.shape)]).astype(np.uint8)
        made.append({"coord": coord, "color": color, "mask": np.arange(len(coord)) >= len(room.coord)})
    return made


def cut_out(room, shift=(4e5, 5e6, 300)):
    return {"coord": room["coord"][room["mask"]] + shift, "color": room["color"][room["mask"]]}


def labels(model, room):
    return model.predict(room["coord"], room["color"]).label


def command(*arguments):
    return CliRunner().invoke(app, ["register", *map(str, arguments)], catch_exceptions=False).output


@pytest.mark.parametrize("kind", [dict, cut_out])
def test_a_class_is_found_in_another_room_and_no_other_label_changes(folder, rooms, kind):
    before, unseen = api.load_model(folder), rooms[-1]
    after = before.register({"bush": [kind(room) for room in rooms[:-1]]})

    old, new = labels(before, unseen), labels(after, unseen)
    found = new == len(before.classes)
    assert after.classes == (*before.classes, "bush")
    assert (found & unseen["mask"]).sum() / (found | unseen["mask"]).sum() > 0.6
    assert np.array_equal(old[~found], new[~found])
    assert min(after.provenance["registered"][0]["recalls"]) > 60


def test_the_example_that_is_unlike_the_others_has_no_recall(folder, rooms):
    odd = cut_out(rooms[2]) | {"color": np.full((500, 3), (200, 30, 200), np.uint8)}

    *usual, unlike = api.load_model(folder).register({"bush": [*rooms[:2], odd]}).provenance["registered"][0]["recalls"]

    assert unlike < 20 < 60 < min(usual)


def test_the_command_adds_to_a_registered_model_and_repeats_itself(folder, rooms, tmp_path):
    np.savez(tmp_path / "room#1.npz", **rooms[0])
    np.savez(tmp_path / "crop.npz", **cut_out(rooms[1]))
    examples = f"--example=a bush={tmp_path}/room#1.npz#mask", f"--example=a bush={tmp_path}/crop.npz"
    out = command(folder, "--out", tmp_path / "first", *examples)
    command(folder, "--out", tmp_path / "again", *examples)
    named = command(tmp_path / "first", "--out", tmp_path / "second", "--name", "sofa")

    assert "a bush, label 8\n  Recall on each example when it is left out" in out
    assert "%  " + str(tmp_path / "crop.npz") in out
    assert "sofa, label 9\n  A name alone is weak" in named
    assert (tmp_path / "first/model.json").read_bytes() == (tmp_path / "again/model.json").read_bytes()
    second = api.load_model(tmp_path / "second")
    assert second.exported.card.kinds[-2:] == ("examples", "name")
    assert (labels(second, rooms[3])[rooms[3]["mask"]] == 8).mean() > 0.6


@pytest.mark.parametrize("coord", [np.zeros((1, 3)), np.zeros((50, 3)), np.array([[0, 0, 0], [np.nan] * 3, [0.1] * 3])])
def test_a_speck_makes_a_model_all_the_same(folder, rooms, coord):
    example = {"coord": coord, "color": np.full(coord.shape, 99)}

    model = api.load_model(folder).register({"speck": example})

    assert model.provenance["registered"][0]["recalls"] == [None]
    assert (labels(model, rooms[0]) == 8).mean() < 0.1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "name a class to add"),
        (["--example", "grey.npz"], "is not a class and a file"),
        (["--example", "Wall=grey.npz"], "has the class 'Wall' already"),
        (["--example", "bush=grey.npz", "--name", "bush"], "given twice"),
        (["--example", "bush=absent.ply"], "absent.ply: No such file"),
        (["--example", "bush=grey.npz"], "this model needs colour"),
        (["--example", "bush=millimetres.npz"], "--units"),
        (["--name", "bush", "--out", "."], "is no model to replace"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(folder, rooms, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    crop = cut_out(rooms[0], 0)
    np.savez("grey.npz", coord=crop["coord"])
    np.savez("millimetres.npz", **crop | {"coord": crop["coord"] * 1000})

    with pytest.raises(BadInput, match=cause):
        command(folder, "--out", "out", *arguments)
    assert not (tmp_path / "out").exists()


def test_the_rows_that_novelty_gives_to_a_zero_shot_class_are_protected(folder):
    exported = api.load_model(folder).exported
    bank, (traits, label) = exported.contents.parts["bank"], register._known_rows(exported)
    familiar = Familiar.fit(traits, label, 6, smoothing=1)
    familiar.bar.fill_(1e-3)  # so that every row is strange

    _, protected = register._known_rows(replace(exported, model=replace(exported.model, familiar=familiar)))

    assert (label >= 6).sum() < (protected >= 6).sum() == (bank["label"] < 0).sum()


def test_a_registered_class_is_scored_with_its_own_kind_wherever_it_stands(folder):
    kinds = ("base", "distilled", "zero_shot", "examples", "name", "examples")
    card = replace(api.load_model(folder).exported.card, classes=tuple("abcdef"), kinds=kinds, codes={})
    matrix = np.diag([0, 10, 20, 30, 40, 70])
    matrix[:, 0] = 100 - matrix.diagonal()

    found = scores(matrix, card.split, card.scoring, card.classes)

    assert [found[f"miou_{kind}"] for kind in ("distilled", "few_shot", "zero_shot")] == [10, 50, 30]


def test_each_spelling_of_a_mask(tmp_path):
    np.savez(tmp_path / "scan.npz", coord=np.eye(4, 3), label=[7, 8, 2, 7], picked=[np.nan, 1, 0, 1])
    (tmp_path / "scan.txt").write_bytes(b"0\r\n0\r\n1\r\n0\r\n")
    np.save(tmp_path / "short.npy", [True])
    marked = {"": [0, 1, 2, 3], "#LABEL=7,8": [0, 1, 3], "#picked": [1, 3], "#scan.txt": [2], "#scan.txt=0": [0, 1, 3]}
    refused = {
        "#label": "has the values 2, 7, 8. Say which",
        "#label=5": "marks no point",
        "#label=chair": "whole numbers",
        "#lable": "Did you mean 'label'",
        "#short.npy": "one number for each of 4 points",
    }

    for spelling, rows in marked.items():
        assert np.flatnonzero(read_example(tmp_path / f"scan.npz{spelling}").mask).tolist() == rows
    for spelling, cause in refused.items():
        with pytest.raises(BadInput, match=cause):
            read_example(tmp_path / f"scan.npz{spelling}")


def test_a_class_that_was_part_of_other_takes_it_over_but_not_a_named_one(folder, monkeypatch):
    monkeypatch.setattr(register, "MOST_TAKEN", 0.005)
    shares, rooms = {}, map(build(ROOMS).read, build(ROOMS).names("test")[:4])
    wall = ROOMS.classes.index("wall")
    walls = [{"coord": room.coord, "color": room.color, "mask": room.label == wall} for room in rooms]
    for name in ("other", "wall"):
        record, parts = vars(read_folder(folder)).values()
        record["classes"][2] = name
        model = api.Model(from_contents(Contents(record | {"codes": {}}, parts)))
        shares[name] = model.register({"partition": walls}).provenance["registered"][0]["takes"][name]

    # The allowance of eight classes, all from one.
    assert shares["wall"] <= 4 < shares["other"] / 2
