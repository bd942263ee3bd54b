"""Neighbour picking and relabelling in torch operations, for accelerators.

A block's numbers of entries and of nodes depend on the draw. Reading those two is all that waits for the device.
"""

import torch
from torch import Tensor

from getm_scale.csr import Csr


def pick(
    indptr: Tensor, loops: Tensor, seeds: Tensor, fanout: int, generator: torch.Generator
) -> tuple[Tensor, Tensor, Tensor]:
    """Row offsets, entries and inverse inclusion probabilities of each seed's self-loop and sampled neighbours."""
    first, loop = indptr[seeds, None], loops[seeds, None]
    degrees = indptr[seeds + 1, None] - first - 1
    kept = degrees.clamp(max=fanout)
    # Floyd's algorithm in all rows at once: draw from 0..top, and take top itself in place of a repeat.
    tops = degrees - kept + torch.arange(fanout, device=seeds.device)
    ranks = torch.randint(2**62, tops.shape, generator=generator, device=seeds.device) % (tops + 1)
    for step in range(1, fanout):
        is_repeat = (ranks[:, :step] == ranks[:, step, None]).any(1)
        ranks[:, step] = torch.where(is_repeat, tops[:, step], ranks[:, step])

    picked = first + ranks
    entries = torch.cat([loop, picked + (picked >= loop)], 1)
    is_loop = torch.arange(fanout + 1, device=seeds.device) == 0
    scale = torch.where(is_loop, 1.0, degrees / kept)
    used = (torch.arange(fanout + 1, device=seeds.device) <= kept).flatten().nonzero().squeeze(1)
    offsets = torch.cat([kept.new_zeros(1), (kept[:, 0] + 1).cumsum(0)])
    return offsets, entries.flatten()[used], scale.flatten()[used]


def relabel(matrix: Csr, seeds: Tensor, entries: Tensor, scale: Tensor, table: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The seeds and then the entries' other nodes, ascending; each entry's position among those; its scaled value.

    ``table`` is scratch space, an int32 for each node.
    """
    columns = matrix.indices[entries].long()
    is_new = torch.zeros_like(table, dtype=torch.bool).index_fill_(0, columns, True).index_fill_(0, seeds, False)
    nodes = torch.cat([seeds, is_new.nonzero().squeeze(1)])
    table[nodes] = torch.arange(len(nodes), dtype=torch.int32, device=table.device)
    return nodes, table[columns], scale if matrix.values is None else matrix.values[entries] * scale
