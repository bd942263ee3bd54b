"""The sparse engine beside the dense reference, from the same weights: how far they differ, and what each costs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from getm_scale.csr import Csr
from getm_scale.graph import Graph
from getm_scale.models.adjacency import document_similarity, normalised_adjacency
from getm_scale.models.encoders import EncoderInputs
from getm_scale.options.getm import GetmOptions
from getm_scale.reference.getm import DenseDefaultGetm, DensePaperGetm
from getm_scale.training.getm_fit import GetmFit
from getm_scale.training.getm_task import GetmTask, Problem
from getm_scale.training.loop import Task, run_epoch, seeded_generator
from getm_scale.training.recipes import Recipe, paper_recipe

LEARNING_RATE = 1e-3


class DenseTask(Task):
    """The dense reference, copied from a sparse task, under the same loop and the same noise."""

    steps_per_epoch = 1

    def __init__(self, sparse: GetmTask) -> None:
        super().__init__()
        graph, weights, self.device = sparse.problem.graph, sparse.module.state_dict(), sparse.device
        self.draw_noise, self.n_nodes = sparse.module.draw_noise, graph.n_nodes
        links, counts = (_dense(matrix, sparse.means) for matrix in (graph.links, graph.counts))
        features = sparse.problem.inputs.features
        self.model = (
            DensePaperGetm(weights, links, counts)
            if features is None
            else DenseDefaultGetm(weights, links, counts, features)
        )
        self.trained = {name: self.model.weights[name].requires_grad_() for name, _ in sparse.module.named_parameters()}
        self.optimizers = [torch.optim.Adam(self.trained.values(), LEARNING_RATE, fused=True)]
        self.gamma = self.model.gamma(sparse.means, sparse.log_variances)

    def losses(self, epoch: int, generator: torch.Generator) -> Iterator[Tensor]:
        noise = self.draw_noise(self.n_nodes, self.n_nodes, generator)
        yield self.model.negative_elbo(self.gamma, noise).sum() / self.n_nodes

    def end_epoch(self, epoch: int, generator: torch.Generator) -> dict[str, float]:
        posterior = self.model.encode()
        self.model.m_step(self.model.gamma(*posterior), *posterior)
        self.gamma = self.model.gamma(*posterior)
        return {}


def plain_task(graph: Graph, model: str, n_clusters: int, dtype: torch.dtype, exact: bool = True) -> GetmTask:
    """The engine on the plain ELBO in full batch, one short warm-up into a fit, so that the mixture is a real one.

    Unless ``exact``, the unlinked pairs are sampled where a fit of the paper's model would sample them.
    """
    fit = GetmFit(graph, GetmOptions(n_clusters, model=model), n_clusters)
    generator = seeded_generator(fit.device, 0)
    start = fit.start(n_clusters, generator)
    module = fit.make_task(start, n_clusters, generator).module
    for part in module.children():
        if part is not module.mixture:
            part.to(dtype)
    adjacency = normalised_adjacency(graph.links, dtype)
    similarity = document_similarity(adjacency, graph.counts) if model == "paper" else None
    inputs = EncoderInputs(adjacency, fit.problem.inputs.features, similarity)
    problem = Problem(graph, inputs, torch.arange(graph.n_nodes, device=fit.device))
    rates: dict[str, Any] = {"learning_rate": LEARNING_RATE, "topic_learning_rate": LEARNING_RATE}
    # Endless, so that the learning rate never falls.
    task = GetmTask(module, problem, start, Recipe(epochs=10**9, warm_up_epochs=1, batch_size=graph.n_nodes, **rates))
    with torch.no_grad():
        task.end_epoch(0, generator)
    task.recipe = replace(
        task.recipe, warm_up_epochs=0, reseeding=False, partners=None if exact else paper_recipe(graph).partners
    )
    return task


def differences(graph: Graph, model: str, n_clusters: int, dtype: torch.dtype, epochs: int = 5) -> dict[str, float]:
    """The largest relative differences in the ELBO, any gradient, the M-step, and the ELBO along a training run."""
    sparse = plain_task(graph, model, n_clusters, dtype)
    dense = DenseTask(sparse)
    losses = [next(task.losses(0, seeded_generator(task.device, 0))) for task in (sparse, dense)]
    ours = torch.autograd.grad(losses[0], list(sparse.module.parameters()))
    theirs = torch.autograd.grad(losses[1], list(dense.trained.values()))
    found = {"elbo": _relative(*losses), "gradients": max(map(_relative, ours, theirs))}

    with torch.no_grad():
        for task in (sparse, dense):
            task.end_epoch(0, seeded_generator(task.device, 0))
    mixture = sparse.module.mixture
    pairs = [(getattr(mixture, name), getattr(dense.model, name)) for name in ("pi", "means", "variances")]
    pairs.append((mixture.posterior(sparse.means, sparse.log_variances), dense.gamma))
    found["m_step"] = max(_relative(*pair) for pair in pairs)

    runs = (
        torch.tensor([run_epoch(task, epoch, 0)["loss"] for epoch in range(epochs)], dtype=torch.float64)
        for task in (sparse, dense)
    )
    return found | {"training": _relative(*runs)}


def epoch_of(task: Task) -> Callable[[], object]:
    """One gradient step, one full pass and one M-step."""
    return lambda: run_epoch(task, 0, 0)


def dense_bytes(graph: Graph) -> int:
    """A bound on the reference's peak in float32. Measured peaks are 55% to 70% of it."""
    return 4 * graph.n_nodes * (14 * graph.n_nodes + 7 * graph.n_words)


def _dense(matrix: Csr, like: Tensor) -> Tensor:
    return torch.from_numpy(matrix.to_scipy().toarray()).to(like)


def _relative(found: Tensor, expected: Tensor) -> float:
    return float((found - expected).detach().abs().max() / expected.detach().abs().max().clamp(min=1e-30))
