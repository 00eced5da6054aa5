"""The checksum that every stored record carries, and how damage is made known."""

import hashlib
import logging
from functools import lru_cache

_START, _MIDDLE, _END = b'{"sha256": "', b'", "record": ', b"}"
_HEADER = len(_START) + 64 + len(_MIDDLE)


class Damaged(OSError):
    pass


def seal(data: bytes) -> bytes:
    """Return the data behind its checksum. JSON stays JSON."""
    return b"".join([_START, hashlib.sha256(data).hexdigest().encode(), _MIDDLE, data, _END])


def unseal(sealed: bytes, where: str) -> bytes:
    data = sealed[_HEADER : -len(_END)]
    if seal(data) != sealed:
        raise Damaged(f"{where} is damaged")
    return data


def sound(sealed: bytes | None, where: str) -> bytes | None:
    """Return a record's data. One that is damaged is reported, and counts as absent."""
    try:
        return None if sealed is None else unseal(sealed, where)
    except Damaged as error:
        warn_once(f"{error}, and is not used.")
        return None


@lru_cache(maxsize=1024)
def warn_once(message: str) -> None:
    logging.getLogger("anyshot3d").warning(message)
