"""Times work at two sizes. In this process that is in CPU seconds on one thread, which other load hardly changes."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import torch

from benchmarks.runs import OUTSIDE_SETTINGS, ROOT
from benchmarks.timing import Row, Work, added_mib

FACTOR = 10


def cpu_seconds(work: Work) -> float:
    torch.set_num_threads(1)
    start = time.process_time()
    work()
    return time.process_time() - start


def grown(name: str, work_on: Callable[[int], Work], size: int) -> Row:
    """`work_on` prepares an input of a size, which is not timed."""
    small = work_on(size // FACTOR)
    # The first call also imports, and loads kernels. Both timed calls start from memory that was given back.
    first, times = cpu_seconds(small), []
    for work in (small, work_on(size)):
        mib = added_mib(lambda: times.append(cpu_seconds(work)))  # noqa: B023
    return Row(name, times[1], FACTOR * times[0], ours_mib=mib, first_call=max(first - times[0], 0))


class Call(NamedTuple):
    seconds: float
    cpu: float
    """Seconds, without those of the processes that it killed, such as Ray's workers."""

    def against(self, name: str, peer: float, what: str) -> Row:
        return Row(name, self.seconds, peer, note=f"{self.cpu:.2f} CPU s. The peer is {what}.")


def call(*arguments: object) -> Call:
    """Run a whole command."""
    env = {name: value for name, value in os.environ.items() if name not in OUTSIDE_SETTINGS}
    command = [sys.executable, "-m", "orchestrator", *map(str, arguments)]
    start, before = time.perf_counter(), os.times()
    subprocess.run(command, cwd=ROOT, env=env, stdout=subprocess.DEVNULL, check=True)
    return Call(time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4]))


def grown_command(name: str, small: Call, large: Call) -> Row:
    return large.against(name, FACTOR * small.seconds, "ten times the small input's time")
