"""Writes that wait their turn on a thread. One that fails goes to the back, so each must be safe to repeat."""

import math
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable

from orchestrator.tracking.client import cause_of, outage_in

SHORTEST_PAUSE = 0.25
LONGEST_PAUSE = 15.0
QUIET_SECONDS = 600.0
"""An outage is mentioned no more often than this."""
FAILURES_IN_A_ROW = 3
POLL_SECONDS = 0.01


class Backlog:
    def __init__(self, say: Callable[[str], None]) -> None:
        self.say, self.said_at = say, -math.inf
        self.writes: deque[Callable[[], object]] = deque()
        """The first is under way."""
        self.changed = threading.Condition()
        self.is_working = self.is_awaited = self.has_answered = False
        self.closes_at = math.inf
        self.tries = self.last_success = 0
        self.error: Exception | None = None
        """Of the last try."""
        self.failing_since = self.heard_at = math.inf
        """Infinite while the last try has worked, and while none is under way."""

    def add(self, write: Callable[[], object]) -> None:
        with self.changed:
            self.writes.append(write)
            if not self.is_working:
                self.is_working = True
                # A daemon, so that a request that hangs does not keep the program from ending.
                threading.Thread(target=self._write_all, name="mlflow", daemon=True).start()

    def beat(self) -> None:
        """Called by a long write, to show that it is getting answers."""
        self.heard_at, self.has_answered = time.monotonic(), True

    def clear(self) -> None:
        with self.changed:
            self.writes.clear()

    def close_in(self, seconds: float | None) -> None:
        """Start no write after that time."""
        self.closes_at = math.inf if seconds is None else time.monotonic() + seconds

    def first_try(self, seconds: float | None) -> Exception | None:
        with self.changed:
            self.changed.wait_for(lambda: self.tries, seconds)
            return self.error

    def mention_outage(self) -> None:
        cause = _why(self.error)
        if time.monotonic() - self.said_at > QUIET_SECONDS:
            self.said_at = time.monotonic()
            self.say(f"Notice: the run goes on, and its records wait for MLflow, as {cause}")

    def wait(self, silence: float | None, outage: float) -> str | None:
        """Return once all is written. Or give up on the rest and return why: after seconds of silence or of errors."""
        with self.changed:
            before, cause, self.is_awaited = self.tries, None, True
            self.changed.notify_all()
            while self.writes and not cause:
                now = time.monotonic()
                if silence is not None and now - self.heard_at > silence:
                    cause = _why(None)
                elif self._keeps_failing(before) and now - self.failing_since >= outage:
                    cause = _why(self.error)
                elif not self.is_working:
                    cause = "the run was interrupted."
                else:
                    self.changed.wait(POLL_SECONDS)
            self.writes.clear()
            self.is_awaited = False
            return cause

    def _keeps_failing(self, since: int) -> bool:
        """One write that can never work must not take the others down with it."""
        return self.tries - max(since, self.last_success) >= min(len(self.writes), FAILURES_IN_A_ROW)

    def _write_all(self) -> None:
        pause = SHORTEST_PAUSE
        while write := self._next():
            error = None
            try:
                write()
            except Exception as raised:  # each of MLflow's back ends has errors of its own
                error = raised
            with self.changed:
                self._note(write, error)
                if error:
                    # `wait` cuts the pause short.
                    self.changed.wait(min(pause, 0.5) if self.is_awaited else pause)
            pause = min(2 * pause, LONGEST_PAUSE) if error else SHORTEST_PAUSE

    def _next(self) -> Callable[[], object] | None:
        with self.changed:
            self.is_working = bool(self.writes) and time.monotonic() < self.closes_at
            if not self.is_working:
                return None
            self.heard_at = time.monotonic()
            return self.writes[0]

    def _note(self, write: Callable[[], object], error: Exception | None) -> None:
        if self.writes and self.writes[0] is write:  # unless it was given up on
            self.writes.popleft()
            self.writes.extend([write] if error else [])
        if error and not self.error:
            traceback.print_exception(error, file=sys.stderr)  # which is the log
            self.failing_since = time.monotonic()
        self.tries, self.error, self.heard_at = self.tries + 1, error, math.inf
        if not error:
            self.failing_since, self.last_success = math.inf, self.tries
        elif time.monotonic() - self.failing_since > LONGEST_PAUSE and not self.is_awaited:
            self.mention_outage()
        self.changed.notify_all()


def _why(error: Exception | None) -> str:
    if error is None:
        return "it does not answer."
    return f"it cannot be reached: {cause}" if (cause := outage_in(error)) else f"it replies: {cause_of(error)}"
