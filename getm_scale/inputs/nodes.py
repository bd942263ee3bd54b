"""One pass over a table of nodes: its ids, word counts, annotations and lists of links."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from getm_scale import progress, scratch
from getm_scale.errors import InputError
from getm_scale.inputs import limits
from getm_scale.inputs.chunks import MAX_CHUNK_TEXTS, WordChunk
from getm_scale.inputs.columns import NodeColumns
from getm_scale.inputs.ids import whole_numbers
from getm_scale.inputs.streams import reading
from getm_scale.inputs.table import Batch, Table, as_text, is_blank, is_list
from getm_scale.inputs.threads import map_in_threads
from getm_scale.inputs.times import standard_times
from getm_scale.inputs.tokenizer import split_words

SNIPPET_LENGTH = 120


@dataclass(frozen=True)
class NodeChunk:
    """The nodes in one batch of rows."""

    kept: np.ndarray  # for each row, whether it is a node
    ids: pa.Array
    words: WordChunk | None
    annotations: dict[str, pa.Array]
    links: Batch | None  # (source, target)


@dataclass(frozen=True)
class Nodes:
    kept: np.ndarray  # for each row of the table, whether it is a node
    first_rows: np.ndarray | None  # where ids repeat: for each row, the first row that has its id
    ids: pa.Array
    words: list[WordChunk]
    annotations: dict[str, pa.Array]
    links: list[Batch]
    n_repeats: int


def read_nodes(table: Table, columns: NodeColumns) -> Nodes:
    chunks = list(node_chunks(table, columns))
    ids = pa.concat_arrays([pa.array([], pa.string()), *(chunk.ids for chunk in chunks)])
    if not len(ids):
        raise InputError(f"{table.name}: has a header but no rows")
    n_repeats, first_rows = len(ids) - _count_distinct(ids), None
    if n_repeats:  # rare, so it is cheaper to read again than to keep every text for comparison
        filled = np.concatenate([chunk.kept for chunk in chunks])
        chunks.clear()
        first_rows = _first_rows(ids, filled)
        _check_repeats_agree(table, columns, first_rows)
        chunks = list(node_chunks(table, columns, first_rows == np.arange(len(filled))))
        ids = pa.concat_arrays([chunk.ids for chunk in chunks])
    annotations = {key: _joined([chunk.annotations[key] for chunk in chunks]) for key in chunks[0].annotations}
    if "time" in annotations:
        annotations["time"] = standard_times(
            table.name, table.columns[columns.annotations["time"]], annotations["time"]
        )
    return Nodes(
        kept=np.concatenate([chunk.kept for chunk in chunks]),
        first_rows=first_rows,
        ids=ids,
        words=[chunk.words for chunk in chunks if chunk.words],
        annotations=annotations,
        links=[chunk.links for chunk in chunks if chunk.links],
        n_repeats=n_repeats,
    )


def node_chunks(table: Table, columns: NodeColumns, wanted: np.ndarray | None = None) -> Iterator[NodeChunk]:
    """Tokenise the table, or the rows of it that are wanted, on all cores and in bounded memory."""

    def convert(numbered: tuple[int, Batch]) -> NodeChunk:
        first_row, batch = numbered
        with reading(table.name):
            cells = dict(zip(columns.positions, batch, strict=True))
            kept = _rows_with_ids(table, cells, columns.id, first_row)
            if wanted is not None:
                kept &= wanted[first_row : first_row + len(kept)]
            return _node_chunk(cells, columns, kept)

    with progress.stage("reading nodes", table.n_rows) as bar:
        for chunk in map_in_threads(convert, _numbered(_within_memory(table, columns))):
            bar.update(len(chunk.kept))
            annotations = {key: scratch.park_text(values) for key, values in chunk.annotations.items()}
            yield replace(chunk, words=chunk.words and chunk.words.parked(), annotations=annotations)


def _within_memory(table: Table, columns: NodeColumns) -> Iterator[Batch]:
    batches = table.batches(columns.positions)
    for first in batches:
        row_bytes = 0 if scratch.in_use() else sum(column.nbytes for column in first) / len(first[0])
        limits.check_table_fits(table, limits.BYTES_PER_NODE + limits.BYTES_PER_TEXT_BYTE * row_bytes)
        yield from itertools.chain([first], batches)


def _numbered(batches: Iterable[Batch]) -> Iterator[tuple[int, Batch]]:
    """The batches, cut to the size of a chunk, each with the number of its first row."""
    first_row = 0
    for batch in batches:
        for start in range(0, len(batch[0]), MAX_CHUNK_TEXTS):
            yield first_row + start, [column.slice(start, MAX_CHUNK_TEXTS) for column in batch]
        first_row += len(batch[0])


def _rows_with_ids(table: Table, cells: dict[int, pa.Array], id_column: int, first_row: int) -> np.ndarray:
    """Blank rows are skipped, but a row that lacks only its id is an error."""
    blank = is_blank(as_text(cells[id_column]))
    if blank.any():
        for column in cells.values():
            values = as_text(column).filter(blank)
            for stray in np.flatnonzero(~is_blank(values))[:1]:
                raise InputError(
                    f"{table.name}: row {first_row + np.flatnonzero(blank)[stray] + 1:,} below the header has "
                    f"{values[stray].as_py()[:40]!r} but no id: fill it in or delete the row"
                )
    return ~blank


def _node_chunk(cells: dict[int, pa.Array], columns: NodeColumns, kept: np.ndarray) -> NodeChunk:
    def text_of(position: int) -> pa.Array:
        text = as_text(cells[position])
        return text if kept.all() else text.filter(kept)

    ids, words, links = text_of(columns.id), None, None
    annotations = {}
    for key, position in columns.annotations.items():
        values = pc.utf8_trim_whitespace(text_of(position))
        annotations[key] = pc.if_else(pc.equal(values, ""), None, values)
    if columns.text:
        parts = [text_of(position) for position in columns.text]
        texts = parts[0] if len(parts) == 1 else pc.binary_join_element_wise(*parts, " ")
        words = split_words(texts)
        annotations["snippet"] = pc.utf8_slice_codeunits(texts, 0, SNIPPET_LENGTH)
    if columns.links is not None:
        lists = cells[columns.links].filter(kept) if is_list(cells[columns.links]) else _split(text_of(columns.links))
        targets = as_text(lists.flatten())
        sources = ids.take(np.repeat(np.arange(len(ids)), pc.list_value_length(lists).fill_null(0).to_numpy()))
        named = ~is_blank(targets)
        links = [sources.filter(named), targets.filter(named)]
    return NodeChunk(kept, ids, words, annotations, links)


def _split(cells: pa.Array) -> pa.Array:
    """Lists as a CSV file holds them: ``a|b``, ``a; b``, ``a b`` or ``['a', 'b']``. "|" counts first."""
    cells = pc.utf8_trim(cells, "[]{}'\" \t")
    lists = pc.split_pattern_regex(cells, r"""['"]?\s+['"]?""")
    for separator in (",", ";", "|"):
        pieces = pc.split_pattern_regex(cells, rf"""['"]?\s*\{separator}\s*['"]?""")
        lists = pc.if_else(pc.match_substring(cells, separator), pieces, lists)
    return lists


def _joined(parts: list[pa.Array]) -> pa.Array:
    # Snippets pass the 2 GB that 32-bit offsets allow at some 17 million nodes.
    kind = pa.string() if sum(part.nbytes for part in parts) < 2**31 else pa.large_string()
    return scratch.park_text(pa.concat_arrays([part.cast(kind) for part in parts]))


def _count_distinct(ids: pa.Array) -> int:
    numbers = whole_numbers(ids)
    return len(ids.unique()) if numbers is None else int(np.count_nonzero(np.diff(np.sort(numbers)))) + 1


def _first_rows(ids: pa.Array, filled: np.ndarray) -> np.ndarray:
    first_rows = np.arange(len(filled))
    first_rows[filled] = first_rows[filled][pc.index_in(ids, ids).to_numpy()]
    return first_rows


def _check_repeats_agree(table: Table, columns: NodeColumns, first_rows: np.ndarray) -> None:
    involved = np.bincount(first_rows)[first_rows] > 1
    seen: dict[str, list[str]] = {}
    for first_row, batch in _numbered(table.batches(columns.positions)):
        rows = involved[first_row : first_row + len(batch[0])]
        for node_id, *cells in zip(*(as_text(column).filter(rows).to_pylist() for column in batch), strict=True):
            if seen.setdefault(node_id, cells) != cells:
                raise repeated_id(table, node_id)


def repeated_id(table: Table, node_id: str) -> InputError:
    return InputError(f"{table.name}: the id {node_id[:80]!r} is on several rows that differ: keep one of them")
