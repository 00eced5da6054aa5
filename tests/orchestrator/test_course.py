"""Whole searches on real steps: adaptive, pruned, extended, with stand-ins and with variants."""

from collections import Counter

import numpy as np
import pytest

from benchmarks.plain_tune import train_and_score
from benchmarks.sweep import prepare
from components.errors import BadInput
from orchestrator.graph.ledger import Ledger
from orchestrator.graph.outcome import Failure, Outcome
from orchestrator.graph.plan import plan
from orchestrator.graph.step import walk
from orchestrator.report.page.write import write_report
from orchestrator.report.results import as_yaml, describe_run, write_results
from orchestrator.report.searches import findings
from orchestrator.search.course import Course
from orchestrator.search.planned import plan_study

FREE = ("labels.delta=0.9", "heads.lambda=0.7", "search.space.calibration.rho={uniform: [0, 2]}")
RATES = ("recipe=gfs_vl", "labels.delta=0.9", "search.prune=true", "finetune.rungs=[1, 2]")
STAND_INS = "search.stand_ins={few_shot: [Chair], zero_shot: [ceiling]}"


def beta(low, high):
    return f"search.space.calibration.beta={{loguniform: [{low}, {high}]}}"


def points(results):
    return [trial["params"] for trial in results["trials"]]


def test_more_trials_and_a_wider_range_go_on_from_the_history(study, compute):
    def run(*more):
        compute.computed.clear()
        return compute.follow(study(*FREE, *more))[1]

    first = run(beta(2, 8), "search.trials=10")
    assert points(first)[0] == {"calibration.beta": 1.2, "calibration.rho": 1.0}
    assert not {"finetune", "heads"} & set(compute.computed)

    assert run(beta(2, 8), "search.trials=10")["trials"] == first["trials"]
    assert compute.computed == []

    unfunded = run(beta(0.1, 50), "search.trials=10")
    assert unfunded["trials"] == first["trials"]
    assert any("Raise it" in line for line in findings(unfunded))

    wider = run(beta(0.1, 50), "search.trials=25")
    assert wider["trials"][:10] == first["trials"]
    assert len(wider["trials"]) == 25
    assert any(not 2 <= point["calibration.beta"] <= 8 for point in points(wider)[10:])

    narrower = points(run(beta(3, 6), "search.trials=25"))
    still = [point for point in points(wider) if 3 <= point["calibration.beta"] <= 6]
    assert narrower[1 : len(still) + 1] == still != []
    assert all(3 <= point["calibration.beta"] <= 6 for point in narrower[1:])

    assert points(run(beta(2, 8), "search.trials=10", "search.seed=5"))[1:] != points(first)[1:]


def test_a_search_goes_on_from_a_finished_grid_and_from_itself_as_a_comparison(study, compute):
    fixed = FREE[:2]
    grid = points(compute.follow(study(*fixed, "search.space.calibration.beta={grid: [0.5, 2, 4, 16]}"))[1])

    refined = points(compute.follow(study(*fixed, beta(0.1, 9), "search.trials=9"))[1])
    assert refined[1:4] == grid[:3]
    assert len(refined) == 9
    (search,) = compute.follow(study(*fixed, beta(0.1, 9), "search.trials=9", "support_seeds=[0]"))[1]["searches"]
    assert points(search) == refined

    whole = points(
        compute.follow(study(*fixed, "search.space.calibration.beta={randint: [1, 9]}", "search.trials=8"))[1]
    )
    assert [point["calibration.beta"] % 1 for point in whole[1:]] == [0] * 7


def test_grid_values_that_the_budget_did_not_reach_are_named(study, compute):
    results = compute.follow(study(*FREE, "search.space.calibration.beta={grid: [1, 2, 3, 4]}", "search.trials=3"))[1]

    assert any(line.endswith("calibration.beta: 3.0, 4.0.") for line in findings(results))


def test_the_papers_fine_tune_takes_no_place_from_the_others_however_many_trials_share_it(study, compute):
    rates = "search.space.finetune.optimiser.rate={grid: [1e-7, 1e-6, 0.03]}"

    trials = compute.follow(study(*FREE[:2], "search.prune=true", rates))[1]["trials"]

    assert Counter(trial["state"] for trial in trials) == {"finished": 4, "pruned": 2}


def test_the_plain_peer_of_the_sweep_benchmark_scores_what_we_do_from_the_given_steps_alone(study, swept, tmp_path):
    found = study()
    given = prepare(found, swept.copy_to(tmp_path).path)

    reported = [train_and_score({"number": number}, found.targets, given)["hm"] for number in (0, 7)]

    assert reported == [swept.first["trials"][number]["tune"]["hm"] for number in (0, 7)]
    assert {step.name for step in found.steps if step.id in given} == {"scenes", "text", "vlm", "pretrain"}


def test_a_recipe_that_tunes_itself_says_so(study):
    assert "true labels of the novel" in study("search=null", "recipe={kind: sv_seg, bias: tuned}").protocol
    assert "Nothing was searched" in study("search=null", "recipe=sv_seg").protocol


def test_a_budget_in_time_is_a_total_over_invocations(study, compute):
    def run(minutes):
        return compute.follow(study(*FREE, beta(1, 8), f"search.minutes={minutes}"))[1]["trials"]

    first = run(1e-9)

    assert len(first) == 4
    assert run(1e-9) == first
    assert 4 < len(run(0.02)) < 10_000


def test_plan_follows_the_search_as_far_as_the_store_goes_and_writes_nothing(study, compute):
    settings = (*FREE, beta(2, 8))
    compute.follow(study(*settings, "search.trials=8"))
    before = compute.store.fs.find(compute.store.root)

    done, reaches_test = plan_study(study(*settings, "search.trials=8"), compute.store, ())
    assert reaches_test
    assert all(entry.manifest for entry in done.values())
    more, reaches_test = plan_study(study(*settings, "search.trials=50"), compute.store, ())
    assert not reaches_test
    assert [entry.step.name for entry in more.values() if not entry.manifest] == ["score"] * 4
    assert compute.store.fs.find(compute.store.root) == before


def test_halving_judges_each_distinct_fine_tune_once_and_only_survivors_go_on(study, compute):
    rates = "search.space.finetune.optimiser.rate={grid: [1e-7, 1e-6, 1e-5, 0.01, 0.02, 0.04]}"
    # Neither value of τ refuses a label, so each pair of trials shares one fine-tune.
    found = study(*RATES, rates, "search.space.labels.tau={grid: [-1, -0.9]}", "finetune.epochs=3", "search.factor=2")

    results = compute.follow(found)[1]

    trials, counts = results["trials"], Counter(compute.computed)
    assert [counts[name] for name in ("finetune", "rung", "score")] == [6 + 3 + 2, 6 + 3, 2]
    assert Counter((trial["state"], len(trial["rungs"])) for trial in trials) == {
        ("pruned", 1): 6,
        ("pruned", 2): 2,
        ("finished", 2): 4,
    }
    first_rung = [[t["rungs"][0]["score"] for t in trials if len(t["rungs"]) == reached] for reached in (1, 2)]
    assert max(first_rung[0]) <= min(first_rung[1])
    assert all((trial["tune"] is None) == (trial["state"] == "pruned") for trial in trials)
    assert results["searches"][0]["inert"] == ["labels.tau"]
    assert "changed nothing: labels.tau" in findings(results)[0]

    unbroken = [f"{field}={value}" for field, value in results["best"]["params"].items()]
    alone = study(*RATES[:2], "search=null", "finetune.epochs=3", *unbroken).trials[0]
    assert compute(alone.pipeline.test).summary["scores"] == results["best"]["test"]


def test_auto_ranges_span_the_thresholds_that_change_labels_and_an_idle_range_is_named(study, compute):
    common = "recipe=gfs_vl", "search.trials=3", "search.space.labels.delta=auto"
    course, results = compute.follow(study(*common, "search.space.labels.tau={uniform: auto}"))

    def labelled(field, value):
        found = study("search=null", f"{field}={value}")
        made = compute(next(step for step in found.steps if step.name == "labels"))
        shards = [compute.store.read_blob(blob) for blob in made.outputs["labels"]]
        return {stage: sum(np.count_nonzero(shard[stage] >= 4) for shard in shards) for stage in ("selected", "target")}

    (search,) = results["searches"]
    assert points(results)[0] == {"labels.delta": 0.9, "labels.tau": 0.6}
    for field, space in search["space"].items():
        low, high = space["uniform"]
        most, fewest = labelled(field, low), labelled(field, high)
        # Infilling can give back more points than selection has refused.
        own = "selected" if field == "labels.tau" else "target"
        assert most[own] > fewest[own]
        assert most["target"] != fewest["target"]
        assert all(low <= point[field] <= high for point in points(results)[1:])
    assert search["inert"] == []
    assert all(read.name != "truth" for read in course.strands[0].variant.observers["labels.tau"].inputs.values())

    idle = compute.follow(study(*common, "search.space.labels.tau={uniform: [-1, -0.5]}"))[1]
    assert idle["searches"][0]["inert"] == ["labels.tau"]


def test_a_winner_inside_the_noise_of_the_papers_values_is_called_so(swept):
    (search,) = swept.first["searches"]
    gap = search["paper"]["difference"]

    assert search["paper"]["params"] == {"labels.delta": 0.9, "heads.lambda": 0.7, "calibration.beta": 1.2}
    assert gap["mean"] == pytest.approx(swept.first["best"]["tune"]["hm"] - search["paper"]["tune"]["hm"])
    assert not gap["clear"]
    assert "better than the paper's values" in swept.output.stdout
    assert "true labels of the novel classes" in swept.output.stdout


def test_with_stand_ins_the_search_reads_no_label_of_a_novel_class(study, compute):
    found = study(STAND_INS, "labels.delta=0.9", "heads.lambda=0.7")
    course, results = compute.follow(found)

    (strand,) = course.strands
    scenes = [step for step in walk(s for a in strand.attempts for s in a.steps) if step.name == "scenes"]
    known = {name for step in scenes if step.detail != "vlm" for name in step.settings["classes"]}
    assert known == {"floor", "wall", "chair", "ceiling"} == set(results["best"]["tune"]["iou"])
    assert {"table", "door"} < set(results["best"]["test"]["iou"])
    tested = walk(strand.finals[0].steps)
    assert not any(read.name == "truth" and read.step.detail == "tune" for s in tested for read in s.inputs.values())
    chosen = study("search=null", f"calibration.beta={results['best']['params']['calibration.beta']}").trials[0]
    assert strand.finals[0].trial.pipeline.test.id == chosen.pipeline.test.id
    assert "no label of a novel class" in results["protocol"]
    assert found.identity(()) != study("labels.delta=0.9", "heads.lambda=0.7").identity(())


@pytest.fixture
def compared(tiny, tmp_path):
    path = tmp_path / "compared.yaml"
    path.write_text(
        f"extends: {tiny}\nlabels.delta: 0.9\nheads.lambda: 0.7\nsupport_seeds: [0, 1]\nreference: fixed\n"
        "search: {trials: 5, space.calibration.beta: {loguniform: [1, 20]}}\n"
        "variants:\n  kurtosis: {}\n  entropy: {calibration.confidence: entropy}\n"
        "  fixed: {calibration: fixed}\n  silent: {calibration.beta: 0}\n"
    )
    return path


def test_each_variant_searches_on_one_budget_and_only_its_winner_is_tested(study, compute, compared, tmp_path):
    found = study(file=compared)
    results = compute.follow(found)[1]

    assert [(search["variant"], len(search["trials"])) for search in results["searches"]] == [
        ("kurtosis", 5),
        ("entropy", 5),
    ]
    assert compute.computed.count("test") <= len(results["trials"]) == 8
    for search in results["searches"]:
        best = max(search["trials"], key=lambda trial: trial["tune"]["hm"])
        assert not any("test" in trial for trial in search["trials"])
        assert [trial["params"] for trial in results["trials"] if trial["variant"] == search["variant"]] == [
            {"seed": 0, "support.seed": seed} | best["params"] for seed in (0, 1)
        ]
    assert [row["difference"] is None for row in results["variants"]] == [False, False, True, False]
    (tmp_path / "again.yaml").write_text(as_yaml(found.resolved))
    assert compute.follow(study(file=tmp_path / "again.yaml"))[1]["trials"] == results["trials"]


def test_more_variants_trials_or_range_keep_a_runs_identity_and_another_seed_does_not(study, compared):
    before = study(file=compared).identity(())
    compared.write_text(compared.read_text() + "  other code: {recipe: pifs}\n")

    for change in ([], ["search.trials=9"], [beta(0.1, 90)], ["only=silent"], ["support_seeds=[0, 1, 2]"]):
        assert study(*change, file=compared).identity(()) == before
    assert study("seed=1", file=compared).identity(()) != before


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["search.space.heads.lambda=auto"], "heads.lambda: auto needs a range .* labels.tau, labels.delta"),
        (["search.space.labels.tau={grid: auto}"], "Write `labels.tau: auto`"),
        (["search.space.heads.fusion={uniform: [0, 1]}"], "heads.fusion: this setting is no single number"),
        (["search.space.labels.tau={uniform: [0, 2]}"], "labels.tau: must be at least -1 and at most 1"),
        (["search.stand_ins.few_shot=[chair]"], "stand_ins.zero_shot: name base classes"),
        (["search.stand_ins={few_shot: [table], zero_shot: [wall]}"], "'table' is no base class"),
        (["search.stand_ins={few_shot: [wall], zero_shot: [wall]}"], "'wall' already stands in"),
        (["search.stand_ins={few_shot: [wall, floor], zero_shot: [chair, ceiling]}"], "a base class that is left"),
        ([STAND_INS, "pretrain.checkpoint=owner/repository/base.pth"], "has learnt the stand-ins"),
        ([STAND_INS, "recipe={kind: sv_seg, bias: tuned}"], "recipe.bias: would be tuned on the novel"),
        (["support_seeds=[1]", "reference=nobody"], "reference: there is no variant 'nobody'"),
        (["seeds=[1, 2]", "search.space.seed={grid: [3, 4]}"], "`seeds` sets it"),
    ],
)
def test_a_search_that_cannot_work_is_refused_at_once(study, overrides, message):
    with pytest.raises(BadInput, match=message):
        study(*overrides)


def test_an_adaptive_pruned_search_runs_on_tune_and_replays_without_ray(swept, tiny, tmp_path):
    folder = swept.copy_to(tmp_path)
    arguments = "run", tiny, "search.prune=true", "search.trials=14", "search.width=4", "search.space.labels.delta=auto"

    out = folder.call(*arguments, beta(1, 9)).stdout

    first, runs = folder.results(), set(folder.mlflow_runs()[1])
    assert {trial["state"] for trial in first["trials"]} == {"finished", "pruned"}
    assert len({trial["mlflow_run_id"] for trial in first["trials"]} & runs) == 14
    assert all(words in out for words in ("up to 14 trials", "stopped at a rung", "give labels.delta the range"))
    assert "Ray is up" not in folder.call(*arguments, beta(1, 9)).stdout
    assert folder.results()["trials"] == first["trials"]
    assert set(folder.mlflow_runs()[1]) == runs


@pytest.mark.parametrize("more", [[], ["support_seeds=[0, 1]"]])
def test_a_search_whose_ranges_could_not_be_observed_fails_with_the_cause_and_is_reported(
    study, in_process, tmp_path, more
):
    found, ledger = study("search.space.labels.tau=auto", *more), Ledger()

    def look_up(steps):
        ledger.add(plan(steps, in_process.store))
        ledger.end({step.id: Outcome(failure=Failure("no memory", None, "")) for step in ledger.pending()})

    course = Course(found, ledger, in_process.store, look_up, keeps_history=True)
    course.advance()
    results = describe_run(found, course, in_process.store, "failed", 0) | {"identity": "0", "mlflow_run_id": None}
    write_results(tmp_path / "run", results, found.resolved)

    assert course.is_over
    assert (results["trials"], results["errors"], findings(results)) == ([], ["no memory"], [])
    assert "no memory" in write_report(results, in_process.store, tmp_path / "run")[0].read_text()
