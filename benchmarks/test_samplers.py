"""Two layers of neighbour sampling with relabelling: ours beside DGL's fused sampler.

pytest benchmarks/test_samplers.py --benchmark-columns=median,iqr
"""

import itertools

import numpy as np
import pytest
import scipy.sparse
import torch

from getm_scale.csr import Csr
from getm_scale.samplers.neighbours import make_sampler

FANOUTS = [10, 10]
BATCH = 4096


@pytest.fixture(
    scope="module",
    params=[("uniform", 20_000), ("uniform", 1_000_000), ("heavy-tailed", 1_000_000)],
    ids=lambda case: f"{case[0]}-{case[1]}",
)
def links(request):
    """Ten links a node, so a mean degree of twenty."""
    shape, n_nodes = request.param
    rng = np.random.default_rng(0)
    ends = rng.random((2, 10 * n_nodes)) ** (3 if shape == "heavy-tailed" else 1)
    sources, targets = rng.permutation(n_nodes).astype(np.int32)[(ends * n_nodes).astype(np.int32)]
    directed = scipy.sparse.csr_array((sources != targets, (sources, targets)), shape=(n_nodes, n_nodes))
    return directed + directed.T


def batches(n_nodes):
    return itertools.cycle(torch.randperm(n_nodes)[: n_nodes - n_nodes % BATCH].split(BATCH))


@pytest.mark.parametrize("name", ["native", "dgl"])
def test_ours(benchmark, links, name, request):
    if name == "dgl":
        pytest.importorskip("dgl")
    benchmark.group = request.node.callspec.id.removesuffix(f"-{name}")
    sampler = make_sampler(name, Csr.from_scipy(links + scipy.sparse.eye_array(links.shape[0], dtype=bool)))
    seeds, generator = batches(links.shape[0]), torch.Generator().manual_seed(0)
    benchmark.pedantic(lambda: sampler.sample(next(seeds), FANOUTS, generator), rounds=20, warmup_rounds=3)


@pytest.mark.parametrize("index", ["int32", "int64"])
def test_dgl_neighbor_sampler(benchmark, links, index, request):
    """DGL in its best form: fused relabelling, a cached CSC format, and no self-loops, values or scales to add."""
    dgl = pytest.importorskip("dgl")
    benchmark.group = request.node.callspec.id.removesuffix(f"-{index}")
    parts = (links.indptr, links.indices, np.empty(0))
    graph = dgl.graph(("csc", tuple(torch.from_numpy(part.astype(index)) for part in parts)))
    sampler, seeds = dgl.dataloading.NeighborSampler(FANOUTS, fused=True), batches(links.shape[0])

    def sample():
        # With 32-bit ids DGL 1.1.3 leaves stale entries in its relabelling table, and later blocks name wrong nodes.
        if index == "int32":
            for tables in sampler.mapping.values():
                tables[0].view(torch.int32)[: links.shape[0]].fill_(-1)
        return sampler.sample_blocks(graph, next(seeds).to(graph.idtype))[2][0]

    block = benchmark.pedantic(sample, rounds=20, warmup_rounds=3)
    _, columns, order = block.adj_tensors("csc")
    assert (block.srcdata[dgl.NID][columns].numpy() == links.indices[block.edata[dgl.EID][order]]).all()
