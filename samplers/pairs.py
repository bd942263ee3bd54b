"""Linked and random pairs of nodes, weighted so that a sum over a sample is unbiased for the sum over all.

Nothing here waits for an accelerator. The generator must be on the graph's device.
"""

import torch
from torch import Tensor

from getm_scale.csr import Csr


def sample_edges(links: Csr, seeds: Tensor, per_node: int, generator: torch.Generator) -> tuple[Tensor, Tensor, Tensor]:
    """Up to ``per_node`` distinct links of each seed: rows into ``seeds`` (ascending), neighbours and weights.

    A seed with more links gives evenly spaced ones from a random start, each of weight degree / ``per_node``.
    Off the CPU every seed is padded to ``per_node`` with pairs of weight 0, so that the size is known in advance.
    """
    if links.n_entries == 0:
        return seeds.new_empty(0), seeds.new_empty(0), torch.empty(0, device=seeds.device)
    first = links.indptr[seeds, None]
    degrees = links.indptr[seeds + 1, None] - first
    span = degrees.clamp(min=per_node)
    start = torch.randint(2**62, span.shape, generator=generator, device=seeds.device) % span
    ranks = (torch.arange(per_node, device=seeds.device) * span + start) // per_node  # (seeds, per_node)
    is_link = (ranks < degrees).flatten()
    slots = is_link.nonzero().squeeze(1) if seeds.is_cpu else torch.arange(len(is_link), device=seeds.device)
    rows, is_link = slots // per_node, is_link[slots]
    neighbours = links.indices.index_select(0, (first + ranks).flatten()[slots] * is_link)
    return rows, torch.where(is_link, neighbours.long(), seeds[rows]), (span[:, 0] / per_node)[rows] * is_link


def sample_partners(n_nodes: int, count: int, generator: torch.Generator) -> tuple[Tensor, float]:
    """``count`` nodes drawn uniformly with replacement, for a batch to share, and the weight N / ``count`` of each.

    Linked pairs are not rejected: the graph loss has a softplus term for every pair but a node with itself.
    """
    return torch.randint(n_nodes, (count,), generator=generator, device=generator.device), n_nodes / count


def sample_edge_batch(n_edges: int, count: int, generator: torch.Generator) -> tuple[Tensor, float]:
    """``count`` ascending positions in a list of edges, each as likely as any other, and the weight of each.

    One comes from each of ``count`` equal runs of the list, so that memory is read in order without a sort.
    """
    starts = torch.randint(n_edges, (count,), generator=generator, device=generator.device)
    return (torch.arange(count, device=generator.device) * n_edges + starts) // count, n_edges / count
