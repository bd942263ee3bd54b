"""Neighbour picking and relabelling on a CPU.

Random reads are kept in short loops of their own, free of branches, so that the processor overlaps the cache misses.
"""

import numba
import numpy as np
import torch
from torch import Tensor

_UNSEEN = -1


def relabelling_table(n_nodes: int, device: torch.device) -> Tensor:
    return torch.full((n_nodes,), _UNSEEN, dtype=torch.int32, device=device)


def pick(
    indptr: Tensor, loops: Tensor, seeds: Tensor, fanout: int, generator: torch.Generator
) -> tuple[Tensor, Tensor, Tensor]:
    """Row offsets, entries and inverse inclusion probabilities of each seed's self-loop and sampled neighbours."""
    first_entries = indptr.index_select(0, seeds)  # also refuses a seed that is not a node
    degrees = indptr[1:].index_select(0, seeds) - first_entries - 1
    state = np.uint64(int(torch.randint(2**62, (), generator=generator)))
    offsets, entries, scale = _pick(
        first_entries.numpy(), degrees.numpy(), loops.index_select(0, seeds).numpy(), fanout, state
    )
    return torch.from_numpy(offsets), torch.from_numpy(entries), torch.from_numpy(scale)


def relabel(seeds: Tensor, columns: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
    """The seeds followed by the other nodes of ``columns`` as first met, and ``columns`` as positions among them."""
    nodes, local = _relabel(seeds.numpy(), columns.numpy(), table.numpy())
    return torch.from_numpy(nodes), torch.from_numpy(local)


@numba.njit(inline="always")
def _splitmix64(state: np.uint64) -> np.uint64:
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@numba.njit(cache=True, nogil=True)
def _pick(
    first_entries: np.ndarray, degrees: np.ndarray, loops: np.ndarray, fanout: int, state: np.uint64
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    offsets = np.zeros(len(degrees) + 1, np.int64)
    largest = 0
    for row, degree in enumerate(degrees):
        offsets[row + 1] = offsets[row] + 1 + min(degree, fanout)
        largest = max(largest, degree)
    entries = np.empty(offsets[-1], np.int64)
    scale = np.empty(offsets[-1], np.float32)
    taken_by = np.zeros(largest, np.int32)  # 1 + the last row that took each rank

    for row, degree in enumerate(degrees):
        slot, first, loop = offsets[row], first_entries[row], loops[row]
        entries[slot], scale[slot] = loop, 1.0
        kept = min(degree, fanout)
        weight = degree / max(kept, 1)
        # Floyd's algorithm: draw from 0..top, and take top itself in place of a repeat.
        for top in range(degree - kept, degree):
            rank = top
            if degree > fanout:
                state += np.uint64(0x9E3779B97F4A7C15)
                draw = np.int64(((_splitmix64(state) >> np.uint64(32)) * np.uint64(top + 1)) >> np.uint64(32))
                rank = top if taken_by[draw] == row + 1 else draw
                taken_by[rank] = row + 1
            slot += 1
            entries[slot] = first + rank + (first + rank >= loop)
            scale[slot] = weight
    return offsets, entries, scale


@numba.njit(cache=True, nogil=True)
def _relabel(seeds: np.ndarray, columns: np.ndarray, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    nodes = np.empty(len(seeds) + len(columns), np.int64)
    local = np.empty(len(columns), np.int32)
    for position, seed in enumerate(seeds):
        nodes[position] = seed
        table[seed] = position
    count = len(seeds)
    for entry in range(len(columns)):
        node = np.uint32(columns[entry])  # unsigned, which spares the check for a negative index
        known = table[node]
        is_new = np.int64(known == _UNSEEN)
        position = known + is_new * (count - _UNSEEN)
        nodes[count] = node
        table[node] = position
        local[entry] = position
        count += is_new
    for node in nodes[:count]:
        table[node] = _UNSEEN
    return nodes[:count], local
