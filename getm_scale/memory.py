"""How much memory a process may still take."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

import psutil
import torch

from getm_scale.launch import launched_here

CONTROL_GROUP = Path("/sys/fs/cgroup")  # in a container, its own


def free_bytes(device: torch.device) -> int:
    """On the host: this process's part of what the machine or its container has free, within ``ulimit -d``."""
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # no such file, or "max"
        held = dict(line.split() for line in (CONTROL_GROUP / "memory.stat").read_text().splitlines())
        free = min(free, int((CONTROL_GROUP / "memory.max").read_text()) - int(held["anon"]))
    free //= launched_here()
    if psutil.LINUX:
        process = psutil.Process()
        if (limit := process.rlimit(psutil.RLIMIT_DATA)[0]) != psutil.RLIM_INFINITY:
            free = min(free, limit - process.memory_info().data)
    return free
