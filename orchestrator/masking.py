"""Keeps secrets out of all that is printed or recorded.

A secret is the login or the query of an address, or the value of an environment variable that is named like one.
This file imports the standard library alone, because it is also run as the filter in front of a log.
"""

import hashlib
import json
import os
import re
import signal
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TextIO
from urllib.parse import unquote

MASK = "***"
SECRET_NAME = re.compile(r"(TOKEN|SECRET|PASSWORD|PASSWD|KEY|KEY_ID|SIGNATURE|\bSIG|CREDENTIAL)$", re.IGNORECASE)
# A `Path` makes an address's two slashes one.
# Up to the last @, because a password may hold one, or a slash. Without a password, an @ after a slash is in the path.
LOGIN = re.compile(r"(\w:/+)(?:[^\s/:]*:(?!/)\S*|[^\s/]*)@")
QUERY = re.compile(r"""(\w:/[^\s?]*\?)([^\s'"]+)""")
SHORTEST = 4
"""To mask shorter values wherever they occur would garble the text."""
NO_WORD = 12
"""A shorter secret, such as `test`, may also be a word that a result needs."""
END_OF_LOG = b"\0end\n"

_remembered: set[str] = set()


def remember(text: str) -> None:
    """Take note of the addresses in a user's file, since an error may quote a piece of one."""
    _remembered.update(_secrets_in([text]))


def known_secrets(addresses: Iterable[str] = ()) -> set[str]:
    environment = {name: os.environ.get(name, "") for name in os.environ}
    named = {line for name, value in environment.items() if SECRET_NAME.search(name) for line in value.splitlines()}
    return named | _remembered | _secrets_in([*addresses, *environment.values(), *sys.argv])


def masked(text: str, addresses: Iterable[str] = ()) -> str:
    """For errors and logs: hide each secret wherever it occurs."""
    return _hidden(text, known_secrets([text, *addresses]), SHORTEST)


@contextmanager
def masked_errors() -> Iterator[None]:
    """For an error that goes to another node, which may not know this one's secrets. It keeps its type."""
    try:
        yield
    except Exception as error:
        _mask_error(error, set())
        raise


def public(value: Any) -> Any:
    """For settings and results, as JSON values: hide the secrets in paths and addresses, and change no word."""
    if isinstance(value, dict):
        return {name: public(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [public(item) for item in value]
    return _hidden(value, known_secrets(), NO_WORD) if isinstance(value, str) and "/" in value else value


def for_keys(text: str) -> str:
    """Return what stands for a setting in a key. The environment has no say, and different queries stay different."""
    if ":/" not in text:
        return text
    return QUERY.sub(lambda found: found[1] + hashlib.sha256(found[2].encode()).hexdigest(), LOGIN.sub(r"\1", text))


class Screened:
    """A text stream that passes all that is written through `hide`."""

    def __init__(self, stream: TextIO, hide: Callable[[str], str]) -> None:
        self.stream, self.hide = stream, hide

    def write(self, text: str) -> int:
        self.stream.write(self.hide(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


def _mask_error(error: BaseException | None, seen: set[int]) -> None:
    if error is None or id(error) in seen:
        return
    seen.add(id(error))
    error.args = tuple(part if (text := masked(str(part))) == str(part) else text for part in error.args)
    for field in ("strerror", "filename") if isinstance(error, OSError) else ():
        if isinstance(value := getattr(error, field), str):
            setattr(error, field, masked(value))
    for earlier in (error.__cause__, error.__context__):
        _mask_error(earlier, seen)


def _hidden(text: str, secrets: Collection[str], shortest: int) -> str:
    for secret in sorted((own for own in secrets if len(own) >= shortest and own in text), key=len, reverse=True):
        text = re.sub(re.escape(secret) if len(secret) >= NO_WORD else rf"(?<!\w){re.escape(secret)}(?!\w)", MASK, text)
    return QUERY.sub(rf"\1{MASK}", LOGIN.sub(r"\1", text))


def _secrets_in(texts: Iterable[str]) -> set[str]:
    found = []
    for text in (text for text in texts if ":/" in text):
        for match in LOGIN.finditer(text):
            user, _, password = match[0][len(match[1]) : -1].partition(":")
            # A parser cuts a password that was not escaped at these characters, and its error quotes the piece.
            found += [password or user, *re.split("[/?#@:]", password or user)]
        for match in QUERY.finditer(text):
            pairs = (pair.partition("=") for pair in match[2].split("&"))
            found += [value for name, _, value in pairs if SECRET_NAME.search(name)]
    return {*found, *map(unquote, found)}


def _filter_log() -> None:
    """Copy the input to the output. Its first line lists the secrets."""
    # A job is stopped by a signal to all its processes, and the others still have things to say.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    secrets = set(json.loads(sys.stdin.buffer.readline()))
    for line in sys.stdin.buffer:
        text = line.removesuffix(END_OF_LOG).decode(errors="replace")
        with suppress(OSError):  # on a full disk, the writers must not be held up
            os.write(1, _hidden(text, secrets | _secrets_in([text]), SHORTEST).encode())
        if line.endswith(END_OF_LOG):
            return


if __name__ == "__main__":
    _filter_log()
