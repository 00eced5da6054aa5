"""Hands a run's records to MLflow without ever making the search wait.

Nothing is spooled to disk: every record follows from the store, so the same command makes those that are missing.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from components.errors import BadInput
from orchestrator.collector import uncollected
from orchestrator.graph.ledger import Ledger
from orchestrator.graph.manifest import Manifest
from orchestrator.places import Places
from orchestrator.report.results import describe_trial
from orchestrator.search.study import Study
from orchestrator.search.trial import Attempt
from orchestrator.tracking.backlog import Backlog
from orchestrator.tracking.client import explained, is_refused_login, prepare
from orchestrator.tracking.tracker import Tracker

START_SECONDS = 10.0
"""How long the start waits to hear whether MLflow accepts the run."""
SILENCE_SECONDS = 30.0
"""How long the end waits for a request that hangs."""
OUTAGE_SECONDS = 8.0
"""How long the end waits for a server that is down."""
HURRIED_SECONDS = 1.5
"""How long trials are still written after a signal. `ray job stop` kills after 3, which must find none half written."""
SETTLE_SECONDS = 600.0


class Recorder:
    def __init__(self, places: Places, study: Study, identity: str, ledger: Ledger, say: Callable[[str], None]) -> None:
        self.places, self.study, self.identity, self.ledger = places, study, identity, ledger
        self.backlog = Backlog(say)
        self.tracker: Tracker | None = None
        self.attempts: dict[Attempt, None] = {}
        """Those that were handed over, in order."""
        self.settled_at = time.monotonic()
        self.is_flushed = self.is_hurried = False
        self.lack: str | None = None
        """Why MLflow does not have everything, if the run has ended so."""

    @property
    def parent(self) -> str | None:
        return self.tracker.parent if self.tracker else None

    @uncollected()
    def start(self) -> None:
        """Raise `BadInput` if MLflow refuses the run. If it is down, go on."""
        prepare()  # here, because two threads that import the same libraries can deadlock
        self.backlog.add(self._opened)
        try:
            error = self.backlog.first_try(None if self.places.tracks_locally else START_SECONDS)
        except KeyboardInterrupt:
            self.is_hurried = True
            self.abandon("interrupted")
            raise
        if error and (isinstance(error, BadInput) or is_refused_login(error)):
            self.backlog.clear()
            with explained("be written to"):
                raise error
        if error or not self.backlog.has_answered:
            self.backlog.mention_outage()
        self._later(Tracker.attach_settings)

    def joined(self) -> None:
        """Call once a cluster is joined. Its id for this job stands in where `ray job submit` has given none."""
        import ray

        self._later(partial(Tracker.joined, job=ray.get_runtime_context().get_job_id()))

    def start_over(self, ledger: Ledger) -> None:
        """The course begins again, and will hand over every trial anew."""
        self.attempts, self.ledger = {}, ledger

    def training(self, manifest: Manifest) -> None:
        if "curves" in manifest.summary:
            self._later(partial(Tracker.training_run, manifest=manifest))

    def trial(self, attempt: Attempt) -> None:
        """Its `run_id` is set once MLflow has it. Until then the backlog holds no more than a reference."""
        self.attempts[attempt] = None
        self.backlog.add(partial(self._write, attempt))
        if time.monotonic() - self.settled_at > SETTLE_SECONDS:
            self.settled_at = time.monotonic()
            self._later(self._settle)

    @contextmanager
    def marking_interruptions(self) -> Iterator[None]:
        """Enter it last, so that `KILLED` is on its way before any clean-up begins."""
        try:
            yield
        except KeyboardInterrupt:
            self.is_hurried = True
            self.backlog.close_in(HURRIED_SECONDS)
            threading.Thread(target=self._mark_killed, daemon=True).start()
            raise

    def flush(self) -> None:
        """Wait for the backlog, as long as it shrinks. Afterwards every id is final."""
        if not self.is_flushed and self._wait() and not self.is_hurried:
            self._later(self._settle)
            self._wait()
        self.is_flushed = True

    def finish(self, results: dict[str, Any]) -> None:
        if self.tracker:
            self.backlog.close_in(None)
            self._later(partial(Tracker.finish, results=results))
            self._wait()

    def abandon(self, state: str) -> None:
        """End the parent of a run that has no results."""
        self.backlog.close_in(None)
        self._later(partial(Tracker.mark, state=state))
        self._wait()

    def say_what_lacks(self) -> None:
        if self.lack:
            self.backlog.say(f"MLflow lacks records of this run, as {self.lack}")
            self.backlog.say("The same command delivers them, and computes no finished step again.")

    def _wait(self) -> bool:
        silence, outage = (3 * HURRIED_SECONDS, 0.0) if self.is_hurried else (SILENCE_SECONDS, OUTAGE_SECONDS)
        cause = self.backlog.wait(None if self.places.tracks_locally else silence, outage)
        self.lack = self.lack or cause
        return cause is None

    def _later(self, write: Callable[[Tracker], object]) -> None:
        self.backlog.add(lambda: write(self._opened()))

    def _opened(self) -> Tracker:
        if self.tracker is None:
            self.tracker = Tracker(self.places, self.study, self.identity, self.backlog.beat)
        return self.tracker

    def _write(self, attempt: Attempt) -> None:
        tracker, ledger = self._opened(), self.ledger
        if attempt in self.attempts:  # unless the course has begun again
            row = describe_trial(attempt, ledger, self.study.metric)
            attempt.run_id = tracker.trial(attempt.trial, row, ledger.behind(attempt.steps))

    def _settle(self, tracker: Tracker) -> None:
        if tracker.settle():
            for attempt in list(self.attempts):
                attempt.run_id = None
                self.backlog.add(partial(self._write, attempt))
            self._later(Tracker.attach_settings)

    def _mark_killed(self) -> None:
        if self.tracker:
            with suppress(Exception):  # `finish` tries again
                self.tracker.mark("interrupted")
