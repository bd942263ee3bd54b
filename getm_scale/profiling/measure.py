"""Time, peak memory and this machine's memory bandwidth."""

import contextlib
import ctypes
import threading
import time
from collections.abc import Callable

import psutil
import torch

from getm_scale import ops
from getm_scale.csr import Csr
from getm_scale.kernels.buffers import allocate, spare_buffers

_BANDWIDTH_BYTES = 1 << 30  # far more than any cache


def _timed(run: Callable[[], object], device: torch.device) -> float:
    wait = torch.get_device_module(device).synchronize
    wait(device)
    started = time.perf_counter()
    run()
    wait(device)
    return time.perf_counter() - started


def best_seconds(run: Callable[[], object], device: torch.device, budget: float) -> float:
    """The fastest of the runs that fit in ``budget`` seconds, and of at least two: the first may have to compile."""
    times = [_timed(run, device), _timed(run, device)]
    spent = times[1]
    while spent < budget:
        times.append(_timed(run, device))
        spent += times[-1]
    return min(times)


def peak_bytes(run: Callable[[], object], device: torch.device) -> int:
    """The most memory that one run adds, its results included.

    On the CPU this samples the resident size, because torch, numpy and DGL each allocate in their own way.
    """
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        run()
        return torch.cuda.max_memory_allocated(device) - before
    spare_buffers.clear()
    with contextlib.suppress(OSError, AttributeError):  # glibc would otherwise reuse freed pages unseen
        ctypes.CDLL("libc.so.6").malloc_trim(0)
    process, finished = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def sample() -> None:
        while not finished.wait(0.001):
            sizes.append(process.memory_info().rss)

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        results = run()
        sizes.append(process.memory_info().rss)
        del results
    finally:
        finished.set()
        sampler.join()
    return max(sizes) - sizes[0]


def bandwidth(device: torch.device) -> float:
    """Bytes a second: read and written by a copy on a GPU, and read in order on a CPU."""
    if device.type != "cpu":
        source = torch.ones(_BANDWIDTH_BYTES // 4, device=device)
        target = torch.empty_like(source)
        return 2 * _BANDWIDTH_BYTES / best_seconds(lambda: target.copy_(source), device, 0.2)
    # Which loop reads fastest depends on the processor: torch's sum, or our own over consecutive rows.
    table = allocate(_BANDWIDTH_BYTES // 512, 128, dtype=torch.float32).fill_(1)
    in_order = Csr(torch.arange(0, len(table) + 1, 1024), torch.arange(len(table), dtype=torch.int32), len(table))
    reads = (table.sum, lambda: ops.spmm(in_order, table, backend="numba"))
    return _BANDWIDTH_BYTES / min(best_seconds(read, device, 0.2) for read in reads)
