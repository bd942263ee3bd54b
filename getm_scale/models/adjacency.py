"""The two constant matrices of DS-GCN: Ã, and its product with the documents' similarities."""

from __future__ import annotations

import torch

from getm_scale import ops, ranks
from getm_scale.csr import Csr

CHUNK_ROWS = 1 << 16


def normalised_adjacency(links: Csr, dtype: torch.dtype = torch.float32) -> Csr:
    """Ã = D̂^-½ (A + I) D̂^-½ of Eq. 1, with each row's self-loop first."""
    nodes = torch.arange(links.n_rows + 1, device=links.device)
    indptr = links.indptr + nodes
    scale = indptr.diff().to(dtype).rsqrt()
    indices = ops.new_table(links.indices, links.n_entries + links.n_rows)
    values = ops.new_table(scale, len(indices))
    for chunk in ranks.chunks(links.n_rows, CHUNK_ROWS):
        indices[indptr[chunk]], values[indptr[chunk]] = nodes[chunk].int(), scale[chunk].square()
        part = links[chunk]
        rows = part.entry_rows() + chunk.start
        slots = torch.arange(part.n_entries, device=links.device) + (links.indptr[chunk.start] + 1) + rows
        indices.index_copy_(0, slots, part.indices)
        values.index_copy_(0, slots, scale.index_select(0, rows) * scale.index_select(0, part.indices))
    ranks.complete(indices, values, indptr=indptr)
    return Csr(indptr, indices, links.n_rows, values)


def unit_rows(matrix: Csr) -> Csr:
    """Each row divided by its Euclidean length."""
    values = matrix.values_or_ones()
    squares = ops.spmm(matrix.with_values(values.square()), values.new_ones(matrix.n_columns, 1))[:, 0]
    return matrix.with_values(values * squares.rsqrt().index_select(0, matrix.entry_rows()))


def document_similarity(adjacency: Csr, counts: Csr) -> Csr:
    """Ã ⊙ W̃W̃ᵀ of Eq. 18, where W̃ has the documents' counts scaled to unit length."""
    weights = adjacency.values_or_ones()
    documents = unit_rows(counts.with_values(counts.values_or_ones().to(weights.dtype)))
    return adjacency.with_values(weights * ops.sparse_row_dot(adjacency, documents, documents))
