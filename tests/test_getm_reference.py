"""The sparse engine against the dense reference."""

import json

import pytest
import scipy.sparse
import torch
from torch.nn.functional import normalize

from getm_scale import Csr, DSGCNLayer, normalised_adjacency, simulate
from getm_scale.cli import main
from getm_scale.models.adjacency import document_similarity
from getm_scale.models.features import TextChannels
from getm_scale.profiling import scaling
from getm_scale.profiling.comparison import differences, plain_task
from getm_scale.reference import getm as reference
from getm_scale.samplers.neighbours import make_sampler
from getm_scale.training.batches import all_pairs, sampled_pairs
from getm_scale.training.loop import seeded_generator

CPU = torch.device("cpu")


def dense(matrix):
    return torch.from_numpy(matrix.to_scipy().toarray())


@pytest.fixture(scope="module")
def graph():
    return simulate.planted(120, 4, signal="either", degree=4, n_tokens=12, n_words=150)


def test_the_three_node_example_of_the_paper():
    links = Csr.from_scipy(scipy.sparse.csr_array([[0, 1, 0], [1, 0, 0], [0, 0, 0]])).with_values(None)
    counts = Csr.from_scipy(scipy.sparse.csr_array([[1, 1, 0, 0, 0], [0, 0, 0, 1, 1], [0, 1, 1, 0, 0]]))
    adjacency = normalised_adjacency(links)
    plain = dense(adjacency) @ dense(counts)
    torch.testing.assert_close(plain[:2], torch.tensor([[0.5, 0.5, 0, 0.5, 0.5]] * 2))  # a GCN merges two nodes
    expected = torch.tensor([0.5, 0.5, 1]).diag()
    torch.testing.assert_close(dense(document_similarity(adjacency, counts)), expected)
    torch.testing.assert_close(reference.masked(reference.normalise(dense(links)), normalize(dense(counts))), expected)


@pytest.mark.parametrize("model", ["paper", "default"])
def test_elbo_gradients_m_step_and_training_agree(graph, model):
    assert max(differences(graph, model, 4, torch.float64, epochs=20).values()) < 1e-7


def test_channels_are_the_stated_sums_of_hops(graph):
    channels, adjacency = TextChannels(graph.n_words, 32), normalised_adjacency(graph.links)
    channels.fit_basis(graph.counts, seeded_generator(CPU, 0))
    _, found = channels(graph, adjacency, torch.arange(graph.n_nodes))
    step, text = (
        reference.normalise(dense(graph.links)),
        normalize(dense(channels.tfidf(graph.counts)) @ channels.basis),
    )
    hops = [step.matrix_power(power) @ text for power in range(17)]
    expected = [
        text,
        text + reference.masked(step, text) @ text,
        sum(hops[:3]),
        sum(hops[:6]),
        sum(hops),
        sum(hops[6:]),
    ]
    torch.testing.assert_close(found, [normalize(rows) for rows in expected], atol=1e-4, rtol=0)


@pytest.mark.parametrize("model", ["paper", "default"])
def test_blocks_that_keep_every_neighbour_give_the_full_encoding(graph, model):
    task = plain_task(graph, model, 4, torch.float64)
    encoder, inputs, seeds = task.module.encoder, task.problem.inputs, torch.tensor([3, 40, 77])
    blocks = make_sampler("native", inputs.adjacency).sample(seeds, [999] * encoder.n_layers, seeded_generator(CPU, 0))
    torch.testing.assert_close(encoder(inputs, blocks).means, task.means[seeds])
    torch.testing.assert_close(encoder(inputs).means, task.means)


def test_the_graph_loss_of_training_batches_is_unbiased(graph):
    task, generator = plain_task(graph, "default", 4, torch.float64), seeded_generator(CPU, 0)
    decoder, z = task.module.graph_decoder, task.means
    draws = []
    with torch.no_grad():
        exact = decoder(z, all_pairs(graph.links, task.degrees))
        for _ in range(1000):
            seeds = torch.randperm(graph.n_nodes, generator=generator)[:40]
            pairs = sampled_pairs(graph.links, task.degrees, seeds, 1, 30, generator)
            draws.append(decoder(z[pairs.nodes], pairs) * graph.n_nodes / 40)
    error = torch.stack(draws).std() / 1000**0.5
    assert error < 0.02 * exact
    assert abs(torch.stack(draws).mean() - exact) < 4 * error


def test_the_layer_works_in_another_network(graph):
    layer, features = DSGCNLayer(5, 3), torch.randn(graph.n_nodes, 5, requires_grad=True)
    output, unit = layer(normalised_adjacency(graph.links), features), normalize(features)
    expected = layer.linear(
        torch.cat([unit, reference.masked(reference.normalise(dense(graph.links)), unit) @ unit], 1)
    )
    torch.testing.assert_close(output, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each.square().sum(), features) for each in (output, expected)))


def test_compare_stops_the_dense_side_before_memory_runs_out(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(scaling, "free_bytes", lambda device: 10**7)
    figures, plot = tmp_path / "figures.json", tmp_path / "plot.png"
    assert main(f"compare --sizes 100x80 900x80 --seconds 0 --json {figures} --plot {plot}".split()) == 0
    found = json.loads(figures.read_text())
    assert max(found["differences"]["float64"].values()) < 1e-7
    assert [size["dense_seconds"] is None for size in found["sizes"]] == [False, True]
    assert "too large" in capsys.readouterr().out
    assert plot.read_bytes().startswith(b"\x89PNG")
