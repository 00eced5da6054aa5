"""Which waiting step gets the next free device."""

import math
from collections.abc import Sequence

from orchestrator.graph.step import Step

# Near the end, the longest chains go first. That begins this many of their lengths before it, because costs are rough.
LEAD = 4


class Priorities:
    """Trials are due in the order in which they were asked for, and a step is ranked by the latest it could start.

    Results then come in from the beginning, and short steps are left to fill the devices at the end.
    """

    def __init__(self, devices: int) -> None:
        self.devices, self.end = devices, 0.0

    def of(self, steps: Sequence[Step]) -> dict[str, float]:
        """Return by id the ranks of steps that each come after their inputs. The lowest goes first."""
        latest, chain = {}, dict.fromkeys((step.id for step in steps), 0.0)
        for step in steps:
            self.end += _cost(step) / self.devices
            latest[step.id] = self.end
        for step in reversed(steps):
            latest[step.id] -= _cost(step)
            chain[step.id] += _cost(step)
            for source in (output.step.id for output in step.inputs.values() if output.step.id in latest):
                latest[source], chain[source] = min(latest[source], latest[step.id]), max(chain[source], chain[step.id])
        # Whatever reads a file goes before all else, so that a bad one shows early.
        return {
            step.id: min(latest[step.id], self.end - LEAD * chain[step.id]) if step.inputs else -math.inf
            for step in steps
        }


def _cost(step: Step) -> float:
    return 0 if step.actor == "task" else step.cost
