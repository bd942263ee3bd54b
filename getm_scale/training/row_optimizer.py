"""An optimiser for tables with a row for each node, which reads and writes only the rows that a batch touched."""

from __future__ import annotations

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim import Optimizer

DECAY = 0.9


class RowRmsProp(Optimizer):
    """Adam without momentum, and with one second moment for a whole row: a third of the memory of ``SparseAdam``.

    Gradients must be sparse and name each row once, as those of a sampled block do.
    """

    def __init__(self, tables: Iterable[Tensor], lr: float) -> None:
        super().__init__(tables, {"lr": lr})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for table in group["params"]:
                state = self.state[table]
                if not state:
                    state.update(squares=table.new_zeros(len(table)), weights=table.new_zeros(len(table)))
                rows, gradients = table.grad._indices()[0], table.grad._values()
                squares = state["squares"][rows].lerp_(gradients.norm(dim=1).square() / table.shape[1], 1 - DECAY)
                weights = state["weights"][rows] * DECAY + (1 - DECAY)  # corrects the bias of a mean that began at 0
                state["squares"][rows], state["weights"][rows] = squares, weights
                table.index_add_(0, rows, gradients.mul_((-group["lr"] * (squares / weights + 1e-20).rsqrt())[:, None]))
