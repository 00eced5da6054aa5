import pytest

from benchmarks.survey import formats, growth, points, rows_of
from benchmarks.survey.baselines import recipes
from benchmarks.survey.steps import BRIEF, TINY, denser
from orchestrator.search.expand import read_study
from orchestrator.store.digests import FileDigests


@pytest.mark.parametrize(("power", "ratio"), [(1, 1.0), (2, 0.1)])
def test_a_ratio_under_one_is_work_that_grows_faster_than_its_input(monkeypatch, power, ratio):
    monkeypatch.setattr(growth, "cpu_seconds", lambda work: work())

    assert growth.grown("work", lambda size: lambda: size**power, 100).ratio == ratio


def test_every_format_and_every_work_on_points_has_a_row(monkeypatch):

    monkeypatch.setattr(growth, "added_mib", lambda work: work())
    for part in (formats, points):
        monkeypatch.setattr(part, "POINTS", 2000)

    names = {row.name for row in rows_of(["formats", "points"])}
    assert names > {"read e57", "copy mesh.ply", "read ascii.pcd", "write csv", *points.WORK}


def test_the_surveyed_baselines_are_valid_experiments():
    for kind, overrides in recipes(10).items():
        study = read_study(TINY, ["search=null", *BRIEF, *overrides, *denser(10)], FileDigests(None))
        assert (study.experiment.recipe.kind, study.missing) == (kind, [])
