"""Class embeddings from the standard files of GloVe and Word2Vec."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from components.errors import BadInput
from components.files import local_file
from components.refusals import refusing


def embed_phrases(path: Path, phrases: Sequence[str], glove: bool) -> np.ndarray:
    """Return (classes, D) unit vectors: for each phrase, the direction of its words' mean."""
    with local_file(path) as file:
        vectors = _load(file, glove)
    means = []
    for phrase in phrases:
        words = re.findall(r"[^\s_-]+", phrase) or [phrase]
        means.append(np.mean([_vector(vectors, word, phrase, path) for word in words], axis=0))
    return np.array(means) / np.linalg.norm(means, axis=1, keepdims=True)


def _load(path: Path, glove: bool) -> Any:
    """GloVe's files are text with no header. Word2Vec's have one, and are binary if `.bin` is in their name."""
    from gensim.models import KeyedVectors

    with refusing(f"{path} is not a file of {'GloVe' if glove else 'Word2Vec'} vectors"):
        return KeyedVectors.load_word2vec_format(str(path), binary=".bin" in path.suffixes, no_header=glove)


def _vector(vectors: Any, word: str, phrase: str, path: Path) -> np.ndarray:
    for spelling in (word, word.lower()):
        if spelling in vectors:
            # gensim spreads a line with a single number over the whole vector.
            if not np.isfinite(vectors[spelling]).all() or len(set(vectors[spelling].tolist())) < 2:
                raise BadInput(f"{path}: the vector of {spelling!r} is empty, constant or not finite")
            return vectors[spelling]
    raise BadInput(f"{path} has no vector for {word!r}, a word of {phrase!r}. Give the class another in text.words")
