import importlib.util
import itertools
import sys
from collections import Counter

import numpy as np
import pytest
import scipy.sparse
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from getm_scale import ops
from getm_scale.csr import Csr
from getm_scale.errors import InputError, MissingExtraError
from getm_scale.samplers import neighbours, torch_neighbours
from getm_scale.samplers.neighbours import make_sampler
from getm_scale.samplers.pairs import sample_edge_batch, sample_edges, sample_partners

needs_dgl = pytest.mark.skipif(importlib.util.find_spec("dgl") is None, reason="DGL is not installed")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
every_sampler = pytest.mark.parametrize(
    "kind", ["numba", "torch", pytest.param("dgl", marks=needs_dgl), pytest.param("cuda", marks=needs_gpu)]
)


def build(kind, matrix):
    with pytest.MonkeyPatch.context() as patch:
        if kind == "torch":  # the accelerators' code, on the CPU
            patch.setattr(neighbours, "numba_neighbours", torch_neighbours)
        return make_sampler("dgl" if kind == "dgl" else "native", matrix.to("cuda" if kind == "cuda" else "cpu"))


def seeded(seed, device="cpu"):
    return torch.Generator(device).manual_seed(seed)


def random_links(n_nodes, density=0.1, seed=0):
    """Node 1 is a hub and the last node is isolated."""
    upper = np.triu(np.random.default_rng(seed).random((n_nodes, n_nodes)) < density, 1)
    upper[1:2, 2:] = True
    upper[:, -1] = False
    return Csr.from_scipy(scipy.sparse.csr_array(upper | upper.T)).with_values(None)


def looped(links):
    matrix = Csr.from_scipy(links.to_scipy() + scipy.sparse.eye_array(links.n_rows))
    return matrix.with_values(torch.rand(matrix.n_entries, generator=seeded(0), dtype=torch.float64))


@every_sampler
@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    n_nodes=st.integers(1, 60),
    density=st.sampled_from([0, 0.05, 0.5, 1]),
    fanouts=st.lists(st.integers(1, 70), min_size=1, max_size=3),
    seed=st.integers(0, 1000),
)
def test_blocks_are_relabelled_rows_of_the_matrix(kind, n_nodes, density, fanouts, seed):
    sampler = build(kind, looped(random_links(n_nodes, density, seed)))
    matrix = sampler.matrix
    seeds = torch.randperm(n_nodes, generator=seeded(seed))[: 1 + n_nodes // 4].to(matrix.device)
    blocks = sampler.sample(seeds, fanouts, seeded(seed, matrix.device))
    for block, fanout in zip(blocks, fanouts, strict=True):
        adjacency, rows = block.adjacency, block.adjacency.entry_rows()
        degrees = matrix.row_lengths()[seeds] - 1
        assert adjacency.shape == (len(seeds), len(block.nodes))
        assert (adjacency.indices.dtype, block.scale.dtype) == (torch.int32, torch.float32)
        assert torch.equal(block.nodes[: len(seeds)], seeds)
        assert len(block.nodes.unique()) == len(block.nodes) == len(adjacency.indices.unique())
        assert len(block.entries.unique()) == len(block.entries)
        assert torch.equal(adjacency.row_lengths(), 1 + degrees.clamp(max=fanout))
        assert torch.equal(matrix.entry_rows()[block.entries].long(), seeds[rows])
        assert torch.equal(matrix.indices[block.entries].long(), block.nodes[adjacency.indices])
        assert torch.equal(block.nodes[adjacency.indices[adjacency.indptr[:-1]]], seeds)
        expected_scale = torch.where(adjacency.indices == rows, 1, (degrees / fanout).clamp(min=1)[rows])
        torch.testing.assert_close(block.scale, expected_scale)
        torch.testing.assert_close(adjacency.values, matrix.values[block.entries] * block.scale)
        seeds = block.nodes


@every_sampler
def test_every_entry_is_included_at_the_rate_its_scale_says(kind):
    copies, small = 2000, looped(random_links(50)).to_scipy()
    sampler = build(kind, Csr.from_scipy(scipy.sparse.block_diag([small] * copies)))
    device = sampler.matrix.device
    (block,) = sampler.sample(torch.arange(50 * copies, device=device), [3], seeded(0, device))
    entries = block.entries.cpu() % small.nnz
    rate = torch.bincount(entries, minlength=small.nnz) / copies
    promised = torch.zeros(small.nnz).index_put((entries,), 1 / block.scale.cpu())
    assert rate.min() > 0
    assert ((rate - promised).abs() <= 4.5 * (promised * (1 - promised) / copies).sqrt()).all()


@every_sampler
def test_every_subset_of_neighbours_is_equally_likely(kind):
    copies = 3000
    sampler = build(kind, Csr.from_scipy(scipy.sparse.block_diag([np.ones((6, 6))] * copies)))
    device = sampler.matrix.device
    (block,) = sampler.sample(torch.arange(copies, device=device) * 6 + 2, [2], seeded(0, device))
    picks = (block.nodes[block.adjacency.indices] % 6).view(copies, 3)[:, 1:].sort().values
    counts = Counter(map(tuple, picks.tolist()))
    assert set(counts) == set(itertools.combinations([0, 1, 3, 4, 5], 2))
    assert all(abs(count - copies / 10) < 70 for count in counts.values())


@every_sampler
def test_the_generator_alone_decides_the_sample(kind):
    sampler = build(kind, looped(random_links(400)))
    device = sampler.matrix.device
    seeds, generator = torch.arange(200, device=device), seeded(1, device)
    first, second = (sampler.sample(seeds, [4, 2], generator)[1] for _ in range(2))
    again = build(kind, sampler.matrix).sample(seeds, [4, 2], seeded(1, device))[1]
    assert torch.equal(first.entries, again.entries)
    assert torch.equal(first.nodes, again.nodes)
    assert not torch.equal(first.entries, second.entries)


def test_the_sample_does_not_depend_on_the_number_of_threads(monkeypatch):
    sampler, blocks = make_sampler("native", looped(random_links(400))), []
    for n_parts in (1, 3):
        monkeypatch.setattr(neighbours.numba_neighbours, "count_parts", lambda work, n_parts=n_parts: n_parts)
        block = sampler.sample(torch.arange(20), [4, 2], seeded(0))[1]
        blocks.append([block.nodes, block.entries, block.adjacency.indices, block.adjacency.values])
    assert all(map(torch.equal, *blocks))


def test_unusable_arguments_are_refused(monkeypatch):
    links = random_links(10)
    with pytest.raises(InputError, match="self-loop"):
        make_sampler("native", links)
    with pytest.raises(InputError, match="unknown sampler"):
        make_sampler("fast", looped(links))
    with pytest.raises(InputError, match="at least 1"):
        make_sampler("native", looped(links)).sample(torch.arange(3), [2, 0], seeded(0))
    for seeds, cause in {(10,): "between 0 and 9", (-1,): "between 0 and 9", (3, 3): "distinct"}.items():
        with pytest.raises(ValueError, match=cause):
            make_sampler("native", looped(links)).sample(torch.tensor(seeds), [2], seeded(0))
    monkeypatch.setitem(sys.modules, "dgl", None)
    with pytest.raises(MissingExtraError, match=r"\[dgl\] extra"):
        make_sampler("dgl", looped(links))


def test_sampled_edges_weigh_one_on_average():
    links, copies = random_links(30), 5000
    rows, partners, weights = sample_edges(links, torch.arange(30).repeat(copies), 3, seeded(0))
    assert torch.equal(torch.bincount(rows, minlength=30 * copies)[:30], links.row_lengths().clamp(max=3))
    assert len((rows * 30 + partners).unique()) == len(rows)
    mean = torch.zeros(30, 30).index_put((rows % 30, partners), weights, accumulate=True) / copies
    np.testing.assert_allclose(mean, links.to_scipy().toarray(), rtol=0.15)


def test_sampling_edges_off_the_cpu_never_reads_a_result():
    # Meta tensors hold no data, so anything that would wait for a GPU fails on them.
    parts = sample_edges(random_links(30).to("meta"), torch.arange(8, device="meta"), 3, seeded(0))
    assert [part.shape for part in parts] == [(24,)] * 3


def test_a_graph_without_links_gives_no_edges():
    links = Csr.from_scipy(scipy.sparse.csr_array((4, 4)))
    assert [len(part) for part in sample_edges(links, torch.arange(4), 3, seeded(0))] == [0, 0, 0]


def test_edge_batches_weigh_every_edge_one_on_average():
    generator, total = seeded(0), torch.zeros(60)
    for _ in range(2000):
        edges, weight = sample_edge_batch(60, 17, generator)
        total += torch.bincount(edges, minlength=60) * weight / 2000
    np.testing.assert_allclose(total, np.ones(60), rtol=0.15)


def test_partners_weigh_every_node_one_on_average():
    partners, weight = sample_partners(7, 70_000, seeded(0))
    np.testing.assert_allclose(torch.bincount(partners) * weight, np.ones(7), rtol=0.04)


def test_the_sampled_graph_loss_is_unbiased_for_the_sum_over_all_pairs():
    n_nodes, batch, generator = 40, 16, seeded(0)
    links, ids = random_links(n_nodes, 0.2), torch.arange(n_nodes)
    positions = 0.5 * torch.randn(n_nodes, 3, generator=generator, dtype=torch.float64)
    offsets = 0.3 * torch.randn(n_nodes, generator=generator, dtype=torch.float64) - 0.3
    logits = offsets[:, None] + offsets - torch.cdist(positions, positions).square()
    linked = torch.from_numpy(links.to_scipy().toarray()).double()
    losses = torch.nn.functional.binary_cross_entropy_with_logits(logits, linked, reduction="none")

    def estimate():
        seeds = torch.randperm(n_nodes, generator=generator)[:batch]
        partners, weight = sample_partners(n_nodes, 12, generator)
        return (n_nodes / batch) * ops.latent_position_loss(
            positions[seeds],
            positions,
            offsets[seeds],
            offsets,
            edges=sample_edges(links, seeds, 3, generator),
            partners=partners,
            partner_weight=weight,
            left_ids=seeds,
            right_ids=ids,
        )

    estimates = torch.stack([estimate() for _ in range(2000)])
    margin = 4 * estimates.std() / 2000**0.5
    assert abs(estimates.mean() - (losses.sum() - losses.trace())) < margin
    assert margin < losses.trace()  # tight enough to notice a node paired with itself
