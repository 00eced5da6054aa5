"""Class embeddings from a table of word vectors."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from components.errors import BadInput, suggest
from components.refusals import refusing


def look_up(path: Path, names: Sequence[str]) -> np.ndarray:
    """Return the (classes, D) rows for `names`, whatever their letter case in the table."""
    with (
        refusing(f"{path} is not an .npz file with `names` and `vectors`"),
        path.open("rb") as file,
        np.lib.npyio.NpzFile(file, allow_pickle=False) as table,
    ):
        known, vectors = table["names"].astype(str), table["vectors"].astype(np.float32)
    if known.ndim != 1 or vectors.ndim != 2 or len(vectors) != len(known):
        raise BadInput(f"{path} needs one row of `vectors` for each name, found {vectors.shape} for {known.shape}")
    folded = np.char.lower(np.char.strip(known))
    rows = []
    for name in names:
        matches = np.flatnonzero(known == name) if name in known else np.flatnonzero(folded == name.lower())
        if not len(matches):
            raise BadInput(f"{path} has no vector for {name!r}. {suggest(name, known.tolist())}")
        if len(matches) > 1:
            raise BadInput(f"{path} has {len(matches)} vectors for {name!r}")
        if not np.isfinite(vectors[matches[0]]).all() or not vectors[matches[0]].any():
            raise BadInput(f"{path}: the vector of {name!r} is zero or not finite")
        rows.append(matches[0])
    return vectors[rows]
