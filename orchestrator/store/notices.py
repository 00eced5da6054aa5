"""How `gc` and jobs keep out of each other's way, with no lock.

A job writes its reference to a file and then reads the notices. `gc` writes its notice and then reads the references.
So at least one sees the other: either `gc` spares the file, or the job waits until `gc` has gone, and finds it missing.

In a bucket, a job goes by a look at the notices that is up to `LOOK_SECONDS` old, and `gc` waits for longer than that
between its notice and its reading. If the look missed the notice, the reading thus finds the reference.
"""

import json
import math
import re
import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from orchestrator.store.lease import Lease, has_lapsed
from orchestrator.store.volume import Volume

# Notices lie in the root, because a bucket lists a folder that is not empty in one request.
NOTICE = re.compile(r"gc-[0-9a-f]{32}\.json")
POLL_SECONDS = 0.5
LOOK_SECONDS = 5.0


@contextmanager
def give_notice(volume: Volume, digests: Collection[str]) -> Iterator[Lease]:
    """Say that these may be deleted."""
    path, listed = f"gc-{uuid.uuid4().hex}.json", list(digests)

    def renew() -> None:
        volume.write_record(path, json.dumps({"time": time.time(), "digests": listed}).encode())

    try:
        with Lease(renew) as lease:
            if listed and not volume.is_local:
                time.sleep(1.5 * LOOK_SECONDS)
            yield lease
    finally:
        volume.remove([path])


# By store, when the last look that found no notice began.
_clear_at: dict[str, float] = {}


def wait_for_gc(volume: Volume, digests: Collection[str]) -> None:
    """Return once no living `gc` has given notice of any of these."""
    began = time.monotonic()
    if not volume.is_local and began - _clear_at.get(str(volume), -math.inf) < LOOK_SECONDS:
        return
    if not (notices := _notices(volume)):
        _clear_at[str(volume)] = began
    while any(not _listed(volume, path).isdisjoint(digests) for path in notices):
        time.sleep(POLL_SECONDS)
        notices = _notices(volume)


def remove_lapsed_notices(volume: Volume) -> None:
    volume.remove([path for path in _notices(volume) if not _listed(volume, path)])


def _notices(volume: Volume) -> list[str]:
    return [name for name in volume.names() if NOTICE.fullmatch(name)]


# By notice, when it was last seen to be renewed, and its digests, which never change and can be many.
_known: dict[str, tuple[float, frozenset[str]]] = {}


def _listed(volume: Volume, path: str) -> frozenset[str]:
    """Return a notice's digests, or none if it has lapsed or gone, or is damaged."""
    renewed, digests = _known.get(path, (0.0, frozenset()))
    # One that has lapsed stays so, for its writer stops when it finds that out.
    if (digests or path not in _known) and has_lapsed(renewed):
        if (data := volume.read_record(path)) is None:
            return frozenset()
        notice = json.loads(data)
        digests = frozenset(() if has_lapsed(notice["time"]) else notice["digests"])
        _known[path] = notice["time"], digests
    return digests
