"""Whole commands, each in a process of its own, and an epoch of the paper's model against the dense reference.

    pytest benchmarks/test_fit.py -s [-k "million and not paper"]

It uses a GPU if there is one. GETM_BENCHMARK_DATA names a folder that may hold cora/, hundred-thousand/ and million/,
each with nodes.* and edges.*. A planted graph that is not there is simulated, and Cora is replaced by one of its size.
"""

import json
import os
import tempfile
from pathlib import Path

import pytest
import torch
from harness import run_process

from getm_scale import read_graph
from getm_scale.estimators.base import choose_device
from getm_scale.profiling.comparison import DenseTask, epoch_of, plain_task
from getm_scale.profiling.scaling import citation_like

SIZES = {"cora": 2_708, "hundred-thousand": 100_000, "million": 1_000_000}


@pytest.fixture(scope="session")
def folder_of(tmp_path_factory):
    root = Path(os.environ.get("GETM_BENCHMARK_DATA") or tmp_path_factory.mktemp("data"))

    def find(name):
        if not (root / name).exists():
            run_process(
                "-m", "getm_scale", "simulate", "--scenario", "planted", "--nodes", SIZES[name], "--out", root / name
            )
        return root / name

    return find


def files(folder):
    return [next(folder.glob(f"{stem}.*")) for stem in ("nodes", "edges")]


def time_fit(benchmark, folder, n_clusters, *more):
    nodes, edges = files(folder)
    with tempfile.TemporaryDirectory() as run:
        command = [
            "fit",
            "--nodes",
            nodes,
            "--edges",
            edges,
            "--labels",
            "label",
            "--clusters",
            n_clusters,
            "--out",
            run,
        ]
        _, _, peak = benchmark.pedantic(run_process, ("-m", "getm_scale", *command, "--quiet", *more))
        metrics = json.loads(Path(run, "metrics.json").read_text())
    figures = {key: metrics[key] for key in ("nmi", "start_nmi", "seconds")}
    benchmark.extra_info.update(peak_gb=peak, epochs=len(metrics["history"]), **figures)
    print(benchmark.name, benchmark.extra_info)


def test_help(benchmark):
    benchmark.pedantic(run_process, ("-m", "getm_scale", "--help"), rounds=5)


@pytest.mark.parametrize("compiled", [False, True], ids=["very first run", "later runs"])
def test_cora(benchmark, folder_of, tmp_path_factory, monkeypatch, compiled):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "numba"))
    time_fit(benchmark, folder_of("cora"), 7)


@pytest.mark.parametrize("name", ["hundred-thousand", "million"])
def test_planted(benchmark, folder_of, name):
    time_fit(benchmark, folder_of(name), 20)


def test_million_by_the_smooth2_peer(benchmark, folder_of):
    output, _, peak = benchmark.pedantic(
        run_process, (Path(__file__).with_name("peers.py"), folder_of("million"), "smooth2")
    )
    seconds, nmi = map(float, output.split())
    benchmark.extra_info.update(peak_gb=peak, nmi=nmi, seconds_without_imports=seconds)
    print(benchmark.name, benchmark.extra_info)


@pytest.mark.parametrize("sampler", ["native", "dgl"])
def test_million_by_the_paper_model(benchmark, folder_of, sampler):
    time_fit(benchmark, folder_of("million"), 20, "--model", "paper", "--sampler", sampler, "--epochs", 1)


@pytest.mark.parametrize("side", ["sparse", "dense"])
@pytest.mark.parametrize("name", ["cora", "8,000 nodes"])
def test_paper_epoch(benchmark, folder_of, name, side):
    graph = read_graph(*files(folder_of(name))) if name == "cora" else citation_like(8_000, 1_433)
    task = plain_task(graph.to(choose_device(None)), "paper", 7, torch.float32, exact=False)
    benchmark.group = f"an epoch on {name}"
    benchmark.pedantic(
        epoch_of(task if side == "sparse" else DenseTask(task)), rounds=20 if side == "sparse" else 3, warmup_rounds=1
    )
