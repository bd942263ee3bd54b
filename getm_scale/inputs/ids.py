"""Find the rows of node ids. Ids are compared as text, so 7 matches "7" but not "007"."""

from __future__ import annotations

from functools import cached_property

import numba
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from getm_scale.inputs.chunks import signed, unsigned
from getm_scale.inputs.table import as_text, text_buffers

UNKNOWN = -1
_FEW_IDS = 50_000  # up to here Arrow's look-up, which hashes all the ids anew in each call, is quick enough


def whole_numbers(ids: pa.Array) -> np.ndarray | None:
    """The ids as numbers, if that loses nothing: "7" is a number here, but not "007", "7.0" or "-7"."""
    if not len(ids) or ids.null_count:
        return None
    if pa.types.is_string(ids.type):
        offsets, text = text_buffers(ids)
        lengths, digits = np.diff(offsets), text[offsets[0] :]
        if lengths.min() < 1 or lengths.max() > 18 or digits.min() < ord("0") or digits.max() > ord("9"):
            return None
        if ((text.take(offsets[:-1]) == ord("0")) & (lengths > 1)).any():
            return None
        return ids.cast(pa.int64()).to_numpy()
    if pa.types.is_integer(ids.type):
        numbers = ids.to_numpy()
        return numbers if numbers.min() >= 0 and numbers.max() < 10**18 else None
    return None


def are_dense(largest: int, count: int) -> bool:
    """Whether an array indexed by numbers up to the largest is small enough, which makes it the fastest index."""
    return largest < 16 * count + (1 << 20)


class IdIndex:
    """Can be shared between threads."""

    def __init__(self, ids: pa.Array) -> None:
        self._exact = _TextIndex(ids)
        self._row_of_number: np.ndarray | None = None
        numbers = whole_numbers(ids)
        if numbers is not None and are_dense(numbers.max(), len(ids)):
            self._row_of_number = np.full(numbers.max() + 2, UNKNOWN, np.int32)
            self._row_of_number[numbers] = np.arange(len(ids), dtype=np.int32)

    def rows(self, wanted: pa.Array) -> np.ndarray:
        """The int32 row of each id, or UNKNOWN."""
        if self._row_of_number is not None and (numbers := whole_numbers(wanted)) is not None:
            return self._row_of_number.take(numbers, mode="clip")
        wanted = as_text(wanted)
        rows = self._exact.rows(wanted)
        missed = rows == UNKNOWN
        if missed.any():
            rows[missed] = self._loose.rows(_loosely(wanted.filter(missed)))
        return rows

    @cached_property
    def _loose(self) -> _TextIndex:
        ids = _loosely(self._exact.ids)
        return self._exact if ids.equals(self._exact.ids) else _TextIndex(ids)


def _loosely(ids: pa.Array) -> pa.Array:
    """Neither stray spaces nor the ".0" that pandas gives a column with gaps are reasons to lose a link."""
    ids = pc.utf8_trim_whitespace(ids)
    return pc.replace_substring_regex(ids, r"^(\d+)\.0$", r"\1") if pc.ends_with(ids, ".0").true_count else ids


class _TextIndex:
    """A hash table with linear probing. A slot holds half of an id's hash above its row + 1, or 0 if it is free."""

    def __init__(self, ids: pa.Array) -> None:
        self.ids = ids

    @cached_property
    def _slots(self) -> np.ndarray:
        slots = np.zeros(2 << len(self.ids).bit_length(), np.uint64)
        _probe(slots, _hashes(self.ids), np.empty(len(self.ids), np.int32), True)
        return slots

    def rows(self, wanted: pa.Array) -> np.ndarray:
        if len(self.ids) <= _FEW_IDS:
            return self._rows_by_arrow(wanted)
        rows = np.empty(len(wanted), np.int32)
        _probe(self._slots, _hashes(wanted), rows, False)
        differs = pc.not_equal(self.ids.take(np.maximum(rows, 0)), wanted).to_numpy(zero_copy_only=False)
        collided = differs & (rows != UNKNOWN)
        if collided.any():
            rows[collided] = self._rows_by_arrow(wanted.filter(collided))
        return rows

    def _rows_by_arrow(self, wanted: pa.Array) -> np.ndarray:
        return pc.index_in(wanted, self.ids).fill_null(UNKNOWN).to_numpy().copy()


def _hashes(ids: pa.Array) -> np.ndarray:
    hashes = np.empty(len(ids), np.uint64)
    _hash_texts(*text_buffers(ids), hashes)
    return hashes


@numba.njit(nogil=True, cache=True)
def _hash_texts(offsets: np.ndarray, text: np.ndarray, hashes: np.ndarray) -> None:
    for row in range(len(hashes)):
        key = unsigned(1)
        for at in range(offsets[row], offsets[row + 1]):
            key = key * unsigned(257) + unsigned(text[unsigned(at)])
        key *= unsigned(0x9E3779B97F4A7C15)
        hashes[row] = key ^ key >> unsigned(32)


@numba.njit(nogil=True, cache=True)
def _probe(slots: np.ndarray, hashes: np.ndarray, rows: np.ndarray, insert: bool) -> None:
    """Write the first row whose hash is alike, or UNKNOWN. With ``insert``, an unknown hash takes the free slot."""
    last_slot, row_bits = unsigned(len(slots) - 1), unsigned(0xFFFFFFFF)
    for row in range(len(hashes)):  # a loop without branches has many cache misses in flight, and warms the next one
        rows[row] = slots[hashes[row] & last_slot]
    for row in range(len(hashes)):
        slot = hashes[row] & last_slot
        while slots[slot] != 0 and (slots[slot] ^ hashes[row]) > row_bits:
            slot = slot + unsigned(1) & last_slot
        rows[row] = signed(slots[slot] & row_bits) - 1
        if insert and slots[slot] == 0:
            slots[slot] = hashes[row] & ~row_bits | unsigned(row + 1)
