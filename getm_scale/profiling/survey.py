"""Timing every chosen kernel, back end and peer on one graph."""

import importlib.util
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch

from getm_scale.csr import Csr
from getm_scale.profiling.measure import bandwidth, best_seconds, peak_bytes
from getm_scale.profiling.workloads import BEST_MIX, PEER_KERNELS, TRAFFIC, Problem
from getm_scale.progress import stage


@dataclass
class Timing:
    kernel: str
    passes: str  # "forward" or "forward+backward"
    width: int
    implementation: str  # a back end or a peer
    is_peer: bool
    seconds: float
    edges_per_second: float
    gb_per_second: float | None
    bandwidth_share: float | None
    peak_mb: float
    speedups: dict[str, float] = field(default_factory=dict)  # each peer's time over this one


@dataclass
class Survey:
    device: str
    threads: int
    torch_version: str
    nodes: int
    edges: int  # directed: the pattern's entries
    dtype: str
    bandwidth_gb_per_second: float
    timings: list[Timing] = field(default_factory=list)


def available_backends(device: torch.device) -> list[str]:
    if device.type == "cpu":
        return ["numba", "torch"]
    return ["triton", "torch"] if device.type == "cuda" and importlib.util.find_spec("triton") else ["torch"]


def survey_kernels(
    pattern: Csr,
    *,
    kernels: Sequence[str],
    widths: Sequence[int],
    backends: Sequence[str],
    peers: Sequence[str],
    dtype: torch.dtype,
    budget: float,
) -> Survey:
    """``budget`` is the seconds to spend on each timing. ``dtype`` is that of our tables; peers get float32."""
    device = pattern.device
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    facts = (name, torch.get_num_threads(), torch.__version__, pattern.n_rows, pattern.n_entries)
    survey = Survey(*facts, str(dtype).removeprefix("torch."), bandwidth(device) / 1e9)
    with stage("profiling", total=len(widths) * len(kernels) * 2) as bar:
        for width in widths:
            problem = Problem(pattern, width, dtype)
            for kernel, backward in itertools.product(kernels, (False, True)):
                ours = [_time(problem, kernel, backend, False, backward, budget, survey) for backend in backends]
                rivals = [peer for peer in peers if _competes(peer, kernel, backward)]
                theirs = [_time(problem, kernel, peer, True, backward, budget, survey) for peer in rivals]
                for timing in ours:
                    timing.speedups = {peer.implementation: peer.seconds / timing.seconds for peer in theirs}
                survey.timings += ours + theirs
                bar.update()
    return survey


def _competes(peer: str, kernel: str, backward: bool) -> bool:
    takes_one_call = not backward and kernel in ("sddmm", "spmm", "spmm_transposed")
    return kernel in PEER_KERNELS and not (peer == BEST_MIX and takes_one_call)


def _time(
    problem: Problem, kernel: str, name: str, is_peer: bool, backward: bool, budget: float, survey: Survey
) -> Timing:
    pattern, traffic = problem.pattern, TRAFFIC[kernel]
    run = (problem.theirs if is_peer else problem.ours)(kernel, name, backward)
    seconds = problem.seconds[kernel, name, backward] = best_seconds(run, pattern.device, budget)
    rate = share = None
    if traffic is not None:
        itemsize = 4 if is_peer else problem.dtype.itemsize
        rate = traffic[backward].count_bytes(pattern, problem.width, itemsize) / seconds / 1e9
        share = rate / survey.bandwidth_gb_per_second
    case = (kernel, "forward+backward" if backward else "forward", problem.width, name, is_peer)
    return Timing(*case, seconds, pattern.n_entries / seconds, rate, share, peak_bytes(run, pattern.device) / 1e6)
