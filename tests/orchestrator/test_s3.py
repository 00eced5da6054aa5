"""Sources and a store on a real S3 server."""

import asyncio
import errno
import json
import pickle
import shutil
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
import s3fs
from botocore.exceptions import ConnectionClosedError

from benchmarks.own_scans import write_las
from benchmarks.runs import InProcess
from components.data.procedural import ProceduralRooms
from components.data.rooms.room import generate_room
from components.errors import BadInput
from components.randomness import stream
from orchestrator.graph.step import walk
from orchestrator.store import notices, s3
from orchestrator.store.cache import node_cache
from orchestrator.store.layout import blob_path
from orchestrator.store.remote_path import listings, remote_path
from orchestrator.store.store import Store
from tests import released
from tests.datasets import write_benchmark, write_kitti
from tests.orchestrator.conftest import TINY
from tests.orchestrator.test_store import arrays, job, key, make, manifest
from tests.s3_server import S3Server, connected, free_ports, login_at

pytestmark = pytest.mark.slow
ROOMS = ["search=null", "recipe=gfs_vl", "classes=gfs_vl", "support.shots=1", "support.min_points=5", "vlm=null"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with S3Server(tmp_path_factory.mktemp("s3")) as started, connected(started.env):
        yield started


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ANYSHOT3D_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def store(server):
    return Store(f"{server.url}/{uuid.uuid4().hex}")


@pytest.fixture
def requests(monkeypatch):
    """Count the requests by kind."""
    counts, call = Counter(), s3.Patient._call_s3

    def counted(self, method, *arguments, **request):
        counts[method] += 1
        return call(self, method, *arguments, **request)

    monkeypatch.setattr(s3.Patient, "_call_s3", counted)
    return counts


@pytest.fixture
def readers(study, tmp_path):
    """Return a maker of the steps that read files, as a worker is sent them."""

    def steps(overrides):
        (bare := tmp_path / "bare.yaml").write_text("name: bare")
        found = study(*overrides, file=bare if "data.dataset=folder" in overrides else TINY)
        assert not found.missing
        own = [step for step in walk([found.trials[0].pipeline.test]) if step.sources]
        listings.seen.clear()
        return pickle.loads(pickle.dumps(own))

    return steps


def dataset(kind):
    def write(folder, _):
        write_benchmark(kind, folder, points=600)
        lists = ["support.lists=true", "support.seed=10", "data.tune=[]", "data.hold_out=1"]
        return [*ROOMS, f"data.dataset={kind}", f"data.root={folder}", *lists]

    return write


def kitti(folder, _):
    write_kitti(folder, points=200)
    outdoors = ["recipe=semabc", "classes=semabc", "segmentor.inputs=[one]", "data.dataset=semantickitti"]
    return ["search=null", *outdoors, f"data.root={folder}"]


def scans(folder, _):
    for number, name in enumerate(["table", *(f"scans/room {number}" for number in range(6))]):
        coord, color, label = generate_room(stream(number), 2000)
        write_las(folder / f"{name}.las", coord, color, classification=np.minimum(label, 2))
    data = "data.dataset=folder", "data.label_field=classification", "data.labels={0: floor, 1: wall, 2: other}"
    example = json.dumps({"table": [f"{folder}/table.las#classification=2"]})
    return [*data, f"data.root={folder}/scans", f"support.examples={example}"]


def models(folder, _):
    vlm = released.regionplc(folder)
    (folder / "glove é.txt").write_text("".join(f"{name} 1 2 {len(name)}\n" for name in NAMES))
    return ["search=null", *vlm, f"text.glove={folder}/glove é.txt"]


def features(folder, study):
    data = study().experiment.data
    reader = ProceduralRooms(data)
    (folder / "feat" / "train").mkdir(parents=True)
    axes = np.eye(len(data.classes), dtype=np.float32)
    for name in reader.names("train"):
        np.save(folder / "feat" / f"{name}.npy", axes[reader.read(name).label])
    np.savez(folder / "classes.npz", names=data.classes, vectors=axes)
    table = f"{folder}/classes.npz"
    return [
        "search=null",
        "vlm.kind=features",
        f"vlm.folder={folder}/feat",
        f"vlm.table={table}",
        f"text.table={table}",
    ]


NAMES = ("floor", "ceiling", "wall", "chair", "table", "bookcase", "door", "window")
SOURCES = {kind: dataset(kind) for kind in ("s3dis", "scannet", "scannet200", "scannetpp")}
SOURCES |= {"semantickitti": kitti, "folder": scans, "models": models, "features": features}


@pytest.mark.parametrize("kind", SOURCES)
def test_files_in_a_bucket_give_the_keys_and_results_of_local_ones(server, study, readers, requests, tmp_path, kind):
    folder = tmp_path / "files"
    local = SOURCES[kind](folder, study)
    url = server.upload(folder, f"my {kind}")
    remote = [override.replace(str(folder), url) for override in local]

    def results(steps, name):
        compute = InProcess(tmp_path / name)
        return [(made.key.digest, made.outputs) for made in map(compute, steps)]

    expected = results(readers(local), "local")
    folder.rename(tmp_path / "gone")
    shutil.rmtree(tmp_path / "surveys", ignore_errors=True)
    steps = readers(remote)
    assert not len(node_cache().entries), "planning keeps no file"
    requests.clear()
    assert [step.id for step in readers(remote)] == [step.id for step in steps]
    # Support lists and tables are read again, and nothing that there is one of for each scene.
    assert requests["list_objects_v2"] <= 8
    assert kind not in ("semantickitti", "folder") or "get_object" not in requests

    listings.seen.clear()
    requests.clear()
    assert results(steps, "remote") == expected
    assert requests["list_objects_v2"] <= 8


def test_a_second_reader_on_the_node_fetches_nothing(server, readers, requests, tmp_path):
    local = kitti(tmp_path / "files", None)
    step = readers([*local[:-1], f"data.root={server.upload(tmp_path / 'files', 'twice')}"])[0]
    first = InProcess(tmp_path / "first")(step)
    requests.clear()

    assert InProcess(tmp_path / "second")(step).outputs == first.outputs
    assert not requests


@pytest.mark.parametrize("is_listed", [False, True], ids=["before the worker lists", "after it has listed"])
def test_an_object_that_is_replaced_after_planning_is_refused(server, readers, in_process, tmp_path, is_listed):
    local = kitti(tmp_path / "files", None)
    url = server.upload(tmp_path / "files", f"replaced-{is_listed}")
    step = readers([*local[:-1], f"data.root={url}"])[0]
    assert not is_listed or remote_path(f"{url}/dataset/sequences").is_dir()
    for scan in (tmp_path / "files").rglob("*.bin"):
        (np.fromfile(scan, "<f4") + 1).tofile(scan)
    server.upload(tmp_path / "files", f"replaced-{is_listed}")

    with pytest.raises(BadInput, match="after the run began"):
        in_process(step)

    assert in_process.store.manifests("scenes") == []
    assert readers([*local[:-1], f"data.root={url}"])[0].id != step.id


def test_paths_in_a_bucket_are_found_as_local_ones_are(server, tmp_path):
    rng, names = np.random.default_rng(0), ["a", "a.b", ".hidden", "é [1]", "a b+c", "x%20y"]
    for _ in range(25):
        path = tmp_path.joinpath("tree", *rng.choice(names, rng.integers(3)), f"{rng.choice(names)}.npy")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(path.name)
    local, remote = tmp_path / "tree", remote_path(server.upload(tmp_path / "tree", "tree") + "/")
    server.client.put_object(Bucket=server.bucket, Key="tree2/a.npy", Body=b"")

    for pattern in ("*", "*/", "[!.]*/*/", "*.npy", "a/*", "**/*.npy", "*/a*.npy"):
        found = [[path.relative_to(root).parts for path in sorted(root.glob(pattern))] for root in (local, remote)]
        assert found[0] == found[1], pattern
    assert all(path.read_text() == path.name for path in remote.rglob("*.npy"))


def test_a_writer_that_loses_adopts_the_winners_manifest_though_seaweedfs_names_no_condition(store):
    store.put_manifest(manifest(created=1.0))
    with pytest.raises(OSError, match="pre-conditions") as plain:
        s3fs.S3FileSystem(skip_instance_cache=True).pipe_file(store.fs.find(store.root)[0], b"", mode="create")
    assert plain.value.errno == errno.EINVAL

    assert store.put_manifest(manifest(created=2.0)) == manifest(created=1.0)


def test_a_conditional_put_whose_reply_was_lost_has_succeeded(store):
    statuses = []

    def lose_the_first_reply(http_response, **_):
        statuses.append(http_response.status_code)
        if len(statuses) == 1:
            raise ConnectionClosedError(endpoint_url="")

    store.fs.s3.meta.events.register("after-call.s3.PutObject", lose_the_first_reply)
    try:
        store.volume.write("claim", b"mine", replace=False)
    finally:
        store.fs.s3.meta.events.unregister("after-call.s3.PutObject", lose_the_first_reply)

    assert statuses == [200, 412]
    with pytest.raises(FileExistsError):
        store.volume.write("claim", b"theirs", replace=False)


def test_a_blob_and_a_look_up_cost_two_requests_each(store, requests, monkeypatch):
    monkeypatch.setattr(notices, "LOOK_SECONDS", 600)
    with job(store) as own:
        requests.clear()
        blobs = [own.put_blob("", arrays(number)) for number in range(10)]
        assert [own.read_blob(blob)["a"][0] for blob in blobs] == list(range(10))
        assert not any(own.manifest(key(number)) for number in range(10))

        assert requests == {"put_object": 30, "get_object": 10}


def test_a_damaged_copy_in_the_cache_is_fetched_again(store, tmp_path, caplog):
    blob = store.put_blob("", arrays(7))
    (copy,) = (tmp_path / "cache").rglob("*.val")
    copy.write_bytes(copy.read_bytes()[:-1] + b"\x01")

    assert store.read_blob(blob)["a"].tolist() == [7] * 4
    assert "is damaged" in caplog.text
    store.volume.remove([blob_path(blob)])
    assert store.read_blob(blob)["a"].tolist() == [7] * 4


@pytest.mark.parametrize(
    ("bucket", "change", "cause"),
    [
        ("nothing", {}, "no such bucket"),
        ("anyshot3d", {"AWS_SECRET_ACCESS_KEY": "wrong"}, "signature"),
        ("anyshot3d", {"AWS_ACCESS_KEY_ID": "wrong"}, "access key"),
        ("anyshot3d", {"AWS_ENDPOINT_URL": None}, "Could not connect"),
    ],
)
def test_a_wrong_address_or_login_is_refused_at_once(server, study, bucket, change, cause):
    change = {name: value or f"http://127.0.0.1:{free_ports(1)[0]}" for name, value in change.items()}
    began = time.monotonic()
    with connected(server.env | change):
        with pytest.raises(BadInput, match=f"(?i)s3://{bucket}/store.*{cause}"):
            Store(f"s3://{bucket}/store")
        (missing,) = study(f"text.table=s3://{bucket}/table.npz").missing

    assert cause.lower() in str(missing).lower()
    assert time.monotonic() - began < 30


def test_a_full_bucket_is_named():
    class Full(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer(*((200, b"<ListBucketResult/>") if "list-type" in self.path else (404, b"")))

        def do_PUT(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.answer(403, b"<Error><Code>QuotaExceeded</Code><Message>over the quota</Message></Error>")

        def answer(self, status, body):
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    Full.protocol_version = "HTTP/1.1"
    with ThreadingHTTPServer(("127.0.0.1", 0), Full) as full:
        threading.Thread(target=full.serve_forever, daemon=True).start()
        with (
            connected(login_at(f"http://127.0.0.1:{full.server_port}")),
            pytest.raises(OSError, match=r"bucket is full.*s3://small/store/blobs") as caught,
        ):
            Store("s3://small/store").put_blob("", arrays(1))
        full.shutdown()
    assert caught.value.errno == errno.ENOSPC


def test_an_outage_is_waited_out_and_never_taken_for_absence(server, store, monkeypatch):
    made, waits = make(store, 1), []
    store.create()
    questions = [store.exists, lambda: store.manifest(key(1)), lambda: store.manifests("finetune"), store.volume.names]
    answers = [question() for question in questions]
    assert answers[:2] == [True, made]
    server.stop()

    async def pretend(seconds):
        waits.append(seconds)

    with monkeypatch.context() as hurried:
        hurried.setattr(s3fs.core, "asyncio", SimpleNamespace(**vars(asyncio) | {"sleep": pretend}))
        for question in questions:
            waits.clear()
            with pytest.raises(OSError, match="Could not connect") as caught:
                question()
            assert not isinstance(caught.value, FileNotFoundError)
            assert 180 < sum(waits) < 300

    with ThreadPoolExecutor(4) as pool:
        asked = [pool.submit(question) for question in questions]
        server.start()
        assert [question.result() for question in asked] == answers
