"""Saving a training run as it goes, and taking it up again."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from getm_scale import ranks
from getm_scale.errors import InputError
from getm_scale.folders import replacing
from getm_scale.storage import read_tensors, write_tensors

History = list[dict[str, float]]  # one record for each finished epoch
SUFFIX = ".checkpoint.safetensors"


def checkpoint_files(folder: Path) -> list[Path]:
    return list(folder.glob(f"*{SUFFIX}"))


class Checkpoints:
    """A folder with the latest state of each training run of one job.

    ``identify`` returns a text that changes with the job's graph and options. It reads the whole graph, so it is
    called only once a checkpoint is written or found.

    Ranks hold the same state, so rank 0 alone writes and reads it, and any number of ranks can take it up.
    """

    def __init__(self, folder: Path, identify: Callable[[], str], seconds_apart: float) -> None:
        self.folder, self.identify, self.seconds_apart = folder, cache(identify), seconds_apart
        self.due = time.monotonic() + seconds_apart

    @cached_property
    def settled(self) -> dict[str, Tensor]:
        """What ``settle`` was told, in this attempt at the job or an earlier one."""
        latest = max(checkpoint_files(self.folder), key=lambda path: path.stat().st_mtime_ns, default=None)
        tensors = self._read(latest)[0] if latest else {}
        return {
            key.removeprefix("settled/"): value.clone() for key, value in tensors.items() if key.startswith("settled/")
        }

    def save_if_due(self, name: str, task: nn.Module, optimizers: Sequence[Optimizer], history: History) -> None:
        started = time.monotonic()
        if started < self.due or ranks.index():
            return
        tensors = {f"task/{key}": value for key, value in task.state_dict().items()}
        tensors |= {f"settled/{key}": value for key, value in self.settled.items()}
        numbers: dict[str, float] = {}
        for which, optimizer in enumerate(optimizers):
            for parameter, state in optimizer.state_dict()["state"].items():
                for key, value in state.items():
                    (tensors if isinstance(value, Tensor) else numbers)[f"{which}/{parameter}/{key}"] = value
        self.folder.mkdir(parents=True, exist_ok=True)
        with replacing(self.folder / f"{name}{SUFFIX}") as partial:
            write_tensors(partial, tensors, {"job": self.identify(), "history": history, "numbers": numbers})
            with partial.open("rb+") as written:
                os.fsync(written.fileno())  # on disk before it replaces the last good one
        self.due = time.monotonic() + self.seconds_apart

    def restore(self, name: str, task: nn.Module, optimizers: Sequence[Optimizer]) -> History:
        """Load the named run's state, if there is any, and return its history so far."""
        path = self.folder / f"{name}{SUFFIX}"
        if not ranks.from_first(path.exists):
            return []
        tensors, facts = ({}, {}) if ranks.index() else self._read(path)
        facts, layout = ranks.from_first(
            lambda: (facts, {key: (value.shape, value.dtype) for key, value in tensors.items()})
        )
        tensors = tensors or {key: torch.empty(shape, dtype=dtype) for key, (shape, dtype) in layout.items()}
        ranks.follow_first(tensors.values())
        weights = {}
        states: list[dict[int, dict[str, object]]] = [{} for _ in optimizers]
        for full_key, value in (tensors | facts["numbers"]).items():
            owner, key = full_key.split("/", 1)
            if owner == "task":
                weights[key] = value
            elif owner != "settled":
                parameter, key = key.split("/")
                states[int(owner)].setdefault(int(parameter), {})[key] = value
        task.load_state_dict(weights)
        for optimizer, state in zip(optimizers, states, strict=True):
            optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
        return facts["history"]

    def _read(self, path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
        tensors, facts = read_tensors(path)
        if facts["job"] != self.identify():
            raise InputError(f"{path} is from a fit with other data or options: restore those, or start afresh")
        return tensors, facts


def settle(checkpoints: Checkpoints | None, key: str, choice: Tensor) -> Tensor:
    """Make a choice that precedes training the same on every rank, and the same again after a restart, in place.

    Rounding differs with the machine and the number of ranks, and can flip an axis or change a count.
    """
    if checkpoints and not ranks.index():
        choice.copy_(checkpoints.settled.setdefault(key, choice.cpu().clone()))
    ranks.follow_first([choice])
    return choice
