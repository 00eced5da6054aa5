"""Whether a number is one that its setting allows."""

from components.settings import Range


def within(limits: Range, value: float) -> bool:
    return (
        (limits.at_least is None or value >= limits.at_least)
        and (limits.above is None or value > limits.above)
        and (limits.at_most is None or value <= limits.at_most)
        and (limits.below is None or value < limits.below)
    )
