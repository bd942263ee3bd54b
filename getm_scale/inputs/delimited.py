"""CSV files and edge lists, with every field read as text.

Arrow parses regular rows of UTF-8. It can neither pad a short row nor notice a quote that is never closed, so from the
first irregular batch on, Python's slower ``csv`` module reads the rest, and names any line that it cannot read.
"""

from __future__ import annotations

import csv
import itertools
import re
from collections import deque
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from getm_scale.errors import InputError
from getm_scale.inputs.columns import Header
from getm_scale.inputs.layout import COMMENT_MARKS, WHITESPACE, Layout, find_layout, is_comment
from getm_scale.inputs.streams import (
    MAX_RECORD_BYTES,
    estimate_rows,
    first_lines,
    is_compressed,
    is_utf8,
    open_bytes,
    read_lines,
)
from getm_scale.inputs.table import BATCH_BYTES, Batch, Table, batch_rows, text_buffers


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


def _arrow_batches(path: Path, layout: Layout, parsing: pyarrow.csv.ParseOptions, width: int) -> Iterator[Batch]:
    names = [str(position) for position in range(width)]
    options = pyarrow.csv.ReadOptions(
        column_names=names, skip_rows=layout.n_lines_above, block_size=BATCH_BYTES, use_threads=False
    )
    as_text = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    # The reader owns the stream. It reads ahead on a thread of its own, so nobody else may close it.
    return (batch.columns for batch in pyarrow.csv.open_csv(open_bytes(path), options, parsing, as_text) if len(batch))


def _split_at_delimiter(path: Path, layout: Layout, encoding: str, positions: list[int]) -> Iterator[Batch]:
    parsing = pyarrow.csv.ParseOptions(delimiter=layout.delimiter, newlines_in_values=True)
    n_rows, last_field = 0, ""
    if is_utf8(encoding):
        with suppress(pa.ArrowInvalid):
            for batch in _arrow_batches(path, layout, parsing, len(layout.columns)):
                if any(_is_irregular(column, layout) for column in batch):
                    break
                yield [batch[position] for position in positions]
                n_rows, last_field = n_rows + len(batch[0]), batch[-1][-1].as_py()
            else:
                if not _ends_inside_quotes(path, layout.delimiter, last_field):
                    return
    rows = itertools.islice(_careful_rows(path, layout, encoding), n_rows, None)
    yield from batch_rows([row[position] for position in positions] for row in rows)


def _is_irregular(column: pa.Array, layout: Layout) -> bool:
    """Whether a field seems to have swallowed the rows below it, or starts with a quote behind its padding."""
    if layout.is_padded and pc.starts_with(column, ' "').true_count:
        return True
    if not (text_buffers(column)[1] == ord("\n")).any():
        return False
    delimiter = re.escape(layout.delimiter)
    return pc.match_substring_regex(column, rf"\n[^\s{delimiter}]+{delimiter}[^ ]").true_count > 0


def _ends_inside_quotes(path: Path, delimiter: str, last_field: str) -> bool:
    if is_compressed(path):  # cutting such a file short breaks its checksum
        return False
    unclosed = (delimiter + '"' + last_field.replace('"', '""')).encode()
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - len(unclosed), 0))
        return file.read() == unclosed


def _careful_rows(path: Path, layout: Layout, encoding: str) -> Iterator[list[str]]:
    """Every row that is not an empty line, at the header's width."""
    width = len(layout.columns)
    for number, fields, has_line_end in _records(path, layout, encoding):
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


def _records(path: Path, layout: Layout, encoding: str) -> Iterator[tuple[int, list[str], bool]]:
    """Each record's first line number, its fields, and whether a line end follows it."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
    taken: list[str] = []  # the lines of the record in hand
    put_back: deque[str] = deque()

    def feed(lines: Iterator[str]) -> Iterator[str]:
        while line := put_back.popleft() if put_back else next(lines, ""):
            taken.append(line)
            yield line

    with closing(read_lines(path, encoding)) as all_lines:
        lines, number = itertools.islice(all_lines, layout.n_lines_above, None), layout.n_lines_above + 1
        while True:
            try:
                for fields in csv.reader(
                    feed(lines), delimiter=layout.delimiter, skipinitialspace=layout.is_padded, strict=True
                ):
                    if fields:
                        yield number, fields, taken[-1].endswith(("\n", "\r"))
                    number += len(taken)
                    taken.clear()
                return
            except csv.Error as error:
                yield number, _despite_quotes(path, layout, taken, number, error), True
                put_back.extendleft(reversed(taken[1:]))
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
    for lines in _whole_lines(path, layout, encoding):
        lines = pc.ascii_trim_whitespace(lines)
        for mark in COMMENT_MARKS:
            lines = _without(lines, pc.starts_with(lines, mark))
        lines = _without(lines, pc.equal(lines, ""))
        fields = pc.ascii_split_whitespace(lines)
        for short in lines.filter(pc.less_equal(pc.list_value_length(fields), max(positions)))[:1].to_pylist():
            raise InputError(f"{path}: the line {short[:60]!r} lacks a source or a target: is the file cut short?")
        yield [pc.ascii_trim(pc.list_element(fields, position), '"') for position in positions]


def _whole_lines(path: Path, layout: Layout, encoding: str) -> Iterator[pa.Array]:
    n_lines = 0
    if is_utf8(encoding):
        with suppress(pa.ArrowInvalid):
            for (lines,) in _arrow_batches(
                path, layout, pyarrow.csv.ParseOptions(delimiter="\x1f", quote_char=False), 1
            ):
                yield lines
                n_lines += len(lines)
            return
    below = itertools.islice(read_lines(path, encoding), layout.n_lines_above, None)
    for (lines,) in batch_rows(itertools.islice(([line] for line in below if line.strip("\r\n")), n_lines, None)):
        yield lines
