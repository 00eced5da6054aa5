"""Keeps the terminal for this program's own words."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from rich.console import Console

from components.errors import BadInput
from orchestrator import masking

PLAIN_WIDTH = 160


def open_console() -> Console:
    """Return a console that stays on the standard output while `chatter_to` is at work. Users' text is never markup."""
    file: Any = masking.Screened(
        os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors="replace"), masking.public
    )
    width = None if file.isatty() else PLAIN_WIDTH
    return Console(file=file, width=width, markup=False, highlight=False, emoji=False, soft_wrap=not file.isatty())


@contextmanager
def chatter_to(log: Path) -> Iterator[None]:
    """Send all that libraries and their processes print to a file, without its secrets."""
    try:
        log.parent.mkdir(parents=True, exist_ok=True)
        file = log.open("ab")
    except OSError as error:
        raise BadInput(f"--workdir: {log} cannot be written: {error.strerror}") from error
    with file, _filter_into(file) as pipe:
        saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
        try:
            _redirect(dict.fromkeys(saved, pipe))
            yield
        finally:
            _redirect(saved)
            for copy in saved.values():
                os.close(copy)


@contextmanager
def _filter_into(file: IO[bytes]) -> Iterator[int]:
    """Yield a pipe's descriptor. The filter is a process that Ctrl-C does not reach, so a crash's last words arrive."""
    command = [sys.executable, "-I", "-S", masking.__file__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=file, stderr=file, start_new_session=True) as process:
        assert process.stdin
        pipe = process.stdin.fileno()
        process.stdin.write(f"{json.dumps(list(masking.known_secrets()))}\n".encode())
        process.stdin.flush()
        try:
            yield pipe
        finally:
            # Closing would not do, as a process that was started meanwhile may still hold the pipe.
            with suppress(BrokenPipeError):
                os.write(pipe, masking.END_OF_LOG)


def _redirect(targets: dict[int, int]) -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    for descriptor, target in targets.items():
        os.dup2(target, descriptor)


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.0f} s"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes} min {seconds:02} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60:02} min"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def spelled(value: object) -> str:
    """Return a setting's value in full, as an experiment's file could have it."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def short(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else spelled(value)
