"""Each run's results and settings, so that the store alone is enough for `report` and `export`.

results/<entry>.json, where an entry is NAME or NAME/history/ID as in a work folder. `gc` leaves them.
"""

import json
from typing import Any, NamedTuple

from orchestrator.graph.plain import digest
from orchestrator.store.volume import Damaged, Volume

FORMAT = 1


class Kept(NamedTuple):
    results: dict[str, Any]
    experiment: dict[str, Any]


def path_of(entry: str) -> str:
    return f"results/{entry}.json"


def keep(volume: Volume, entry: str, kept: Kept) -> None:
    # As text, so that the digest also covers the order of the classes.
    text = json.dumps(kept._asdict())
    volume.write(path_of(entry), json.dumps({"format": FORMAT, "digest": digest(text), "text": text}).encode())


def entries(volume: Volume) -> list[str]:
    paths = (file.path for file in volume.under("results") if file.name.endswith(".json"))
    return sorted(path.removeprefix("results/").removesuffix(".json") for path in paths)


def read(volume: Volume, entry: str) -> Kept | None:
    if (data := volume.read(path_of(entry))) is None:
        return None
    try:
        record = json.loads(data)
        if (record["format"], record["digest"]) != (FORMAT, digest(record["text"])):
            raise ValueError("it does not match its digest")
        return Kept(**json.loads(record["text"]))
    except (ValueError, KeyError, TypeError) as error:
        raise Damaged(f"{volume}/{path_of(entry)} is damaged. Running the experiment again writes it anew") from error


def damaged_paths(volume: Volume) -> list[str]:
    found = []
    for entry in entries(volume):
        try:
            read(volume, entry)
        except Damaged:
            found.append(path_of(entry))
    return found
