"""Damaged files, files that change under a step, and full disks."""

import errno
import io
import json
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from benchmarks.runs import InProcess
from components.errors import BadInput
from orchestrator.engine.execute import StepContext
from orchestrator.graph.series import STATE
from orchestrator.graph.step import Link, Step
from orchestrator.search.history import History, Round
from orchestrator.store import results
from orchestrator.store.cache import NodeCache, node_cache
from orchestrator.store.digests import FileDigests
from orchestrator.store.references import Owner, recorded_runs
from orchestrator.store.store import Store
from orchestrator.store.verify import verify
from orchestrator.store.volume import DamagedBlob
from tests.datasets import write_benchmark
from tests.orchestrator import damage_probe

OWNER = Owner.here("sweep", 0, "identity", Path("/ann"))
KINDS = ("store.json", "blobs/*/*", "steps/*/*/*", "links/*/*", "checkpoints/*", "runs/*/*.json", "searches/*")
KINDS += ("results/*", "gc-*", "../digests.json")


def step(name, settings, inputs=None, **more):
    return Step(name, f"{damage_probe.__name__}:{name}", "task", settings, inputs or {}, **more)


def experiment(folder, epochs):
    digests = FileDigests(folder / "digests.json")
    data = folder.parent / "data.txt"
    read = step("read", {"path": data}, sources={"data": digests.of([data])})
    digests.save()
    train = step("train", {"epochs": epochs}, {"data": read["data"]}, link=Link(0, epochs, ("epochs",)))
    return step("score", {}, {"state": train[STATE]})


def run(folder, epochs, context=StepContext):
    """Return all that the run reports. As in the engine, a result with a damaged blob is discarded and made again."""
    compute, target = InProcess(folder / "store"), experiment(folder, epochs)
    store = compute.store
    with store.used_by(OWNER) as recording:
        history = History(store, "search", saves=True)
        if not history.rounds:
            history.add(Round([{"rate": 0.123456789}], 1.0), {})
        try:
            score = compute(target, context)
        except DamagedBlob as error:
            for name in ("read", "train"):
                for made in store.manifests(name):
                    if error.digest in [blob.digest for blob in made.blobs]:
                        store.discard(made)
            score = compute(target, context)
        results.keep(store.volume, "sweep", results.Kept(score.summary, {}))
        recording.state = "finished"
    return score.key.digest, results.read(store.volume, "sweep").results, history.rounds


class Interrupted(StepContext):
    def progress(self, done, state=None):
        self.saved_at = -np.inf
        super().progress(done, state)
        if done > 0.7:
            raise KeyboardInterrupt


def damage(path, how, rng):
    data = bytearray(path.read_bytes())
    if how == "delete":
        path.unlink()
    elif how == "truncate":
        path.write_bytes(data[: rng.integers(max(1, len(data)))])
    else:
        # The lowest bit, which leaves a digit a digit, and JSON valid. An empty file gains a byte.
        data = data or bytearray(1)
        data[rng.integers(len(data))] ^= 1
        path.write_bytes(data)


@pytest.mark.parametrize("kind", KINDS)
def test_no_damage_to_a_stored_file_changes_a_result(tmp_path, kind, caplog):
    (tmp_path / "data.txt").write_text("3 1 4 1 5")
    expected = {epochs: run(tmp_path / f"cold{epochs}", epochs) for epochs in (4, 6, 10)}
    assert len({json.dumps(found[1]) for found in expected.values()}) == 3
    # A finished run, the checkpoint of a longer one, and the notice of a gc that was killed.
    sound = tmp_path / "sound"
    run(sound, 4)
    with pytest.raises(KeyboardInterrupt):
        run(sound, 10, Interrupted)
    notice = json.dumps({"time": time.time(), "digests": ["0" * 64]}).encode()
    Store(str(sound / "store")).volume.write_record(f"gc-{KINDS.index(kind):032}.json", notice)
    rng = np.random.default_rng(KINDS.index(kind))

    for case, how in enumerate(["flip"] * 5 + ["truncate", "delete"]):
        folder = shutil.copytree(sound, tmp_path / f"case{case}")
        for notice in folder.glob("store/gc-*"):
            notice.rename(notice.with_name(f"gc-{rng.bytes(16).hex()}.json"))
        files = sorted((folder / "store").glob(kind))
        assert files
        # One file, or all of the kind at once. This run remakes one blob at a time.
        for path in files if case % 2 and "blobs" not in kind else [files[rng.integers(len(files))]]:
            damage(path, how, rng)
        caplog.clear()

        assert {epochs: run(folder, epochs) for epochs in (10, 6, 4)} == expected
        if how != "delete" and not kind.startswith(("blobs", "links", "results")):
            assert [record.name for record in caplog.records if "is damaged" in record.message][:1] == ["anyshot3d"]
        if "blobs" not in kind:
            assert verify(Store(str(folder / "store"))).faults == []


def test_a_real_search_with_damaged_scores_and_history_ends_as_before(study, compute, caplog):
    beta = "search.space.calibration.beta={loguniform: [0.5, 8]}"
    search = partial(study, "labels.delta=0.9", "heads.lambda=0.7", beta, "search.trials=6")

    def outcome():
        found = compute.follow(search())[1]
        return [(trial["params"], trial["tune"]) for trial in found["trials"]], found["best"]["test"]

    before, root = outcome(), Path(compute.store.root)
    for path in [*root.glob("searches/*"), *root.glob("steps/score/*/*")]:
        path.write_bytes(path.read_bytes().replace(b"1", b"2"))
    compute.computed.clear()

    assert outcome() == before
    assert set(compute.computed) == {"score"}
    assert "searches/" in caplog.text


@pytest.mark.parametrize("when", ["before", "during"])
def test_a_file_that_changes_after_planning_gives_no_result(tmp_path, in_process, when):
    data = tmp_path / "data.txt"
    data.write_text("1 2")
    target = experiment(tmp_path / "work", 1)

    class Meddling(StepContext):
        def progress(self, done, state=None):
            data.write_text("1 3")

    if when == "before":
        data.write_text("1 3")
    with pytest.raises(BadInput, match="the files of data changed"):
        in_process(target, Meddling if when == "during" else StepContext)
    assert in_process.store.manifests("read") == []

    # The planned bytes will do, whenever they were written.
    data.write_text("1 2")
    assert in_process(target).summary


def test_a_scene_that_is_added_after_planning_is_not_read_under_the_old_key(study, in_process, tmp_path):
    root = write_benchmark("s3dis", tmp_path / "data", points=300)
    found = study("search=null", "recipe=semabc", "classes=semabc", "data.dataset=s3dis", f"data.root={root}")
    shutil.copytree(root / "Area_1" / "office_1", root / "Area_1" / "office_9")

    with pytest.raises(BadInput, match="the files of train changed"):
        in_process(next(step for step in found.steps if "train" in step.sources))


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "small"
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=256k,nr_inodes=200", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("no tmpfs can be mounted")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(folder):
    with pytest.raises(OSError, match="No space"):
        (folder / "filler").write_bytes(bytes(2**20))


def test_a_full_disk_is_named_and_leaves_nothing_half_written(small_disk):
    store = Store(str(small_disk / "store"))

    def is_full(place):
        return pytest.raises(OSError, match=f"No space.*{store}/{place}", check=lambda e: e.errno == errno.ENOSPC)

    with is_full("runs/"), store.used_by(OWNER):
        kept = store.put_blob("", {"a": np.zeros(4)})
        with is_full("blobs/"):
            store.put_blob("", {"a": np.zeros(2**17)})
        fill(small_disk)
    with is_full("runs/"), Store(str(store)).used_by(OWNER):
        pytest.fail("a job began that cannot be recorded")
    with pytest.raises(OSError, match=r"No space.*new/store\.json"):
        Store(str(small_disk / "new")).create()

    assert not list(small_disk.rglob("*.partial"))
    assert [file.name for file in store.volume.under("blobs")] == [f"{kept.digest}.safetensors"]
    assert verify(store).faults == []
    assert kept.digest in recorded_runs(store.volume)[0].digests


@pytest.mark.parametrize("is_open", [False, True], ids=["before it is opened", "afterwards"])
def test_a_cache_on_a_full_disk_is_no_error(small_disk, is_open):
    cache = NodeCache(small_disk / "cache", 2**30) if is_open else None
    fill(small_disk)
    cache, copy = cache or NodeCache(small_disk / "cache", 2**30), io.BytesIO()

    cache.add("blob", io.BytesIO(bytes(1000)))

    assert not cache.copy_out("blob", copy)
    assert copy.getvalue() == b""


def test_the_cache_is_private_shared_and_within_its_size(tmp_path):
    caches = [NodeCache(tmp_path / "cache", 2_000_000) for _ in range(2)]

    def add(number):
        caches[number % 2].add(str(number), io.BytesIO(bytes([number]) * 50_000))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(add, range(100)))
    add(100)
    caches[0].add("too large", io.BytesIO(bytes(3_000_000)))

    assert 1_000_000 < sum(path.stat().st_size for path in tmp_path.rglob("*.val")) <= 2_000_000
    assert caches[1].copy_out("100", copy := io.BytesIO())
    assert copy.getvalue() == bytes([100]) * 50_000
    assert (tmp_path / "cache").stat().st_mode & 0o077 == 0
    (tmp_path / "cache").chmod(0o777)
    assert not NodeCache(tmp_path / "cache", 2_000_000).copy_out("100", io.BytesIO())


def test_a_cache_size_that_is_no_number_is_refused(monkeypatch):
    monkeypatch.setenv("ANYSHOT3D_CACHE_GIB", "10GB")
    with pytest.raises(BadInput, match="ANYSHOT3D_CACHE_GIB"):
        node_cache()


@pytest.mark.parametrize("address", ["gs://bucket/data", "s3://", "s3://key:hunter2@bucket/data"])
def test_an_address_that_cannot_be_read_is_refused(study, address):
    with pytest.raises(BadInput, match=r"text\.table: .*s3://bucket/"):
        study(f"text.table={address}")
