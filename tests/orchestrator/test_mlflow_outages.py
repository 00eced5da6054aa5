"""A real MLflow server with a login, behind a relay that loses requests and replies."""

import json
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from benchmarks.runs import InProcess
from components.errors import BadInput
from orchestrator.places import Places
from orchestrator.report.results import describe_run
from orchestrator.search.expand import read_study
from orchestrator.store.digests import FileDigests
from orchestrator.tracking import backlog, recorder
from orchestrator.tracking.recorder import Recorder
from tests.mlflow_server import MlflowServer

pytestmark = pytest.mark.slow
CREATE = "/runs/create"


class Relay(BaseHTTPRequestHandler):
    """The server's `fate` is given each path, and returns `pass`, `lose the reply` or `503`."""

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fate, status, data = self.server.fate(self.path), 503, b""
        if fate != "503":
            onward = HTTPConnection("127.0.0.1", self.server.onward)
            onward.request(self.command, self.path, body, dict(self.headers))
            reply = onward.getresponse()
            status, data = reply.status, reply.read()
            onward.close()
        if fate != "lose the reply":
            with suppress(OSError):
                self.send_response(status)
                self.send_header("Content-Length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with MlflowServer(tmp_path_factory.mktemp("server"), login=True) as started:
        yield started


@pytest.fixture
def relay(server, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as started:
        started.onward, started.fate = server.port, lambda path: "pass"
        threading.Thread(target=started.serve_forever, args=[0.01], daemon=True).start()
        for name, value in (server.env | {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{started.server_port}"}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(backlog, "SHORTEST_PAUSE", 0.005)
        yield started
        started.shutdown()


class Job:
    """One invocation's side of MLflow, for a search whose steps are all stored."""

    def __init__(self, folder, tiny, store, experiment):
        overrides = [f"mlflow.experiment={experiment}", "labels.delta=0.9", "heads.lambda=0.7"]
        self.study, self.store = read_study(tiny, overrides, FileDigests(folder / "digests.json")), store
        self.course, self.said = InProcess(store).take_course(self.study, keeps_history=False), []
        self.recorder = Recorder(Places.of(folder), self.study, "identity", self.course.ledger, self.said.append)

    def hand_over(self):
        for attempt in self.course.recorded():
            self.recorder.trial(attempt)

    def end(self, state="finished"):
        self.recorder.flush()
        results = describe_run(self.study, self.course, InProcess(self.store).store, state, 0)
        results["mlflow_run_id"] = self.recorder.parent
        self.recorder.finish(results)
        return results

    def run(self):
        self.recorder.start()
        self.hand_over()
        return self.end()


@pytest.fixture(scope="module")
def store(swept, tmp_path_factory):
    return swept.copy_to(tmp_path_factory.mktemp("stored")).path / "store"


@pytest.fixture
def name(request):
    return request.node.name


@pytest.fixture
def job(relay, tiny, store, tmp_path, name):
    return lambda: Job(tmp_path, tiny, store, name)


def assert_recorded_once(server, experiment, results):
    runs = {run.info.run_id: run for run in server.runs(experiment)}
    curves = {run.info.run_id: run for run in server.runs(f"{experiment} training")}

    assert runs.keys() == {results["mlflow_run_id"], *(trial["mlflow_run_id"] for trial in results["trials"])}
    assert len(runs) == 1 + len(results["trials"])
    assert set(Counter(run.data.tags["key"] for run in curves.values()).values()) == {1}
    assert {run.info.status for run in (*runs.values(), *curves.values())} == {"FINISHED"}
    assert runs[results["mlflow_run_id"]].data.metrics["test/hm"] == results["best"]["test"]["hm"]
    for trial in results["trials"]:
        run = runs[trial["mlflow_run_id"]]
        assert run.data.metrics["tune/hm"] == trial["tune"]["hm"]
        assert run.data.tags["mlflow.parentRunId"] == results["mlflow_run_id"]
        assert "loss" in curves[run.data.tags["run.finetune"]].data.metrics
        assert run.inputs.dataset_inputs


def test_lost_replies_and_errors_leave_one_run_for_each_trial(job, relay, server, name):
    draws, creates = random.Random(0), []

    def fate(path):
        if path.endswith(CREATE):
            creates.append(path)
            return "lose the reply"
        return draws.choices(["pass", "lose the reply", "503"], [30, 1, 1])[0]

    relay.fate, one = fate, job()

    assert_recorded_once(server, name, one.run())
    assert len(creates) == len(server.runs(name)) + len(server.runs(f"{name} training"))
    assert one.recorder.lack is None


def test_a_driver_that_dies_after_any_create_is_continued(job, relay, server, name, monkeypatch):
    monkeypatch.setattr(recorder, "OUTAGE_SECONDS", 0)
    deaths = 0
    while True:
        died = []

        def fate(path, died=died):
            if died:
                return "503"
            died += [path] if path.endswith(CREATE) else []
            return "lose the reply" if died else "pass"

        relay.fate, before = fate, {run.info.run_id for run in server.runs(name)}
        results = job().run()
        assert before <= {run.info.run_id for run in server.runs(name)}
        if not died:
            break
        deaths += 1

    assert_recorded_once(server, name, results)
    assert deaths == len(server.runs(name)) + len(server.runs(f"{name} training"))


def test_two_jobs_that_create_every_run_together_end_with_the_same_ones(job, relay, server, name):
    together, met = threading.Barrier(2), []

    def fate(path):
        if path.endswith(CREATE):
            with suppress(threading.BrokenBarrierError):
                together.wait(1)
                met.append(path)
            if together.broken:
                together.reset()
        return "pass"

    relay.fate = fate
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(Job.run, [job(), job()])

    assert len(met) >= 4
    assert_recorded_once(server, name, first)
    assert_recorded_once(server, name, second)


def test_a_create_that_arrives_after_its_repeat_is_not_left_as_a_double(job, relay, server, name, monkeypatch):
    one, held, release = job(), [], threading.Event()
    one.recorder.start()
    for manifest in one.course.ledger.behind(one.study.targets):
        one.recorder.training(manifest)
    one.recorder.backlog.wait(None, 10)

    def fate(path):
        if path.endswith(CREATE) and not held:
            held.append(path)
            release.wait()
        return "pass"

    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
    relay.fate = fate
    one.hand_over()
    one.recorder.backlog.wait(None, 10)
    release.set()
    while len(server.runs(name)) < 4:
        time.sleep(0.02)

    assert_recorded_once(server, name, one.end())


def test_a_server_that_hangs_holds_up_nothing_and_gets_the_records_later(job, server, name, monkeypatch):
    monkeypatch.setattr(recorder, "START_SECONDS", 0.2)
    one = job()
    server.freeze()
    try:
        one.recorder.start()
        one.hand_over()
        assert server.runs(name) == []
    finally:
        server.thaw()

    assert "does not answer" in one.said[0]
    assert_recorded_once(server, name, one.end())


def test_a_server_that_hangs_at_the_end_is_given_up_on(job, server, monkeypatch):
    monkeypatch.setattr(recorder, "SILENCE_SECONDS", 0.3)
    one = job()
    one.recorder.start()
    server.freeze()
    try:
        one.hand_over()
        results = one.end()
    finally:
        server.thaw()

    assert results["mlflow_run_id"]
    assert [trial["mlflow_run_id"] for trial in results["trials"]] == [None, None]
    assert one.recorder.lack == "it does not answer."


def test_uploads_that_always_fail_hold_up_no_other_record(job, relay, server, name, monkeypatch):
    monkeypatch.setattr(recorder, "OUTAGE_SECONDS", 0.3)
    relay.fate, one = lambda path: "503" if "mlflow-artifacts" in path else "pass", job()

    assert_recorded_once(server, name, one.run())
    assert "503" in one.recorder.lack


def test_killed_overtakes_the_backlog_and_runs_name_their_user_and_job(job, server, name, monkeypatch):
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", json.dumps({"metadata": {"job_submission_id": "raysubmit_1"}}))
    one, stuck = job(), threading.Event()
    one.recorder.start()
    one.recorder.backlog.add(stuck.wait)
    with pytest.raises(KeyboardInterrupt), one.recorder.marking_interruptions():
        raise KeyboardInterrupt
    deadline = time.monotonic() + 10
    while (parent := server.runs(name)[0]).info.status != "KILLED":
        assert time.monotonic() < deadline
    stuck.set()
    one.end("interrupted")

    assert (parent.data.tags["mlflow.user"], parent.data.tags["ray.job"]) == ("admin", "raysubmit_1")
    assert server.runs(name)[0].data.tags["state"] == "interrupted"


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("MLFLOW_TRACKING_PASSWORD", "not-the-password", "MLFLOW_TRACKING_PASSWORD"),
        ("MLFLOW_TRACKING_URI", "htp://ann:not-the-password@127.0.0.1", "MLFLOW_TRACKING_URI"),
        ("MLFLOW_TRACKING_URI", "postgresql+psycopg2://ann:not-the-password@127.0.0.1:{}/postgres", "does not exist"),
    ],
)
def test_a_refusal_is_bad_input_at_the_start(job, server, monkeypatch, variable, value, message):
    monkeypatch.setenv(variable, value.format(server.database_port))

    with pytest.raises(BadInput, match=message) as raised:
        job().recorder.start()
    assert "not-the-password" not in str(raised.value)
    assert "\n" not in str(raised.value)


def test_the_same_command_delivers_what_a_dead_server_missed_and_no_secret_is_written(server, swept, tiny, tmp_path):
    folder = swept.copy_to(tmp_path)
    env = {"MLFLOW_TRACKING_URI": server.url.replace("//", f"//admin:{server.password}@")}
    server.stop()
    try:
        away = folder.call("run", tiny, env=env)
    finally:
        server.start()
    assert folder.results()["best"]["test"] == swept.first["best"]["test"]
    assert folder.results()["mlflow_run_id"] is None
    back = folder.call("run", tiny, env=env)

    assert "The same command delivers them" in away.stdout.splitlines()[-1]
    assert "lacks" not in back.stdout
    assert folder.computed() == []
    assert_recorded_once(server, "anyshot3d", folder.results())
    files = [path for root in (tmp_path, server.folder / "artifacts") for path in root.rglob("*") if path.is_file()]
    assert "report.html" in {path.name for path in files if server.folder in path.parents}
    assert [path for path in files if server.password.encode() in path.read_bytes()] == []
    assert server.password not in f"{away}{back}{[run.to_dictionary() for run in server.runs()]}"
