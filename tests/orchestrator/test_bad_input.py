"""A mistake gives one line that names it, and the exit status 2."""

import sys
import time
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from components.errors import BadInput
from orchestrator.cli import app
from orchestrator.conversion import convert
from orchestrator.doctor import records
from orchestrator.engine.cluster import ray_session
from orchestrator.experiment.load import read_tree, to_experiment
from orchestrator.places import Places
from orchestrator.report.find import with_experiment
from orchestrator.store.store import Store
from orchestrator.tracking.client import open_client

NOBODY = "~no-such-user/x"
FIELDS = "name seed data data.points classes classes.base vlm text.encoder text.table segmentor.backbone.widths search"
PIECES = ["[", "]", "{", "}", '"', "'", ": ", ", ", "~", "null", "a", "1", "-", "e9", ".", "/", "\\U1", "\\0", "*", "&"]


@pytest.fixture
def refusal(tmp_path, monkeypatch, capsys):
    """Return what the program prints when it refuses the arguments."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ANYSHOT3D_WORKDIR", str(tmp_path))
    monkeypatch.setattr(app.atexit, "register", lambda function, *_: function)

    def call(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "argv", ["anyshot3d", *map(str, arguments)])
            patch.setattr(sys, "path", list(sys.path))
            patch.setattr(sys, "stderr", sys.stderr)
            with pytest.raises(SystemExit, match=r"^2$"):
                app.main()
        [line] = capsys.readouterr().err.splitlines()
        return line

    return call


@pytest.mark.parametrize(
    "command", ["init", "inspect", "prepare s3dis raw", "export run", "store ls --store", "ui --workdir"]
)
def test_a_home_folder_that_is_nobodys_and_a_name_that_is_too_long(refusal, command):
    assert f"{NOBODY}: ~no-such-user is nobody's home" in refusal(*command.split(), NOBODY)
    assert "File name too long" in refusal(*command.split(), "x" * 300)


def test_a_path_that_cannot_be_looked_up_is_not_called_missing(refusal, tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "own.yaml").write_text("data: {dataset: s3dis, root: loop/rooms}")

    assert "loop/scan.las: Too many levels of symbolic links" in refusal("inspect", "loop/scan.las")
    assert f"data.root: {tmp_path}/loop/rooms: Too many levels" in refusal("plan", tmp_path / "own.yaml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"extends: {NOBODY}", f"line 1: extends: {NOBODY}"),
        (f"text.table: {NOBODY}", f"line 1: text.table: {NOBODY}"),
        ('name: "\\U99999999"', "names no character"),
        ('variants: {"\\ud800": {}}', "is not UTF-8 text"),
        ("name: " + "a:/" * 4000, "name: a value holds at most 10,000 characters"),
        ("name:", "name: expected text, got nothing"),
    ],
    ids=["extends", "path", "escape", "surrogate", "long", "empty"],
)
def test_a_mistyped_experiment(refusal, tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)

    assert message in refusal("plan", "mine.yaml")


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.sampled_from(FIELDS.split()), st.lists(st.sampled_from(PIECES), max_size=6).map("".join))
def test_any_override_is_taken_or_refused_with_its_place(tiny, field, value):
    try:
        is_right = to_experiment(read_tree(tiny, [f"{field}={value}"])[0]).classes.base
    except BadInput as error:
        is_right = str(error).startswith(("the override", str(tiny)))
    assert is_right


@pytest.mark.parametrize("address", ["ray://127.0.0.1:10001", "tcp://127.0.0.1:6379"])
def test_an_address_for_ray_client_is_refused(monkeypatch, address):
    monkeypatch.setenv("RAY_ADDRESS", address)

    with pytest.raises(BadInput, match="RAY_ADDRESS: expected HOST:PORT"), ray_session():
        pass


@pytest.mark.parametrize("spoil", [lambda path: path.mkdir(), lambda path: path.write_text("no database" * 100)])
def test_a_database_that_cannot_be_opened_is_named_without_mlflows_retries(tmp_path, monkeypatch, spoil):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.setattr(time, "sleep", lambda seconds: pytest.fail("it waits to try again"))
    spoil(tmp_path / "mlflow.db")

    with pytest.raises(BadInput, match=f"cannot open {tmp_path}/mlflow.db"):
        open_client(Places.of(tmp_path))


def test_prepare_takes_any_number_of_workers(tmp_path):
    assert not list(convert([], tmp_path, 10**12))


def test_doctor_leaves_an_empty_database_empty(tmp_path):
    (tmp_path / "mlflow.db").touch()

    assert records.check(f"sqlite:///{tmp_path}/mlflow.db", "any") == "can be created"
    assert not (tmp_path / "mlflow.db").read_bytes()


@pytest.mark.parametrize("text", ["", "{", "mlflow: null", "mlflow: {experiment: [1]}", None])
def test_damaged_settings_of_the_latest_run_name_no_experiment(tmp_path, text):
    (path := tmp_path / "runs" / "latest" / "experiment.yaml").parent.mkdir(parents=True)
    if text is None:
        path.symlink_to("nowhere")
    else:
        path.write_text(text)

    assert with_experiment(places := Places.of(tmp_path), None) == places


@pytest.mark.parametrize("address", ["s3:/bucket", "s3//bucket", "S3:bucket"])
def test_a_mistyped_bucket_is_not_taken_for_a_folder(refusal, address):
    assert "starts with s3://" in refusal("store", "ls", "--store", address)


def test_a_stores_folder_may_have_a_name_that_fsspec_would_cut(tmp_path):
    Store(str(tmp_path / "a::b")).create()

    assert [path.name for path in tmp_path.iterdir()] == ["a::b"]


def test_the_markers_of_folders_in_a_bucket_are_no_files(tmp_path):
    volume, about = Store(str(tmp_path)).volume, {"size": 0, "LastModified": datetime.now(UTC)}
    listing = dict.fromkeys(("bucket/searches/", "bucket/searches/one.json"), about)
    volume.fs, volume.root, volume.is_local = SimpleNamespace(find=lambda *_, **__: listing), "bucket", False

    assert [file.path for file in volume.under("searches")] == ["searches/one.json"]
