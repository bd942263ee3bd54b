"""Progress bars for long stages, and a record of the time and memory that each took."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

import psutil
import torch
from tqdm import tqdm


@dataclass
class StageLog:
    show_bars: bool = False
    seconds: dict[str, float] = field(default_factory=dict)
    resident_gb: dict[str, float] = field(default_factory=dict)  # at the end of each stage


_log: ContextVar[StageLog | None] = ContextVar("stage_log", default=None)


@contextmanager
def logged_stages(show_bars: bool) -> Iterator[StageLog]:
    """Record the stages run inside the block. A nested block joins the outer one's log."""
    log = _log.get() or StageLog(show_bars)
    token = _log.set(log)
    try:
        yield log
    finally:
        _log.reset(token)


@contextmanager
def stage(name: str, total: int | None = None) -> Iterator[tqdm]:
    """One stage of a job. Call ``update`` on the bar, which appears once the stage has run for a second."""
    log = _log.get() or StageLog()
    started = time.perf_counter()
    with (
        torch.profiler.record_function(name),
        tqdm(desc=name, total=total, disable=not log.show_bars, delay=1, leave=False, mininterval=0.5) as bar,
    ):
        yield bar
    log.seconds[name] = log.seconds.get(name, 0.0) + time.perf_counter() - started
    log.resident_gb[name] = psutil.Process().memory_info().rss / 1e9
