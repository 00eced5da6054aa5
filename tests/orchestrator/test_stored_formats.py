"""Files that an earlier version wrote, by `tests/stored/make.py`. If a test fails, mend the reader, not the files."""

import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from components.errors import BadInput
from orchestrator.cli.app import app
from orchestrator.report.results import FORMAT
from tests.stored.make import NAME, USER

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture(params=range(1, FORMAT + 1))
def old(request, tmp_path, monkeypatch, capfd):
    """Unpack a format's files into the current folder, and return the command line."""
    shutil.unpack_archive(STORED / f"format{request.param}.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ANYSHOT3D_WORKDIR", "work")
    for variable in ("RAY_ADDRESS", "ANYSHOT3D_STORE"):
        monkeypatch.delenv(variable, raising=False)

    def call(line):
        result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output + capfd.readouterr().out

    return call


def recorded():
    return json.loads(Path("work", "runs", NAME, "results.json").read_text())


def assert_labels(call, model, kind):
    expected = json.loads(Path("expected.json").read_text())[kind]
    call(f"predict {model} scan.npy --out labelled --format npy")

    assert json.loads(Path(model, "model.json").read_text())["classes"] == expected["classes"]
    # Another kind of CPU may round a near tie the other way. No class is so rare that it could vanish in that margin.
    assert (np.load("labelled/scan.npy") != expected["labels"]).sum() <= 3
    assert np.bincount(expected["labels"], minlength=len(expected["classes"])).min() > 3


def test_the_store_is_listed_is_sound_and_has_no_garbage(old):
    files = {path: path.read_bytes() for path in Path("work/store").rglob("*") if path.is_file()}
    listed = old("store ls")

    assert re.search(rf"{NAME} .*finished", listed)
    assert USER in listed
    assert {step["name"] for step in recorded()["steps"]} <= set(listed.split())
    assert f"{len(recorded()['steps'])} results" in old("store verify")
    old("store gc --delete")
    assert {path: path.read_bytes() for path in files} == files


@pytest.mark.parametrize("source", ["work folder", "store"])
def test_the_run_is_reported_whole(old, source):
    test = recorded()["best"]["test"]
    if source == "store":
        shutil.rmtree("work/runs")
    out, report = old(f"report {NAME} --no-attach"), Path("work", "runs", NAME, "report")
    (board,) = csv.DictReader((report / "tables" / "leaderboard.csv").read_text("utf-8-sig").splitlines())

    assert "Left out" not in out
    assert (board["HM"], board["base"]) == (f"{test['hm']:.1f}", f"{test['miou_base']:.1f}")
    assert {path.stem for path in report.glob("*.png")} == {"prediction", "pseudo-labels", "mix"}


def test_the_run_exports_a_model_that_labels_as_it_did(old):
    old(f"export {NAME} exported")

    assert_labels(old, "exported", "exported")


def test_the_model_folder_labels_as_it_did(old):
    shutil.rmtree("work")

    assert_labels(old, "model", "registered")


@pytest.mark.parametrize("command", [f"report {NAME} --no-attach", f"export {NAME} exported"])
def test_a_failure_is_blamed_on_the_results_only_if_they_differ_from_the_stores_copy(old, command, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("orchestrator.report.page.runs.Run.manifest", lambda *_: {}["a fault of ours"])
        with pytest.raises(KeyError, match="a fault of ours"):
            old(command)

    path = Path("work", "runs", NAME, "results.json")
    path.write_text(path.read_text().replace('"place"', '"plaze"'))
    with pytest.raises(BadInput, match=rf"{path} is damaged \(KeyError: 'place'\)"):
        old(command)

    shutil.rmtree(Path("work", "store", "results"))
    with pytest.raises(BadInput, match=rf"{path} may be damaged: the store has no copy"):
        old(command)
