"""Match the ends of links to nodes, and build the symmetric adjacency."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from getm_scale.csr import Csr
from getm_scale.errors import InputError
from getm_scale.graph import sort_ids
from getm_scale.inputs.chunks import pooled_array
from getm_scale.inputs.table import Batch, as_text, is_blank
from getm_scale.inputs.threads import map_in_threads

UNKNOWN = -1
_MATCH_ROWS = 1 << 21  # Arrow hashes all the ids anew in each call, so text is matched in large groups


def whole_numbers(ids: pa.Array) -> np.ndarray | None:
    """The ids as numbers, if that loses nothing: "7" is a number here, but not "007", "7.0" or "-7"."""
    if pa.types.is_string(ids.type):
        if not pc.all(pc.ascii_is_decimal(ids), skip_nulls=False).as_py():
            return None
        lengths = pc.binary_length(ids)
        if pc.max(lengths).as_py() > 18 or pc.any(pc.greater(lengths.filter(pc.starts_with(ids, "0")), 1)).as_py():
            return None
        return ids.cast(pa.int64()).to_numpy()
    if pa.types.is_integer(ids.type) and len(ids) and not ids.null_count:
        numbers = ids.to_numpy()
        return numbers if numbers.min() >= 0 and numbers.max() < 10**18 else None
    return None


class IdIndex:
    """Finds the rows of ids. Ids are compared as text, so 7 matches "7"."""

    def __init__(self, ids: pa.Array) -> None:
        self.ids = ids
        self._row_of_number: np.ndarray | None = None
        numbers = whole_numbers(ids)
        if numbers is not None and numbers.max() < 16 * len(ids) + (1 << 20):  # a plain array is the fastest index
            self._row_of_number = np.full(numbers.max() + 2, UNKNOWN, np.int32)
            self._row_of_number[numbers] = np.arange(len(ids), dtype=np.int32)

    @property
    def rows_per_call(self) -> int:
        return 1 if self._row_of_number is not None else _MATCH_ROWS

    def rows(self, columns: list[pa.Array]) -> np.ndarray:
        """The row of each id in the columns, one column after another, or UNKNOWN."""
        if self._row_of_number is not None:
            numbers = [some for column in columns if (some := whole_numbers(column)) is not None]
            if len(numbers) == len(columns):
                return np.concatenate([self._row_of_number.take(some, mode="clip") for some in numbers])
        wanted = pa.chunked_array([as_text(column) for column in columns], pa.string())
        rows = pc.index_in(wanted, self.ids).fill_null(UNKNOWN).to_numpy().copy()
        missed = rows == UNKNOWN
        if missed.any():
            unmatched = wanted.filter(missed)
            loose = _loosely(unmatched)
            if not (loose.equals(unmatched) and self._loose_ids.equals(self.ids)):
                rows[missed] = pc.index_in(loose, self._loose_ids).fill_null(UNKNOWN).to_numpy()
        return rows

    @cached_property
    def _loose_ids(self) -> pa.Array:
        return _loosely(self.ids)


def _loosely(ids: pa.Array) -> pa.Array:
    """Neither stray spaces nor the ".0" that pandas gives a column with gaps are reasons to lose a link."""
    ids = pc.utf8_trim_whitespace(ids)
    return pc.replace_substring_regex(ids, r"^(\d+)\.0$", r"\1") if pc.any(pc.ends_with(ids, ".0")).as_py() else ids


def ids_in_links(name: str, batches: Iterable[Batch]) -> pa.Array:
    """The nodes of a graph that has only an edge list, sorted by id."""
    ends = [column for batch in batches for column in batch]
    numbers = [whole_numbers(column) for column in ends]
    if ends and all(some is not None for some in numbers):
        return as_text(pa.chunked_array([pa.array(some, pa.int64()) for some in numbers]).unique().sort())
    distinct = pa.chunked_array([as_text(column) for column in ends], pa.string()).unique()
    ids = pc.utf8_trim_whitespace(distinct.filter(~is_blank(distinct))).unique()
    if not len(ids):
        raise InputError(f"{name}: holds no links")
    return ids.take(sort_ids(ids))


def match_links(name: str, batches: Iterable[Batch], ids: pa.Array, nodes_name: str) -> tuple[Csr, dict[str, int]]:
    """The adjacency of the links in batches of (source, target), and a count of those that were skipped."""
    index = IdIndex(ids)

    def match(group: list[Batch]) -> tuple[np.ndarray, Counter[str], list[str]]:
        sources, targets = [batch[0] for batch in group], [batch[1] for batch in group]
        source, target = np.split(index.rows(sources + targets), 2)
        known = (source != UNKNOWN) & (target != UNKNOWN)
        skipped: Counter[str] = Counter(self_links=int((known & (source == target)).sum()))
        examples = []
        if not known.all():
            ends = [
                pa.concat_arrays([as_text(column) for column in side]).filter(~known) for side in (sources, targets)
            ]
            filled = ~(is_blank(ends[0]) & is_blank(ends[1]))
            skipped["links_to_unknown_ids"] = int(filled.sum())
            examples = pc.if_else(source[~known] == UNKNOWN, *ends).filter(filled)[:3].to_pylist()
        return link_keys(source[known], target[known]), skipped, examples

    keys: list[np.ndarray] = []
    examples: list[str] = []
    skipped: Counter[str] = Counter()
    for some_keys, some_skipped, some_examples in map_in_threads(match, _grouped(batches, index.rows_per_call)):
        keys.append(some_keys)
        skipped.update(some_skipped)
        examples = examples or some_examples
    if examples and not skipped["self_links"] and not any(map(len, keys)):
        raise InputError(
            f"{name}: no link joins two known nodes: it has ids such as {_listed(examples)}, "
            f"but {nodes_name} has {_listed(ids[:3].to_pylist())}"
        )
    links, repeats = adjacency(keys, len(ids))
    return links, {**skipped, "repeated_links": repeats}


def _listed(ids: list[str]) -> str:
    return ", ".join(repr(node_id[:60]) for node_id in dict.fromkeys(ids))


def _grouped(batches: Iterable[Batch], n_rows: int) -> Iterable[list[Batch]]:
    group: list[Batch] = []
    for batch in batches:
        group.append(batch)
        if sum(len(source) for source, _ in group) >= n_rows:
            yield group
            group = []
    if group:
        yield group


def link_keys(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Both directions of each link but the self links, as ``row << 32 | column``."""
    apart = source != target
    source, target = source[apart].astype(np.int64), target[apart].astype(np.int64)
    return np.concatenate([source << 32 | target, target << 32 | source], out=pooled_array(2 * len(source), np.int64))


def adjacency(keys: list[np.ndarray], n_nodes: int) -> tuple[Csr, int]:
    """The matrix of ``link_keys``, and how many links were repeats. Empties the list, to free its memory."""
    entries = np.concatenate([np.empty(0, np.int64), *keys])
    keys.clear()
    pa.default_memory_pool().release_unused()
    entries.sort()  # numpy's vectorised sort beats scattering into rows
    repeats = np.flatnonzero(entries[1:] == entries[:-1]) + 1
    indptr = np.searchsorted(entries, np.arange(n_nodes + 1, dtype=np.int64) << 32)
    indptr -= np.searchsorted(repeats, indptr)
    columns = entries.astype(np.int32)
    del entries
    return Csr(torch.from_numpy(indptr), torch.from_numpy(np.delete(columns, repeats)), n_nodes), len(repeats) // 2
