"""The scheduler on a simulated cluster. `test_cluster.py` and `test_three_nodes.py` have it on real ones."""

import asyncio
import errno
import json
import os
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks import waiting
from components.randomness import stream
from components.settings import BadSetting
from orchestrator.engine.capacity import Shape, check_groups, fit
from orchestrator.experiment.settings import Needs, Resources, TrainingNeeds
from orchestrator.graph.context import Shard
from orchestrator.graph.step import Link, Step, walk
from orchestrator.store import layout
from orchestrator.store.claims import Claims
from orchestrator.store.store import Store
from tests.faults import harm
from tests.orchestrator.simulated import Cluster, now, simulate

GPU = {"CPU": 4, "GPU": 1}


def count(context, label, seconds, scenes=1, **inputs):
    def work(index):
        read = sum(int(shard["value"]) for artifact in inputs.values() for shard in artifact)
        yield Shard("out", {"value": np.array(read + index), "label": np.array(list(label.encode()))}, str(index))
        return index

    context.summary["values"] = yield from context.each(scenes, work)


def draw(context, label, seconds):
    yield Shard("out", {"value": np.array(time.monotonic_ns())})


def fail(context, label, seconds):
    raise {"full": OSError(errno.ENOSPC, "No space left on device", "/store"), "bug": KeyError("x")}[label]


def step(label, seconds=100, function="count", actor="segmentor", scenes=0, link=None, **inputs):
    settings = {"label": label, "seconds": seconds} | ({"scenes": scenes} if scenes else {})
    outputs = {name: source["out"] for name, source in inputs.items()}
    return Step(label.split()[0], f"{__name__}:{function}", actor, settings, outputs, scenes=scenes, link=link)


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    return Store(str(tmp_path / "store"))


def at_once(turns):
    return max(sum(other.began <= turn.began < other.ended for other in turns) for turn in turns)


@pytest.mark.slow
def test_64_gpus_are_kept_busy_through_1000_trials(store, study, root, monkeypatch):
    resources = Resources(lease_seconds=1000)  # renewing takes real time
    monkeypatch.setattr(waiting, "time", SimpleNamespace(sleep=lambda seconds: None))
    cluster = Cluster({f"node {number}": {"CPU": 32, "GPU": 8} for number in range(8)})
    cluster.seconds = lambda job: job.settings["seconds"] * stream(0, job.key.work_digest).uniform(0.7, 1.3)

    outcomes = cluster(store, study(file=root / "benchmarks" / "scale.yaml").targets, resources)

    assert len(outcomes) == 1000
    assert all(outcome.manifest for outcome in outcomes)
    turns = [turn for turn in cluster.turns if turn.slot.shape.gpus]
    span = max(turn.ended for turn in turns) - min(turn.began for turn in turns)
    assert sum(turn.ended - turn.began for turn in turns) / (64 * span) >= 0.9
    assert min(turn.ended for turn in cluster.turns if turn.name == "score") < span / 3


def test_the_real_per_scene_steps_give_the_same_results_when_spread(study, compute):
    found = study("search=null", "data.test=4")
    test = found.trials[0].pipeline.test
    expected = [compute(step) for step in walk([test])]
    for manifest in (manifest for step, manifest in zip(walk([test]), expected, strict=True) if step.scenes):
        compute.store.discard(manifest)
    cluster = Cluster({"a": GPU, "b": GPU, "c": GPU}, seconds=lambda job: 100)

    outcomes = cluster(compute.store, walk([test]), Resources(scenes_per_part=2))

    assert {turn.name for turn in cluster.turns if turn.job.share} == {"scenes", "features", "labels", "encode", "test"}
    assert {turn.slot.node for turn in cluster.turns if turn.name == "encode"} == {"a", "b", "c"}
    for manifest, made in zip(expected, (outcome.manifest for outcome in outcomes), strict=True):
        assert (made.key, made.outputs, made.summary) == (manifest.key, manifest.outputs, manifest.summary)


def test_a_spread_step_keeps_the_parts_that_were_made_before_a_death(store):
    cluster = Cluster({"a": GPU, "b": GPU})
    cluster.dies = lambda turn: turn is cluster.turns[2:3][0] if len(cluster.turns) > 2 else False

    (outcome,) = cluster(store, [step("features", scenes=100)])

    assert outcome.manifest.summary["values"] == list(range(100))
    assert [blob.name for blob in outcome.manifest.outputs["out"]] == list(map(str, range(100)))
    assert sum(bool(turn.job.share) for turn in cluster.turns) == 100 // 16 + 1


def test_a_step_goes_to_the_node_that_has_its_input(store):
    cluster = Cluster(dict.fromkeys("abcd", GPU))
    makers = [step(f"maker{number}", seconds=10 + number, actor="vlm") for number in range(4)]

    async def main():
        scheduler = cluster.scheduler(store)
        await cluster.run(scheduler, makers)
        for number in (2, 0, 3, 1):
            await cluster.run(scheduler, [step(f"reader{number}", seconds=1, source=makers[number])])

    simulate(main())

    node = {turn.name: turn.slot.node for turn in cluster.turns}
    assert [node[f"reader{number}"] for number in range(4)] == [node[f"maker{number}"] for number in range(4)]
    assert len(set(node.values())) == 4


def test_fractions_share_a_gpu_and_a_step_with_none_leaves_it_free(store):
    cluster = Cluster({"a": {"CPU": 8, "GPU": 1}})
    resources = Resources(generator=Needs(gpus=0.25), vlm=Needs(gpus=0))
    small = [step(f"heads {number}", actor="generator") for number in range(8)]

    cluster(store, [step("finetune 1"), *small, step("finetune 2"), step("text", actor="vlm")], resources)

    turns = {name: [turn for turn in cluster.turns if turn.name == name] for name in ("heads", "finetune", "text")}
    assert at_once(turns["heads"]) == 4
    assert at_once([*turns["finetune"], turns["heads"][0], turns["heads"][-1]]) == 1
    assert at_once([turns["finetune"][0], *turns["text"]]) == 2


def test_a_training_on_several_gpus_is_not_starved_by_later_small_steps(store):
    cluster = Cluster({"a": {"CPU": 8, "GPU": 2}, "b": {"CPU": 8, "GPU": 2}})
    large = step("pretrain", link=Link(0, 1, ()), source=step("scenes", 150, actor="task"))
    small = [step(f"labels {number}", 70 + number, source=step("text", 1, actor="task")) for number in range(40)]

    outcomes = cluster(store, [large, *small], Resources(pretrain=TrainingNeeds(gpus=4, loaders=3)))

    (turn,) = [turn for turn in cluster.turns if turn.name == "pretrain"]
    assert all(outcome.manifest for outcome in outcomes)
    assert turn.slot.shape == Shape(gpus=1, threads=1, loaders=3, workers=4)
    assert turn.began < 270


def test_a_team_is_started_only_when_there_is_room_for_it_and_all_that_have_room_start_together(store):
    cluster = Cluster({"a": {"CPU": 8, "GPU": 4}})
    trainings = [step(f"finetune {number}", link=Link(0, 1, ())) for number in range(6)]

    cluster(store, trainings, Resources(finetune=TrainingNeeds(gpus=2)))

    assert [int(began // 100) for began in cluster.teams] == [0, 0, 1, 1, 2, 2]
    assert cluster.teams[1] < 2


def test_a_node_that_has_no_slot_left_holds_no_arrays(store):
    cluster = Cluster({"a": GPU, "b": GPU}, budget=2**20)

    async def main():
        run = asyncio.create_task(cluster.run(cluster.scheduler(store), [step("features"), step("pretrain", 900)]))
        await asyncio.sleep(150)
        assert len(cluster.dispatcher.references) == 1
        await asyncio.sleep(50)
        assert len(cluster.dispatcher.references) == 0
        await run

    simulate(main())


def test_a_stop_does_not_wait_for_the_parts_of_a_spread_step(store):
    cluster = Cluster({"a": GPU, "b": GPU})

    async def main():
        scheduler = cluster.scheduler(store)
        scheduler.submit([step("features", 1000, scenes=32)])
        await asyncio.sleep(50)
        assert len(cluster.turns) == 2
        await scheduler.close()
        return now()

    assert simulate(main()) < 51
    assert not cluster.slots
    assert store.volume.under("claims") == []


def test_the_pool_grows_with_the_cluster_and_gives_idle_devices_back(store):
    cluster = Cluster({"head": {"CPU": 0}})
    wide = [step(f"finetune {number}") for number in range(12)]
    last = step("test", 500, **{f"from{number}": source for number, source in enumerate(wide)})

    async def main():
        run = asyncio.create_task(cluster.run(cluster.scheduler(store, Resources(autoscaling=True)), [last]))
        await asyncio.sleep(50)
        assert len(cluster.slots) == 12  # the demand that an autoscaler sees
        cluster.nodes["a"] = {"CPU": 8, "GPU": 2}
        await asyncio.sleep(50)
        cluster.nodes["b"] = {"CPU": 8, "GPU": 4}
        await asyncio.sleep(450)
        assert [turn.name for turn in cluster.turns if turn.ended is None] == ["test"]
        assert len(cluster.slots) == 1
        await run

    simulate(main())
    assert at_once(cluster.turns) == 6


def test_no_more_gpus_are_used_than_were_asked_for(store):
    cluster = Cluster({"a": {"CPU": 8, "GPU": 8}})

    cluster(store, [step(f"finetune {number}") for number in range(12)], Resources(gpus=3))

    assert at_once(cluster.turns) == 3


def test_lost_nodes_are_never_held_against_a_step(store):
    cluster = Cluster(dict.fromkeys("abcdefgh", GPU))

    async def main():
        run = asyncio.create_task(cluster.run(cluster.scheduler(store), [step("finetune")]))
        for name in "abcdefg":
            await asyncio.sleep(50)
            cluster.dead.add(name)
        return await run

    assert simulate(main())[0].computed
    assert [turn.slot.node for turn in cluster.turns] == list("abcdefgh")


def test_nor_is_the_loss_of_a_teams_second_node(store):
    cluster = Cluster(dict.fromkeys("abcdefgh", GPU))
    cluster.dies = lambda turn: len(cluster.turns) < 7 and not cluster.dead.add(turn.slot.places[1])

    (outcome,) = cluster(store, [step("finetune", link=Link(0, 1, ()))], Resources(finetune=TrainingNeeds(gpus=2)))

    assert outcome.computed
    assert cluster.dead == set("bcdefg")


def test_a_team_that_no_longer_fits_is_mentioned_once_and_goes_on_when_a_node_joins(store):
    cluster, resources = Cluster({"a": GPU, "b": GPU}), Resources(finetune=TrainingNeeds(gpus=2))

    async def main():
        scheduler = cluster.scheduler(store, resources)
        cluster.dead.add("b")
        run = asyncio.create_task(cluster.run(scheduler, [step("finetune", link=Link(0, 1, ()))]))
        await asyncio.sleep(100)
        cluster.nodes["c"] = GPU
        return await run

    assert simulate(main())[0].computed
    [notice] = cluster.dispatcher.notices
    assert "needs 2 × 1 CPUs and 1 GPU, but the nodes have room for 1" in notice


def test_only_deaths_are_retried_and_not_for_ever(store):
    cluster = Cluster({"a": GPU})
    fates = {"killer": lambda: True, "unlucky": lambda: cluster.count()["unlucky"] < 10 and "after a checkpoint"}
    cluster.dies = lambda turn: fates.get(turn.name, bool)()
    killer = step("killer")
    steps = [killer, step("after", source=killer), step("bug", function="fail"), step("unlucky"), step("sound")]

    killed, after, bug, unlucky, sound = cluster(store, steps)

    assert cluster.count() == {"killer": 4, "bug": 1, "unlucky": 10, "sound": 1}
    assert "killer failed: KeepsDying: its process died 4 times" in killed.failure.message
    assert after.failure == killed.failure
    assert (bug.failure.message, bug.failure.fatal) == ("bug failed: KeyError: 'x'", None)
    assert unlucky.computed
    assert sound.computed


def test_a_full_disk_ends_the_run(store):
    (outcome,) = Cluster({"a": GPU})(store, [step("full", function="fail")])

    assert outcome.failure.fatal is OSError
    assert "No space left on device: '/store'. Make room" in outcome.failure.message


def test_two_jobs_share_the_work_and_make_each_step_once(store):
    cluster = Cluster(dict.fromkeys("abcd", GPU))
    base = step("pretrain")
    targets = [step(f"finetune {number}", source=base) for number in range(8)]

    async def main():
        schedulers = [cluster.scheduler(Store(str(store)), Resources(gpus=2)) for _ in range(2)]
        return await asyncio.gather(*(cluster.run(scheduler, targets) for scheduler in schedulers))

    first, second = simulate(main())

    assert cluster.count() == {"pretrain": 1, "finetune": 8}
    assert [outcome.manifest for outcome in first] == [outcome.manifest for outcome in second]
    assert [sum(outcome.computed for outcome in own) for own in (first, second)] == [4, 4]
    assert store.volume.under("claims") == []


def test_a_job_that_waits_for_anothers_team_does_not_sit_in_its_room(store):
    cluster, training = Cluster({"a": {"CPU": 2, "GPU": 2}}), step("pretrain", link=Link(0, 1, ()))
    resources = Resources(pretrain=TrainingNeeds(gpus=2))

    async def main():
        schedulers = [cluster.scheduler(Store(str(store)), resources) for _ in range(2)]
        await asyncio.gather(*(cluster.run(scheduler, [training]) for scheduler in schedulers))

    simulate(main())

    (turn,) = cluster.turns
    assert turn.began < resources.idle_seconds / 2


def test_a_claim_holds_while_it_is_renewed_and_passes_to_one_job_when_it_lapses(store, monkeypatch):
    clock = SimpleNamespace(time=lambda: clock.now, now=0)
    monkeypatch.setattr("orchestrator.store.claims.time", clock)
    holder, second, third = (Claims(Store(str(store)).volume, 30) for _ in range(3))

    assert (holder.take("key"), second.take("key")) == (0, None)
    clock.now = 25
    holder.renew("key", 0)
    clock.now = 50
    assert second.is_held("key")
    clock.now = 56
    assert not second.is_held("key")
    assert (second.take("key"), third.take("key")) == (1, None)
    second.release("key", 1)
    assert store.volume.under("claims") == []


def test_a_dead_jobs_claim_and_a_damaged_one_block_no_one(store):
    steps = [step("dead"), step("damaged")]
    keys = [outcome.manifest.key for outcome in Cluster({"a": GPU})(Store(f"{store}2"), steps)]
    dead = {"holder": "another", "renewed": time.time() - 29.8, "seconds": 30}
    for key, record in zip(keys, (json.dumps(dead), '{"hol'), strict=True):
        store.volume.write(f"claims/{key.digest}-0", record.encode())

    assert all(outcome.computed for outcome in Cluster({"a": GPU})(store, steps))
    assert store.volume.under("claims") == []


def test_damaged_blobs_of_the_real_steps_are_made_again_and_change_nothing(compute, study, tmp_path):
    test, store, rng = study("search=null", "labels.delta=0.9").trials[0].pipeline.test, compute.store, stream(0)
    expected = [compute(step) for step in walk([test])]
    read = {(source.id, name) for step in walk([test]) for source, name in step.inputs.values()}
    for source, name in sorted(read):
        (manifest,) = [found for step, found in zip(walk([test]), expected, strict=True) if step.id == source]
        if (path := tmp_path / store.root / layout.blob_path(manifest.outputs[name][-1])).exists():
            harm(path, rng)
    store.discard(expected[-1])
    cluster = Cluster({"a": GPU})

    (outcome,) = cluster(store, [test])

    assert (outcome.manifest.outputs, outcome.manifest.summary) == (expected[-1].outputs, expected[-1].summary)
    notices = [notice for notice in cluster.dispatcher.notices if "is damaged, and is made again" in notice]
    assert len(notices) == len(expected) - 1


def test_a_result_that_comes_out_otherwise_the_second_time_outdates_the_run(store):
    cluster, noisy = Cluster({"a": GPU}), step("finetune", function="draw")
    (made,) = cluster(store, [noisy])
    store.volume.remove_one(layout.blob_path(made.manifest.blobs[0]))
    scheduler = cluster.scheduler(store)

    (outcome,) = simulate(cluster.run(scheduler, [step("test", source=noisy)]))

    assert scheduler.is_outdated
    assert outcome.manifest is None
    assert Cluster({"a": GPU})(store, [step("test", source=noisy)])[0].computed


def test_capacity_follows_the_nodes():
    head, worker = {"CPU": 4}, {"CPU": 8, "GPU": 4}

    assert fit(Resources(), 1, [{"CPU": 2}]).devices == 2
    assert fit(Resources(), 1, [head, worker, worker]).devices == 8
    assert fit(Resources(), 4, [head, worker]).devices == 2
    assert not fit(Resources(gpus=0), 1, [worker]).on_gpu
    assert fit(Resources(pretrain=TrainingNeeds(gpus=4)), 1, [head]).shapes["pretrain"] == Shape(threads=1)


@pytest.mark.parametrize(
    ("resources", "field", "cause"),
    [
        (Resources(gpus=5), "resources.gpus", "there are 4 GPUs"),
        (Resources(pretrain=TrainingNeeds(gpus=8)), "resources.pretrain", "room for 4"),
        (Resources(finetune=TrainingNeeds(gpus=4, loaders=3)), "resources.finetune", "room for 2"),
        (Resources(gpus=2, pretrain=TrainingNeeds(gpus=4)), "resources.pretrain", "resources.gpus is 2"),
        (Resources(vlm=Needs(loaders=8)), "resources.vlm", "9 CPUs and 1 GPU"),
    ],
)
def test_what_can_never_be_granted_is_refused(resources, field, cause):
    with pytest.raises(BadSetting, match=cause) as refusal:
        fit(resources, 1, [{"CPU": 0}, {"CPU": 8, "GPU": 4}])

    assert refusal.value.field == field


def test_workers_that_cannot_share_the_batch_are_refused_with_those_that_can(study):
    found = study("finetune.batch_size=12", "finetune.groups=4", "resources.finetune.gpus=3")

    with pytest.raises(BadSetting, match=r"3 workers .* finetune\.groups is 4\. These counts can: 1, 2, 4"):
        check_groups(found.experiment.resources, found.steps)
    check_groups(replace(found.experiment.resources, finetune=TrainingNeeds(gpus=4)), found.steps)
