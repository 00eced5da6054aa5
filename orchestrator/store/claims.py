"""Leases by which two jobs avoid making one step twice. They save work, and no result depends on them.

claims/<key>-<n>   who makes the step, and when they last said so. Whoever finds it lapsed creates <n + 1>
"""

import json
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

from orchestrator.store.volume import Volume

RENEWALS_PER_TERM = 4


@dataclass(frozen=True)
class Claims:
    volume: Volume
    seconds: float
    """How long a claim lasts unless it is renewed."""

    def take(self, key: str) -> int | None:
        """Return the number of the claim that this job now has, or None if a living job has one."""
        for number in count():
            # Only one can create a file, so of all who find a claim lapsed, one takes over.
            with suppress(FileExistsError):
                self.volume.write(_path(key, number), self._record(), replace=False)
                return number
            record = self.volume.read(_path(key, number))
            if record is None or self._is_anothers(record):
                break
        return None

    def is_held(self, key: str) -> bool:
        for number in count():
            record = self.volume.read(_path(key, number))
            if record is None or self._is_anothers(record):
                break
        return record is not None

    def renew(self, key: str, number: int) -> None:
        self.volume.write(_path(key, number), self._record())

    def release(self, key: str, number: int) -> None:
        for earlier in range(number, -1, -1):
            self.volume.remove_one(_path(key, earlier))

    def _record(self) -> bytes:
        return json.dumps({"holder": self.volume.writer, "renewed": time.time(), "seconds": self.seconds}).encode()

    def _is_anothers(self, data: bytes) -> bool:
        """This job's own is that of a coordinator which has died. A damaged one has lapsed."""
        with suppress(ValueError, KeyError, TypeError):
            record = json.loads(data)
            return record["holder"] != self.volume.writer and abs(time.time() - record["renewed"]) < record["seconds"]
        return False


def _path(key: str, number: int) -> str:
    return f"claims/{key}-{number}"
