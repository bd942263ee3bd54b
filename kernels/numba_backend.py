"""The CPU back end: allocates outputs and launches the numba kernels."""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from getm_scale.csr import Csr
from getm_scale.kernels import numba_all_pairs, numba_gather, numba_intersect, numba_scatter
from getm_scale.kernels.backend import PROBABILITY_FLOOR, PairSide, sum_dtype
from getm_scale.kernels.buffers import allocate
from getm_scale.kernels.simd import N_REGISTERS, as_table, lanes
from getm_scale.kernels.threads import as_array, count_parts, launch

# While the table and the output stay in cache, torch's embedding_bag is the faster SpMM.
EMBEDDING_BAG_ELEMENTS = 1 << 20


def _parts(n_entries: int, dense: Tensor) -> int:
    return count_parts(n_entries * (dense.shape[1] + 32))  # an entry's fixed cost is that of about 32 columns


def sddmm(pattern: Csr, left: Tensor, right: Tensor) -> Tensor:
    out = allocate(pattern.n_entries, dtype=sum_dtype(left))
    arguments = (pattern.indptr, pattern.indices, as_table(left), as_table(right), out)
    launch(numba_gather.sddmm, _parts(pattern.n_entries, left), *arguments)
    return out


def pair_dot(rows: Tensor, columns: Tensor, left: Tensor, right: Tensor) -> Tensor:
    out = allocate(len(rows), dtype=sum_dtype(left))
    launch(numba_gather.pair_dot, _parts(len(rows), left), rows, columns, as_table(left), as_table(right), out)
    return out


def pair_sum(rows: Tensor, columns: Tensor, weights: Tensor, dense: Tensor, n_rows: int) -> Tensor:
    out = allocate(n_rows, dense.shape[1], dtype=sum_dtype(dense), zeroed=True)
    n_parts = _parts(len(rows), dense)
    queues = numba_scatter.new_queues(n_parts)
    launch(numba_scatter.pair_sum, n_parts, queues, rows, columns, weights, as_table(dense), as_table(out))
    return out


def spmm(matrix: Csr, dense: Tensor) -> Tensor:
    in_cache = max(matrix.shape) * dense.shape[1] <= EMBEDDING_BAG_ELEMENTS
    if in_cache and dense.dtype == torch.float32 and 0 < matrix.n_entries < 2**31:
        return _spmm_by_embedding_bag(matrix, dense)
    out = allocate(matrix.n_rows, dense.shape[1], dtype=sum_dtype(dense))
    arguments = (matrix.indptr, matrix.indices, matrix.values, as_table(dense), as_table(out))
    launch(numba_gather.spmm, _parts(matrix.n_entries, dense), *arguments)
    return out


def _spmm_by_embedding_bag(matrix: Csr, dense: Tensor) -> Tensor:
    # It has a fast path only for contiguous tensors that need no gradient.
    weights = None if matrix.values is None else matrix.values.detach().contiguous()
    table, offsets = dense.detach().contiguous(), matrix.indptr.int()
    return embedding_bag(
        matrix.indices, table, offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
    )


def spmm_transposed(matrix: Csr, dense: Tensor, plus: tuple[Tensor, Tensor] | None = None) -> Tensor:
    width, dtype, n_parts = dense.shape[1], sum_dtype(dense), _parts(matrix.n_entries, dense)
    second = (None, None) if plus is None else (plus[0], as_table(plus[1]))
    inputs = (matrix.indptr, matrix.indices, matrix.values, as_table(dense), *second)
    # Zeroing and adding up a copy for each thread is cheap if its rows are narrow, or are each added to many times.
    into_copies = n_parts == 1 or n_parts * matrix.n_columns * min(width, 256) <= 16 * matrix.n_entries
    out = allocate(matrix.n_columns, width, dtype=dtype, zeroed=not into_copies)
    if not into_copies:
        launch(numba_scatter.spmm_transposed, n_parts, numba_scatter.new_queues(n_parts), *inputs, as_table(out))
    elif n_parts == 1:
        launch(numba_scatter.spmm_transposed_into_copies, 1, *inputs, out[None])
    else:
        copies = allocate(n_parts, matrix.n_columns, width + -width % lanes(dtype), dtype=dtype)
        launch(numba_scatter.spmm_transposed_into_copies, n_parts, *inputs, copies)
        launch(numba_scatter.add_copies, n_parts, copies, as_table(out))
    return out


def masked_product(matrix: Csr, left: Tensor, right: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
    out = allocate(matrix.n_rows, table.shape[1], dtype=sum_dtype(table))
    dots = allocate(matrix.n_entries, dtype=out.dtype)
    three_rows_fit = 3 * table.shape[1] <= N_REGISTERS * lanes(table.dtype)
    gathered = (None, True) if table is right and three_rows_fit else (as_table(table), None)
    tables = (as_table(left), as_table(right), *gathered, as_table(out))
    n_parts = _parts(2 * matrix.n_entries, table)
    launch(numba_gather.masked_product, n_parts, matrix.indptr, matrix.indices, matrix.values, *tables, dots)
    return out, dots


def count_ratios(counts: Csr, theta: Tensor, word_topics: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    out = allocate(*theta.shape, dtype=sum_dtype(theta))
    probabilities, ratios = (allocate(counts.n_entries, dtype=out.dtype) for _ in range(2))
    floor = as_array(out).dtype.type(PROBABILITY_FLOOR)
    inputs = (counts.indptr, counts.indices, counts.values, as_table(theta), as_table(word_topics), floor)
    launch(
        numba_gather.count_ratios, _parts(2 * counts.n_entries, theta), *inputs, probabilities, ratios, as_table(out)
    )
    return probabilities, ratios, out


def sparse_row_dot(pattern: Csr, left: Csr, right: Csr, dtype: torch.dtype) -> Tensor:
    out = allocate(pattern.n_entries, dtype=dtype)
    n_parts = count_parts(pattern.n_entries * (32 + 8 * right.n_entries // max(1, right.n_rows)))
    scratch = allocate(n_parts, left.n_columns, dtype=dtype, zeroed=True)
    sides = (left.indptr, left.indices, left.values, right.indptr, right.indices, right.values)
    launch(numba_intersect.sparse_row_dot, n_parts, pattern.indptr, pattern.indices, *sides, scratch, out)
    return out


def softplus_sum(left: PairSide, right: PairSide, with_gradients: bool) -> tuple[Tensor, list[Tensor]]:
    (n_left, width), n_right, dtype = left.rows.shape, len(right.rows), left.rows.dtype
    tile_rows, panel = numba_all_pairs.TILE_ROWS, numba_all_pairs.TILE_REGISTERS * lanes(dtype)
    n_slabs = -(-width // panel)
    slab = -(-width // (n_slabs * lanes(dtype))) * lanes(dtype)
    own, other = _pad_side(left, tile_rows, tile_rows), _pad_side(right, panel, slab)
    panels = other.rows.unflatten(0, (-1, panel))[:, :, :width].transpose(1, 2)

    n_parts = count_parts(n_left * n_right * (width + 32) // 2)
    totals = torch.zeros(n_parts, dtype=torch.float64)
    to_own = torch.zeros(len(own.rows), other.rows.shape[1], dtype=dtype), torch.zeros_like(own.bias)
    # Each part has its own sums for the right side: a panel's transposed gradient, then a row for its biases.
    to_panels = allocate(n_parts, len(panels), own.rows.shape[1] + 1, panel, dtype=dtype, zeroed=True)
    slopes = torch.empty(n_parts, numba_all_pairs.BLOCK_ROWS, panel, dtype=dtype)
    sides = (*own, other.rows, panels, other.bias.view(-1, panel), other.ids.view(-1, panel))
    options = ((False,) * (slab // lanes(dtype)), left is right, with_gradients)
    launch(numba_all_pairs.softplus_sum, n_parts, *sides, *options, slopes, totals, *to_own, to_panels)

    gradients = []
    if with_gradients:
        to_other = to_panels.sum(0).transpose(1, 2).flatten(0, 1)[:n_right]
        gradients = [to_own[0][:n_left, :width], to_own[1][:n_left], to_other[:, :width], to_other[:, -1]]
    return totals.sum().to(dtype), gradients


def _pad_side(side: PairSide, row_multiple: int, column_multiple: int) -> PairSide:
    """Whole tiles. An added row has a bias of −∞, so its pairs add nothing."""
    more_rows, more_columns = -len(side.rows) % row_multiple, -side.rows.shape[1] % column_multiple
    rows = pad(side.rows, (0, more_columns, 0, more_rows))
    return PairSide(rows, pad(side.bias, (0, more_rows), value=-torch.inf), pad(side.ids, (0, more_rows)))
