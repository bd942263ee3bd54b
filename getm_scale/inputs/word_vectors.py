"""Pretrained word vectors: word2vec's text and binary formats, which fastText shares, and GloVe's."""

from __future__ import annotations

import io
import itertools
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path

import numpy as np
import pyarrow as pa

from getm_scale import progress
from getm_scale.errors import InputError
from getm_scale.inputs.streams import MAX_RECORD_BYTES, open_bytes, reading
from getm_scale.inputs.tokenizer import normalise
from getm_scale.inputs.vocabulary import as_vocabulary

_BUFFER_BYTES = 1 << 20


def read_word_vectors(path: str | PathLike[str], vocabulary: pa.Array | Iterable[str]) -> tuple[np.ndarray, np.ndarray]:
    """The vectors of the vocabulary's words, (V, L) float32 with zeros where missing, and which were found, (V,).

    A word that the file has only in another spelling, such as "Paris" for "paris", takes the first such vector.
    """
    path = Path(path).expanduser()
    rows = {word: row for row, word in enumerate(as_vocabulary(vocabulary).to_pylist())}
    found, exact = np.zeros(len(rows), bool), np.zeros(len(rows), bool)
    with reading(path), io.BufferedReader(open_bytes(path), _BUFFER_BYTES) as file:
        n_words, width, is_binary, entries = _open_entries(path, file)
        vectors, n_read = np.zeros((len(rows), width), np.float32), 0
        with progress.stage("reading word vectors", n_words) as bar:
            for spelling, numbers in entries:
                n_read += 1
                bar.update()
                word = spelling.decode(errors="replace")  # word2vec cuts long words in the middle of a character
                row = rows.get(word, rows.get(normalise(word)))
                if row is None or exact[row] or (found[row] and word not in rows):
                    continue
                vector = np.frombuffer(numbers, "<f4") if is_binary else _parse(path, word, numbers, width)
                if vector is not None:
                    vectors[row], found[row], exact[row] = vector, True, word in rows
    if n_words is not None and n_read < n_words:
        raise InputError(
            f"{path}: has {n_read:,} of the {n_words:,} words that its first line promises: it is cut short"
        )
    if not np.isfinite(vectors).all():
        raise InputError(f"{path}: some vectors hold numbers that are not finite")
    if not found.any():
        raise InputError(f"{path}: has none of the vocabulary's words, such as {', '.join(itertools.islice(rows, 3))}")
    return vectors, found


def _open_entries(path: Path, file: io.BufferedReader) -> tuple[int | None, int, bool, Iterator[tuple[bytes, bytes]]]:
    """The number of words if the file states it, the width, whether numbers are binary, and each (word, numbers)."""
    lines = filter(bytes.strip, iter(lambda: file.readline(MAX_RECORD_BYTES), b""))
    first = next(lines, b"").removeprefix(b"\xef\xbb\xbf")
    fields = first.split()
    if len(fields) == 2 and all(map(bytes.isdigit, fields)):
        n_words, width = map(int, fields)
        if not 0 < width <= _BUFFER_BYTES // 32:
            raise InputError(f"{path}: its first line gives the vectors a width of {width:,}, which cannot be right")
        second = file.peek().lstrip().partition(b"\n")[0].split()
        if len(second) > width and _are_numbers(second[-width:]):
            return n_words, width, False, _text_entries(lines)
        return n_words, width, True, _binary_entries(file, n_words, width)
    if len(fields) < 2 or not _are_numbers(fields[1:]):
        raise InputError(f"{path}: is no word2vec or GloVe file: it starts with {first[:40]!r}")
    return None, len(fields) - 1, False, _text_entries(itertools.chain([first], lines))


def _text_entries(lines: Iterable[bytes]) -> Iterator[tuple[bytes, bytes]]:
    for line in lines:
        word, *numbers = line.split(maxsplit=1)
        yield word, b"".join(numbers)


def _binary_entries(file: io.BufferedReader, n_words: int, width: int) -> Iterator[tuple[bytes, bytes]]:
    """A word, a space and little-endian floats, which a line end may follow."""
    held, start = b"", 0
    for _ in range(n_words):
        while (space := held.find(b" ", start)) < 0 or space + 1 + 4 * width > len(held):
            more = file.read(_BUFFER_BYTES)
            if not more:
                return
            held, start = held[start:] + more, 0
        yield held[start:space].strip(), held[space + 1 : space + 1 + 4 * width]
        start = space + 1 + 4 * width


def _parse(path: Path, word: str, numbers: bytes, width: int) -> np.ndarray | None:
    """None for an entry whose word goes on after a space, as a few of GloVe's do."""
    fields = numbers.split()
    if len(fields) < width or not _are_numbers(fields[-width:]):
        raise InputError(f"{path}: the word {word!r} is not followed by {width} numbers: is the file cut short?")
    return np.array(fields, np.float32) if len(fields) == width else None


def _are_numbers(fields: list[bytes]) -> bool:
    try:
        np.array(fields, np.float64)
    except ValueError:
        return False
    return True
