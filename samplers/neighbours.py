"""Sampled neighbourhoods, one block for each layer of a graph network."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from getm_scale.csr import Csr
from getm_scale.errors import InputError, import_extra
from getm_scale.samplers import numba_neighbours, torch_neighbours

SAMPLERS = ("native", "dgl")


@dataclass(frozen=True, eq=False)
class Block:
    """The seeds' rows of a matrix, thinned. ``adjacency @ x[nodes]`` is unbiased for ``(matrix @ x)[seeds]``."""

    nodes: Tensor  # int64 global ids: the seeds in order, then the other nodes they reach, ascending
    adjacency: Csr  # seeds × nodes, each row's self-loop first; values are matrix.values[entries] × scale
    entries: Tensor  # int64 position of each kept entry in the matrix
    scale: Tensor  # float32 inverse of each entry's inclusion probability


class NeighbourSampler(ABC):
    """Keeps a row's self-loop and up to a fan-out of its other entries, uniformly without replacement.

    The matrix is square with one self-loop in every row. A sampler holds scratch space: use one for each thread.
    """

    def __init__(self, matrix: Csr) -> None:
        self.matrix = matrix
        self._loops = (matrix.indices == matrix.entry_rows()).nonzero().squeeze(1)  # (N,) entry of each self-loop
        if not torch.equal(matrix.indices[self._loops].long(), torch.arange(matrix.n_columns, device=matrix.device)):
            raise InputError("neighbour sampling needs a square matrix with one self-loop in every row")
        self._most_neighbours = int(matrix.row_lengths().max()) - 1
        self._routines = numba_neighbours if matrix.device.type == "cpu" else torch_neighbours
        self._local_ids = torch.empty(matrix.n_rows, dtype=torch.int32, device=matrix.device)

    def sample(self, seeds: Tensor, fanouts: Sequence[int], generator: torch.Generator) -> list[Block]:
        """One block for each fan-out: the first for the distinct ``seeds``, each next for the last one's nodes."""
        if min(fanouts, default=1) < 1:
            raise InputError(f"fan-outs must be at least 1, not {list(fanouts)}")
        seeds = seeds.long().contiguous()
        if seeds.is_cpu:  # elsewhere a check would wait for the device
            self._check_seeds(seeds.numpy())
        blocks = []
        for fanout in fanouts:
            indptr, entries, scale = self._pick(seeds, min(fanout, max(self._most_neighbours, 1)), generator)
            nodes, columns, values = self._routines.relabel(self.matrix, seeds, entries, scale, self._local_ids)
            blocks.append(Block(nodes, Csr(indptr, columns, len(nodes), values), entries, scale))
            seeds = nodes
        return blocks

    def _check_seeds(self, seeds: np.ndarray) -> None:
        if len(seeds) and not 0 <= seeds.min() <= seeds.max() < self.matrix.n_rows:
            raise InputError(f"seeds must lie between 0 and {self.matrix.n_rows - 1}")
        table, positions = self._local_ids.numpy(), np.arange(len(seeds))
        table[seeds] = positions
        if (table[seeds] != positions).any():
            raise InputError("seeds must be distinct")

    @abstractmethod
    def _pick(self, seeds: Tensor, fanout: int, generator: torch.Generator) -> tuple[Tensor, Tensor, Tensor]:
        """A block's row offsets, entries and scale."""


class NativeSampler(NeighbourSampler):
    """Compiled code on a CPU; elsewhere torch operations on the matrix's device."""

    def _pick(self, seeds: Tensor, fanout: int, generator: torch.Generator) -> tuple[Tensor, Tensor, Tensor]:
        return self._routines.pick(self.matrix.indptr, self._loops, seeds, fanout, generator)


class DglSampler(NeighbourSampler):
    """Draws neighbours with ``dgl.sampling.sample_neighbors``, on the CPU whatever the matrix's device."""

    def __init__(self, matrix: Csr) -> None:
        self._dgl = import_extra("dgl", "dgl")
        super().__init__(matrix)
        # DGL sees no self-loops, so that they do not count against the fan-out.
        is_link = matrix.indices != matrix.entry_rows()
        indptr = matrix.indptr.cpu() - torch.arange(matrix.n_rows + 1)
        compressed = (indptr, matrix.indices[is_link].long().cpu(), torch.empty(0, dtype=torch.int64))
        self._graph = self._dgl.graph(("csc", compressed), num_nodes=matrix.n_rows)

    def _pick(self, seeds: Tensor, fanout: int, generator: torch.Generator) -> tuple[Tensor, Tensor, Tensor]:
        degrees = self.matrix.indptr[seeds + 1] - self.matrix.indptr[seeds] - 1
        self._dgl.seed(int(torch.randint(2**31, (), generator=generator, device=generator.device)))
        frontier = self._dgl.sampling.sample_neighbors(self._graph, seeds.cpu(), fanout, copy_ndata=False)
        # Links are numbered row by row, so sorting groups them by node; DGL promises no order.
        links = frontier.edata[self._dgl.EID].sort().values.to(seeds.device)
        kept = degrees.clamp(max=fanout)
        indptr = torch.cat([kept.new_zeros(1), (kept + 1).cumsum(0)])
        by_node = seeds.argsort()
        counts = kept[by_node]
        rows = by_node.repeat_interleave(counts)
        rank_in_row = torch.arange(len(links), device=seeds.device) - (counts.cumsum(0) - counts).repeat_interleave(
            counts
        )
        slots = indptr[rows] + 1 + rank_in_row

        loops = self._loops[seeds]
        picked = links + seeds[rows]  # each earlier row has one self-loop more than DGL knows of
        entries = loops.repeat_interleave(kept + 1)
        entries[slots] = picked + (picked >= loops[rows])
        scale = torch.ones(len(entries), device=seeds.device)
        scale[slots] = (degrees / kept)[rows]
        return indptr, entries, scale


def make_sampler(name: str, matrix: Csr) -> NeighbourSampler:
    """The sampler called ``name`` for a matrix with one self-loop in every row, such as the normalised adjacency."""
    if name not in SAMPLERS:
        raise InputError(f"unknown sampler {name!r}: choose {' or '.join(SAMPLERS)}")
    return DglSampler(matrix) if name == "dgl" else NativeSampler(matrix)
