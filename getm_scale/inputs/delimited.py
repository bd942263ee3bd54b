"""CSV files and edge lists, with every field read as text.

Arrow parses a block of lines at a time. It can neither pad a short row nor name a line, so a block that is irregular
goes to Python's slower ``csv`` module.
"""

from __future__ import annotations

import csv
import io
import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from getm_scale.errors import InputError
from getm_scale.inputs.columns import Header
from getm_scale.inputs.layout import COMMENT_MARKS, WHITESPACE, Layout, find_layout, is_comment
from getm_scale.inputs.streams import (
    MAX_RECORD_BYTES,
    Lines,
    estimate_rows,
    first_lines,
    open_lines,
    read_blocks,
    split_lines,
)
from getm_scale.inputs.table import Batch, Table, text_buffers

_LINES_OF_A_FIELD = 1000  # that are added to a block in search of a closing quote


def open_delimited(path: Path, header: Header, encoding: str) -> Table:
    sample = first_lines(path, encoding)
    layout = find_layout(path, sample, header)

    def read(positions: list[int]) -> Iterator[Batch]:
        split = _split_at_whitespace if layout.delimiter == WHITESPACE else _split_at_delimiter
        for batch in split(path, layout, encoding, positions):
            yield _tidied(batch, layout, positions)

    return Table(str(path), layout.columns, estimate_rows(path, sample), read)


def _tidied(batch: Batch, layout: Layout, positions: list[int]) -> Batch:
    """Without padding, comments, and the repeats of the header that joining files leaves."""
    if layout.is_padded:
        batch = [pc.utf8_trim_whitespace(column) for column in batch]
    if layout.is_edge_list:
        unwanted = pc.starts_with(batch[0], "#")
    else:
        names = [layout.columns[position].strip() for position in positions]
        unwanted = pc.equal(batch[0], names[0])
        for column, name in zip(batch[1:], names[1:], strict=True):
            unwanted = pc.and_(unwanted, pc.equal(column, name)) if unwanted.true_count else unwanted
    return [_without(column, unwanted) for column in batch]


def _without(column: pa.Array, unwanted: pa.Array) -> pa.Array:
    return column.filter(pc.invert(unwanted)) if unwanted.true_count else column


def _split_at_delimiter(path: Path, layout: Layout, encoding: str, positions: list[int]) -> Iterator[Batch]:
    with open_lines(path, encoding, layout.n_lines_above) as lines:
        while True:
            number, parts = lines.n_read + 1, [lines.block()]
            n_quotes = parts[0].count('"')
            while n_quotes % 2 and len(parts) < _LINES_OF_A_FIELD:
                parts.append(lines.line())
                n_quotes += parts[-1].count('"')
            if not (block := "".join(parts)):
                return
            if columns := _regular_columns(block, layout):
                yield [columns[position] for position in positions]
            else:
                cells = [cell for row in _careful_rows(block, number, lines, layout) for cell in row]
                yield [pa.array(cells[position :: len(layout.columns)], pa.string()) for position in positions]


def _regular_columns(block: str, layout: Layout) -> Batch | None:
    names = [str(position) for position in range(len(layout.columns))]
    # Arrow does not notice a quote that stays open, but such a quote swallows this last row.
    content = f"{block}\n{layout.delimiter.join(names)}".encode()
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(content),
            pyarrow.csv.ReadOptions(column_names=names, block_size=len(content) + 1, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=layout.delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    columns = [column[:-1].combine_chunks() for column in table.columns]
    is_whole = table.columns[-1][-1].as_py() == names[-1]
    return columns if is_whole and not any(_is_irregular(column, layout) for column in columns) else None


def _is_irregular(column: pa.Array, layout: Layout) -> bool:
    """Whether a field seems to have swallowed the rows below it, or starts with a quote behind its padding."""
    if layout.is_padded and pc.starts_with(column, ' "').true_count:
        return True
    if not (text_buffers(column)[1] == ord("\n")).any():
        return False
    delimiter = re.escape(layout.delimiter)
    return pc.match_substring_regex(column, rf"\n[^\s{delimiter}]+{delimiter}[^ ]").true_count > 0


def _careful_rows(block: str, first_line: int, rest: Lines, layout: Layout) -> Iterator[list[str]]:
    """Every row that is not an empty line, at the header's width."""
    path, width = rest.path, len(layout.columns)
    for number, fields, has_line_end in _records(block, first_line, rest, layout):
        is_note = is_comment(fields[0]) and (layout.is_edge_list or len(fields) != width)
        if is_note or not "".join(fields).strip():
            fields = []
        elif len(fields) < width and not has_line_end:
            raise InputError(
                f"{path}: line {number:,} stops after {len(fields)} of {width} fields: is the file cut short?"
            )
        elif "".join(fields[width:]).strip() and not layout.is_edge_list:
            raise InputError(
                f"{path}: line {number:,} has {len(fields)} fields but the header has {width}: "
                f"put quotes around a text that holds {layout.delimiter!r}"
            )
        yield fields[:width] + [""] * (width - len(fields))


def _records(block: str, number: int, rest: Lines, layout: Layout) -> Iterator[tuple[int, list[str], bool]]:
    """Each record's first line number, its fields, and whether a line end follows. The last may go on in ``rest``."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
    waiting = deque(io.StringIO(block, newline=""))
    taken: list[str] = []  # the lines of the record in hand

    def feed() -> Iterator[str]:
        while line := waiting.popleft() if waiting else rest.line() if taken else "":
            taken.append(line)
            yield line

    while waiting:
        try:
            for fields in csv.reader(
                feed(), delimiter=layout.delimiter, skipinitialspace=layout.is_padded, strict=True
            ):
                if fields:
                    yield number, fields, taken[-1].endswith(("\n", "\r"))
                number += len(taken)
                taken.clear()
        except csv.Error as error:
            yield number, _despite_quotes(rest.path, layout, taken, number, error), True
            waiting.extendleft(reversed(taken[1:]))
            number += 1
            taken.clear()


def _despite_quotes(path: Path, layout: Layout, lines: list[str], number: int, error: csv.Error) -> list[str]:
    """The fields of a line whose quotes break the rules of CSV, where its meaning is still plain."""
    if "field limit" in str(error):
        raise InputError(
            f"{path}: the field at line {number:,} is past the limit of {MAX_RECORD_BYTES >> 20} MB: "
            "shorten it, or close its quote"
        )
    if len(lines) == 1 and lines[0].count('"') % 2 == 0:  # as in: 7,"Hello" she said
        return next(csv.reader(lines, delimiter=layout.delimiter, skipinitialspace=layout.is_padded))
    if layout.delimiter == "\t" and lines[-1].endswith(("\n", "\r")):  # tab-separated files seldom use quoting at all
        return lines[0].rstrip("\r\n").split("\t")
    raise InputError(
        f"{path}: the quote opened at line {number:,} is never closed: close it, unless the file is cut short"
    )


def _split_at_whitespace(path: Path, layout: Layout, encoding: str, positions: list[int]) -> Iterator[Batch]:
    for _, block in read_blocks(path, encoding, layout.n_lines_above):
        lines = split_lines(block)
        for mark in COMMENT_MARKS:
            lines = _without(lines, pc.starts_with(lines, mark))
        lines = _without(lines, pc.equal(lines, ""))
        fields = pc.ascii_split_whitespace(lines)
        for short in lines.filter(pc.less_equal(pc.list_value_length(fields), max(positions)))[:1].to_pylist():
            raise InputError(f"{path}: the line {short[:60]!r} lacks a source or a target: is the file cut short?")
        yield [pc.ascii_trim(pc.list_element(fields, position), '"') for position in positions]
