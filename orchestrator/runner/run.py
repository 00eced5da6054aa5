"""The course of a run."""

import time
from collections.abc import Collection
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any

from rich.console import Console

from orchestrator.engine.cluster import cluster_address, ray_session
from orchestrator.engine.signals import uninterrupted
from orchestrator.experiment.load import located
from orchestrator.graph.ledger import Ledger
from orchestrator.graph.plan import plan, refuse_costly_redo
from orchestrator.graph.step import Step
from orchestrator.masking import public
from orchestrator.places import Places
from orchestrator.report.page.write import write_report
from orchestrator.report.progress import Progress
from orchestrator.report.results import describe_run, store_results, write_results
from orchestrator.report.terminal import chatter_to
from orchestrator.runner import preflight
from orchestrator.search.course import Course
from orchestrator.search.study import Study
from orchestrator.search.trial import Ask
from orchestrator.store.store import Store
from orchestrator.store.volume import Damaged
from orchestrator.tracking.recorder import Recorder

if TYPE_CHECKING:
    from orchestrator.engine.engine import Engine

POLL_SECONDS = 0.1
MOST_PASSES = 4


class Outdated(Exception):
    """A result that the run had taken in has gone or changed, so it must go through the store again."""


class Run:
    def __init__(
        self, study: Study, places: Places, store: Store, keep: Collection[str], redo: Collection[str]
    ) -> None:
        self.study, self.places, self.store, self.keep, self.redo = study, places, store, keep, redo
        self.began = time.monotonic()
        self.folder = places.run_folder(study.experiment.name)
        self.identity = study.identity(keep)
        self.ledger = Ledger()
        self.engine: Engine | None = None
        self.ray, self.has_ray = ExitStack(), False
        self.polled_at = 0.0

    def check(self) -> None:
        """Refuse what can be refused before anything is started or written."""
        study = self.study
        if study.missing:
            raise study.missing[0]
        preflight.check_step_names(study, self.keep, self.redo)
        # Every kind of step, with each choice of an adaptive search, and not only what will be asked for.
        foreseen, entries = Ledger(), plan(study.steps, self.store, self.keep)
        foreseen.add(entries)
        refuse_costly_redo(entries, self.store, self.keep, self.redo)
        with located(study.tree):
            # Counting this machine's devices imports Ray, which a replay has no need of.
            if not foreseen.have_ended(study.targets) or study.tree.has("resources"):
                preflight.check_resources(study)
            preflight.check_metric(study, foreseen)
            preflight.check_checkpoints(foreseen.pending())
            preflight.check_text_encoders(foreseen.pending())

    def carry_out(self, console: Console) -> dict[str, Any]:
        """Return what was written to `results.json`. Call it inside the store's `used_by`."""
        with chatter_to(self.folder / "run.log"), located(self.study.tree):
            self.course = Course(self.study, self.ledger, self.store, self._look_up, keeps_history=True)
            self.recorder = Recorder(self.places, self.study, self.identity, self.ledger, console.print)
            self.recorder.start()
            state = "failed"
            try:
                with Progress(console, self.study) as self.progress, self.ray:
                    self._follow_to_the_end()
                with self.recorder.marking_interruptions():
                    self.recorder.flush()
                if not any(outcome.failure for outcome in self.ledger.outcomes.values()):
                    state = "finished"
            except KeyboardInterrupt:
                state = "interrupted"
                raise
            finally:
                with uninterrupted():
                    self.store.remove_partial_files()
                    results = self._record_run(state)
                    if state == "interrupted":
                        self.recorder.say_what_lacks()
        return results

    def _follow_to_the_end(self) -> None:
        for _ in range(MOST_PASSES):
            with suppress(Outdated), ExitStack() as self.devices, self.recorder.marking_interruptions():
                self._follow_course()
                return self._check_what_is_shown()
            self.engine, self.ledger = None, Ledger()
            self.course = Course(self.study, self.ledger, self.store, self._look_up, keeps_history=True)
            self.progress.start_over()
            self.recorder.start_over(self.ledger)
        raise Damaged(f"results in {self.store} are damaged again and again. See `store verify`")

    def _check_what_is_shown(self) -> None:
        """No step reads these, so damage to them would otherwise come to light only in the report."""
        briefs = filter(None, map(self.ledger.manifest, self.course.shown()))
        stored = {brief.key.digest: (brief, self.store.manifest(brief.key)) for brief in briefs}
        damaged = [
            brief for brief, whole in stored.values() if not (whole and all(map(self.store.is_sound, whole.blobs)))
        ]
        for brief in damaged:
            self.progress.say(f"The stored result of {brief.key.name} is damaged, and is made again.")
            self.store.discard(brief)
        if damaged:
            raise Outdated

    def _follow_course(self) -> None:
        self._look_up(self.study.opening)
        first = self.course.advance()
        if self.ledger.pending():
            self._start_engine()
            self._submit([*self.study.opening, *(step for ask in first for step in ask.steps)])
        if self.engine and not self.course.is_over:
            from orchestrator.search.tuner import run_course

            run_course(self.engine.coordinator, self.course, self.study.metric, first, self._tick)
        while self.ledger.pending():  # what the opening began, and a failure has left no use for
            time.sleep(POLL_SECONDS)
            self._poll()
        self._record_trials()

    def _look_up(self, targets: list[Step]) -> None:
        entries = plan(targets, self.store, self.keep)
        refuse_costly_redo(entries, self.store, self.keep, self.redo)
        self.ledger.add(entries)

    def _start_engine(self) -> None:
        """Ray starts only when there is something to compute."""
        self.progress.expect(self.ledger.pending())
        if not self.has_ray:
            self.ray.enter_context(ray_session())
            self.has_ray = True
        from orchestrator.engine.engine import Engine

        self.engine = Engine(self.store, self.keep, self.study.experiment.resources, self.study.threads)
        self.devices.callback(self.engine.close)
        self.progress.started(self.engine.capacity)
        if cluster_address():
            self.recorder.joined()

    def _submit(self, targets: list[Step]) -> None:
        """Steps go ahead of their Tune trials, so that no device idles behind one that many of them share."""
        assert self.engine
        self.progress.expect(self.ledger.pending())
        self.engine.submit(targets)

    def _tick(self) -> list[Ask]:
        if time.monotonic() - self.polled_at < POLL_SECONDS:
            return []
        self._poll()
        if asks := self.course.advance():
            self._submit([step for ask in asks for step in ask.steps])
        self._record_trials()
        return asks

    def _poll(self) -> None:
        assert self.engine
        news = self.engine.news(self.ledger.pending)
        self.polled_at = time.monotonic()
        for notice in news.notices:
            self.progress.say(notice)
        if news.is_outdated or self.ledger.contradicts(news.ended):
            self.progress.say("It has other numbers now, so all that was made of it is made again too.")
            raise Outdated
        ended = self.ledger.end(news.ended)
        for _, outcome in ended:
            if outcome.failure and outcome.failure.fatal:
                raise outcome.failure.fatal(outcome.failure.message)
            if outcome.manifest:
                self.recorder.training(outcome.manifest)
        if any(step.name == "scenes" for step, _ in ended):
            preflight.check_metric(self.study, self.ledger)
        self.progress.update(ended, news.running)

    def _record_trials(self) -> None:
        for attempt in self.course.recorded():
            if attempt not in self.recorder.attempts and attempt.has_ended(self.ledger):
                self.recorder.trial(attempt)
                self.progress.trial_ended(None if self.study.is_comparison else attempt.tune(self.ledger))

    def _record_run(self, state: str) -> dict[str, Any]:
        self.recorder.flush()
        try:
            results = describe_run(self.study, self.course, self.store, state, time.monotonic() - self.began)
        except Exception:  # it reads the store, which may be what has ended the run
            self.recorder.abandon("interrupted" if state == "interrupted" else "failed")
            raise
        results |= {"identity": self.identity, "store": public(str(self.store)), "mlflow_run_id": self.recorder.parent}
        try:
            write_results(self.folder, results, self.study.resolved)
            store_results(self.store, results, self.study.resolved)
            write_report(results, self.store, self.folder)
        finally:
            self.recorder.finish(results)
        return results
