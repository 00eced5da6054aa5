"""What `plan` says of the steps that would run."""

import io
import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
from rich.console import Console

from orchestrator.graph.plan import plan
from orchestrator.graph.step import walk
from orchestrator.report.forecast import Forecaster
from orchestrator.report.plan import print_plan
from orchestrator.store import earlier
from orchestrator.store.checksums import seal


@pytest.fixture
def target(study):
    return lambda *overrides: study("search=null", "heads.lambda=0.7", *overrides).trials[0].pipeline.score


def last(name, target):
    return [step for step in walk([target]) if step.name == name][-1]


def forecast(store, step):
    entries = plan([step], store)
    return Forecaster(entries, store)(entries[step.id])


def printed(store, *targets):
    console = Console(file=io.StringIO(), width=200)
    print_plan(console, plan(targets, store), True, store)
    return console.file.getvalue()


def rewrite(store, name, change):
    for path in Path(store.root, "steps", name).rglob("*.json"):
        path.write_bytes(seal(json.dumps(change(json.loads(path.read_text())["record"])).encode()))


def test_time_grows_with_the_work_and_the_totals_add_up(compute, target):
    for name, seconds in (("finetune", 600), ("heads", 60), *((name, 0) for name in ("encode", "generator"))):
        rewrite(compute.store, name, lambda record, seconds=seconds: record | {"seconds": seconds})

    out = printed(compute.store, last("heads", target("finetune.epochs=12", "heads.steps=80")))

    assert re.search(r"finetune .* to run +finetune.epochs: 4 → 12 +30 min 00 s +\d+\.\d kB", out)
    assert re.search(r"generator .* waiting +on encode +< 1 s", out)
    assert re.search(r"heads .* waiting +on encode, generator; heads.steps: 40 → 80 +2 min 00 s", out)
    assert "Estimate: 32 min 00 s" in out


@pytest.mark.parametrize(("name", "override"), [("support", "seed=1"), ("pretrain", "pretrain.epochs=2")])
def test_the_disk_estimate_of_weights_and_shots_is_near_what_they_take(compute, target, name, override):
    step = last(name, target(override))
    expected = forecast(compute.store, step).estimate.size

    assert expected == pytest.approx(sum(blob.size for blob in compute(step).blobs), rel=0.5)


def test_the_disk_estimate_of_scenes_grows_with_their_number(compute, study):
    step = study("search=null", "data.test=4").trials[0].pipeline.test_scenes
    expected = forecast(compute.store, step).estimate.size

    assert expected == pytest.approx(sum(blob.size for blob in compute(step).blobs), rel=0.1)


def test_only_the_epochs_that_no_link_has_trained_are_counted(compute, target):
    def finetune(epochs):
        return last("finetune", target("finetune.optimiser.schedule=constant", f"finetune.epochs={epochs}"))

    made = compute(finetune(2))

    found = forecast(compute.store, finetune(3))

    assert (found.remark, found.changes) == ("goes on from epoch 2", ("finetune.epochs: 2 → 3",))
    assert found.estimate.seconds == pytest.approx(made.seconds / 2)


def test_a_waiting_step_names_its_own_changed_source_file(compute, target):
    heads = replace(last("heads", target("generator.steps=31")))
    object.__setattr__(heads, "code", {**heads.code, "components.zeroshot.fusion": "edited"})

    assert forecast(compute.store, heads).changes == (
        "generator.steps: 30 → 31",
        "components/zeroshot/fusion.py changed",
    )


def test_with_no_timed_result_there_is_no_estimate(compute, target):
    rewrite(compute.store, "finetune", lambda record: {name: record[name] for name in record.keys() - {"cost"}})

    out = printed(compute.store, last("encode", target("finetune.epochs=5")))

    assert re.search(r"finetune.epochs: 4 → 5 +no earlier run", out)
    assert "leaves out 1 step with no earlier run" in out


def test_many_values_of_a_setting_share_a_row_and_few_manifests_are_read(compute, target, monkeypatch):
    monkeypatch.setattr(earlier, "NEWEST", 2)
    read, paths = compute.store.volume.read, []
    monkeypatch.setattr(compute.store.volume, "read", lambda path: (data := read(path), data and paths.append(path))[0])

    out = printed(compute.store, *(target(f"calibration.beta={beta}") for beta in range(2, 7)))

    assert re.search(r"score +5 .* calibration.beta: \S+ → 2.0 and 4 more", out)
    assert sum(path.startswith("steps/score") for path in paths) == 2
