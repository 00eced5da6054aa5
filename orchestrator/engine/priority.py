"""Which waiting step gets the next free device."""

import math
from collections.abc import Sequence

from orchestrator.graph.step import Step

# Costs are rough, and short steps are few. Counting each as this much longer keeps enough of them back.
LEAD = 3


class Priorities:
    """Trials are due in the order in which they were asked for, and a step is ranked by the latest it could start.

    Results then come in from the beginning, while long steps start early enough for short ones to fill the end.
    """

    def __init__(self, devices: int) -> None:
        self.devices, self.due = devices, 0.0

    def of(self, steps: Sequence[Step]) -> dict[str, float]:
        """Return by id the ranks of steps that each come after their inputs. The lowest goes first."""
        latest: dict[str, float] = {}
        for step in steps:
            self.due += _cost(step) / self.devices
            latest[step.id] = self.due
        for step in reversed(steps):
            # Whatever reads a file goes before all else, so that a bad one shows early.
            latest[step.id] = latest[step.id] - LEAD * _cost(step) if step.inputs else -math.inf
            for source, _ in step.inputs.values():
                if source.id in latest:
                    latest[source.id] = min(latest[source.id], latest[step.id])
        return latest


def _cost(step: Step) -> float:
    return 0 if step.actor == "task" else step.cost
