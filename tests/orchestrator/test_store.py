import json
import os
import pickle
import re
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from moto.server import ThreadedMotoServer

from components.errors import BadInput
from orchestrator.cli.app import app
from orchestrator.graph.key import Key
from orchestrator.graph.manifest import Manifest
from orchestrator.graph.series import Stretch
from orchestrator.store import lease, notices
from orchestrator.store.digests import FileDigests
from orchestrator.store.garbage import collect, find_garbage, forget
from orchestrator.store.layout import blob_path, checkpoint_path, manifest_path
from orchestrator.store.references import Owner, Recording, recorded_runs
from orchestrator.store.s3 import client
from orchestrator.store.store import Store
from orchestrator.store.verify import mend, verify
from orchestrator.store.volume import Damaged, DamagedBlob
from tests.s3_server import connected, login_at

KEY = Key({"name": "finetune", "settings": {"rate": 0.1}, "inputs": {}, "sources": {}}, {"loss": "a"})


def manifest(key=KEY, created=0.0):
    return Manifest(key, {}, {"iou": {"é": 1.5}}, 2.0, "cpu", created)


@pytest.fixture(scope="module")
def s3():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with connected(login_at("http://{}:{}".format(*server.get_host_and_port()))):
        client().mkdir("stores")
        yield "s3://stores"
    server.stop()


@pytest.fixture(params=["folder", "s3"])
def store(request, tmp_path, monkeypatch):
    monkeypatch.setenv("ANYSHOT3D_CACHE_GIB", "0")
    monkeypatch.setattr(notices, "LOOK_SECONDS", 0.02)
    made = Store(str(tmp_path) if request.param == "folder" else f"{request.getfixturevalue('s3')}/{uuid.uuid4().hex}")
    made.create()
    return made


def test_a_blob_is_named_by_its_contents_alone(store):
    array = np.arange(12, dtype=np.float32).reshape(3, 4)
    first = store.put_blob("one", {"a": array.T, "b": np.array(3)})
    second = store.put_blob("two", {"b": np.array(3), "a": array.T.copy()})

    assert first.digest == second.digest != store.put_blob("one", {"a": array}).digest
    read = pickle.loads(pickle.dumps(store)).read_blob(first)
    np.testing.assert_array_equal(read["a"], array.T)
    assert read["b"].shape == ()


def test_a_damaged_blob_is_never_served(store):
    blob = store.put_blob("", {"a": np.zeros(4)})
    (path,) = store.fs.find(f"{store.root}/blobs")
    store.fs.pipe_file(path, store.fs.cat_file(path)[:-1] + b"\x01")

    with pytest.raises(DamagedBlob, match=blob.digest) as caught:
        store.read_blob(blob)
    assert pickle.loads(pickle.dumps(caught.value)).digest == blob.digest
    assert store.read_blob(store.put_blob("", {"a": np.zeros(4)}))["a"].tolist() == [0] * 4


def test_a_writer_that_loses_adopts_the_winners_manifest(store):
    assert store.manifest(KEY) is None
    assert store.put_manifest(manifest(created=1.0)) == manifest(created=1.0)
    assert Store(str(store)).put_manifest(manifest(created=2.0)) == manifest(created=1.0)
    store.discard(manifest())
    assert store.put_manifest(manifest(created=2.0)) == manifest(created=2.0)


def test_racing_writers_agree_and_leave_no_partial_file(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        kept = list(pool.map(lambda n: Store(str(tmp_path)).put_manifest(manifest(created=n)), range(32)))

    assert len({found.created for found in kept}) == 1
    assert len([path for path in tmp_path.rglob("*") if path.is_file()]) == 1


def test_what_other_code_made_of_the_same_work_is_found_newest_first(store):
    assert store.versions(KEY) == []
    for created, code in enumerate("bc"):
        Store(str(store)).put_manifest(manifest(Key(KEY.work, {"loss": code}), created))
    store.put_manifest(manifest(Key(KEY.work | {"settings": {}}, KEY.code)))

    assert store.manifest(KEY) is None
    assert [found.key.code["loss"] for found in store.versions(KEY)] == ["c", "b"]


def test_a_checkpoint_lasts_until_its_step_finishes(store):
    store.put_checkpoint(KEY, {"step": np.array(4)})
    assert store.checkpoint(KEY)["step"] == 4
    store.put_manifest(manifest())
    assert store.checkpoint(KEY) is None


def test_a_store_of_a_later_format_is_refused(tmp_path):
    Store(str(tmp_path)).volume.write_record("store.json", json.dumps({"format": 2}).encode())

    with pytest.raises(BadInput, match="format 2"):
        Store(str(tmp_path))


def test_file_digests_follow_contents_and_not_paths(tmp_path):
    one, two, memory = tmp_path / "one", tmp_path / "two", tmp_path / "memory.json"
    one.write_text("same")
    two.write_text("same")
    digests = FileDigests(memory)
    before = digests.of([one])
    assert digests.of([two]) == before
    digests.save()

    again = FileDigests(memory)
    assert (again.of([one]), again.changed) == (before, False)
    one.write_text("diff")
    os.utime(one, ns=(1, 1))
    assert again.of([one]) != before


def test_a_sound_blob_in_a_folder_is_not_written_again(tmp_path):
    store = Store(str(tmp_path))
    store.put_blob("", {"a": np.zeros(4)})
    (path,) = tmp_path.glob("blobs/*/*")
    before = path.stat().st_ino

    store.put_blob("", {"a": np.zeros(4)})

    assert path.stat().st_ino == before


def key(number):
    return Key(KEY.work | {"settings": {"rate": number}}, KEY.code)


def arrays(number):
    return {"a": np.full(4, number)}


def finish(store, number, blobs):
    return store.put_manifest(Manifest(key(number), {"out": blobs}, {}, 1.0, "cpu", 0.0))


def make(store, number, content=None):
    """Find a result or make it, in a copy of the store, as a worker does."""
    store = pickle.loads(pickle.dumps(store))
    return store.manifest(key(number)) or finish(store, number, [store.put_blob("", arrays(content or number))])


def owner(workdir="/ann", seed=0):
    return Owner.here("sweep", seed, "identity", Path(workdir))


@contextmanager
def job(store, who=None):
    own = Store(str(store))
    with own.used_by(who or owner()):
        yield own


def run(store, who, numbers):
    own = Store(str(store))
    with own.used_by(who) as recording:
        recording.used = [make(own, number).key.digest for number in numbers]
        recording.state = "finished"


def gc(store):
    return {
        kind: len(files) for kind, files in collect(store.volume, find_garbage(store.volume)).files.items() if files
    }


def whole(store):
    """Return the numbers of the results, once each has been found sound."""
    assert verify(store).faults == []
    return sorted(found.key.work["settings"]["rate"] for found in store.manifests("finetune"))


def test_gc_keeps_what_any_run_uses_until_that_run_is_forgotten(store):
    run(store, owner(), [1, 2])
    run(store, owner(seed=1), [3])
    run(store, owner("/bob"), [2, 4])
    run(store, owner("/bob"), [5])
    make(store, 6, content=4)
    store.put_history("search", b"[]")
    store.volume.write("blobs/notes.txt", b"not the store's own")

    assert gc(store) == {"results": 1}
    assert whole(store) == [1, 2, 3, 4, 5]
    assert [len(found.jobs) for found in recorded_runs(store.volume)] == [1, 1, 1]

    assert len(forget(store.volume, ["sweep"], Path("/ann"))) == 2
    assert gc(store) == {"results": 2, "blobs": 2}
    assert whole(store) == [2, 4, 5]
    with pytest.raises(BadInput, match=f"another work folder.*{owner('/bob').id}"):
        forget(store.volume, ["sweep"], Path("/ann"))

    forget(store.volume, [owner("/bob").id], Path("/ann"))
    gc(store)
    left = {path.removeprefix(f"{store.root}/") for path in store.fs.find(store.root)}
    assert left == {"store.json", "searches/search.json", "blobs/notes.txt"}


def test_gc_spares_what_a_job_has_found_or_is_writing_since_gc_first_looked(store):
    for number in (1, 2, 3):
        make(store, number)
    found = find_garbage(store.volume)

    with job(store) as own:
        make(own, 1)
        assert own.manifest(key(4)) is None
        blobs = [own.put_blob("", arrays(content)) for content in (2, 4)]
        own.put_checkpoint(key(4), arrays(0))
        collect(store.volume, found)
        assert whole(store) == [1]
        assert gc(store) == {}
        finish(own, 4, blobs)

    assert whole(store) == [1, 4]


def test_gc_spares_the_blobs_of_a_result_that_came_after_it_first_looked(store):
    make(store, 1)
    found = find_garbage(store.volume)
    make(store, 2, content=1)

    collect(store.volume, found)

    assert whole(store) == [2]


@pytest.mark.parametrize(("number", "content"), [(1, 1), (2, 1)], ids=["a result", "a blob"])
def test_a_job_that_wants_what_gc_is_removing_waits_and_makes_it_again(store, monkeypatch, number, content):
    make(store, 1)
    remove, waiting, wanted = store.volume.remove, threading.Event(), []

    def sleep(seconds):
        return waiting.set() if seconds == notices.POLL_SECONDS else time.sleep(seconds)

    monkeypatch.setattr(notices, "time", SimpleNamespace(time=time.time, monotonic=time.monotonic, sleep=sleep))

    def remove_while_a_job_works(paths):
        if not wanted:
            make(own, 3)  # anything else goes ahead
            assert not waiting.is_set()
            wanted.append(pool.submit(make, own, number, content))
            assert waiting.wait(10)
        remove(paths)

    monkeypatch.setattr(store.volume, "remove", remove_while_a_job_works)
    with job(store) as own, ThreadPoolExecutor(1) as pool:
        assert gc(store) == {"results": 1, "blobs": 1}
        wanted[0].result()

    assert whole(store) == [number, 3]


def test_gc_in_a_bucket_spares_what_a_job_finds_before_its_next_look_at_the_notices(s3, monkeypatch):
    store, waits = Store(f"{s3}/{uuid.uuid4().hex}"), []
    make(store, 1)

    def while_gc_waits(seconds):
        waits.append(seconds)
        make(own, 1)

    monkeypatch.setattr(notices, "time", SimpleNamespace(time=time.time, monotonic=lambda: 0, sleep=while_gc_waits))
    with job(store) as own:
        assert gc(store) == {}

    assert len(waits) == 1
    assert waits[0] > notices.LOOK_SECONDS
    assert whole(store) == [1]


def test_an_interrupted_run_keeps_its_checkpoint_until_it_is_forgotten(store):
    def interrupted():
        with job(store) as own:
            make(own, 1)
            pickle.loads(pickle.dumps(own)).manifest(key(2))
            own.put_checkpoint(key(2), arrays(0))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    store.put_checkpoint(key(3), arrays(0))
    store.put_link(key(3), Stretch("series", 0, 1))

    assert gc(store) == {"checkpoints": 1, "link entries": 1}
    assert store.checkpoint(key(2)) is not None
    assert [found.state for found in forget(store.volume, ["sweep"], Path("/ann"))] == ["interrupted"]
    assert gc(store) == {"results": 1, "blobs": 1, "checkpoints": 1}


def test_a_killed_job_keeps_its_own_holds_up_nothing_else_and_can_be_forgotten(store, monkeypatch):
    make(store, 2)
    own = Store(str(store))
    recording = Recording(own.references, owner()).__enter__()
    make(own, 1)
    recording.lease.__exit__()
    with pytest.raises(BadInput, match="is running"):
        forget(store.volume, ["sweep"], Path("/ann"))

    with monkeypatch.context() as later:
        later.setattr(lease, "time", SimpleNamespace(time=lambda: time.time() + 2 * lease.LAPSE_SECONDS))
        gc(store)
        assert whole(store) == [1]
        assert [found.state for found in forget(store.volume, ["sweep"], Path("/ann"))] == ["killed"]

    assert gc(store) == {"results": 1, "blobs": 1}


def test_a_job_that_touches_nothing_still_shows_that_it_is_alive(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.01)
    with job(Store(str(tmp_path))) as own:
        for path in tmp_path.glob("runs/**/*"):
            os.utime(path, (0, 0))
        deadline = time.monotonic() + 10
        while recorded_runs(own.volume)[0].state != "running":
            assert time.monotonic() < deadline


def test_a_killed_gc_holds_up_no_job_once_its_notice_has_lapsed(store):
    notice = {"time": time.time() - lease.LAPSE_SECONDS + 0.3, "digests": [make(store, 1).key.digest]}
    store.volume.write_record(f"gc-{uuid.uuid4().hex}.json", json.dumps(notice).encode())

    run(store, owner(), [1])

    assert time.time() > notice["time"] + lease.LAPSE_SECONDS
    assert gc(store) == {}
    assert not [name for name in store.volume.names() if name.startswith("gc-")]


def test_a_gc_that_was_held_up_stops_and_leaves_no_result_without_its_data(store, monkeypatch):
    make(store, 1)
    remove = store.volume.remove

    def remove_and_fall_asleep(paths):
        remove(paths)
        monkeypatch.setattr(lease, "time", SimpleNamespace(time=lambda: time.time() + lease.LAPSE_SECONDS))

    monkeypatch.setattr(store.volume, "remove", remove_and_fall_asleep)
    with pytest.raises(OSError, match="held up"):
        gc(store)

    assert whole(store) == []
    assert len(find_garbage(store.volume).files["blobs"]) == 1


def test_gc_removes_only_abandoned_partial_files(tmp_path):
    store = Store(str(tmp_path))
    with job(store) as own:
        old, new = (own.volume.scratch / f".{name}.partial" for name in ("old", "new"))
        old.touch()
        new.touch()
        (tmp_path / "partial" / "gone").mkdir()
        for path in (old, tmp_path / "partial" / "gone"):
            os.utime(path, (0, 0))

        assert gc(store) == {"partial files": 1}

        new.unlink()
        os.utime(own.volume.scratch, (0, 0))
        gc(store)
        own.check_shared()
        assert not (tmp_path / "partial" / "gone").exists()


def test_jobs_and_gcs_that_race_never_lose_what_a_job_holds(tmp_path, monkeypatch):
    monkeypatch.setattr(notices, "POLL_SECONDS", 0.001)
    store, ended = Store(str(tmp_path)), threading.Event()

    def clean():
        removed = 0
        while not ended.is_set():
            removed += gc(Store(str(tmp_path))).get("results", 0)
        return removed

    def work(seed):
        for numbers in np.random.default_rng(seed).integers(1, 12, (15, 3)).tolist():
            with job(store, owner(f"/{seed}")) as own:
                for made in [make(own, number, content=1 + number % 4) for number in numbers]:
                    assert store.manifest(made.key)
                    store.read_blob(made.blobs[0])
            forget(store.volume, ["sweep"], Path(f"/{seed}"))

    with ThreadPoolExecutor(4) as pool:
        cleaners = [pool.submit(clean) for _ in range(2)]
        try:
            list(pool.map(work, range(2)))
        finally:
            ended.set()

    assert sum(cleaner.result() for cleaner in cleaners) > 0
    assert verify(store).faults == []


def test_verify_names_each_fault_and_its_runs_and_a_mended_store_is_made_whole_by_running_again(store):
    run(store, owner(), [1, 2, 3, 4])
    run(store, owner("/bob"), [2, 4])
    store.volume.write(blob_path(make(store, 1).blobs[0]), b"torn")
    store.volume.remove([blob_path(make(store, 2).blobs[0])])
    store.volume.write(manifest_path(key(3).place), b'{"key": ')
    store.volume.write(checkpoint_path(key(5)), b"torn")
    with pytest.raises(Damaged, match="store verify"):
        gc(store)

    verdict = verify(store)

    found = sorted((fault.what.split()[-1], len(fault.runs)) for fault in verdict.faults)
    assert found == [("damaged", 0), ("damaged", 1), ("damaged", 1), ("missing", 2)]
    mend(store, verdict)
    assert whole(store) == [4]
    run(store, owner(), [1, 2, 3, 4])
    assert whole(store) == [1, 2, 3, 4]


def test_gc_refuses_to_guess_what_a_damaged_record_held(store):
    run(store, owner(), [1])
    (record,) = store.volume.under("runs")
    store.volume.write(record.path, b"{")

    with pytest.raises(Damaged, match=owner().id):
        gc(store)
    assert [fault.runs[0].id for fault in verify(store).faults] == [owner().id]
    run(store, owner(), [1])
    assert gc(store) == {}
    store.volume.write(store.volume.under("runs")[0].path, b"{")
    forget(store.volume, [owner().id], Path("/ann"))
    assert gc(store) == {"results": 1, "blobs": 1}


def test_the_commands_on_a_real_search(swept, tmp_path, capfd):
    folder = swept.copy_to(tmp_path)
    store, used = Store(str(folder.path / "store")), [step["place"] for step in swept.first["steps"]]
    stray = make(store, 1)

    def call(*arguments, status=0):
        with pytest.raises(SystemExit, check=lambda ending: ending.code == status):
            app(["store", *arguments, "--store", str(store), "--workdir", str(swept.path)])
        return capfd.readouterr().out

    assert re.search(r"tiny +0 +finished", call("ls"))
    assert "Nothing was removed" in call("gc")
    assert store.manifest(stray.key)
    assert "Removed" in call("gc", "--delete")
    assert store.manifest(stray.key) is None
    assert all(map(store.manifest_at, used))
    assert "all sound" in call("verify")

    store.volume.write(blob_path(store.manifest_at(used[0]).blobs[0]), b"torn")
    assert re.search(r"is damaged.*\(tiny, seed 0.*store verify --mend", call("verify", status=1), re.S)
    call("verify", "--mend")
    assert [place for place in used if not store.manifest_at(place)] == used[:1]

    with pytest.raises(BadInput, match="Did you mean 'tiny'"):
        call("forget", "tinny")
    call("forget", "tiny")
    call("gc", "--delete")
    assert not any(map(store.manifest_at, used))
