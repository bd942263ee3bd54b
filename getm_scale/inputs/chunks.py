"""The words of a chunk of texts, at two bytes a token, and their count matrix once the vocabulary is known."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numba
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from getm_scale import scratch
from getm_scale.csr import Csr
from getm_scale.inputs.threads import map_in_threads

MAX_CHUNK_TEXTS = 1 << 16  # rows are 16-bit

# Compiled loops index with unsigned numbers, which spares numba's test for a negative index.
unsigned: Any = numba.uint64
signed: Any = numba.int64


@dataclass(frozen=True)
class WordChunk:
    """Tokens grouped by word. Walking the words in any order then fills each text's row in that order."""

    n_texts: int
    n_texts_with_words: int
    words: pa.Array  # (W,) distinct, in no particular order
    frequencies: np.ndarray  # (W,) int32: how many texts hold each word
    word_starts: np.ndarray  # (W + 1,) int32 offsets into `rows`
    rows: np.ndarray  # (tokens,) uint16: the text of each token, ascending within a word

    @classmethod
    def from_tokens(cls, words: pa.Array, tokens: np.ndarray, text_starts: np.ndarray) -> WordChunk:
        """``tokens[text_starts[i] : text_starts[i + 1]]`` are the positions in ``words`` of text i's words."""
        if len(text_starts) > MAX_CHUNK_TEXTS + 1:
            raise ValueError(f"a chunk holds at most {MAX_CHUNK_TEXTS} texts")
        frequencies, word_starts = np.zeros(len(words), np.int32), np.zeros(len(words) + 2, np.int32)
        rows = pooled_array(len(tokens), np.uint16)
        _group_by_word(tokens, text_starts, frequencies, word_starts, rows)
        n_filled = int(np.count_nonzero(np.diff(text_starts)))
        return cls(len(text_starts) - 1, n_filled, words, frequencies, word_starts[:-1], rows)

    def parked(self) -> WordChunk:
        arrays = {name: scratch.park(getattr(self, name)) for name in ("frequencies", "word_starts", "rows")}
        return replace(self, words=scratch.park_text(self.words), **arrays)  # type: ignore[arg-type]


def pooled_array(length: int, dtype: type[np.generic]) -> np.ndarray:
    """``np.empty`` from Arrow's pool, which reuses pages from chunk to chunk and gives them back on request."""
    return np.frombuffer(pa.allocate_buffer(length * np.dtype(dtype).itemsize), dtype)


def join_chunks(chunks: list[WordChunk], vocabulary: pa.Array) -> Csr:
    """The texts × vocabulary counts of the chunks, written straight into one matrix."""

    def find_words(chunk: WordChunk) -> np.ndarray:
        return pc.index_in(vocabulary, chunk.words).fill_null(-1).to_numpy().copy()

    places = list(map(scratch.park, map_in_threads(find_words, chunks)))  # of each vocabulary word in each chunk, or -1
    sizes = [chunk.frequencies[found[found >= 0]].sum() for chunk, found in zip(chunks, places, strict=True)]
    first_entries, first_rows = np.cumsum([0, *sizes]), np.cumsum([0, *(chunk.n_texts for chunk in chunks)])
    indptr = np.zeros(first_rows[-1] + 1, np.int64)
    columns, counts = scratch.empty(first_entries[-1], np.int32), scratch.empty(first_entries[-1], np.float32)

    def fill(number: int) -> None:
        chunk, row_ends = chunks[number], indptr[first_rows[number] + 1 : first_rows[number + 1] + 1]
        _fill_rows(places[number], chunk.word_starts, chunk.rows, first_entries[number], row_ends, columns, counts)

    list(map_in_threads(fill, range(len(chunks))))
    return Csr(torch.from_numpy(indptr), torch.from_numpy(columns), len(vocabulary), torch.from_numpy(counts))


@numba.njit(nogil=True, cache=True)
def _group_by_word(
    tokens: np.ndarray, text_starts: np.ndarray, frequencies: np.ndarray, word_starts: np.ndarray, rows: np.ndarray
) -> None:
    """A counting sort. ``word_starts`` has a spare entry, so that its cursors end up as the offsets."""
    for token in range(len(tokens)):
        word_starts[unsigned(tokens[token] + 2)] += 1
    for word in range(len(frequencies)):
        word_starts[word + 2] += word_starts[word + 1]
    for row in range(len(text_starts) - 1):
        for token in range(text_starts[row], text_starts[row + 1]):
            cursor = unsigned(tokens[unsigned(token)] + 1)
            rows[unsigned(word_starts[cursor])] = row
            word_starts[cursor] += 1
    for word in range(len(frequencies)):
        n_texts = 1
        for token in range(word_starts[word] + 1, word_starts[word + 1]):
            n_texts += rows[unsigned(token)] != rows[unsigned(token - 1)]
        frequencies[word] = n_texts


@numba.njit(nogil=True, cache=True)
def _fill_rows(
    places: np.ndarray,
    word_starts: np.ndarray,
    rows: np.ndarray,
    first_entry: int,
    row_ends: np.ndarray,
    columns: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Measure the rows, then fill them. ``row_ends`` starts as zeros, and holds lengths and cursors on the way."""
    for column in range(len(places)):
        if places[column] >= 0:
            previous = -1
            for token in range(word_starts[places[column]], word_starts[places[column] + 1]):
                row = rows[unsigned(token)]
                row_ends[row] += row != previous
                previous = row
    for text in range(len(row_ends)):
        row_ends[text], first_entry = first_entry, first_entry + row_ends[text]
    for column in range(len(places)):
        if places[column] >= 0:
            previous, count = -1, 0
            for token in range(word_starts[places[column]], word_starts[places[column] + 1]):
                row = rows[unsigned(token)]
                count = count + 1 if row == previous else 1
                row_ends[row] += row != previous
                entry = unsigned(row_ends[row] - 1)
                columns[entry], counts[entry] = column, count
                previous = row
