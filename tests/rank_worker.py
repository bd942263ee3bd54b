"""The work that test_ranks.py compares between one process and several. One job does it all, as starting is slow."""

import sys
from pathlib import Path

import torch

from getm_scale import GETM, VGraph, normalised_adjacency, ranks, simulate
from getm_scale.errors import InputError
from getm_scale.models.encoders import EncoderInputs
from getm_scale.models.features import N_CHANNELS, TextChannels
from getm_scale.models.getm import GetmModule
from getm_scale.models.mixture import GaussianMixture
from getm_scale.models.vgraph import VGraphModel
from getm_scale.options.getm import GetmOptions
from getm_scale.options.vgraph import VGraphOptions
from getm_scale.training import loop
from getm_scale.training.evidence import NodeEvidence
from getm_scale.training.getm_fit import GetmFit, model_shape
from getm_scale.training.vgraph import VGraphTask

N_NODES = 601


def m_step(held):
    mixture = GaussianMixture(5, 8)
    mixture.means.normal_()
    means, log_variances = torch.randn(N_NODES, 8), torch.randn(N_NODES) - 3
    mixture.m_step(means, log_variances, held)
    return mixture.state_dict(), mixture.assign(means, log_variances)[0]


def full_passes(graph):
    adjacency, channels = normalised_adjacency(graph.links), TextChannels(graph.n_words, 32)
    channels.fit_basis(graph.counts, torch.Generator().manual_seed(0))
    found = {"cooccurrence": channels.basis[:100] @ channels.basis[:100].T}  # the same whatever the axes' signs
    channels.basis.normal_()
    features = channels(graph, adjacency, torch.arange(0, N_NODES, 2), lambda name, fitted: fitted.normal_(std=0.1))
    module = GetmModule(model_shape(GetmOptions(), graph, 4, 4, None))
    inputs = EncoderInputs(adjacency, torch.randn(N_NODES, N_CHANNELS, module.shape.svd_width // 2))
    posterior, nodes = module.encode_all(inputs), torch.arange(N_NODES)
    evidence = NodeEvidence(graph.links, graph.counts, nodes % 4, 4).logits(nodes, graph.counts)
    return found | {
        "features": features,
        "posterior": [*posterior, module.delta(inputs, posterior.means)],
        "evidence": evidence,
    }


def vgraph_steps(graph):
    model = VGraphModel(N_NODES, [4], 16)
    model.start_from(torch.arange(N_NODES)[:, None] % 4, graph.links.row_lengths(), torch.Generator().manual_seed(0))
    task = VGraphTask(model, graph.links, VGraphOptions(4, smoothness=1.0))
    assignment = model.assign(task.ends)[1:]
    task.optimizers = [torch.optim.SGD(model.parameters(), lr=1)]
    loop.run_epoch(task, 0, 0)
    return {"vgraph_weights": model.state_dict(), "vgraph_assignment": assignment}


def first_loss(graph):
    task = GetmFit(graph, GetmOptions(4), 4).make_task(torch.arange(N_NODES) % 4, 4, torch.Generator())
    task.epochs = task.steps_per_epoch = 1
    losses, seen = task.losses, []
    task.losses = lambda *arguments: (seen.append(loss.item()) or loss for loss in losses(*arguments))
    loop.train(task, 0)
    return seen[0]


def outcome(model):
    return {"nmi": model.metrics_["nmi"], "labels": torch.tensor(model.labels_), **model.module_.state_dict()}


def refusal(model, graph):
    try:
        model.fit(graph)
    except InputError as error:
        return str(error)


def compute():
    graph = simulate.planted(N_NODES, 4, signal="either")
    with torch.random.fork_rng():
        torch.manual_seed(0)
        found = {"m_step": m_step(None), "held_m_step": m_step(torch.arange(N_NODES) % 5), **full_passes(graph)}
    found |= vgraph_steps(graph) | {
        "getm": outcome(GETM(range(3, 6), epochs=2, batch_size=64, device="cpu").fit(graph)),
        "vgraph": outcome(VGraph(4, epochs=4, batch_size=1000, device="cpu").fit(graph)),
        "tree": outcome(VGraph((2, 2), epochs=5, device="cpu").fit(graph)),
    }
    if ranks.count() > 1:
        found["first_loss"] = first_loss(graph)
        found["paper"] = refusal(GETM(4, model="paper"), graph)
        found["unlike"] = refusal(GETM(4, seed=ranks.index()), graph)
    return found


if __name__ == "__main__":
    with ranks.joined():
        torch.save(compute(), Path(sys.argv[1]) / f"{ranks.index()}.pt")
