"""Known communities and pretrained word vectors."""

import numpy as np
import pytest

from getm_scale.inputs import read_communities, read_word_vectors, word_vectors


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("groups.txt", "1 2 007\n4\n"),
        ("groups.txt.gz", "\ufeff# top groups\r\n1\t2\t007\t\r\n\r\n4\r\n"),
        ("groups.csv", '1, 2,"007"\n,,\n4,,\n'),
        ("0.circles", "family\t1\t2\t007\nnobody\nwork\t4\n"),
        ("circles.txt", "circle0 1 2 007\ncircle1 4\n"),
    ],
)
def test_communities(write, name, text):
    assert read_communities(write(name, text)) == [["1", "2", "007"], ["4"]]


def test_no_communities(write, refusal):
    assert "groups.txt: holds no communities" in refusal(write("groups.txt", "\n"), read=read_communities)


ENTRIES = [("Pear", [9, 9]), ("pear", [0.5, -1]), ("CAFÉ", [2, 3]), ("Café", [9, 9]), ("other", [9, 9])]
LINES = "".join(f"{word} {one} {other}\n" for word, (one, other) in ENTRIES)


def binary(line_end):
    return b"5 2\n" + b"".join(
        word.encode() + b" " + np.array(vector, "<f4").tobytes() + line_end for word, vector in ENTRIES
    )


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize(
    "content", [LINES + "plum tree 9 9\n", "5 2\r\n" + LINES.replace("\n", " \r\n"), binary(b"\n"), binary(b"")]
)
def test_word_vectors(write, monkeypatch, content, suffix):
    monkeypatch.setattr(word_vectors, "_BUFFER_BYTES", 64)
    vectors, found = read_word_vectors(write(f"vectors{suffix}", content), ["café", "plum", "pear"])
    assert vectors.dtype == np.float32 and vectors.tolist() == [[2, 3], [0, 0], [0.5, -1]]
    assert found.tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (binary(b"")[:-3], "4 of the 5 words"),
        ("red 1 2\npear 1", "not followed by 2 numbers"),
        ("pear 1 nan\n", "not finite"),
        ("red 1 2\n", "none of the vocabulary's words"),
        ("id,text\n", "no word2vec or GloVe file"),
    ],
)
def test_broken_word_vectors(write, refusal, content, cause):
    assert cause in refusal(write("vectors", content), ["pear"], read=read_word_vectors)
