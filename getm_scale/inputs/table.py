"""What every format is opened as: a table read batch by batch, or a whole network."""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from getm_scale.errors import InputError
from getm_scale.inputs.streams import BATCH_BYTES, reading

Batch = list[pa.Array]  # some rows of the chosen columns

_FIRST_BATCH_ROWS = 256


@dataclass(frozen=True)
class Table:
    name: str  # for messages
    columns: list[str]
    n_rows: int  # an estimate will do: it sizes the progress bar and the check on memory
    read: Callable[[list[int]], Iterable[Batch]]  # takes distinct positions of columns; can be called again

    def batches(self, positions: Sequence[int]) -> Iterator[Batch]:
        distinct = sorted(set(positions))
        with reading(self.name):
            for batch in self.read(distinct):
                if len(batch[0]):
                    yield [batch[distinct.index(position)] for position in positions]


@dataclass(frozen=True)
class Network:
    """A source that holds links or word counts as well as a table of its nodes, whose first column is the id."""

    nodes: Table
    ends: tuple[np.ndarray, np.ndarray] | None = None  # each link's two rows of `nodes`, continued by `unlisted_ids`
    unlisted_ids: Sequence[str] = ()  # that links name but `nodes` lacks
    counts: scipy.sparse.csr_array | None = None  # a row for each row of `nodes`
    words: Sequence[str] | None = None  # the columns of `counts`, where they have names
    has_ids: bool = True  # False where the ids are only row numbers
    has_weights: bool = False

    def __post_init__(self) -> None:
        if self.counts is not None and self.counts.shape[0] != self.nodes.n_rows:
            raise InputError(
                f"{self.nodes.name}: has {self.nodes.n_rows:,} nodes but {self.counts.shape[0]:,} rows of features"
            )


def arrow_table(name: str, table: pa.Table) -> Table:
    def read(positions: list[int]) -> Iterator[Batch]:
        chosen = table.select(positions)
        for batch in chosen.to_batches(rows_per_batch(len(chosen), chosen.nbytes)):
            yield batch.columns

    return Table(name, table.column_names, len(table), read)


def columns_table(name: str, columns: Mapping[str, Any]) -> Table:
    """A table over arrays, series or lists. Columns that are never read may hold anything."""
    values = list(columns.values())

    def read(positions: list[int]) -> Iterable[Batch]:
        chosen = pa.table({str(position): to_arrow(values[position]) for position in positions})
        return arrow_table(name, chosen).read(list(range(len(positions))))

    return Table(name, [str(column) for column in columns], len(values[0]) if values else 0, read)


def rows_per_batch(n_rows: int, n_bytes: int) -> int:
    return int(np.clip(n_rows * BATCH_BYTES // max(n_bytes, 1), 1, 1 << 18))


def batch_rows(rows: Iterable[Sequence[Any]]) -> Iterator[Batch]:
    """Rows of Python values, in batches that grow to about ``BATCH_BYTES``."""
    rows, n_rows = iter(rows), _FIRST_BATCH_ROWS
    while some := list(itertools.islice(rows, n_rows)):
        batch = [to_arrow(list(column)) for column in zip(*some, strict=True)]
        n_rows = min(4 * n_rows, rows_per_batch(len(some), sum(column.nbytes for column in batch)))
        yield batch


def to_arrow(values: Any) -> pa.Array:
    """A column of Python values. Those of mixed types, such as the ids 7 and "a7", become text."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    holds_objects = isinstance(values, list) or values.dtype == object
    kinds = set(map(type, values)) - {type(None)} if holds_objects else set()
    if len(kinds) < 2 and not kinds & {tuple, dict, set, np.ndarray}:
        try:
            array = pa.array(values, from_pandas=True)
            if list not in kinds or array.type.value_type in (pa.string(), pa.int64()):
                return array
        except (pa.ArrowException, OverflowError, UnicodeError):
            pass
    if kinds & {list, set, np.ndarray}:
        lists = [value if isinstance(value, list | set | tuple | np.ndarray) else [value] for value in values]
        return pa.array([[cell_text(item) for item in items] for items in lists], pa.list_(pa.string()))
    return pa.array([cell_text(value) for value in values], pa.string())


def cell_text(value: Any) -> str | None:
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # JSON can hold half of a surrogate pair, and UTF-8 cannot
    if isinstance(value, dict):
        return json.dumps(value, default=list)
    if pd.isna(value) is True:
        return None
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def is_list(column: pa.Array) -> bool:
    return isinstance(column, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray)


def as_text(column: pa.Array) -> pa.Array:
    """Any column as valid UTF-8 without nulls. Whole numbers lose their ".0", and lists are joined by spaces."""
    if pa.types.is_dictionary(column.type):
        return as_text(column.dictionary).take(column.indices).fill_null("")
    if is_list(column):
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        offsets = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
        return pc.binary_join(pa.ListArray.from_arrays(offsets, as_text(column.flatten())), " ")
    if pa.types.is_floating(column.type) or isinstance(column.type, pa.BaseExtensionType):
        return pa.array(map(cell_text, column.to_pylist()), pa.string()).fill_null("")
    if pa.types.is_nested(column.type):
        raise pa.ArrowTypeError(f"a column holds {str(column.type)[:60]} where text or numbers are needed")
    # A slice is copied first. Cast in place it keeps its large offsets, from which ascii_lower makes an invalid array.
    text = pa.concat_arrays([column]).cast(pa.string()).fill_null("")
    text.validate(full=True)  # Parquet readers do not check UTF-8, and the tokeniser relies on it
    return text


def text_buffers(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and the bytes of a string array. Both are read-only, so a compiled loop needs one signature."""
    _, offset_buffer, byte_buffer = text.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32, len(text) + 1, 4 * text.offset)
    letters = np.frombuffer(byte_buffer or b"", np.uint8, offsets[-1])
    offsets.flags.writeable = letters.flags.writeable = False
    return offsets, letters


def is_blank(text: pa.Array) -> np.ndarray:
    return pc.or_(pc.equal(text, ""), pc.utf8_is_space(text)).to_numpy(zero_copy_only=False)
