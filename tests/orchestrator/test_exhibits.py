"""The steps that only the report reads."""

import numpy as np
import pytest

from components.training.metrics import confusion
from orchestrator.graph.step import walk
from orchestrator.steps.shown import POINTS, shown_rows


@pytest.fixture
def steps(study):
    """Return the steps of the tiny experiment's one point, and its exhibits, by title."""

    def by_title(*overrides):
        pipeline = study("search=null", *overrides).trials[0].pipeline
        return {step.title: step for step in walk([pipeline.test, *pipeline.exhibits()])}

    return by_title


def shards(compute, step, output):
    return [compute.store.read_blob(blob) for blob in compute(step).outputs[output]]


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("recipe=anyshot", {"show_scenes", "show_labels", "show_mix"}),
        ("finetune.mix=null", {"show_scenes", "show_labels"}),
        ("vlm=null", {"show_scenes", "show_mix"}),
        *((f"recipe={name}", {"show_scenes"}) for name in ("semabc", "vlm_alone", "fully_supervised", "capl")),
    ],
)
def test_a_recipe_shows_what_it_has(steps, override, expected):
    assert {title for title in steps(override) if title.startswith("show")} == expected


def test_no_exhibit_depends_on_the_calibration_and_nothing_reads_one(steps):
    first, other = steps(), steps("calibration.beta=5", "calibration.rho=0.3")

    assert {title for title in first if first[title].id != other[title].id} == {"test"}
    assert not any(read.step.name.startswith("show") for step in first.values() for read in step.inputs.values())


def test_the_counts_of_pseudo_labels_are_those_of_the_stored_labels(compute, steps):
    made = steps()
    counts = compute(made["show_labels"]).summary["pseudo_labels"]
    truth = np.concatenate([shard["label"] for shard in shards(compute, made["scenes (train)"], "truth")])
    hidden = truth >= 4

    assert counts["true"] == [np.sum(truth == label) for label in (4, 5)]
    for stage, field in (("selection", "selected"), ("infilling", "target")):
        taught = np.concatenate([shard[field] for shard in shards(compute, made["labels"], "labels")])
        assert counts["claimed"][stage] == [np.sum(taught[hidden] == label) for label in (4, 5)]
        assert counts["correct"][stage] == [np.sum((taught == label) & (truth == label)) for label in (4, 5)]
    assert sum(counts["correct"]["infilling"]) > 0
    assert counts["ignored"] == [np.sum(taught[truth < 0] == label) for label in (4, 5)] != [0, 0]

    unselected = compute(steps("labels.selector=raw")["show_labels"]).summary["pseudo_labels"]
    assert counts["claimed"]["vlm"] == unselected["claimed"]["selection"]


def test_the_online_teacher_is_audited_without_stored_features_and_agrees(compute, steps):
    online = steps("recipe=gfs_vl", "labels.teacher=online")
    ours, cached = (compute(made["show_labels"]).summary["pseudo_labels"] for made in (online, steps("recipe=gfs_vl")))

    assert "features" not in online
    for stage, correct in cached["correct"].items():
        assert ours["correct"][stage] == pytest.approx(correct, rel=0.02, abs=5)


def test_the_sampled_predictions_line_up_with_the_sampled_truth(compute, steps):
    made = steps()
    pairs = zip(shards(compute, made["show_scenes"], "samples"), shards(compute, made["test"], "samples"), strict=True)
    (scored,) = shards(compute, made["test"], "confusion")

    # These scenes are small enough to be kept whole.
    assert np.array_equal(
        [confusion(seen["truth"], found["prediction"], 8) for seen, found in pairs], scored["matrices"]
    )


@pytest.mark.parametrize("count", [1, 2, 6000, 1_000_000])
def test_a_sample_is_bounded_and_any_start_of_it_is_spread_out(count):
    rows = shown_rows(count)

    assert len(set(rows.tolist())) == len(rows) == min(count, POINTS)
    assert np.diff(np.sort([*rows[:100], count])).max() <= max(count / 30, 1)
