"""Calls a function in a process of its own, so that a dead mount, a silent server or a crash costs only that check."""

import json
import os
import pkgutil
import signal
import subprocess
import sys
from contextlib import suppress
from typing import Any

import psutil

from components.errors import BadInput
from orchestrator.masking import masked

LONGEST_CAUSE = 300


class Failed(Exception):
    """Its message is one line, with no secret."""


def apart(function: str, seconds: int, *arguments: Any) -> Any:
    """Call `module:name` of this package. The arguments and the result are JSON."""
    command = [sys.executable, "-P", "-m", __name__, function, str(seconds)]
    # A worker may have been given its code through sys.path alone.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    pipe = subprocess.PIPE
    process = subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
    try:
        # Not on the command line, which other users can read.
        output, _ = process.communicate(json.dumps(arguments).encode(), timeout=seconds)
    except subprocess.TimeoutExpired:
        output = b""
    finally:
        if (status := process.poll()) is None:
            _kill_tree(process.pid)
    if status in (None, -signal.SIGALRM):
        raise Failed("no answer within --timeout")
    if not output:
        raise Failed(f"the check died of {signal.Signals(-status).name}" if status < 0 else f"exit status {status}")
    reply = json.loads(output)
    if "error" in reply:
        raise Failed(one_line(reply["error"], [argument for argument in arguments if isinstance(argument, str)]))
    return reply["result"]


def one_line(error: str, addresses: list[str]) -> str:
    """Make an error fit to print. It may quote a server."""
    text = " ".join("".join(c if c.isprintable() else " " for c in masked(error, addresses)).split())
    return text if len(text) <= LONGEST_CAUSE else f"{text[: LONGEST_CAUSE // 2]} … {text[-LONGEST_CAUSE // 2 :]}"


def _kill_tree(pid: int) -> None:
    """Does not wait, as a process that is stuck on a dead mount may never end."""
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        for process in (parent, *parent.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                process.kill()


def _answer(function: str, seconds: int) -> None:
    # Ends this process even if its caller has been killed.
    signal.alarm(seconds + 5)
    with os.fdopen(os.dup(1), "w") as replies:
        os.dup2(2, 1)
        try:
            reply = {"result": pkgutil.resolve_name(f"{__package__}.{function}")(*json.load(sys.stdin))}
        except Exception as error:  # each library has errors of its own
            reply = {"error": str(error) if isinstance(error, BadInput) else f"{type(error).__name__}: {error}"}
        json.dump(reply, replies)


if __name__ == "__main__":
    _answer(sys.argv[1], int(sys.argv[2]))
