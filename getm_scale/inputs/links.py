"""Match the ends of links to nodes, and build the symmetric adjacency."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from getm_scale.csr import Csr
from getm_scale.errors import InputError
from getm_scale.graph import sort_ids
from getm_scale.inputs.chunks import pooled_array
from getm_scale.inputs.ids import UNKNOWN, IdIndex, are_dense, whole_numbers
from getm_scale.inputs.table import Batch, as_text, is_blank
from getm_scale.inputs.threads import map_in_threads


def compact_links(batches: Iterable[Batch]) -> list[Batch]:
    """Links to hold in memory, as numbers wherever the ids are."""

    def compact(column: pa.Array) -> pa.Array:
        numbers = whole_numbers(column)
        return (
            as_text(column)
            if numbers is None
            else pa.array(numbers, pa.int32() if numbers.max() < 2**31 else pa.int64())
        )

    return list(map_in_threads(lambda batch: [compact(column) for column in batch], batches))


def ids_in_links(name: str, links: list[Batch]) -> pa.Array:
    """The nodes of a graph that has only ``compact_links``, sorted by id."""
    ends = [column for batch in links for column in batch]
    if ends and all(pa.types.is_integer(column.type) for column in ends):
        largest = max(column.to_numpy().max() for column in ends)
        if are_dense(largest, sum(map(len, ends))):
            present = np.zeros(largest + 1, bool)
            for column in ends:
                present[column.to_numpy()] = True
            return as_text(pa.array(np.flatnonzero(present)))
    distinct = pa.chunked_array([as_text(column) for column in ends], pa.string()).unique()
    ids = pc.utf8_trim_whitespace(distinct.filter(~is_blank(distinct))).unique()
    if not len(ids):
        raise InputError(f"{name}: holds no links")
    return ids.take(sort_ids(ids))


def match_links(name: str, batches: Iterable[Batch], ids: pa.Array, nodes_name: str) -> tuple[Csr, dict[str, int]]:
    """The adjacency of the links in batches of (source, target), and a count of those that were skipped."""
    index = IdIndex(ids)

    def match(batch: Batch) -> tuple[np.ndarray, Counter[str], list[str]]:
        source, target = map(index.rows, batch)
        known = (source != UNKNOWN) & (target != UNKNOWN)
        skipped: Counter[str] = Counter(self_links=int((known & (source == target)).sum()))
        examples = []
        if not known.all():
            ends = [as_text(column).filter(~known) for column in batch]
            filled = ~(is_blank(ends[0]) & is_blank(ends[1]))
            skipped["links_to_unknown_ids"] = int(filled.sum())
            examples = pc.if_else(source[~known] == UNKNOWN, *ends).filter(filled)[:3].to_pylist()
        return _link_keys(source, target, known & (source != target)), skipped, examples

    keys: list[np.ndarray] = []
    examples: list[str] = []
    skipped: Counter[str] = Counter()
    for some_keys, some_skipped, some_examples in map_in_threads(match, batches):
        keys.append(some_keys)
        skipped.update(some_skipped)
        examples = examples or some_examples
    if examples and not skipped["self_links"] and not any(map(len, keys)):
        raise InputError(
            f"{name}: no link joins two known nodes: it has ids such as {_listed(examples)}, "
            f"but {nodes_name} has {_listed(ids[:3].to_pylist())}"
        )
    links, repeats = _adjacency(keys, len(ids))
    return links, {**skipped, "repeated_links": repeats}


def _listed(ids: list[str]) -> str:
    return ", ".join(repr(node_id[:60]) for node_id in dict.fromkeys(ids))


def _link_keys(source: np.ndarray, target: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """The kept links as ``row << 32 | column``."""
    keys = pooled_array(int(kept.sum()), np.int64)
    np.left_shift(source[kept], 32, out=keys, dtype=np.int64)
    keys |= target[kept]
    return keys


def _adjacency(keys: list[np.ndarray], n_nodes: int) -> tuple[Csr, int]:
    """The matrix of ``_link_keys``, and how many links were repeats. Empties the list, to free its memory."""
    entries, filled = np.empty(2 * sum(map(len, keys)), np.int64), 0
    while keys:
        some = keys.pop()
        both_ways = entries[filled : filled + 2 * len(some)].reshape(2, -1)
        both_ways[0], both_ways[1] = some, some << 32 | some >> 32
        filled += both_ways.size
    entries.sort()  # numpy's vectorised sort beats scattering into rows
    repeats = np.flatnonzero(entries[1:] == entries[:-1]) + 1
    indptr = np.searchsorted(entries, np.arange(n_nodes + 1, dtype=np.int64) << 32)
    indptr -= np.searchsorted(repeats, indptr)
    columns = entries.astype(np.int32)
    del entries
    return Csr(torch.from_numpy(indptr), torch.from_numpy(np.delete(columns, repeats)), n_nodes), len(repeats) // 2
