"""Class embeddings from the standard files of GloVe and Word2Vec, which are streamed as they take gigabytes."""

import codecs
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np

from components.errors import BadInput
from components.files import local_file
from components.refusals import refusing

BLOCK = 2**20
"""Bytes that are read at a time. No word with its vector is longer."""


def embed_phrases(path: Path, phrases: Sequence[str], glove: bool) -> np.ndarray:
    """Return (classes, D) unit vectors: for each phrase, the direction of its words' mean."""
    words = {phrase: re.findall(r"[^\s_-]+", phrase) or [phrase] for phrase in phrases}
    wanted = {spelling for word in chain(*words.values()) for spelling in _spellings(word)}
    with local_file(path) as file:
        vectors = _read(file, wanted, glove)
    means = [np.mean([_vector(vectors, word, phrase, path) for word in words[phrase]], axis=0) for phrase in phrases]
    lengths = np.linalg.norm(means, axis=1, keepdims=True)
    if not lengths.all():
        raise BadInput(f"{path}: the vectors of the words of {phrases[lengths.argmin()]!r} cancel out")
    return (means / lengths).astype(np.float32)


def _spellings(word: str) -> tuple[bytes, bytes]:
    return word.encode(), word.lower().encode()


def _vector(vectors: dict[bytes, np.ndarray], word: str, phrase: str, path: Path) -> np.ndarray:
    for spelling in _spellings(word):
        if (vector := vectors.get(spelling)) is not None:
            if not np.isfinite(vector).all() or np.ptp(vector) == 0:
                raise BadInput(f"{path}: the vector of {spelling.decode()!r} is constant or not finite")
            return vector.astype(np.float64)
    raise BadInput(f"{path} has no vector for {word!r}, a word of {phrase!r}. Give the class another in text.words")


def _read(path: Path, wanted: set[bytes], glove: bool) -> dict[bytes, np.ndarray]:
    """GloVe's files are text with no header. Word2Vec's have one, and are binary if `.bin` is in their name."""
    import smart_open

    binary = not glove and ".bin" in path.suffixes
    vectors = {}
    with (
        refusing(f"{path} is not a file of {'GloVe' if glove else 'Word2Vec'} vectors"),
        smart_open.open(path, "rb") as file,
    ):
        first, start = _first_line(file)
        if glove:
            entries = _text(chain([first], file), _width(first), start)
        else:
            count, width = _header(first)
            entries = _counted(_binary(file, width) if binary else _text(file, width, start + 1), count)
        # Read to the end, so that a file that is cut short is noticed.
        for word, values in entries:
            if word in wanted and word not in vectors:
                vectors[word] = np.frombuffer(values, "<f4") if binary else np.array(values.split(), np.float32)
    return vectors


def _first_line(file: BinaryIO) -> tuple[bytes, int]:
    """Return the first that is not blank, and its number."""
    line, number = file.readline(BLOCK).removeprefix(codecs.BOM_UTF8), 1
    if line.startswith(b"PK\x03\x04"):
        raise ValueError("it is a zip archive. Unpack it first")
    while line.isspace():
        line, number = file.readline(BLOCK), number + 1
    return line, number


def _header(line: bytes) -> tuple[int, int]:
    if not (found := re.fullmatch(rb"\s*(\d+)\s+([1-9]\d{0,4})\s*", line)):
        raise ValueError("its first line is not the number of words and their width")
    return int(found[1]), int(found[2])


def _width(line: bytes) -> int:
    if not (found := re.fullmatch(rb"\s*\S+((?:\s+[-+.\deE]+){2,})\s*", line)):
        raise ValueError("its first line is not a word and its vector")
    return len(found[1].split())


def _counted[Entry](entries: Iterable[Entry], count: int) -> Iterator[Entry]:
    found = 0
    for entry in entries:
        found += 1
        yield entry
    if found != count:
        raise ValueError(f"it has {found} words, and its first line says {count}")


def _text(lines: Iterable[bytes], width: int, start: int) -> Iterator[tuple[bytes, bytes]]:
    for number, line in enumerate(map(bytes.strip, lines), start):
        if not line:
            continue
        # Splitting every line into all its numbers would take several times as long.
        if b"\t" in line or b"  " in line:
            line = b" ".join(line.split())
        # Some words of glove.840B contain spaces.
        parts = line.count(b" ") + 1 - width
        if parts < 1:
            advice = ". A binary file needs .bin in its name" if not line.decode(errors="replace").isprintable() else ""
            raise ValueError(f"line {number} is not a word and {width} numbers{advice}")
        *word, values = line.split(b" ", parts)
        yield b" ".join(word), values


def _binary(file: BinaryIO, width: int) -> Iterator[tuple[bytes, bytes]]:
    # Some writers put a newline after each vector.
    entry = re.compile(rb"\n?([^ ]*) (.{%d})" % (4 * width), re.DOTALL)
    block = file.read(BLOCK)
    if re.match(rb"\S+(?: [-+.\deE]+){%d}\s" % width, block):
        raise ValueError("it is text, and has .bin in its name")
    while found := entry.match(block):
        while found:
            yield found[1], found[2]
            end = found.end()
            found = entry.match(block, end)
        block = block[end:] + file.read(BLOCK)
    if block.strip():
        raise ValueError("it ends within a word or a vector")
