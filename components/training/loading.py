"""Makes groups ahead of their turn, so that a GPU does not wait for its crops."""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor

AHEAD_PER_LOADER = 2


class Ahead[T]:
    """A function of a group, whose result `load` can make beforehand."""

    def __init__(self, make: Callable[[int], T]) -> None:
        self.make = make
        self.ready: dict[int, T] = {}

    def load(self, group: int) -> None:
        self.ready[group] = self.make(group)

    def __call__(self, group: int) -> T:
        return self.ready.pop(group) if group in self.ready else self.make(group)


def loaded(groups: Sequence[int], load: Callable[[int], None], loaders: int) -> Generator[int, None, None]:
    """Yield each group in order, once one of `loaders` threads has called `load` on it. With none, nothing is."""
    if not loaders:
        yield from groups
        return
    ahead, pool = AHEAD_PER_LOADER * loaders, ThreadPoolExecutor(loaders, thread_name_prefix="loader")
    try:
        begun = deque(pool.submit(load, group) for group in groups[:ahead])
        for later, group in enumerate(groups, start=ahead):
            begun.extend(pool.submit(load, following) for following in groups[later : later + 1])
            begun.popleft().result()
            yield group
    finally:
        pool.shutdown(cancel_futures=True)
