"""What reruns after an edit. The edits are made in a copy of the source, which the command line then runs from."""

import ast
import re
import shutil
from dataclasses import replace

import pytest

from orchestrator.graph.fingerprint import fingerprint
from orchestrator.store.store import Store


@pytest.fixture
def edited(swept, root, tmp_path):
    """Return the finished search, with a copy of the source and a way to edit it."""
    folder = swept.copy_to(tmp_path / "work")
    folder.source = tmp_path / "source"
    for package in ("components", "orchestrator"):
        shutil.copytree(root / package, folder.source / package)

    def edit(file, old, new):
        path = folder.source / file
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    folder.edit = edit
    return folder


def states(output):
    rows = [re.split(r" {3,}", line.strip()) for line in output.stdout.splitlines()]
    return {row[0]: " ".join(row[3:5]) for row in rows if len(row) >= 4 and row[1].isdigit()}


def edit_the_loss(folder):
    folder.edit("components/fewshot/loss.py", 'reduction="none"', 'reduction="none", label_smoothing=0.1')


def took_two_hours(folder, step):
    store = Store(str(folder.path / "store"))
    for manifest in store.manifests(step):
        store.discard(manifest)
        store.put_manifest(replace(manifest, seconds=7200))


def test_editing_comments_docstrings_and_layout_reruns_nothing(edited, tiny):
    edited.edit("components/training/loop.py", "The one training loop.", "A loop, for training.")
    edited.edit("components/fewshot/loss.py", "    each = ", "\n    # A new comment.\n    each  =  ")

    edited.call("run", tiny)

    assert edited.computed() == []


def test_editing_the_fine_tuning_loss_reruns_finetune_but_not_pretrain_or_features(edited, tiny):
    edit_the_loss(edited)
    planned = states(edited.call("plan", tiny))
    assert planned["finetune"] == "to run components/fewshot/loss.py changed"
    assert planned["pretrain"] == planned["features"] == planned["labels"] == "stored"
    assert planned["encode"] == "waiting on finetune"

    edited.call("run", tiny, "search=null")

    # The report has looked at the pseudo-labels of the search's winner only, which may have another δ.
    computed = set(edited.computed()) - {"show_labels"}
    assert computed == {"finetune", "encode", "generator", "heads", "contest", "score", "test", "bank"}


def test_a_new_loss_among_the_settings_reruns_nothing(edited, tiny):
    new = (
        '@dataclass(frozen=True, kw_only=True)\nclass Focal(Loss):\n    kind = "focal"\n    code = "focal:focal"\n\n\n'
    )
    marker = "@dataclass(frozen=True, kw_only=True)\nclass Finetune("
    edited.edit("components/fewshot/settings.py", marker, new + marker)

    assert set(states(edited.call("plan", tiny)).values()) == {"stored"}


def test_plan_names_the_setting_behind_a_miss(swept, tiny):
    planned = states(swept.call("plan", tiny, "search=null", "heads.lambda=0.31"))

    assert re.fullmatch(r"to run heads.lambda: 0.[37] → 0.31", planned["heads"])
    assert planned["generator"] == "stored"


def test_a_costly_step_is_not_redone_unasked_and_can_be_kept(edited, swept, tiny):
    edit_the_loss(edited)
    took_two_hours(edited, "finetune")

    refusal = edited.call("run", tiny, status=2).stderr
    assert all(part in refusal for part in ("2.0 hours", "fewshot/loss.py", "--keep finetune", "--redo finetune"))

    edited.call("run", tiny, "--keep", "finetune")
    results = edited.results()
    assert edited.computed() == []
    assert {step["name"] for step in results["steps"] if step["kept"]} == {"finetune"}
    assert results["best"]["keys"] == swept.first["best"]["keys"]


def test_a_costly_step_is_guarded_against_edits_before_it_and_redo_lifts_the_guard(edited, tiny):
    edited.edit("components/data/normals.py", "CHUNK = 2048", "CHUNK = 1024")
    took_two_hours(edited, "pretrain")
    assert "--keep scenes" in edited.call("run", tiny, status=2).stderr

    edited.call("run", tiny, "--redo", "pretrain")

    # Only the steps that estimate normals run. They come out the same, so nothing is trained.
    assert set(edited.computed()) == {"scenes", "encode", "bank", "test"}


def test_a_changed_setting_is_not_held_up_by_the_guard(edited, tiny):
    took_two_hours(edited, "finetune")

    assert "would stop" not in edited.call("plan", tiny, "finetune.epochs=5").stdout
    edit_the_loss(edited)
    assert "would stop" in edited.call("plan", tiny).stdout


def test_a_fingerprint_follows_every_form_of_import(tmp_path, monkeypatch):
    files = {
        "__init__": "",
        "main": "import numpy\nimport own.first\nfrom . import second\ndef late():\n    from .third import x",
        "first": "",
        "second": "from own.settings import y",
        "settings": "y = 1",
        "third": "x = 1",
        "unused": "",
    }
    (tmp_path / "own").mkdir()
    for name, text in files.items():
        (tmp_path / "own" / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)

    expected = {"own", "own.main", "own.first", "own.second", "own.settings", "own.third"}
    assert set(fingerprint(frozenset({"own.main"}))) == expected


def test_settings_files_hold_no_logic_because_fingerprints_leave_them_out(root):
    files = [path for package in ("components", "orchestrator") for path in (root / package).rglob("settings.py")]
    nodes = [node for path in files for node in ast.walk(ast.parse(path.read_text()))]

    assert {node.name for node in nodes if isinstance(node, ast.FunctionDef)} == {"__post_init__", "__init__"}


OWN_PARTS = """
from dataclasses import dataclass

import torch

from components.fewshot.settings import Infiller, Loss, Mix, Selector


@dataclass(frozen=True, kw_only=True)
class Large(Selector):
    code = "mine:large"
    points: int = 10


@dataclass(frozen=True, kw_only=True)
class Trusting(Infiller):
    code = "mine:trusting"


@dataclass(frozen=True, kw_only=True)
class Unmixed(Mix):
    code = "mine:unmixed"


@dataclass(frozen=True, kw_only=True)
class Smooth(Loss):
    code = "mine:smooth"


def large(settings, evidence):
    return torch.where(evidence.points >= settings.points, evidence.predicted, -1)


def trusting(settings, evidence, selected):
    return evidence.predicted


def unmixed(settings, shots, scenes):
    return lambda sample, rng: sample


def smooth(settings, logits, target, pseudo):
    return torch.nn.functional.cross_entropy(logits, target, ignore_index=-1, label_smoothing=0.1)
"""


def test_a_users_own_parts_reach_the_workers_and_their_source_enters_the_key(edited, tiny):
    (edited.source / "mine.py").write_text(OWN_PARTS)
    parts = ["labels.selector={kind: 'mine:Large', points: 2}", "labels.infiller=mine:Trusting"]
    arguments = tiny, "search=null", "recipe=gfs_vl", *parts, "finetune.mix=mine:Unmixed", "finetune.loss=mine:Smooth"

    edited.call("run", *arguments)
    assert {"labels", "finetune", "test"} <= set(edited.computed())

    edited.edit("mine.py", ">= settings.points", "> settings.points")
    planned = states(edited.call("plan", *arguments))
    assert (planned["labels"], planned["features"]) == ("to run mine.py changed", "stored")
