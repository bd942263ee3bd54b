"""XML for whole columns at a time. Libraries that write an element at a time take minutes on a million nodes."""

from __future__ import annotations

from collections.abc import Callable
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from getm_scale.inputs.table import text_buffers
from getm_scale.inputs.threads import map_in_threads

CHUNK_ROWS = 1 << 15
# A parser would turn tabs and line breaks in an attribute into spaces.
ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "\t": "&#9;", "\n": "&#10;", "\r": "&#13;"}
FORBIDDEN = [chr(code) for code in (*range(32), 0xFFFE, 0xFFFF) if chr(code) not in ENTITIES]  # by XML 1.0
# Unicode has a picture of each control character, such as ␀, which keeps different ids different.
PICTURES = {letter: chr(0x2400 + ord(letter)) if letter < " " else "\ufffd" for letter in FORBIDDEN}


def is_text(column: pa.Array) -> bool:
    return column.type in (pa.string(), pa.large_string())


def escaped(column: pa.Array, stand_ins: dict[str, str] = PICTURES) -> pa.Array:
    """A column's values as text for an attribute or an element. Numbers that are not finite become null."""
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_finite(column), column, None)
    if not is_text(column):
        return column.cast(pa.string())
    column = column.cast(pa.string())
    everything = _bytes_of(column).tobytes()
    for letter, replacement in (ENTITIES | stand_ins).items():
        if letter.encode() in everything:
            column = pc.replace_substring(column, letter, replacement)
    return column


def joined(*parts: str | pa.Array) -> pa.Array:
    """Row by row; null where a part is."""
    return pc.binary_join_element_wise(*parts, "")


def optional(*parts: str | pa.Array, otherwise: str = "") -> pa.Array:
    return joined(*parts).fill_null(otherwise)


def write_rows(file: IO[bytes], n_rows: int, markup: Callable[[int, int], pa.Array]) -> None:
    """Write ``markup(start, stop)`` for successive ranges of rows, making the next ones while the last is written."""
    starts = range(0, n_rows, CHUNK_ROWS)
    for texts in map_in_threads(lambda start: markup(start, min(start + CHUNK_ROWS, n_rows)), starts):
        file.write(_bytes_of(texts))


def columns_of(table: pa.Table, start: int, stop: int) -> dict[str, pa.Array]:
    return {name: table[name][start:stop].combine_chunks() for name in table.column_names}


def _bytes_of(texts: pa.Array) -> memoryview:
    """A string array's values end to end, which is how Arrow stores them."""
    offsets, content = text_buffers(texts)
    return content[offsets[0] :].data
