"""The plain torch back end, for any device. It works through the entries in chunks, to bound its memory."""

from collections.abc import Iterator

import torch
from torch import Tensor

from getm_scale.csr import Csr
from getm_scale.kernels.backend import PROBABILITY_FLOOR, PairSide, sum_dtype

CHUNK_ELEMENTS = 1 << 20


def _chunks(count: int, width: int) -> Iterator[slice]:
    step = max(1, CHUNK_ELEMENTS // max(1, width))
    return (slice(start, start + step) for start in range(0, count, step))


def _gather(table: Tensor, rows: Tensor) -> Tensor:
    return table.index_select(0, rows).to(sum_dtype(table))


def sddmm(pattern: Csr, left: Tensor, right: Tensor) -> Tensor:
    return pair_dot(pattern.entry_rows(), pattern.indices, left, right)


def pair_dot(rows: Tensor, columns: Tensor, left: Tensor, right: Tensor) -> Tensor:
    out = left.new_empty(len(rows), dtype=sum_dtype(left))
    for chunk in _chunks(len(rows), left.shape[1]):
        out[chunk] = torch.linalg.vecdot(_gather(left, rows[chunk]), _gather(right, columns[chunk]))
    return out


def pair_sum(rows: Tensor, columns: Tensor, weights: Tensor, dense: Tensor, n_rows: int) -> Tensor:
    out = dense.new_zeros(n_rows, dense.shape[1], dtype=sum_dtype(dense))
    for chunk in _chunks(len(rows), dense.shape[1]):
        out.index_add_(0, rows[chunk].long(), _gather(dense, columns[chunk]).mul_(weights[chunk, None]))
    return out


def spmm(matrix: Csr, dense: Tensor) -> Tensor:
    return pair_sum(matrix.entry_rows(), matrix.indices, matrix.values_or_ones(), dense, matrix.n_rows)


def spmm_transposed(matrix: Csr, dense: Tensor, plus: tuple[Tensor, Tensor] | None = None) -> Tensor:
    rows = matrix.entry_rows()
    out = pair_sum(matrix.indices, rows, matrix.values_or_ones(), dense, matrix.n_columns)
    return out if plus is None else out.add_(pair_sum(matrix.indices, rows, *plus, matrix.n_columns))


def masked_product(matrix: Csr, left: Tensor, right: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
    dots = sddmm(matrix, left, right)
    return spmm(matrix.with_values(dots * matrix.values_or_ones()), table), dots


def count_ratios(counts: Csr, theta: Tensor, word_topics: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    probabilities = sddmm(counts, theta, word_topics)
    ratios = (counts.values_or_ones() / probabilities).masked_fill_(probabilities < PROBABILITY_FLOOR, 0)
    return probabilities.clamp_min_(PROBABILITY_FLOOR), ratios, spmm(counts.with_values(ratios), word_topics)


def sparse_row_dot(pattern: Csr, left: Csr, right: Csr, dtype: torch.dtype) -> Tensor:
    rows, columns = pattern.entry_rows().long(), pattern.indices.long()
    left_is_shorter = left.row_lengths()[rows] <= right.row_lengths()[columns]
    out = torch.zeros(pattern.n_entries, dtype=dtype, device=pattern.device)
    _search_rows(left, rows, right, columns, left_is_shorter.nonzero()[:, 0], out)
    _search_rows(right, columns, left, rows, (~left_is_shorter).nonzero()[:, 0], out)
    return out


def _search_rows(short: Csr, short_rows: Tensor, long: Csr, long_rows: Tensor, entries: Tensor, out: Tensor) -> None:
    """Add the given entries' dot products to ``out``, looking up each column of the short row in the long one."""
    keys = long.entry_rows().long() * long.n_columns + long.indices
    long_values = long.values_or_ones()
    for chunk in _chunks(len(entries), short.n_entries // max(1, short.n_rows)):
        taken = short.take_rows(short_rows[entries[chunk]])
        owners = entries[chunk][taken.entry_rows()]
        wanted = long_rows[owners] * long.n_columns + taken.indices
        places = torch.searchsorted(keys, wanted).clamp_max_(len(keys) - 1)
        products = (taken.values_or_ones() * long_values[places]).to(out.dtype)
        out.index_add_(0, owners, products.masked_fill_(keys[places] != wanted, 0))


def softplus_sum(left: PairSide, right: PairSide, with_gradients: bool) -> tuple[Tensor, list[Tensor]]:
    total = left.bias.new_zeros(())
    gradients = [torch.zeros_like(part) for part in (*left[:2], *right[:2])] if with_gradients else []
    for chunk in _chunks(len(left.rows), len(right.rows)):
        logits = torch.addmm(right.bias, left.rows[chunk], right.rows.T).add_(left.bias[chunk, None])
        logits.masked_fill_(left.ids[chunk, None] == right.ids, -torch.inf)
        total -= torch.nn.functional.logsigmoid(-logits).sum()
        if with_gradients:
            slopes = logits.sigmoid_()
            gradients[0][chunk], gradients[1][chunk] = slopes @ right.rows, slopes.sum(1)
            gradients[2].addmm_(slopes.T, left.rows[chunk])
            gradients[3] += slopes.sum(0)
    return total, gradients
