"""Split one chunk of texts into words.

A compiled loop finds the words in Arrow's UTF-8 buffer and numbers their spellings. Only the distinct spellings
are then normalised, so Unicode's rules cost nothing per token. Chunks share no state and can go to any thread.
"""

from __future__ import annotations

import unicodedata
from functools import cache

import numba
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from getm_scale.inputs.chunks import WordChunk, pooled_array, signed, unsigned
from getm_scale.inputs.table import text_buffers

MAX_WORD_LENGTH = 100

# Kinds of character. A word is a run of one kind from LETTER on, with the marks that follow its characters.
SEPARATOR, MARK, HASH, LETTER, KATAKANA, HIRAGANA, UNSPACED = range(7)
# Scripts written without spaces. A run of UNSPACED characters gives its overlapping pairs.
_SCRIPTS = {
    HIRAGANA: [(0x3040, 0x309F)],
    KATAKANA: [(0x30A0, 0x30FF), (0x31F0, 0x31FF), (0xFF66, 0xFF9D)],
    UNSPACED: [
        (0x0E00, 0x0EFF),  # Thai, Lao
        (0x1000, 0x109F),  # Myanmar
        (0x1780, 0x17FF),  # Khmer
        (0x3005, 0x3007),  # Han, from here on
        (0x3400, 0x9FFF),
        (0xF900, 0xFAFF),
        (0x20000, 0x323AF),
    ],
    MARK: [(0xFF9E, 0xFF9F)],  # half-width voicing marks, which Unicode files as letters
}
_N_CODE_POINTS = 0x323B1  # no letter lies beyond; the last entry stands for all the rest
_EXACT_KEY_BYTES = 7  # up to here a key, in base 257, is the word itself


def split_words(texts: pa.Array) -> WordChunk:
    """Split up to ``MAX_CHUNK_TEXTS`` texts of valid UTF-8 into lower-case words. A null is an empty text."""
    texts = pc.ascii_lower(texts.cast(pa.string()).fill_null(""))
    offsets, text = text_buffers(texts)
    kinds = _character_kinds(128 if text.max(initial=0) < 128 else _N_CODE_POINTS)

    most_tokens = len(text) // 2 + len(texts)  # pages that stay untouched cost nothing
    starts, stops = pooled_array(most_tokens, np.int32), pooled_array(most_tokens, np.int32)
    keys, text_starts = pooled_array(most_tokens, np.uint64), np.zeros(len(texts) + 1, np.int32)
    _find_words(text, offsets, kinds, starts, stops, keys, text_starts)

    tokens, spellings = _number_spellings(text, starts, stops, keys[: text_starts[-1]])
    if pc.string_is_ascii(spellings).false_count == 0:
        return WordChunk.from_tokens(spellings, tokens, text_starts)
    words = _normalised(spellings).dictionary_encode()
    return WordChunk.from_tokens(words.dictionary, words.indices.to_numpy()[tokens], text_starts)


def normalise(word: str) -> str:
    """One spelling for composed and decomposed accents, ligatures, full-width letters and capitals."""
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", word).lower())


def has_word_length(words: pa.Array) -> np.ndarray:
    """False for single letters, though not for single Chinese characters, and for runs too long to be words."""
    lengths = pc.utf8_length(words).to_numpy()
    usable = (lengths > 1) & (lengths <= MAX_WORD_LENGTH)
    usable[lengths == 1] = pc.match_substring_regex(words.filter(lengths == 1), r"\p{Han}").to_numpy(False)
    return usable


def _normalised(spellings: pa.Array) -> pa.Array:
    beyond_ascii = pc.invert(pc.string_is_ascii(spellings))
    normal = pa.array(map(normalise, spellings.filter(beyond_ascii).to_pylist()), pa.string())
    return pc.replace_with_mask(spellings, beyond_ascii, normal)


@cache
def _character_kinds(n_code_points: int) -> np.ndarray:
    by_category = {"L": LETTER, "N": LETTER, "M": MARK}
    categories = map(unicodedata.category, map(chr, range(n_code_points)))
    kinds = np.array([by_category.get(category[0], SEPARATOR) for category in categories], np.uint8)
    for kind, ranges in _SCRIPTS.items():
        for first, last in ranges:
            script = kinds[first : last + 1]
            script[script == LETTER] = kind
    kinds[ord("_")], kinds[ord("#")] = LETTER, HASH
    return kinds


def _number_spellings(
    text: np.ndarray, starts: np.ndarray, stops: np.ndarray, keys: np.ndarray
) -> tuple[np.ndarray, pa.Array]:
    """Each token's number, and the spelling that each number stands for."""
    tokens, firsts = pooled_array(len(keys), np.int32), pooled_array(len(keys), np.int32)
    n_slots, n_spellings = 1 << 17, -1
    while n_spellings < 0:
        slot_keys, slot_numbers = np.zeros(n_slots, np.uint64), np.empty(n_slots, np.int32)
        n_spellings = _number_tokens(text, starts, stops, keys, slot_keys, slot_numbers, tokens, firsts)
        n_slots *= 4
    firsts = firsts[:n_spellings]
    lengths = stops[firsts] - starts[firsts]
    offsets = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
    letters = text[np.repeat(starts[firsts] - offsets[:-1], lengths) + np.arange(offsets[-1], dtype=np.int32)]
    return tokens, pa.StringArray.from_buffers(n_spellings, pa.py_buffer(offsets), pa.py_buffer(letters))


@numba.njit(nogil=True, cache=True)
def _find_words(
    text: np.ndarray,
    offsets: np.ndarray,
    kinds: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    keys: np.ndarray,
    text_starts: np.ndarray,
) -> None:
    """Write each token's byte range and hash key, and in ``text_starts`` the number of tokens up to each text."""
    n_tokens = 0
    for row in range(len(offsets) - 1):
        at, end = signed(offsets[row]), signed(offsets[row + 1])
        # The open word began at `start`, its latest character at `latest`.
        word_kind, start, latest, key = SEPARATOR, at, at, unsigned(0)
        while at <= end:
            if word_kind == LETTER:  # nearly all bytes pass through this loop
                while at < end and text[unsigned(at)] < 128 and kinds[text[unsigned(at)]] == LETTER:
                    key = key * unsigned(257) + unsigned(text[unsigned(at)])
                    at += 1
            code, width = (signed(text[unsigned(at)]) if at < end else 0), 1
            if code >= 128:
                width = 2 + (code >= 0xE0) + (code >= 0xF0)
                code &= 0x7F >> width
                for following in range(at + 1, at + width):
                    code = code << 6 | text[unsigned(following)] & 0x3F
                if code >= len(kinds):
                    code = 0
            kind = signed(kinds[unsigned(code)])

            if word_kind == HASH and kind == LETTER:
                word_kind = LETTER
            elif word_kind == UNSPACED and kind == UNSPACED and start == latest:
                latest = at
            elif word_kind < LETTER or not (kind == MARK or (kind == word_kind and kind != UNSPACED)):
                if word_kind >= LETTER:
                    starts[unsigned(n_tokens)], stops[unsigned(n_tokens)] = start, at
                    keys[unsigned(n_tokens)] = key | unsigned(at - start > _EXACT_KEY_BYTES) << unsigned(63)
                    n_tokens += 1
                key = unsigned(0)
                if word_kind == UNSPACED and kind == UNSPACED:  # the next pair begins with this one's second half
                    start = latest
                    for byte in range(latest, at):
                        key = key * unsigned(257) + unsigned(text[unsigned(byte)])
                else:
                    start = at
                word_kind = SEPARATOR if kind == HASH and word_kind == LETTER else kind
                latest = at
            if width == 1:
                key = key * unsigned(257) + unsigned(code)
            else:
                for byte in range(at, at + width):
                    key = key * unsigned(257) + unsigned(text[unsigned(byte)])
            at += width
        text_starts[row + 1] = n_tokens


@numba.njit(nogil=True, cache=True)
def _number_tokens(
    text: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    keys: np.ndarray,
    slot_keys: np.ndarray,
    slot_numbers: np.ndarray,
    tokens: np.ndarray,
    firsts: np.ndarray,
) -> int:
    """Number tokens by spelling, in a table with linear probing. Returns how many there are, or -1 if it fills up."""
    n_spellings, last_slot = 0, unsigned(len(slot_keys) - 1)
    for token in range(len(keys)):
        key = keys[token]
        slot = key * unsigned(0x9E3779B97F4A7C15) >> unsigned(32) & last_slot
        while slot_keys[slot] != 0:
            if slot_keys[slot] == key:
                if not key >> unsigned(63):
                    break
                first = firsts[unsigned(slot_numbers[slot])]
                here, there = signed(starts[token]), signed(starts[unsigned(first)])
                if stops[token] - here == stops[unsigned(first)] - there:
                    while here < stops[token] and text[unsigned(here)] == text[unsigned(there)]:
                        here, there = here + 1, there + 1
                    if here == stops[token]:
                        break
            slot = slot + unsigned(1) & last_slot
        if slot_keys[slot] == 0:
            if 5 * n_spellings > 3 * len(slot_keys):
                return -1
            slot_keys[slot], slot_numbers[slot], firsts[n_spellings] = key, n_spellings, token
            n_spellings += 1
        tokens[token] = slot_numbers[slot]
    return n_spellings
