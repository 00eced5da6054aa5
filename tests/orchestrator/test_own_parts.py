"""The mistakes that are easily made in a part of one's own. `test_cluster.py` runs the worked example."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from components.data.reader import Record, checked
from components.data.settings import Dataset
from components.errors import BadInput
from components.zeroshot.settings import AdaptiveSettings
from orchestrator.graph.step import walk
from orchestrator.steps import scenes

GOOD = Record(np.zeros((2, 3), np.float32), np.zeros((2, 3), np.uint8), np.array([-1, 1]))


@dataclass(frozen=True, kw_only=True)
class Nameless(Dataset):
    code = f"{__name__}:DimRooms"


@dataclass(frozen=True, kw_only=True)
class Dim(Nameless):
    classes = ("floor", "wall")
    description = "rooms with colour in [0, 1]"


@dataclass(frozen=True, kw_only=True)
class Reworked(AdaptiveSettings):
    code = "components.zeroshot.fixed:calibrate"


@dataclass(frozen=True, kw_only=True)
class Tabled(Reworked):
    tables: Path


class DimRooms:
    def __init__(self, settings):
        pass

    def names(self, split):
        return ["hall"]

    def read(self, name):
        return GOOD._replace(color=np.ones((2, 3)))


def test_a_dataset_is_told_what_its_class_lacks(study):
    with pytest.raises(BadInput, match="Nameless must set `classes` and `description`"):
        study(f"data.dataset={__name__}:Nameless")


def test_a_calibrator_that_inherits_the_adaptive_settings_is_searched_by_its_own_code(study):
    def names(*overrides):
        return {step.name for step in walk(study(*overrides).targets)}

    assert names() - names(f"calibration={__name__}:Reworked") == {"contest"}


@pytest.fixture
def tables(tmp_path):
    for name in ("tables/chair.txt", "tables/.options", "elsewhere/door.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "tables/linked").symlink_to(tmp_path / "elsewhere")
    return tmp_path / "tables"


@pytest.mark.parametrize(
    "change",
    [
        lambda tables: (tables / "chair.txt").write_text("new"),
        lambda tables: (tables / ".options").write_text("new"),
        lambda tables: (tables / "linked/door.txt").write_text("new"),
        lambda tables: (tables / "chair.txt").rename(tables / "couch.txt"),
    ],
    ids=["edited", "hidden", "behind a link", "renamed"],
)
def test_any_change_within_a_parts_folder_reruns_it_and_a_move_does_not(study, tables, change):
    def steps(folder):
        return {step.id for step in walk(study(f"calibration={{kind: '{__name__}:Tabled', tables: {folder}}}").targets)}

    before = steps(tables)
    moved = tables.rename(tables.with_name("moved"))
    assert steps(moved) == before

    change(moved)

    assert steps(moved) != before


def test_a_link_to_nothing_in_a_parts_folder_is_named(study, tables):
    (tables / "lamp.txt").symlink_to("unmounted")

    (problem,) = study(f"calibration={{kind: '{__name__}:Tabled', tables: {tables}}}").missing

    assert "lamp.txt: it is a link to nothing" in str(problem)


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"coord": np.zeros((2, 3))}, r"`coord` of hall must be \(2, 3\) float32, got \(2, 3\) float64"),
        ({"label": np.zeros((2, 1), int)}, r"`label` of hall must be \(2,\) integer"),
        ({"label": np.array([0, 2])}, "hall has the label 2"),
        ({"label": np.array([0, -2])}, "hall has the label -2"),
    ],
)
def test_a_record_of_the_wrong_form_is_refused(wrong, cause):
    assert checked(GOOD, "hall", 2) is GOOD
    with pytest.raises(BadInput, match=cause):
        checked(GOOD._replace(**wrong), "hall", 2)


def test_the_step_checks_what_a_users_reader_gives():
    class OneByOne:
        def each(self, count, make):
            yield from make(0)

    with pytest.raises(BadInput, match="`color` of hall"):
        list(scenes.run(OneByOne(), Dim(), "train", classes=Dim.classes, visible=(), removed=(), normals="none"))
