"""What is timed: each kernel through our operations, and the same results from peers' SDDMM and SpMM.

A workload returns its output and then, with ``backward``, its gradient to every input. Peers get a written-out backward
pass over a cached transpose, which spares them autograd's overhead and the N×N gradient of a CSR product.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor

from getm_scale import ops
from getm_scale.csr import Csr
from getm_scale.profiling.measure import best_seconds
from getm_scale.profiling.peers import PEERS, Peer, installed_peers

Workload = Callable[[], list[Tensor]]
BEST_MIX = "best-mix"  # the fastest peer's SDDMM with the fastest peer's SpMM
N_PARTNERS = 256
_N_SPARSE_COLUMNS = 1 << 15


@dataclass(frozen=True)
class Traffic:
    """The table rows that a kernel has to move: gathered for each entry, and streamed for each node."""

    gathered: int
    streamed: int

    def count_bytes(self, pattern: Csr, width: int, itemsize: int) -> int:
        index_and_value = 8
        row = width * itemsize
        return self.gathered * pattern.n_entries * (row + index_and_value) + self.streamed * pattern.n_rows * row


# For each kernel: forward, and forward with backward. The latent-position loss is bound by arithmetic instead.
TRAFFIC: dict[str, tuple[Traffic, Traffic] | None] = {
    "sddmm": (Traffic(1, 1), Traffic(3, 3)),
    "pair_dot": (Traffic(1, 1), Traffic(3, 3)),
    "spmm": (Traffic(1, 1), Traffic(3, 3)),
    "spmm_transposed": (Traffic(1, 1), Traffic(3, 3)),
    "masked_product": (Traffic(1, 2), Traffic(3, 6)),
    "text_loss": (Traffic(1, 1), Traffic(2, 3)),
    "sparse_row_dot": None,
    "latent_position_loss": None,
}
KERNELS = tuple(TRAFFIC)
PEER_KERNELS = ("sddmm", "spmm", "spmm_transposed", "masked_product", "text_loss")


class Problem:
    """Random inputs of one width on one square pattern."""

    def __init__(self, pattern: Csr, width: int, dtype: torch.dtype = torch.float32) -> None:
        self.pattern, self.width, self.dtype = pattern, width, dtype
        generator = torch.Generator(pattern.device).manual_seed(0)
        random = partial(torch.rand, generator=generator, device=pattern.device)
        # Positive and of about unit length, to serve as probabilities and as positions too.
        self.left, self.right, self.upstream = (random(pattern.n_rows, width).div_(width**0.5) for _ in range(3))
        self.values = random(pattern.n_entries)
        self._peers: dict[tuple[str, bool], Peer] = {}
        # By (kernel, peer, backward). Whoever times a peer can note it here, to spare `fastest_peer` the same work.
        self.seconds: dict[tuple[str, str, bool], float] = {}

    def ours(self, kernel: str, backend: str, backward: bool) -> Workload:
        operation, inputs, upstream = self._operation(kernel)
        inputs = [tensor.detach().requires_grad_(backward) for tensor in inputs]

        def run() -> list[Tensor]:
            out = operation(*inputs, backend=backend)
            return [out, *torch.autograd.grad(out, inputs, upstream)] if backward else [out]

        return run

    def _operation(self, kernel: str) -> tuple[Callable[..., Tensor], list[Tensor], Tensor | None]:
        """The operation, its differentiable inputs, and the gradient that reaches its output."""
        pattern, tables = self.pattern, [self.left.to(self.dtype), self.right.to(self.dtype)]
        weighted, function = pattern.with_values(self.values), getattr(ops, kernel)
        if kernel == "sddmm":
            return partial(function, pattern), tables, self.values
        if kernel == "pair_dot":
            return partial(function, pattern.entry_rows(), pattern.indices), tables, self.values
        if kernel in ("spmm", "spmm_transposed"):
            inputs = [self.values, tables[1]]
            return (
                lambda values, dense, **how: function(pattern.with_values(values), dense, **how),
                inputs,
                self.upstream,
            )
        if kernel == "masked_product":
            return lambda left, right, **how: function(weighted, left, right, right, **how), tables, self.upstream
        if kernel == "text_loss":
            return partial(function, weighted), tables, None
        if kernel == "sparse_row_dot":
            length = -(-self.width // 8)
            return self._sparse_row_dot(length), [table[:, :length].flatten() for table in tables], self.values
        return self._latent_position_loss(), tables, None

    def _sparse_row_dot(self, length: int) -> Callable[..., Tensor]:
        """Every sparse row has ``length`` entries, one in each band of columns."""
        band, arange = max(1, _N_SPARSE_COLUMNS // length), partial(torch.arange, device=self.pattern.device)
        within_band = (self.upstream[:, :length] * (self.width**0.5 * band)).long() % band
        columns = (within_band + band * arange(length)).int()
        rows = Csr(length * arange(len(columns) + 1), columns.flatten(), band * length)
        return lambda left, right, **how: ops.sparse_row_dot(
            self.pattern, rows.with_values(left), rows.with_values(right), **how
        )

    def _latent_position_loss(self) -> Callable[..., Tensor]:
        """The pattern's entries are the edges, and every row meets the same ``N_PARTNERS`` partners."""
        ids, offset = torch.arange(self.pattern.n_rows, device=self.pattern.device), -self.upstream[:, 0]
        edges = (self.pattern.entry_rows(), self.pattern.indices, self.values)
        fixed: dict[str, Any] = {"left_offset": offset, "right_offset": offset, "left_ids": ids, "right_ids": ids}
        return partial(ops.latent_position_loss, **fixed, edges=edges, partners=ids[:N_PARTNERS], partner_weight=1.0)

    def theirs(self, kernel: str, peer: str, backward: bool) -> Workload:
        left, right, upstream, values = self.left, self.right, self.upstream, self.values
        sddmm = self._peer(self.fastest_peer("sddmm") if peer == BEST_MIX else peer).sddmm
        multiplier = self.fastest_peer("spmm") if peer == BEST_MIX else peer
        spmm = self._peer(multiplier).spmm

        def spmm_t(weights: Tensor, dense: Tensor) -> Tensor:
            _, order, fixed_values = self._transpose
            weights = fixed_values if weights is values else weights.index_select(0, order)
            return self._peer(multiplier, transposed=True).spmm(weights, dense)

        def run() -> list[Tensor]:
            if kernel == "sddmm":
                return [sddmm(left, right), *([spmm(values, right), spmm_t(values, left)] if backward else [])]
            if kernel == "spmm":
                return [spmm(values, right), *([sddmm(upstream, right), spmm_t(values, upstream)] if backward else [])]
            if kernel == "spmm_transposed":
                return [spmm_t(values, right), *([sddmm(right, upstream), spmm(values, upstream)] if backward else [])]
            dots = sddmm(left, right)
            if kernel == "text_loss":
                loss, slopes = -values @ dots.log(), -values / dots if backward else None
                return [loss] if slopes is None else [loss, spmm(slopes, right), spmm_t(slopes, left)]
            out = spmm(dots.mul_(values), right)
            if not backward:
                return [out]
            slopes = sddmm(upstream, right).mul_(values)
            return [out, spmm(slopes, right), spmm_t(slopes, left).add_(spmm_t(dots, upstream))]

        return run

    def fastest_peer(self, kernel: str) -> str:
        names = installed_peers(self.pattern.device)
        for name in names:
            if (kernel, name, False) not in self.seconds:
                run = self.theirs(kernel, name, False)
                self.seconds[kernel, name, False] = best_seconds(run, self.pattern.device, 0.05)
        return min(names, key=lambda name: self.seconds[kernel, name, False])

    def _peer(self, name: str, transposed: bool = False) -> Peer:
        if (name, transposed) not in self._peers:
            self._peers[name, transposed] = PEERS[name](self._transpose[0] if transposed else self.pattern)
        return self._peers[name, transposed]

    @cached_property
    def _transpose(self) -> tuple[Csr, Tensor, Tensor]:
        """The transposed pattern, where each of its entries comes from, and the values in that order."""
        columns, order = self.pattern.indices.sort(stable=True)
        indptr = torch.searchsorted(columns, torch.arange(self.pattern.n_columns + 1, device=columns.device))
        return Csr(indptr, self.pattern.entry_rows()[order], self.pattern.n_rows), order.int(), self.values[order]
