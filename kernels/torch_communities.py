"""The kernels of community detection in torch operations, for any device."""

import torch
from torch import Tensor

from getm_scale.csr import Csr


def add_rows(total: Tensor, rows: Tensor, values: Tensor) -> None:
    """``total[rows[e]] += values[e]``, in place."""
    total.index_add_(0, rows, values)


def best_moves(links: Csr, groups: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
    """Each node's best other group among its neighbours' and the smallest, and its gain in links from moving there."""
    n_groups, nodes = len(shares), torch.arange(links.n_rows, device=links.device)
    degrees = links.row_lengths()
    # One cell for each (node, group) that is linked, its own or the smallest.
    keys = [links.entry_rows().long() * n_groups + groups[links.indices]]
    keys += [nodes * n_groups + groups, nodes * n_groups + shares.argmin()]
    cells, cell_of_key = torch.cat(keys).unique(return_inverse=True)
    linked = shares.new_zeros(len(cells)).index_add_(
        0, cell_of_key[: links.n_entries], shares.new_ones(links.n_entries)
    )
    rows, choices = cells // n_groups, cells % n_groups
    worth = linked - degrees[rows] * shares[choices]
    own_cells = cell_of_key[links.n_entries : links.n_entries + links.n_rows]
    staying = worth[own_cells] + degrees.square() / links.n_entries
    worth.index_fill_(0, own_cells, -torch.inf)
    best = torch.full_like(staying, -torch.inf).scatter_reduce_(0, rows, worth, "amax")
    tied = torch.where(worth == best[rows], choices, n_groups)
    return torch.full_like(nodes, n_groups).scatter_reduce_(0, rows, tied, "amin").int(), best - staying
