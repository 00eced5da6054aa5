"""Errors that users can fix themselves."""

import difflib
from collections.abc import Iterable


class BadInput(Exception):
    """A setting or a file is wrong. The message names it and the cause, and is shown without a traceback."""


class Diverged(ArithmeticError):
    """A loss or a weight is no longer finite."""


class Disbanded(Exception):
    """Another worker of the same training has gone, or is elsewhere in it. Starting again mends that."""


def suggest(name: str, valid: Iterable[str]) -> str:
    """Return a sentence that names the valid name nearest to `name`."""
    by_lower_case = {option.lower(): option for option in valid}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0)
    if not nearest:
        return "There is nothing to choose from."
    listing = f" Valid names: {', '.join(by_lower_case.values())}." if len(by_lower_case) <= 25 else ""
    return f"Did you mean {by_lower_case[nearest[0]]!r}?{listing}"
