"""The engine against the dense reference, and its kernels against their definitions."""

import numpy as np
import pytest
import scipy.sparse
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from getm_scale import ops, scores
from getm_scale.csr import Csr
from getm_scale.models.vgraph import VGraphModel
from getm_scale.ops import communities
from getm_scale.options.vgraph import VGraphOptions
from getm_scale.reference.vgraph import DenseVGraph
from getm_scale.training.loop import train
from getm_scale.training.vgraph import VGraphTask
from getm_scale.training.vgraph_start import LEAST_GAIN, move_cores

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@pytest.fixture(params=["numba", "torch", pytest.param("triton", marks=needs_gpu)])
def device(request):
    with ops.use_backend(request.param):
        yield "cuda" if request.param == "triton" else "cpu"


def random_adjacency(n_nodes=40, density=0.12):
    """Node 0 is a hub and the last node is isolated."""
    upper = np.triu(np.random.default_rng(0).random((n_nodes, n_nodes)) < density, 1)
    upper[0, 1:] = True
    upper[:, -1] = False
    return torch.from_numpy(upper | upper.T).double()


def as_links(adjacency):
    return Csr.from_scipy(scipy.sparse.csr_array(adjacency.numpy())).with_values(None)


def twins(branching, width=7, device="cpu", **options):
    """The reference, and a task for the engine with the same weights."""
    torch.manual_seed(0)
    adjacency, settings = random_adjacency(), VGraphOptions(branching, **options)
    dense = DenseVGraph(adjacency, branching, width, settings.smoothness)
    for weights in dense.parameters():
        torch.nn.init.normal_(weights, std=0.8)
    model = VGraphModel(len(adjacency), branching, width).double()
    model.load_state_dict(dense.state_dict())
    task = VGraphTask(model.to(device), as_links(adjacency).to(device), settings)
    task.smoothing = None if task.smoothing is None else task.smoothing.double()
    return dense, task


@pytest.mark.parametrize("smoothness", [0, 3.0])
@pytest.mark.parametrize("branching", [(1,), (5,), (3, 2), (2, 3, 2)])
def test_loss_and_gradients_equal_the_exact_dense_sum(device, branching, smoothness, monkeypatch):
    monkeypatch.setattr(communities, "CHUNK_ELEMENTS", {"cpu": 500, "accelerator": 500})  # several chunks
    dense, task = twins(branching, device=device, smoothness=smoothness)
    expected, loss = dense(), task.model(task.ends, task.smoothing)
    (3 * expected).backward()
    (3 * loss).backward()
    torch.testing.assert_close(loss.cpu(), expected)
    for name, weights in task.model.named_parameters():
        torch.testing.assert_close(weights.grad.cpu(), dense.get_parameter(name).grad)


def test_assignments_and_their_elbo_equal_the_dense_ones(device):
    dense, task = twins((3, 2), device=device)
    leaves, mass, elbo = task.model.assign(task.ends)
    q = dense.log_choice(dense.nodes[dense.sources] * dense.nodes[dense.targets]).exp()
    assert leaves.tolist() == q[dense.sources < dense.targets].argmax(1).tolist()
    torch.testing.assert_close(mass.cpu(), q.new_zeros(40, 6).index_add(0, dense.sources, q))
    assert elbo == pytest.approx(-dense().item())


def test_a_training_run_follows_the_reference():
    dense, task = twins((3, 2), smoothness=1.0, epochs=15)
    groups = task.optimizers[0].param_groups
    twin_of = dict(zip(task.model.parameters(), dense.parameters(), strict=True))
    optimizer = torch.optim.Adam([{**group, "params": [twin_of[w] for w in group["params"]]} for group in groups])
    history = train(task, seed=0)
    for record in history:
        loss = dense()
        assert record["loss"] == pytest.approx(loss.item(), rel=1e-5)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    assert history[-1]["loss"] < history[0]["loss"] - 1
    torch.testing.assert_close(task.model.state_dict(), dense.state_dict(), rtol=1e-5, atol=1e-5)


def test_a_step_off_the_cpu_never_reads_a_result():
    # Meta tensors hold no data, so anything that would wait for a GPU fails on them.
    _, task = twins((3, 2), smoothness=1.0)
    model = task.model.to("meta")
    model(task.ends.to("meta"), task.smoothing.to("meta")).backward()
    assert all(weights.grad.is_meta for weights in model.parameters())


def assert_unbiased(estimates, expected):
    estimates = torch.stack(estimates)
    assert 0 < estimates.std() / len(estimates) ** 0.5 < 0.01
    assert abs(estimates.mean() - expected) < 4 * estimates.std() / len(estimates) ** 0.5


@torch.no_grad()
def test_the_gumbel_loss_agrees_in_expectation():
    dense, task = twins((3, 2))
    assert_unbiased([dense(gumbel=True) for _ in range(600)], task.model(task.ends))


def test_the_gumbel_estimator_passes_gradients_through_its_draw():
    dense, _ = twins((4,))
    exact, *drawn = (torch.autograd.grad(dense(gumbel=step > 0), dense.nodes)[0].flatten() for step in range(100))
    assert torch.cosine_similarity(exact, sum(drawn), 0) > 0.9


@torch.no_grad()
def test_minibatch_losses_are_unbiased():
    dense, task = twins((4,), smoothness=5.0, batch_size=50)
    generator = torch.Generator().manual_seed(0)
    assert task.steps_per_epoch > 1
    assert_unbiased([loss for epoch in range(700) for loss in task.losses(epoch, generator)], dense())


def test_a_thousand_communities_need_no_array_that_grows_with_the_edges():
    class Largest(TorchDispatchMode):
        size = 0

        def __torch_dispatch__(self, function, types, arguments=(), options=None):
            result = function(*arguments, **(options or {}))
            self.size = max(self.size, result.nbytes if isinstance(result, torch.Tensor) else 0)
            return result

    links, model = as_links(random_adjacency(1000, 0.02)), VGraphModel(1000, (1000,), 128)
    model.start_from(torch.arange(1000)[:, None], links.row_lengths(), torch.Generator().manual_seed(0))
    task = VGraphTask(model, links, VGraphOptions(1000, smoothness=1.0, epochs=2))
    with Largest() as largest:
        history = train(task, seed=0)
    assert largest.size == 4 * 1000 * 1000 < 4 * len(task.ends) * 128  # float32 nodes × communities
    assert history[1]["loss"] < history[0]["loss"]


def test_jaccard_overlap_on_a_hub(device):
    n_nodes = 20_001  # a hub, and pairs of leaves that close a triangle with it
    leaves = np.arange(1, n_nodes)
    pairs = (np.r_[0 * leaves, leaves[::2]], np.r_[leaves, leaves[1::2]])
    upper = scipy.sparse.csr_array((np.ones(len(pairs[0])), pairs), shape=(n_nodes, n_nodes))
    links = Csr.from_scipy(upper + upper.T).to(device)
    at_hub = (links.entry_rows() == 0) | (links.indices == 0)
    torch.testing.assert_close(communities.jaccard_overlap(links), torch.where(at_hub, 1 / n_nodes, 1 / 3))


@pytest.mark.parametrize("n_groups", [2, 9])
def test_best_moves_are_the_best_for_modularity(device, n_groups):
    links = as_links(random_adjacency())
    groups = np.random.default_rng(1).integers(n_groups, size=40)
    shares = torch.from_numpy(np.bincount(groups, links.row_lengths(), n_groups) / links.n_entries).float()
    targets, gains = communities.best_moves(links.to(device), torch.tensor(groups).int().to(device), shares.to(device))
    before = scores.modularity(links, groups)
    for node in range(40):
        moved = [np.where(np.arange(40) == node, group, groups) for group in range(n_groups)]
        rises = np.array([scores.modularity(links, trial) - before for trial in moved]) * links.n_entries / 2
        best = np.delete(rises, groups[node]).max()
        if best > 0 or gains[node] > 0:
            assert gains[node].item() == pytest.approx(best, abs=1e-4) == rises[targets[node]]


def test_numba_kernels_agree_across_thread_counts(monkeypatch):
    links, (_, task) = as_links(random_adjacency()), twins((5,))
    groups, shares, results = torch.arange(40).int() % 4, torch.tensor([0.4, 0.3, 0.2, 0.1]), []
    for n_parts in (1, 3):
        monkeypatch.setattr(communities.numba_communities, "count_parts", lambda work, n_parts=n_parts: n_parts)
        results.append([*communities.best_moves(links, groups, shares), task.model.assign(task.ends)[1]])
    assert all(map(torch.equal, *results))


def test_a_misplaced_clique_moves_as_one():
    adjacency = torch.block_diag(*[1 - torch.eye(6)] * 4)
    adjacency[0, 6] = adjacency[6, 0] = adjacency[12, 18] = adjacency[18, 12] = 1
    links, cores = as_links(adjacency), torch.arange(24) // 6
    groups = (cores == 3).long()
    moved = move_cores(links, groups, cores, 2)
    assert moved.tolist() == [0] * 12 + [1] * 12
    assert scores.modularity(links, moved.numpy()) > scores.modularity(links, groups.numpy()) + LEAST_GAIN
