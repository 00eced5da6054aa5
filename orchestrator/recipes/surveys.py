"""What was found in a folder's scans, kept beside the digests so that planning opens each scan once."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from orchestrator.graph.fingerprint import fingerprint
from orchestrator.graph.plain import digest
from orchestrator.store.checksums import seal, sound
from orchestrator.store.digests import FileDigests
from orchestrator.store.files import write_whole

FORMAT = 1
CODE = frozenset({"components.data.folder.survey"})


def remembered(digests: FileDigests, files: list[Path], question: list[Any], find: Callable[[], Any]) -> Any:
    """An answer is known by the files' contents and by the code that found it, so it cannot be stale."""
    if digests.memory is None:
        return find()
    name = digest([FORMAT, digests.of(files), question, fingerprint(CODE)])
    path = digests.memory.with_name("surveys") / f"{name}.json"
    with suppress(OSError):
        if kept := sound(path.read_bytes(), str(path)):
            return json.loads(kept)
    answer = find()
    # Forgetting costs time and nothing else.
    with suppress(OSError):
        write_whole(path, seal(json.dumps(answer).encode()))
    return answer
