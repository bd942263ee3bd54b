"""The numba kernel for Σ softplus(logit) over all pairs, with its gradients.

The right side is cut into panels, one tile wide. A block of left rows meets one panel at a time: its logits are
computed, turned into slopes and used in both gradients while they are still in the first-level cache.
"""

import numpy as np
from numpy import ndarray

from getm_scale.kernels.simd import REGISTER_BYTES, Table, add_scaled, load, row_sum, store, zero_row
from getm_scale.kernels.simd_softplus import softplus_and_sigmoid
from getm_scale.kernels.threads import kernel, subroutine

# A tile of sums fills three quarters of the registers: AVX-512 has 32 of them and AVX2 has 16.
TILE_ROWS = 6
TILE_REGISTERS = 4 if REGISTER_BYTES == 64 else 2
BLOCK_ROWS = 8 * TILE_ROWS
_PANEL = (False,) * TILE_REGISTERS


@subroutine
def _add_product(out: Table, scalars: ndarray, rows: Table) -> None:
    """out += scalars @ rows, one tile at a time."""
    for i in range(0, len(scalars), TILE_ROWS):
        sum0, sum1, sum2 = load(out, i), load(out, i + 1), load(out, i + 2)
        sum3, sum4, sum5 = load(out, i + 3), load(out, i + 4), load(out, i + 5)
        for k in range(len(rows[0])):
            row = load(rows, k)
            sum0, sum1 = add_scaled(sum0, scalars[i, k], row), add_scaled(sum1, scalars[i + 1, k], row)
            sum2, sum3 = add_scaled(sum2, scalars[i + 2, k], row), add_scaled(sum3, scalars[i + 3, k], row)
            sum4, sum5 = add_scaled(sum4, scalars[i + 4, k], row), add_scaled(sum5, scalars[i + 5, k], row)
        store(out, i, sum0)
        store(out, i + 1, sum1)
        store(out, i + 2, sum2)
        store(out, i + 3, sum3)
        store(out, i + 4, sum4)
        store(out, i + 5, sum5)


@kernel
def softplus_sum(
    part: int,
    n_parts: int,
    left: ndarray,  # (n, width), both padded to whole tiles
    left_bias: ndarray,
    left_ids: ndarray,
    right: ndarray,  # (m, width), padded to whole panels and whole slabs of columns
    panels: ndarray,  # (panels, width, panel): right, transposed
    right_bias: ndarray,  # (panels, panel)
    right_ids: ndarray,  # (panels, panel)
    slab_registers: tuple[int, ...],
    symmetric: bool,  # if so, each pair is visited once and counted twice
    with_gradients: bool,
    scratch: ndarray,  # (parts, BLOCK_ROWS, panel)
    totals: ndarray,  # (parts,)
    to_left: ndarray,
    to_left_bias: ndarray,
    to_panels: ndarray,  # (parts, panels, width + 1, panel)
) -> None:
    panel_size = panels.shape[2]
    slab = panel_size // TILE_REGISTERS * len(slab_registers)
    times = 2 if symmetric else 1
    total = 0.0
    for start in range(part * BLOCK_ROWS, len(left), n_parts * BLOCK_ROWS):
        stop = min(start + BLOCK_ROWS, len(left))
        block, slopes = left[start:stop], scratch[part, : stop - start]
        tile = (slopes, _PANEL)
        for panel in range(start // panel_size if symmetric else 0, len(panels)):
            first = panel * panel_size
            for i in range(stop - start):
                bias, own_id = left_bias[start + i], left_ids[start + i]
                for j in range(panel_size):
                    other_bias = right_bias[panel, j]
                    slopes[i, j] = bias + other_bias
                    if right_ids[panel, j] == own_id:
                        slopes[i, j] = -np.inf
                if symmetric:
                    for j in range(min(panel_size, start + i - first)):
                        slopes[i, j] = -np.inf
            _add_product(tile, block, (panels[panel], _PANEL))

            to_panel = (to_panels[part, panel], _PANEL)
            losses, column_sums = zero_row(tile), load(to_panel, left.shape[1])
            for i in range(stop - start):
                loss, sigmoid = softplus_and_sigmoid(load(tile, i))
                slope = add_scaled(zero_row(tile), times, sigmoid)
                losses, column_sums = add_scaled(losses, times, loss), add_scaled(column_sums, 1, slope)
                to_left_bias[start + i] += row_sum(slope)
                store(tile, i, slope)
            store(to_panel, left.shape[1], column_sums)
            total += row_sum(losses)

            if with_gradients:
                _add_product(to_panel, block.T, tile)
                for column in range(0, right.shape[1], slab):
                    partners = (right[first : first + panel_size, column : column + slab], slab_registers)
                    _add_product((to_left[start:stop, column : column + slab], slab_registers), slopes, partners)
    totals[part] = total
