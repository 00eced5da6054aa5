"""`run` as users call it, with a private Ray and MLflow on SQLite."""

import json
import os
import pty
import re
import shlex
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import pytest

from benchmarks.runs import OUTSIDE_SETTINGS
from components.randomness import stream
from orchestrator import api
from orchestrator.graph.manifest import Blob
from orchestrator.store import layout
from orchestrator.store.store import Store
from tests.faults import harm


def test_each_distinct_step_runs_once_on_its_own_actor(swept):
    steps = swept.first["steps"]
    counts = Counter(step["name"] for step in steps)

    assert len({step["key"] for step in steps}) == len(steps)
    assert not any(step["cached"] for step in steps)
    assert [counts[name] for name in ("features", "pretrain", "finetune", "heads", "score", "test")] == [
        1,
        1,
        2,
        4,
        8,
        1,
    ]
    actors = {step["name"]: step["actor"] for step in steps}
    assert [actors[name] for name in ("scenes", "features", "generator", "finetune")] == [
        *("task", "vlm", "generator", "segmentor")
    ]


def test_the_best_trial_is_chosen_on_tune_and_alone_scored_on_test(swept):
    results = swept.first

    assert results["format"] == 1
    assert [trial["state"] for trial in results["trials"]] == ["finished"] * 8
    assert results["best"]["tune"]["hm"] == max(trial["tune"]["hm"] for trial in results["trials"]) > 0
    assert results["best"]["test"].keys() >= {"miou_base", "miou_novel", "miou_all", "hm", "iou"}
    assert not any("test" in trial for trial in results["trials"])


def test_without_a_terminal_the_output_is_plain_lines_and_rays_words_go_to_the_log(swept):
    out = swept.output.stdout

    assert swept.output.stderr == ""
    assert "\x1b" not in out
    assert all(part in out for part in ("generated rooms", " left.", "Best trials", "results.json", "MLflow"))
    assert f"{swept.first['best']['test']['hm']:.1f}" in out
    assert "Started a local Ray" not in out
    assert "Started a local Ray" in (swept.path / "runs" / "tiny" / "run.log").read_text()


def test_a_second_run_computes_nothing_starts_no_ray_and_adds_no_mlflow_run(swept, tiny):
    before, page = set(swept.mlflow_runs()[1]), swept.path / "runs/tiny/report/report.html"
    written = page.stat().st_mtime_ns

    out = swept.call("run", tiny, "resources.workers=null").stdout

    again = swept.results()
    assert page.stat().st_mtime_ns == written
    assert swept.computed() == []
    assert "Ray is up" not in out
    assert (again["trials"], again["best"]) == (swept.first["trials"], swept.first["best"])
    assert {step["key"] for step in again["steps"]} == {step["key"] for step in swept.first["steps"]}
    assert set(swept.mlflow_runs()[1]) == before


def test_a_new_beta_trains_nothing_and_a_terminal_shows_live_progress(swept, tiny, tmp_path):
    folder = swept.copy_to(tmp_path)
    reader, terminal = pty.openpty()
    process = folder.start("run", tiny, "calibration.beta=3.3", stdout=terminal, env={"TERM": "xterm"})
    os.close(terminal)
    shown = b""
    with suppress(OSError):  # which is how a terminal says that it was closed
        while chunk := os.read(reader, 4096):
            shown += chunk

    assert process.wait() == 0, process.stderr.read()
    before, after = (results["best"]["params"]["labels.delta"] for results in (swept.first, folder.results()))
    moved = int(before != after)
    assert Counter(folder.computed()) == Counter(score=4, test=1, show_labels=moved, bank=moved)
    assert re.search(r"all steps.*\d+%", shown.decode())
    assert "\x1b[2K" in shown.decode()


def test_other_settings_under_the_same_name_have_a_history_of_their_own(swept, tiny, tmp_path):
    folder = swept.copy_to(tmp_path)
    best = [f"{field}={value}" for field, value in swept.first["best"]["params"].items()]
    folder.call("run", tiny)
    folder.call("run", tiny, "search=null", *best)

    history = [json.loads(path.read_text()) for path in folder.path.glob("runs/tiny/history/*/results.json")]
    assert sorted(len(results["trials"]) for results in history) == [1, 8]
    assert len({results["mlflow_run_id"] for results in history}) == 2
    assert len(folder.results()["trials"]) == 1


def test_a_trial_that_fails_leaves_the_others_to_finish(swept, tiny, tmp_path):
    folder = swept.copy_to(tmp_path)
    space = "search.space.heads.fusion_optimiser.rate={grid: [1e30, 0.05]}"

    out = folder.call("run", tiny, space, "labels.delta=0.9", "heads.lambda=0.7", "calibration.beta=8", status=1).stdout

    failed, finished = folder.results()["trials"]
    assert (failed["state"], finished["state"]) == ("failed", "finished")
    assert "lower learning rate" in failed["error"]
    assert "1 of 2 trials failed" in out
    assert folder.results()["best"]["test"]
    assert folder.mlflow_runs()[1][failed["mlflow_run_id"]].info.status == "FAILED"


@pytest.mark.slow
def test_damage_to_a_third_of_the_store_is_reported_and_mended_and_changes_nothing(swept, tiny, tmp_path):
    folder, rng = swept.copy_to(tmp_path), stream(0, "damage")
    store = Store(str(folder.path / "store"))
    places = {step["name"]: step["place"] for step in swept.first["steps"]}
    shown = folder.path / "store" / layout.blob_path(store.manifest_at(places["show_scenes"]).blobs[0])
    # As on a GPU, this result has lost a blob, and will have other contents when it is made again.
    encode = store.manifest_at(places["encode"])
    store.discard(encode)
    store.put_manifest(replace(encode, outputs=encode.outputs | {"bank": [Blob("gone", "0" * 64, 1)]}))
    spared = folder.path / "store" / layout.manifest_path(places["encode"])
    for path in sorted(folder.path.glob("store/**/*")):
        if path.is_file() and path.stat().st_size and path != spared and (rng.random() < 1 / 3 or path == shown):
            harm(path, rng)

    out = folder.call("run", tiny).stdout

    def scores(results):
        return [trial["tune"] for trial in results["trials"]], results["best"]["test"]

    assert scores(folder.results()) == scores(swept.first)
    assert {step["key"] for step in folder.results()["steps"]} == {step["key"] for step in swept.first["steps"]}
    assert "is damaged, and is made again" in out
    assert "It has other numbers now" in out
    assert "Left out" not in folder.call("report", "tiny").stdout


@pytest.mark.slow
def test_a_full_disk_stops_the_run_with_one_message_and_the_same_command_goes_on(tiny, tmp_path):
    """The store is on a small disk of its own, which is then made larger."""
    run = shlex.join(
        map(str, [sys.executable, "-m", "orchestrator", "run", tiny, "search=null", "recipe=support_only"])
    )
    run += " --workdir work --store disk"
    script = f"""mkdir disk && mount -t tmpfs -o size=500k none disk
        {run} 2>error; echo $? >status; find disk -name '*.partial' >partial
        mount -o remount,size=100m disk && {run}"""
    if subprocess.run(["unshare", "--map-root-user", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("this system allows no mount namespace")
    env = {name: value for name, value in os.environ.items() if name not in OUTSIDE_SETTINGS}
    subprocess.run(["unshare", "--map-root-user", "--mount", "sh", "-c", script], cwd=tmp_path, env=env, check=True)

    error = (tmp_path / "error").read_text()
    assert re.fullmatch(r"Error: .*No space left on device.*disk.*\n", error), error
    assert [(tmp_path / name).read_text() for name in ("status", "partial")] == ["1\n", ""]


def test_a_store_that_goes_away_at_the_end_leaves_no_run_running(swept, tiny, tmp_path, monkeypatch):
    def unreachable(store, blob):
        raise OSError("the store cannot be reached")

    workdir = swept.copy_to(tmp_path)
    for name in OUTSIDE_SETTINGS:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(Store, "read_blob", unreachable)
    with pytest.raises(OSError, match="cannot be reached"):
        api.run(tiny, workdir=workdir.path)

    runs = workdir.mlflow_runs()[1].values()
    assert [run.info.status for run in runs if run.data.tags["kind"] == "search"] == ["FAILED"]


def test_bad_input_that_only_a_step_can_see_ends_the_run_with_one_message(swept, tiny, tmp_path):
    error = swept.copy_to(tmp_path).call("run", tiny, "support.min_points=6000", status=2).stderr

    assert error.startswith("Error: support.shots: 2 shots of 'table'")
    assert error.count("\n") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["labels.tua=1"], "labels.tua: unknown setting"),
        (["resources.gpus=999"], "resources.gpus: asks for 999"),
        (["resources.gpus=0", "resources.workers=9999"], "resources.workers: 9999 steps at once"),
        (["threads=9999"], "threads: asks for 9999"),
        (["support.shots=7"], "support.shots: 7 shots need as many training scenes"),
        (["data.dataset=s3dis", "search=null"], "data.root: is not set"),
        (["text.table=gone.npz"], "text.table: "),
        (["text.encoder=./gone"], "text.encoder: "),
        (["text.encoder=nobody/nothing"], "text.encoder: 'nobody/nothing' is no folder"),
        (["search.metric=miou_zero_shot", "recipe=gfs_vl"], "search.metric: miou_zero_shot cannot be measured"),
        (["pretrain.checkpoint=weights/of/base.pth"], "pretrain.checkpoint: "),
        (["--keep", "fintune"], "Did you mean 'finetune'"),
    ],
)
def test_bad_input_is_refused_before_anything_starts(workdir, tiny, arguments, message):
    error = workdir.call("run", tiny, *arguments, status=2, env={"HF_HUB_OFFLINE": "1"}).stderr

    assert message in error
    assert error.count("\n") == 1
    assert not (workdir.path / "runs").exists()


def test_plan_lists_missing_data_and_succeeds(workdir):
    out = workdir.call("plan", "experiments/s3dis.yaml", "data.root=/not/here").stdout

    assert "missing data" in out
    assert out.count("data.root: there is no folder /not/here") == 1
    assert not workdir.path.exists()
