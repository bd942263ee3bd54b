"""Taking gradient steps on a device that the graph does not fit on. Whatever grows with the graph stays on the host."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import is_dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from getm_scale.models.encoders import EncoderInputs, Posterior
from getm_scale.training.batches import Batch


@contextmanager
def visiting(device: torch.device | None, module: nn.Module, optimizers: Sequence[Optimizer]) -> Iterator[None]:
    """Keep the module on the device for the block. With None, it stays where it is."""
    if device is None:
        yield
        return
    home = next(module.parameters()).device
    module.to(device)
    for optimizer in optimizers:  # loading moves a state to its parameter's device, which a checkpoint's is not on
        optimizer.load_state_dict(optimizer.state_dict())
    try:
        yield
    finally:
        module.to(home)


def send(batch: Batch, device: torch.device) -> Batch:
    """A sampled batch of the tied encoder on the device, with the features of its own nodes only."""
    (block,), features = batch.blocks, batch.inputs.features
    assert features is not None
    rows = torch.arange(len(block.nodes))  # a block's first nodes are those that it encodes
    alone = replace(
        batch,
        inputs=EncoderInputs(block.adjacency, features.index_select(0, block.nodes)),
        blocks=[replace(block, nodes=rows)],
        pairs=replace(batch.pairs, nodes=rows[: len(batch.pairs.nodes)]),
    )
    return _moved(alone, device)


def _moved(value: Any, device: torch.device) -> Any:
    if isinstance(value, Tensor):
        return value.to(device, non_blocking=True)
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{name: _moved(part, device) for name, part in vars(value).items()})
    if isinstance(value, tuple | list):
        parts = [_moved(part, device) for part in value]
        return Posterior(*parts) if isinstance(value, Posterior) else type(value)(parts)
    return value
