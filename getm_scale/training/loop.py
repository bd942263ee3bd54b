"""The training loop that every model shares."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from getm_scale import ranks
from getm_scale.errors import DivergedError
from getm_scale.progress import stage
from getm_scale.training.checkpoints import Checkpoints, History


class Task(nn.Module, ABC):
    """A model with its data and optimisers.

    Whatever changes during training must be a parameter or buffer, or follow from the epoch number. That, with
    drawing only from the generator given, is what lets a resumed run end exactly as an unbroken one.

    Under torchrun each rank has a generator of its own, and a step follows the mean of their losses.
    """

    optimizers: list[Optimizer]
    epochs: int
    steps_per_epoch: int
    device: torch.device

    @abstractmethod
    def losses(self, epoch: int, generator: torch.Generator) -> Iterator[Tensor]:
        """Yield the loss of each step of an epoch. The weights are updated between yields."""

    @abstractmethod
    def end_epoch(self, epoch: int, generator: torch.Generator) -> dict[str, float]:
        """Do what needs no gradient, such as an M-step, and return figures for the history."""


def seeded_generator(device: torch.device, *keys: int) -> torch.Generator:
    """An independent random stream for each tuple of keys."""
    return torch.Generator(device).manual_seed(int(np.random.SeedSequence(keys).generate_state(1)[0]))


def run_epoch(task: Task, epoch: int, seed: int, on_step: Callable[[], object] = lambda: None) -> dict[str, float]:
    generator = ranks.own_stream(seeded_generator(task.device, seed, epoch + 1))
    losses = []  # read once an epoch, so that steps never wait for a GPU
    for loss in task.losses(epoch, generator):
        loss.backward()
        ranks.average(weights.grad for weights in task.parameters() if weights.grad is not None)
        for optimizer in task.optimizers:
            optimizer.step()
            optimizer.zero_grad()
        losses.append(loss.detach())
        on_step()
    ranks.average([mean_loss := torch.stack(losses).mean()])
    record = {"epoch": epoch + 1, "loss": float(mean_loss)}
    if math.isfinite(record["loss"]):
        with torch.no_grad():
            record |= task.end_epoch(epoch, generator)
    if not all(map(math.isfinite, record.values())):
        raise DivergedError(f"the loss stopped being finite in epoch {epoch + 1}: lower the learning rate")
    return record


def train(task: Task, seed: int, checkpoints: Checkpoints | None = None, name: str = "training") -> History:
    """Run the task's epochs. ``name`` tells this run's checkpoint from others of the same job."""
    history = checkpoints.restore(name, task, task.optimizers) if checkpoints else []
    ranks.follow_first(task.state_dict().values())
    with stage("training", total=task.epochs * task.steps_per_epoch) as bar:
        bar.update(len(history) * task.steps_per_epoch)
        for epoch in range(len(history), task.epochs):
            history.append(run_epoch(task, epoch, seed, bar.update))
            if checkpoints:
                checkpoints.save_if_due(name, task, task.optimizers, history)
    return history
