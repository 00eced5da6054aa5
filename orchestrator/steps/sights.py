"""For the steps that learn from a segmentor's traits of some training scenes, in several passes."""

from collections.abc import Callable

from components.fewshot.sight import Sight

KEPT_BYTES = 500_000_000


def keeping(look_at: Callable[[int], Sight]) -> Callable[[int], Sight]:
    """Keep the first scenes that fit. The passes go round in a circle, where keeping the latest would save nothing."""
    kept: dict[int, Sight] = {}

    def sight_of(index: int) -> Sight:
        if index in kept:
            return kept[index]
        sight = look_at(index)
        if sum(own.nbytes for own in (sight, *kept.values())) <= KEPT_BYTES:
            kept[index] = sight
        return sight

    return sight_of
