"""Progress: a live display in a terminal, and plain lines anywhere else."""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from orchestrator.engine.capacity import Capacity
from orchestrator.graph.outcome import Failure, Outcome
from orchestrator.graph.step import Step
from orchestrator.report.terminal import counted, duration
from orchestrator.search.study import Study

QUIET_SECONDS = 20
# Below this share of the work, start-up would swamp the estimate.
ESTIMATE_FROM = 0.02


class _Warnings(logging.Handler):
    """Shows what the store finds damaged. The standard error is the log by now."""

    def __init__(self, say: Callable[[str], None]) -> None:
        super().__init__(logging.WARNING)
        self.say = say

    def emit(self, record: logging.LogRecord) -> None:
        self.say(record.getMessage())


class Progress:
    def __init__(self, console: Console, study: Study) -> None:
        self.console, self.metric, self.trials = console, study.metric, study.most_trials
        # The steps of later rounds are not known yet.
        self.is_open_ended = study.is_adaptive or bool(study.search and study.search.prune)
        self.is_timed = bool(study.search and study.search.minutes and not study.search.trials)
        self.live = Live(
            console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
        )
        self.pending: dict[str, Step] = {}
        self.running: Mapping[str, float] = {}
        self.cost_done = 0.0
        self.on_gpu: Callable[[Step], bool] = lambda step: False
        self.trials_done = 0
        self.best: float | None = None
        self.failures: set[Failure] = set()
        self.began = self.spoke = self.working_since = time.monotonic()
        self.warnings = _Warnings(self.say)

    def __enter__(self) -> Self:
        logging.getLogger("anyshot3d").addHandler(self.warnings)
        if self.console.is_terminal:
            self.live.start()
        return self

    def __exit__(self, *error: object) -> None:
        logging.getLogger("anyshot3d").removeHandler(self.warnings)
        self.live.stop()

    def expect(self, steps: Iterable[Step]) -> None:
        self.pending |= {step.id: step for step in steps}
        self._refresh()

    def started(self, capacity: Capacity) -> None:
        noun = "GPU" if capacity.on_gpu else "CPU worker"
        devices = counted(capacity.devices, noun) if capacity.devices else f"the {noun}s that it adds"
        self.say(f"Ray is up. Steps run on {devices}.")
        self.on_gpu = lambda step: capacity.shape_of(step).gpus > 0

    def start_over(self) -> None:
        self.pending, self.trials_done, self.best = {}, 0, None

    def trial_ended(self, scores: dict[str, Any] | None) -> None:
        self.trials_done += 1
        if scores and scores[self.metric] is not None:
            self.best = max(scores[self.metric], self.best or 0.0)
        if not self.console.is_terminal and time.monotonic() - self.spoke > QUIET_SECONDS:
            self.say(self._status())

    def update(self, ended: Iterable[tuple[Step, Outcome]], running: Mapping[str, float]) -> None:
        self.running = running
        for step, outcome in ended:
            self.pending.pop(step.id, None)
            if outcome.computed and outcome.manifest:
                self.cost_done += step.cost
                if self.on_gpu(step) and outcome.manifest.device == "cpu":
                    self.on_gpu = lambda step: False
                    self.say("The cluster declares a GPU, but torch cannot use it, so steps run on the CPU.")
                if not self.console.is_terminal and outcome.manifest.seconds >= 1:
                    self.say(f"{step.title} took {duration(outcome.manifest.seconds)}. {self._status()}")
            elif outcome.failure and outcome.failure not in self.failures:
                self.failures.add(outcome.failure)
                self.say(outcome.failure.message)
                print(outcome.failure.details, file=sys.stderr)  # which is the log
        if not self._work_done():
            self.working_since = time.monotonic()
        self._refresh()

    def _refresh(self) -> None:
        running = [(step.title, done) for key, done in self.running.items() if (step := self.pending.get(key))]
        if self.console.is_terminal:
            bars = Table.grid(padding=(0, 2))
            for title, done in [("all steps", self._share()), *running]:
                bars.add_row(title.ljust(28), ProgressBar(total=1, completed=done, width=30), f"{done:.0%}")
            self.live.update(
                Group(bars, f"{duration(time.monotonic() - self.began)} so far. {self._status()}"), refresh=True
            )
        elif time.monotonic() - self.spoke > QUIET_SECONDS:
            doing = ", ".join(f"{title} {done:.0%}" for title, done in running) or "waiting for the cluster"
            self.say(f"{doing}. {self._status()}")

    def _work_done(self) -> float:
        return self.cost_done + sum(
            self.pending[key].cost * done for key, done in self.running.items() if key in self.pending
        )

    def _share(self) -> float:
        return self._work_done() / (self.cost_done + sum(step.cost for step in self.pending.values()) or 1)

    def _status(self) -> str:
        parts = [
            counted(self.trials_done, "trial")
            if self.is_timed
            else f"{self.trials_done} of {counted(self.trials, 'trial')}"
        ]
        if self.best is not None:
            parts.append(f"best {self.metric} {self.best:.1f}")
        if ESTIMATE_FROM <= (share := self._share()) < 1:
            parts.append(f"about {duration((time.monotonic() - self.working_since) * (1 - share) / share)} left")
            parts[-1] += " of this round" if self.is_open_ended else ""
        return ", ".join(parts) + "."

    def say(self, line: str) -> None:
        self.spoke = time.monotonic()
        minutes, seconds = divmod(round(self.spoke - self.began), 60)
        self.console.print(f"[{minutes:02}:{seconds:02}] {line}")
