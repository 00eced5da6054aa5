"""Each run's results and settings, so that the store alone is enough for `report` and `export`.

results/<entry>.json, where an entry is NAME or NAME/history/ID as in a work folder. `gc` leaves them.
"""

import json
from typing import Any, NamedTuple

from orchestrator.store.checksums import Damaged, unseal
from orchestrator.store.volume import Volume

FORMAT = 1


class Kept(NamedTuple):
    results: dict[str, Any]
    experiment: dict[str, Any]


def path_of(entry: str) -> str:
    return f"results/{entry}.json"


def keep(volume: Volume, entry: str, kept: Kept) -> None:
    volume.write_record(path_of(entry), json.dumps({"format": FORMAT} | kept._asdict()).encode())


def entries(volume: Volume) -> list[str]:
    paths = (file.path for file in volume.under("results") if file.name.endswith(".json"))
    return sorted(path.removeprefix("results/").removesuffix(".json") for path in paths)


def read(volume: Volume, entry: str) -> Kept | None:
    if (data := volume.read(path_of(entry))) is None:
        return None
    try:
        record = json.loads(unseal(data, path_of(entry)))
    except Damaged as error:
        raise Damaged(f"{volume}/{path_of(entry)} is damaged. Running the experiment again writes it anew") from error
    return Kept(record["results"], record["experiment"])
