"""SDDMM, SpMM and the masked-product layer beside every installed peer, ending with a table of ratios.

    pytest benchmarks/test_kernels.py --benchmark-quiet

It runs on a GPU if there is one. GETM_BENCHMARK_EDGES adds real graphs: edge files, separated as in PATH.
"""

import functools
import os
import statistics
from collections import defaultdict
from pathlib import Path

import pytest
import torch

from getm_scale.inputs import read_graph
from getm_scale.profiling.graphs import random_links
from getm_scale.profiling.measure import bandwidth, best_seconds
from getm_scale.profiling.peers import installed_peers
from getm_scale.profiling.survey import available_backends
from getm_scale.profiling.workloads import BEST_MIX, TRAFFIC, Problem

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
OURS, PEERS = available_backends(DEVICE)[0], installed_peers(DEVICE)
WIDTHS = (16, 64, 128, 512)
DEGREE = 10
LARGE_TABLE = 2**25  # numbers, so 134 MB: larger than the last-level cache of most processors and of an H100
LARGEST_TABLE = 70_000_000

SIMULATED = [
    (shape, n_nodes, width)
    for shape in ("uniform", "heavy-tailed")
    for width in WIDTHS
    for n_nodes in (5_000, min(1_000_000, LARGE_TABLE // width))
]
EDGE_FILES = filter(None, os.environ.get("GETM_BENCHMARK_EDGES", "").split(os.pathsep))
REAL = [(path, None, width) for path in EDGE_FILES for width in WIDTHS]
CONTESTS = [
    *((kernel, name) for kernel in ("sddmm", "spmm") for name in (OURS, *PEERS)),
    *(("masked_product", name) for name in (OURS, BEST_MIX)),
]


@functools.lru_cache(maxsize=1)
def load_links(source, n_nodes):
    links = random_links(n_nodes, DEGREE, source == "heavy-tailed") if n_nodes else read_graph(None, source).links
    return links.to(DEVICE)


def name_case(case):
    source, n_nodes, width = case
    return f"{source}-{n_nodes}-{width}" if n_nodes else f"{Path(source).parent.name}-{width}"


@pytest.fixture(scope="module", params=SIMULATED + REAL, ids=name_case)
def case(request):
    source, n_nodes, width = request.param
    links = load_links(source, n_nodes)
    if links.n_rows * width > LARGEST_TABLE:
        pytest.skip("the peers would need too much memory")
    return name_case(request.param), Problem(links, width)


@pytest.fixture(scope="module")
def say(request):
    """Prints past pytest's capturing."""

    def write(line):
        with request.config.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled():
            print(line)

    return write


@pytest.fixture(scope="module")
def times(say):
    """Seconds by kernel, case and name. Afterwards, each peer's time over ours, and geometric means of those ratios."""
    seconds = defaultdict(lambda: defaultdict(dict))
    yield seconds
    for kernel, cases in seconds.items():
        say(f"\n{kernel}: our milliseconds, and each peer's time over ours")
        ratios = defaultdict(list)
        for label, taken in cases.items():
            if OURS in taken and len(taken) > 1:
                row = {name: taken[name] / taken[OURS] for name in taken if name != OURS}
                row["fastest"] = min(row.values())
                for name, ratio in row.items():
                    ratios[name].append(ratio)
                say(f"{label:26}{taken[OURS] * 1e3:9.2f}" + "".join(f"  {k} {v:5.2f}" for k, v in row.items()))
        means = "".join(f"  {name} {statistics.geometric_mean(column):5.2f}" for name, column in ratios.items())
        say(f"{'geometric mean':35}{means}")


def fastest_run(benchmark, workload):
    """The fastest of at least three runs, and of up to a hundred more that fit in half a second."""

    def run():
        workload()
        torch.get_device_module(DEVICE).synchronize()

    first_two = best_seconds(workload, DEVICE, 0)
    benchmark.pedantic(run, rounds=max(1, min(100, int(0.5 / first_two))))
    return min(first_two, benchmark.stats.stats.min)


@pytest.mark.parametrize(("kernel", "name"), CONTESTS)
def test_kernel(benchmark, times, case, kernel, name):
    """The masked product is timed forward and backward, and the others forward."""
    (label, problem), backward = case, kernel == "masked_product"
    benchmark.group = f"{kernel} {label}"
    workload = (problem.ours if name == OURS else problem.theirs)(kernel, name, backward)
    times[kernel][label][name] = problem.seconds[kernel, name, backward] = fastest_run(benchmark, workload)


@pytest.mark.parametrize("kernel", ["sddmm", "spmm"])
def test_gather_bandwidth(benchmark, say, kernel):
    """A million rows of width 128: 512 MB."""
    benchmark.group = "gathers out of cache"
    problem, available = Problem(load_links("uniform", 1_000_000), 128), bandwidth(DEVICE)
    seconds = fastest_run(benchmark, problem.ours(kernel, OURS, False))
    rate = TRAFFIC[kernel][0].count_bytes(problem.pattern, 128, 4) / seconds
    benchmark.extra_info["bandwidth_share"] = rate / available
    say(f"\n{kernel} out of cache: {seconds * 1e3:.1f} ms, {rate / 1e9:.1f} of {available / 1e9:.1f} GB/s")
