"""Users' text in the forms that MLflow takes."""

import re
from functools import lru_cache

from orchestrator.graph.plain import digest
from orchestrator.masking import public
from orchestrator.report.page.tables import markdown_text

MAX_KEY = 250
MAX_NAME = 250
MAX_VALUE = 6000


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def value_text(value: object, limit: int = MAX_VALUE) -> str:
    """Return the value of a tag or a parameter. PostgreSQL stores no NUL."""
    return clipped(public(str(value)).replace("\0", " "), limit)


@lru_cache(maxsize=4096)
def key_name(*parts: str) -> str:
    """Join the parts of a key with slashes. A character that MLflow refuses becomes its code, so no two collide."""
    refused = r"[^\w .-]|^\.|\.(?=[0-9a-f]+\.u)"
    name = "/".join(re.sub(refused, lambda match: f".{ord(match[0]):x}.u", part) or ".u" for part in parts)
    return name if len(name) <= MAX_KEY else f"{name[: MAX_KEY - 13]}-{digest(name)[:12]}"


def markdown(text: str, limit: int = 600) -> str:
    """Return one line that a description shows as it stands."""
    return markdown_text(value_text(" ".join(text.split()), limit))
