"""What a run leaves in MLflow, and how MLflow's own pages show it."""

import copy
import json
import math
import os
import re
import signal
import socket
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.request import urlopen

import pytest
import yaml

from components.errors import BadInput
from orchestrator.places import Places
from orchestrator.tracking.attach import attach_report
from orchestrator.tracking.client import open_client
from orchestrator.tracking.text import key_name
from orchestrator.tracking.tracker import Tracker
from tests.browser import browser

ODD = "<b>,=1+1 (é)&_"
MARKUP = "[x](#y) | *z* :smile: `a`"
NOTE = "mlflow.note.content"


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    return tmp_path_factory.mktemp("mlflow")


@pytest.fixture
def places(database, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    return Places.of(database)


@pytest.fixture
def invoke(places, study, request):
    """Return what starts one more invocation of the test's own parent run."""
    found = study(f"name={request.node.name[:60]}")
    return lambda: Tracker(places, found, request.node.name)


@pytest.fixture
def results(swept):
    """The tiny search's results, without the ids of its own MLflow."""
    found = copy.deepcopy(swept.first)
    for row in (*found["trials"], found["best"]):
        row["mlflow_run_id"] = None
    return found


@pytest.fixture(scope="module")
def compared(swept, tiny, tmp_path_factory):
    """A work folder with the tiny search, and a comparison of oddly named variants that trains nothing."""
    folder = swept.copy_to(tmp_path_factory.mktemp("compared"))
    variants = {"full": {"calibration.beta": 3}, ODD: {}, MARKUP: {}}
    settings = {"extends": str(tiny), "name": "ablation", "search": None, "variants": variants}
    folder.file = folder.path / "ablation.yaml"
    folder.file.write_text(yaml.safe_dump(settings | swept.first["best"]["params"], sort_keys=False))
    folder.call("run", tiny)
    folder.call("run", folder.file, "only=full")
    folder.alone = folder.results("ablation")
    folder.call("run", folder.file)
    return folder


def children(tracker):
    return list(tracker.runs.find({"mlflow.parentRunId": tracker.parent}))


def artifact(client, run_id, name):
    return Path(client.download_artifacts(run_id, name)).read_text()


def test_a_search_has_a_parent_its_trials_and_apart_from_them_the_loss_curves(swept):
    client, runs = swept.mlflow_runs()
    parent = runs[swept.first["mlflow_run_id"]]
    trials = [runs[trial["mlflow_run_id"]] for trial in swept.first["trials"]]

    assert {run.info.status for run in runs.values()} == {"FINISHED"}
    assert {run.data.tags["kind"] for run in runs.values()} == {"search", "trial"}
    assert {run.data.tags["mlflow.parentRunId"] for run in trials} == {parent.info.run_id}
    assert parent.data.metrics["test/hm"] == swept.first["best"]["test"]["hm"]
    assert parent.data.tags.keys() >= {"code.fingerprint", "version.torch", "data.digest.train"}
    assert parent.data.params["pretrain.optimiser.method"] == "adamw"
    assert yaml.safe_load(artifact(client, parent.info.run_id, "experiment.yaml"))["pretrain"]["epochs"] == 6
    assert trials[0].info.run_name == "delta=0.6 lambda=0.3 beta=1.2"
    for trial, run in zip(swept.first["trials"], trials, strict=True):
        data = run.data
        assert {name: float(data.params[name]) for name in trial["params"]} == trial["params"]
        assert (data.metrics["tune/hm"], data.metrics["tune/iou/wall"]) == (
            trial["tune"]["hm"],
            trial["tune"]["iou"]["wall"],
        )
        assert [data.tags[name] for name in ("recipe", "role", "state", "seed")] == [
            "anyshot",
            "search",
            "finished",
            "0",
        ]
        assert {used.tags[0].value for used in run.inputs.dataset_inputs} == {"train", "tune", "vlm"}
        for step in ("vlm", "pretrain", "finetune", "generator", "heads"):
            assert len(client.get_metric_history(data.tags[f"run.{step}"], "loss")) >= 10
    assert len({run.data.tags["run.finetune"] for run in trials}) == 2
    assert "procedural test" in {used.dataset.name for used in parent.inputs.dataset_inputs}

    board = json.loads(artifact(client, parent.info.run_id, "tables/leaderboard.json"))
    scores = [row[board["columns"].index("tune/hm")] for row in board["data"]]
    assert scores == sorted((round(trial["tune"]["hm"], 2) for trial in swept.first["trials"]), reverse=True)


def test_a_comparison_has_a_run_for_each_variant_and_more_variants_add_only_their_own(compared):
    results, (client, runs) = compared.results("ablation"), compared.mlflow_runs()
    parent = results["mlflow_run_id"]

    for trial in results["trials"]:
        data = runs[trial["mlflow_run_id"]].data
        assert (data.tags["variant"], data.params["variant"], data.tags["role"]) == (*[trial["variant"]] * 2, "tested")
        assert data.metrics["test/hm"] == trial["test"]["hm"]
        assert data.params["pretrain.epochs"] == "6"
    assert [row[0] for row in json.loads(artifact(client, parent, "tables/ablation.json"))["data"]] == [
        "full",
        ODD,
        MARKUP,
    ]

    assert compared.alone["trials"][0]["mlflow_run_id"] == results["trials"][0]["mlflow_run_id"]
    assert sum(run.data.tags["name"] == "ablation" for run in runs.values()) == 1 + 3


def test_repeats_share_a_group_and_a_redefined_variant_takes_the_place_of_the_old(invoke, study, results):
    def record(*overrides):
        tracker, found = invoke(), study("search=null", "support_seeds=[1, 2]", *overrides)
        ids = [tracker.trial(trial, results["best"], []) for trial in found.trials]
        return tracker, [tracker.client.get_run(run_id) for run_id in ids]

    _, old = record()
    tracker, new = record("calibration.beta=3")

    assert [run.data.tags["support_seed"] for run in new] == ["1", "2"]
    assert old[0].data.tags["group"] == old[1].data.tags["group"] != new[0].data.tags["group"]
    listed = {run.info.run_id for run in tracker.runs.find({"view": new[0].data.tags["view"]})}
    assert listed == {run.info.run_id for run in new}
    assert tracker.client.get_run(old[0].info.run_id).info.run_name == f"[superseded] {old[0].info.run_name}"

    tracker, back = record()
    assert [(run.info.run_id, run.data.tags) for run in back] == [(run.info.run_id, run.data.tags) for run in old]
    assert len(children(tracker)) == 4


def test_a_wider_search_adds_only_its_new_trials_and_other_data_or_code_is_another_trial(invoke, study, results):
    row, tracker = results["trials"][0], invoke()
    first = [tracker.trial(trial, row, []) for trial in study().trials]
    tracker, wider = invoke(), study("search.space.calibration.beta={grid: [1.2, 8, 9]}").trials

    assert set(first) < {tracker.trial(trial, row, []) for trial in wider}
    assert len(children(tracker)) == 12

    trial = wider[0]
    reread, edited = replace(trial.pipeline.score, sources={"table": "new"}), replace(trial.pipeline.score)
    object.__setattr__(edited, "code", {**edited.code, "orchestrator.steps.score": "edited"})
    for step in (reread, edited):
        assert tracker.trial(replace(trial, pipeline=replace(trial.pipeline, score=step)), row, []) not in first
    assert len(children(tracker)) == 14


def test_a_replay_writes_nothing_for_a_trial(invoke, study, results, places):
    trials, tracker = study().trials[:2], invoke()
    ids = [tracker.trial(trial, results["trials"][0], []) for trial in trials]
    tracker = invoke()
    assert tracker.trial(trials[0], results["trials"][0], []) == ids[0]
    before = (places.workdir / "mlflow.db").read_bytes()

    assert tracker.trial(trials[1], results["trials"][0], []) == ids[1]
    assert (places.workdir / "mlflow.db").read_bytes() == before


@pytest.mark.parametrize(("state", "status"), [("pruned", "KILLED"), ("failed", "FAILED")])
def test_a_trial_is_marked_until_it_finishes(places, study, results, state, status):
    found, rungs = study(), [{"epoch": 1, "score": 2.0}, {"epoch": 3, "score": 1.5}, {"epoch": 9, "score": 5.0}]
    ended = {"state": state, "tune": None, "rungs": rungs[:2]} | ({"error": f"no {ODD}"} if state == "failed" else {})
    tracker = Tracker(places, found, state)
    run = tracker.client.get_run(tracker.trial(found.trials[0], ended, []))

    assert (run.info.status, run.data.tags["state"], run.data.metrics) == (status, state, {"rung/score": 1.5})
    assert run.info.run_name == f"[{state}] delta=0.6 lambda=0.3 beta=1.2"
    assert run.data.tags[NOTE].startswith(f"**{state.title()}")
    assert "<b>" not in run.data.tags[NOTE]

    tracker = Tracker(places, found, state)
    tracker.trial(found.trials[0], results["trials"][0] | {"rungs": rungs}, [])
    (again,) = children(tracker)
    history = tracker.client.get_metric_history(run.info.run_id, "rung/score")

    assert (again.info.run_id, again.info.status, again.data.tags["state"]) == (run.info.run_id, "FINISHED", "finished")
    assert again.info.run_name == "delta=0.6 lambda=0.3 beta=1.2"
    assert NOTE not in again.data.tags
    assert sorted((point.step, point.value) for point in history) == [(1, 2.0), (3, 1.5), (9, 5.0)]


def test_the_parent_keeps_nothing_that_only_an_earlier_invocation_found(invoke, results):
    tracker = invoke()
    tracker.finish(results | {"protocol": "Tuned on stand-ins."})
    data = tracker.client.get_run(tracker.parent).data
    assert data.tags["best.labels.delta"] == str(results["best"]["params"]["labels.delta"])
    assert data.tags["protocol"] in data.tags[NOTE]

    invoke().finish(results | {"best": None, "state": "interrupted"})
    run = tracker.client.get_run(tracker.parent)
    assert (run.info.status, run.data.tags["state"]) == ("KILLED", "interrupted")
    assert not [name for name in run.data.tags if name.startswith("best.")]
    assert all(map(math.isnan, run.data.metrics.values()))

    invoke().finish(results)
    assert tracker.client.get_run(tracker.parent).data.metrics == data.metrics


def test_a_search_that_becomes_a_comparison_keeps_its_runs(places, study, results):
    def record(*overrides):
        found = study(*overrides)
        return Tracker(places, found, "becoming").trial(found.trials[0], results["trials"][0], [])

    assert record() == record("support_seeds=[0, 1]") != record("support_seeds=[1, 0]")


def test_a_former_winner_loses_its_test_scores_and_once_pruned_its_tune_scores(invoke, study, results):
    trials, rows = study().trials, results["trials"]
    for winner in (0, 1):
        tracker = invoke()
        ids = [tracker.trial(trials[number], rows[number], []) for number in (0, 1)]
        tracker.finish(results | {"best": results["best"] | {"mlflow_run_id": ids[winner]}})
    tracker.trial(trials[0], rows[0] | {"state": "pruned", "tune": None}, [])

    former, now = (tracker.client.get_run(run_id).data.metrics for run_id in ids)
    assert [math.isnan(metrics[name]) for metrics in (former, now) for name in ("test/hm", "tune/hm")] == [
        *(True, True, False, False)
    ]


def test_a_trial_on_stand_ins_does_not_get_the_real_classes_test_scores(invoke, study, results):
    tracker, best = invoke(), results["best"]
    best["mlflow_run_id"] = run_id = tracker.trial(study().trials[0], results["trials"][0], [])

    tracker.finish(results | {"best": best | {"tune": best["tune"] | {"iou": {"wall": 1.0, "chair": 2.0}}}})
    assert "test/hm" not in tracker.client.get_run(run_id).data.metrics
    tracker.finish(results)
    assert tracker.client.get_run(run_id).data.metrics["test/hm"] == best["test"]["hm"]


def test_the_report_is_attached_and_a_replay_does_not_send_it_again(invoke, results, places):
    tracker = invoke()
    report = tracker.folder / "report"
    report.mkdir(parents=True)
    (report / "old.png").write_text("a picture")
    (report / "index.html").write_text("took 100 s")
    tracker.finish(results)
    (report / "old.png").unlink()
    (report / "index.html").write_text("took 1 s")
    invoke().finish(results | {"wall_seconds": 1, "steps": [step | {"cached": True} for step in results["steps"]]})
    assert artifact(tracker.client, tracker.parent, "report/index.html") == "took 100 s"

    attach_report(places, tracker.parent, tracker.folder)
    assert artifact(tracker.client, tracker.parent, "report/index.html") == "took 1 s"
    assert [file.path for file in tracker.client.list_artifacts(tracker.parent, "report")] == ["report/index.html"]
    with pytest.raises(BadInput, match="MLflow has no run"):
        attach_report(places, "0" * 32, tracker.folder)


def test_a_reports_clouds_are_attached_only_while_they_are_small(places, tmp_path, monkeypatch):
    client, experiment = open_client(places)
    run = client.create_run(experiment).info.run_id
    monkeypatch.setattr("orchestrator.tracking.attach.MOST_CLOUD_BYTES", 15)

    def attached_with(*names):
        for name in names:
            (tmp_path / "report" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "report" / name).write_text("ten bytes.")
        attach_report(places, run, tmp_path)
        return {file.path.removeprefix("report/") for file in client.list_artifacts(run, "report")}

    assert attached_with("report.html", "tables/iou.csv", "clouds/1.ply") == {"report.html", "tables", "clouds"}
    assert attached_with("clouds/2.ply") == {"report.html", "tables"}
    assert artifact(client, run, "report/tables/iou.csv") == "ten bytes."


def test_odd_and_long_names_and_logins(invoke, study, results):
    names = ["a,b", "a&b", "a.26.ub", "a/b", "..", ".", "", ODD, "é" * 300, "é" * 301, "shower curtain"]
    scores = results["best"]["test"] | {"iou": {name: float(number) for number, name in enumerate(names)}}
    params = {f"text.prompts.{ODD}": "x" * 9000, "data.root": "s3://me:secret@bucket/rooms"}
    trial, tracker = replace(study().trials[0], variant=ODD * 900, params=params), invoke()
    row = {"state": "failed", "error": f"s3:/me:secret@bucket {'<' * 9000}", "tune": scores, "params": params}

    run = tracker.client.get_run(tracker.trial(trial, row, []))
    tracker.finish(results | {"best": row | {"test": scores}, "errors": [row["error"]] * 9})

    assert [run.data.metrics[key_name("tune", "iou", name)] for name in names] == list(range(len(names)))
    assert "tune/iou/shower curtain" in run.data.metrics
    assert run.info.run_name.startswith(f"[failed] {ODD}")
    assert run.data.params["data.root"] == "s3://bucket/rooms"
    parent = tracker.client.get_run(tracker.parent)
    assert "secret" not in f"{run.to_dictionary()}{parent.to_dictionary()}"
    assert "secret" not in artifact(tracker.client, tracker.parent, "results.json")


@pytest.fixture
def links(compared, tmp_path):
    """Return the addresses that `ui` prints, by title, once it answers."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with (log := tmp_path / "ui.log").open("w") as file:
        server = compared.start("ui", "--port", port, stdout=file, stderr=file, start_new_session=True)
    try:
        deadline = time.monotonic() + 180
        while True:
            assert server.poll() is None, log.read_text()
            assert time.monotonic() < deadline
            with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health", timeout=5):
                break
            time.sleep(0.2)
        yield dict(re.findall(r"(.+)\n  (http\S+)", log.read_text()))
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGTERM)
        server.wait()


def test_the_links_open_on_plots_that_are_set_up_and_names_stay_text(compared, links):
    from playwright.sync_api import expect

    expect.set_options(timeout=60_000)
    with browser(1800, 1100) as visit:
        page = visit.page
        page.goto(links["tiny: search on tune"])
        axes = ["labels.delta", "heads.lambda", "calibration.beta", "tune/miou_base", "tune/miou_novel", "tune/hm"]
        expect(page.locator(".parcoords .dimension .label")).to_have_text(axes)
        expect(page.get_by_text("8 matching runs")).to_be_visible()

        page.goto(links["all runs"])
        page.get_by_role("link", name="ablation", exact=True).click()
        table = page.locator("table", has_text="HM")
        expect(table.locator("tbody td:first-child")).to_have_text(["full", ODD, MARKUP])
        assert table.locator("b, a, em, code").count() == 0
        server = links["all runs"].partition("#")[0]
        each, means, side_by_side = (
            server + page.get_by_role("link", name=name).get_attribute("href")
            for name in ("each run on test", "means on test", "side by side")
        )

        page.goto(page.url.partition("?")[0] + "/artifacts/tables/leaderboard.json")
        expect(page.get_by_role("row").filter(has_text=ODD)).to_contain_text(f"{ODD}00finished")

        page.goto(side_by_side)
        expect(page.locator(".pcp-plot .axis-title")).to_contain_text(["variant", "test/hm"])

        page.goto(each)
        expect(page.locator(".parcoords .dimension .label")).to_contain_text(["variant", "test/hm"])

        page.goto(means)
        scores = sorted(row["test"]["hm"] for row in compared.results("ablation")["variants"])
        bars = page.locator(".js-plotly-plot").first
        expect(bars.locator(".bars .point")).to_have_count(3)
        assert sorted(bars.evaluate("plot => plot.data.flatMap(trace => trace.x)")) == pytest.approx(scores)
        expect(page.get_by_text(f"Group: {ODD}")).to_be_visible()
        assert visit.outside == []
