"""How benchmarks measure, and what they report."""

import ctypes
import gc
import re
import statistics
import time
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

from components.sparse import memory

Work = Callable[[], Any]
FEWEST_ROUNDS, MOST_ROUNDS = 3, 50
SECONDS = 4.0
"""Rounds go on for this long, between those two numbers."""

close = partial(torch.testing.assert_close, rtol=1e-3, atol=1e-3)


@dataclass(frozen=True)
class Row:
    """The seconds that we and a peer take for the same work."""

    name: str
    ours: float
    peer: float
    _: KW_ONLY
    ours_mib: float | None = None
    """The most memory that the work adds to the process, or to the GPU if it runs on one."""
    peer_mib: float | None = None
    first_call: float | None = None
    """What our first call took beyond the others: compiling the kernels, or loading them from disk."""
    note: str | None = None

    @property
    def ratio(self) -> float:
        """Above 1 is ahead."""
        return self.peer / self.ours


def alike(found: Any, expected: Any, tolerance: float = 0.05) -> None:
    """For tensors, or lists of them, in which rounding may flip a ReLU or a near tie between neighbours."""
    for one, other in zip(found, expected, strict=True) if isinstance(found, list) else [(found, expected)]:
        error = float((one.float() - other.float()).norm() / other.float().norm())
        assert error < tolerance, f"the results are not close: they differ by {error:.0%}"


def race(
    name: str, ours: Work, peer: Work, agree: Callable[[Any, Any], None] = close, threads: int = 1, gpu: bool = False
) -> Row:
    """Check that our result and the peer's `agree`, then time them in turns, so that the machine's load reaches both.

    We get `threads` threads, and the peer one.
    """
    sides = [partial(timed, ours, threads, gpu), partial(timed, peer, 1, gpu)]
    (first, found), (_, expected) = (side() for side in sides)
    agree(found, expected)
    del found, expected
    rounds: list[list[float]] = []
    while len(rounds) < FEWEST_ROUNDS or (len(rounds) < MOST_ROUNDS and sum(map(sum, rounds)) < SECONDS):
        rounds.append([side()[0] for side in sides])
    our_time, their_time = map(statistics.median, zip(*rounds, strict=True))
    our_mib, their_mib = (_added_gpu_mib(side) if gpu else added_mib(side) for side in sides)
    return Row(name, our_time, their_time, ours_mib=our_mib, peer_mib=their_mib, first_call=max(first - our_time, 0))


def timed(work: Work, threads: int, gpu: bool) -> tuple[float, Any]:
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        start = time.perf_counter()
        result = work()
        if gpu:
            torch.cuda.synchronize()
        return time.perf_counter() - start, result
    finally:
        torch.set_num_threads(before)


def added_mib(work: Work) -> float:
    # Memory that was freed and kept would serve the work unseen.
    gc.collect()
    memory.release()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _peak_mib()
    work()
    return _peak_mib() - before


def _peak_mib() -> float:
    (kib,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kib) / 1024


def _added_gpu_mib(work: Work) -> float:
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    work()
    return (torch.cuda.max_memory_allocated() - before) / 2**20
