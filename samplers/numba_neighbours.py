"""Neighbour picking and relabelling on a CPU.

Reads from scattered places are kept in short loops of their own, with prefetching, so that the cache misses overlap.
"""

import numpy as np
import torch
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import ndarray, uint32, uint64
from torch import Tensor

from getm_scale.csr import Csr
from getm_scale.kernels.buffers import allocate
from getm_scale.kernels.threads import count_parts, even_share, kernel, launch, prefetch, row_share, subroutine

_AHEAD = 96  # entries between a prefetch and its use
_WORK_PER_ENTRY = 64  # in the multiply-adds that count_parts expects


def pick(
    indptr: Tensor, loops: Tensor, seeds: Tensor, fanout: int, generator: torch.Generator
) -> tuple[Tensor, Tensor, Tensor]:
    """Row offsets, entries and inverse inclusion probabilities of each seed's self-loop and sampled neighbours."""
    rows = seeds.numpy()
    first_entries = indptr.numpy().take(rows)
    degrees = indptr.numpy()[1:].take(rows) - first_entries - 1
    offsets = np.concatenate([[0], np.cumsum(np.minimum(degrees, fanout) + 1)])
    n_entries = int(offsets[-1])
    entries, scale = allocate(n_entries, dtype=torch.int64), allocate(n_entries, dtype=torch.float32)
    n_parts = count_parts(n_entries * _WORK_PER_ENTRY)
    taken_by = np.zeros((n_parts, degrees.max(initial=0) + 16), np.int32)  # padded, so no cache line is shared
    key = int(torch.randint(2**62, (), generator=generator))
    launch(_pick, n_parts, first_entries, degrees, loops.numpy().take(rows), offsets, key, taken_by, entries, scale)
    return torch.from_numpy(offsets), entries, scale


def relabel(matrix: Csr, seeds: Tensor, entries: Tensor, scale: Tensor, table: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The seeds and then the entries' other nodes, ascending; each entry's position among those; its scaled value.

    ``table`` is scratch space, an int32 for each node.
    """
    n_parts = count_parts(len(entries) * _WORK_PER_ENTRY)
    columns = allocate(len(entries), dtype=torch.int32)
    values = scale if matrix.values is None else allocate(len(entries), dtype=matrix.values.dtype)
    reached = np.zeros((n_parts, len(table) // 64 + 1), uint64)  # a bit for each node
    launch(_gather, n_parts, matrix.indices, matrix.values, entries, scale, columns, values, reached)
    reached = np.bitwise_or.reduce(reached)
    nodes = allocate(int(np.bitwise_count(reached).sum()), dtype=torch.int64)
    launch(_number, 1, seeds, reached, nodes, table)
    launch(_look_up, n_parts, table, columns)
    return nodes, columns, values


@subroutine
def _random_below(bound: int, key: int, counter: int) -> int:
    """Splitmix64 at a given place in its stream, so that no draw depends on the number of threads."""
    bits = uint64(key) + uint64(counter) * uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return int(np.int64(((bits >> uint64(32)) * uint64(bound)) >> uint64(32)))


# Indices are cast to unsigned types below, which spares numba its check for negative ones.


@kernel
def _pick(
    part: int,
    n_parts: int,
    first_entries: ndarray,
    degrees: ndarray,
    loops: ndarray,
    offsets: ndarray,
    key: int,
    taken_by: ndarray,
    entries: ndarray,
    scale: ndarray,
) -> None:
    start, stop = row_share(offsets, part, n_parts)
    for row in range(start, stop):
        slot, first, loop, degree = offsets[row], first_entries[row], loops[row], degrees[row]
        kept = offsets[row + 1] - slot - 1
        entries[slot], scale[slot] = loop, 1.0
        weight = degree / kept
        # Floyd's algorithm: draw from 0..top, and take top itself in place of a repeat.
        for top in range(degree - kept, degree):
            slot += 1
            rank = top
            if kept < degree:
                draw = _random_below(top + 1, key, slot)
                is_repeat = taken_by[part, uint64(draw)] == row + 1
                # Two stores whose addresses wait for no load cost less than one store at the chosen rank.
                taken_by[part, uint64(top)] = is_repeat * (row + 1)
                taken_by[part, uint64(draw)] = row + 1
                rank = draw + is_repeat * (top - draw)
            entries[uint64(slot)] = first + rank + (first + rank >= loop)
            scale[uint64(slot)] = weight


@kernel
def _gather(
    part: int,
    n_parts: int,
    all_columns: ndarray,
    all_values: ndarray | None,
    entries: ndarray,
    scale: ndarray,
    columns: ndarray,
    values: ndarray,
    reached: ndarray,
) -> None:
    start, stop = even_share(len(entries), part, n_parts)
    for position in range(start, stop):
        slot = uint64(position)
        entry, ahead = uint64(entries[slot]), entries[uint64(min(position + _AHEAD, stop - 1))]
        prefetch(all_columns, ahead)
        node = uint32(all_columns[entry])
        columns[slot] = node
        reached[part, node >> uint32(6)] |= uint64(1) << (node & uint32(63))
        if all_values is not None:
            prefetch(all_values, ahead)
            values[slot] = all_values[entry] * scale[slot]


@kernel
def _number(part: int, n_parts: int, seeds: ndarray, reached: ndarray, nodes: ndarray, table: ndarray) -> None:
    count = 0
    for seed in seeds:
        reached[seed >> 6] ^= uint64(1) << uint64(seed & 63)  # which its self-loop set
        nodes[count], table[seed] = seed, count
        count += 1
    for word in range(len(reached)):
        bits = reached[word]
        while bits:
            node = uint64(64 * word) + trailing_zeros(bits)  # type: ignore[call-arg]
            nodes[uint64(count)], table[node] = node, count
            count += 1
            bits &= bits - uint64(1)


@kernel
def _look_up(part: int, n_parts: int, table: ndarray, columns: ndarray) -> None:
    start, stop = even_share(len(columns), part, n_parts)
    for slot in range(uint64(start), uint64(stop)):
        columns[slot] = table[uint32(columns[slot])]
