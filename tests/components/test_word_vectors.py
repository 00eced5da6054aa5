import codecs

import numpy as np
import pytest
import smart_open

from components.errors import BadInput
from components.vlm import word_vectors
from components.vlm.word_vectors import embed_phrases

# The first "wall" counts. The bytes of the last vector hold spaces and newlines.
WORDS = [
    ("shower", [3, 0]),
    ("curtain", [0, 4]),
    ("wall", [0, 2]),
    ("wall", [2, 0]),
    ("étagère", [-1e-3, 0]),
    ("awkward", np.frombuffer(b"\n \n? \n @", "<f4")),
]


def glove(words=WORDS):
    return "".join(f"{word} {' '.join(map(str, vector))}\n" for word, vector in words).encode()


def text(words=WORDS):
    return b"%d 2\n" % len(words) + glove(words).replace(b"\n", b" \n")


def binary(words=WORDS, end=b"\n"):
    entries = (f"{word} ".encode() + np.array(vector, "<f4").tobytes() + end for word, vector in words)
    return b"%d 2\n" % len(words) + b"".join(entries)


def embed(path, content, *phrases):
    with smart_open.open(path, "wb") as file:
        file.write(content)
    return embed_phrases(path, phrases, glove=path.name.startswith("glove"))


@pytest.mark.parametrize("block", [32, 33, 47, 2**20])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("glove.txt", glove()),
        ("glove.txt.bz2", glove().replace(b"\n", b"\r\n") + b"\r\n"),
        ("glove.txt", codecs.BOM_UTF8 + glove().replace(b" ", b"\t")),
        ("glove.txt", b"\n" + glove().replace(b" ", b"  ")),
        ("w2v.txt", codecs.BOM_UTF8 + text()),
        ("w2v.txt", text()),
        ("w2v.bin", binary()),
        ("w2v.bin.gz", binary(end=b"")),
    ],
    ids=["glove", "windows", "tabs", "spaces", "marked", "text", "binary", "packed"],
)
def test_a_phrase_is_the_direction_of_its_words_mean(tmp_path, monkeypatch, name, content, block):
    monkeypatch.setattr(word_vectors, "BLOCK", block)
    awkward = WORDS[-1][1] / np.linalg.norm(WORDS[-1][1])

    found = embed(tmp_path / name, content, "shower curtain", "Wall", "shower-curtain", "Étagère", "awkward")

    np.testing.assert_allclose(found, [[0.6, 0.8], [0, 1], [0.6, 0.8], [-1, 0], awkward], rtol=1e-6)


def test_a_word_with_spaces_is_not_taken_for_its_first_part(tmp_path):
    words = [(",", [1, 2]), (". . .", [1, 2]), ("at name@domain.com", [1, 0]), ("at", [0, 1])]

    assert embed(tmp_path / "glove.txt", glove(words), "at").tolist() == [[0, 1]]


@pytest.mark.parametrize(("name", "write"), [("glove.txt", glove), ("w2v.txt", text), ("w2v.bin", binary)])
def test_a_word_with_no_usable_vector_is_named(tmp_path, name, write):
    with pytest.raises(BadInput, match="no vector for 'rod', a word of 'curtain rod'"):
        embed(tmp_path / name, write(), "curtain rod")
    for vector in ([np.nan, 0], [0, 0]):
        with pytest.raises(BadInput, match="the vector of 'wall' is constant or not finite"):
            embed(tmp_path / name, write([WORDS[0], ("wall", vector)]), "wall")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("glove.txt", b"", "first line is not a word and its vector"),
        ("glove.txt", b"not vectors at all", "first line is not a word and its vector"),
        ("glove.txt", text(), "first line is not a word and its vector"),
        ("glove.txt", glove() + b"sofa 1", "line 7 is not a word and 2 numbers"),
        ("glove.txt", b"sofa 1 2\nwall 1 two\n", "could not convert"),
        ("w2v.txt", glove(), "first line is not the number of words"),
        ("w2v.txt", binary(), r"line 2 is not a word and 2 numbers\. A binary file needs \.bin"),
        ("glove.zip", b"PK\x03\x04", "Unpack it first"),
        ("glove.txt", glove() + b"sofa  1", "line 7 is not a word and 2 numbers"),
        ("w2v.txt", text().partition(b"wall 2")[0], "it has 3 words, and its first line says 6"),
        ("w2v.bin", text(), "it is text"),
        ("w2v.bin", binary()[:-3], "ends within a word or a vector"),
        ("w2v.bin", binary().partition(b"awkward")[0], "it has 5 words, and its first line says 6"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else value,
)
def test_a_file_that_is_cut_short_or_of_another_kind_is_refused(tmp_path, name, content, cause):
    with pytest.raises(BadInput, match=rf"{name} is not a file of \w+ vectors \(.*{cause}"):
        embed(tmp_path / name, content, "wall")


def test_words_that_cancel_out_are_named(tmp_path):
    with pytest.raises(BadInput, match="the words of 'up down' cancel out"):
        embed(tmp_path / "glove.txt", glove([("up", [0, 1]), ("down", [0, -1])]), "up", "up down")


def test_an_archive_that_is_cut_short_is_refused(tmp_path):
    path = tmp_path / "glove.txt.gz"
    embed(path, glove(), "wall")
    path.write_bytes(path.read_bytes()[:-4])

    with pytest.raises(BadInput, match=r"glove\.txt\.gz is not a file of GloVe vectors \(Compressed file ended"):
        embed_phrases(path, ["wall"], glove=True)
