"""Secrets stay out of all that is written, and a run's results can be found in the store alone."""

import errno
import json
import os
import pickle
import random
import shutil
import string
from pathlib import Path
from urllib.parse import quote

import pytest

from components.errors import BadInput
from orchestrator.graph.outcome import Failure
from orchestrator.graph.plain import plain
from orchestrator.masking import masked, masked_errors, public
from orchestrator.places import Places
from orchestrator.report.find import find_run
from orchestrator.report.results import as_yaml
from orchestrator.report.terminal import chatter_to


def test_no_piece_of_any_password_is_left_in_a_text_a_record_or_a_key():
    draws = random.Random(0)
    for _ in range(200):
        pieces = ["".join(draws.choices(string.ascii_uppercase, k=8)) for _ in range(3)]
        password = pieces[0] + draws.choice("/@:+=%") + pieces[1]
        login = draws.choice([password, quote(password, safe="")])
        address = f"{draws.choice(['s3', 'https', 'postgresql+psycopg2'])}://ann:{login}@host/a.pth?sig={pieces[2]}"
        for form in (address, f"/work/{Path(address)}"):
            shown = [masked(f"{form}: no port {password!r}"), public([form]), as_yaml({"a": form}), plain(form, True)]

            assert not any(piece in str(shown) for piece in pieces)
            assert all("host/a.pth" in str(text) for text in shown)


def test_a_secret_that_is_a_word_changes_no_result_and_no_key(monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
    results = {"test": {"iou": {"test": 1.0}}, "store": "/data/test/store", "model": "s3://bucket/a@b"}

    assert public(results) == results
    assert masked("the latest key, test, is unknown") == "the latest key, ***, is unknown"
    assert plain("https://host/get?id=1", True) != plain("https://host/get?id=2", True)
    assert plain("https://ann:a@host/a", True) == plain("https://bob:b@host/a", True)


def test_the_log_and_a_steps_failure_are_masked(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_0123456789abcdef")
    with chatter_to(tmp_path / "run.log"):
        os.write(2, b"sent hf_01234")
        os.write(2, b"56789abcdef to https://ann:hunter2@host\n\xff no end")
    failure = Failure("sent hf_0123456789abcdef", None, "Traceback: hf_0123456789abcdef")

    assert (tmp_path / "run.log").read_text() == "sent *** to https://host\n� no end"
    assert "hf_" not in repr(failure)


def test_an_error_leaves_a_worker_without_the_secrets_that_only_its_node_has(monkeypatch):
    def fail():
        try:
            raise KeyError({"token": "hf_0123456789abcdef"})
        except KeyError as error:
            raise OSError(errno.ENOSPC, "hf_0123456789abcdef is refused", "/cache/hf_0123456789abcdef") from error

    with monkeypatch.context() as worker:
        worker.setenv("HF_TOKEN", "hf_0123456789abcdef")
        with pytest.raises(OSError, match="is refused") as raised, masked_errors():
            fail()

    assert "hf_0" not in f"{raised.value} {raised.value.__cause__} {pickle.dumps(raised.value)}"
    assert raised.value.errno == errno.ENOSPC


@pytest.mark.parametrize(
    "arguments",
    [
        ["data.dataset=s3dis", "search=null", "data.root=ftp2://ann:hunter2@bucket/rooms"],
        ["labels.tua=https://ann:hunter2@host"],
        ["--stor", "s3://ann:hunter2@bucket"],
        ["--store", "s4://ann:hunter2@bucket"],
    ],
)
def test_an_error_quotes_no_secret(workdir, tiny, arguments):
    done = workdir.call("run", tiny, *arguments, status=2)

    assert "Error" in done.stderr
    assert "hunter2" not in done.stdout + done.stderr


def test_a_run_is_found_in_the_store_alone_unless_that_copy_is_damaged(swept, tmp_path):
    shutil.copytree(swept.path / "store", tmp_path / "store")
    places, results = Places.of(tmp_path / "empty", str(tmp_path / "store")), swept.results()
    run = find_run(places, "tiny")

    assert json.dumps(run.results) == json.dumps(results)
    assert run.experiment == find_run(Places.of(swept.path), "tiny").experiment
    assert run.manifest(results["best"]["keys"]["test"]).summary["scores"] == results["best"]["test"]

    copy = tmp_path / "store" / "results" / "tiny.json"
    copy.write_bytes(copy.read_bytes().replace(b'"hm": ', b'"hm": 1', 1))
    with pytest.raises(BadInput, match=r"tiny\.json is damaged"):
        find_run(places, "tiny")
    assert find_run(places, f"tiny/history/{results['identity'][:6]}").results["best"] == results["best"]


def test_a_work_folder_on_s3_is_refused_with_the_fix():
    with pytest.raises(BadInput, match="s3:// address to --store"):
        Places.of(Path("s3://bucket/work"))
