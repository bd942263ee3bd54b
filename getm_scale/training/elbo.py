"""The unweighted ELBO of a trained model, without dropout or sampled neighbourhoods."""

from __future__ import annotations

import torch

from getm_scale.models.encoders import Posterior
from getm_scale.models.getm import GetmModule
from getm_scale.training.batches import all_pairs, relative_degrees, sampled_pairs
from getm_scale.training.getm_task import Problem

EXACT_NODES = 5_000  # up to here every pair is summed. Beyond it, this many nodes stand for all.
LINKS_PER_SEED, PARTNERS = 8, 4_000


@torch.no_grad()
def negative_elbo(
    module: GetmModule, problem: Problem, posterior: Posterior, generator: torch.Generator
) -> dict[str, float]:
    """Eq. 20's terms and their total, in nats a node, from one draw of z."""
    graph = problem.graph
    degrees = relative_degrees(graph.links, posterior.means.dtype)
    if graph.n_nodes <= EXACT_NODES:
        pairs, counts = all_pairs(graph.links, degrees), graph.counts
    else:
        seeds = torch.randperm(graph.n_nodes, generator=generator, device=generator.device)[:EXACT_NODES]
        pairs = sampled_pairs(graph.links, degrees, seeds, LINKS_PER_SEED, PARTNERS, generator)
        counts = graph.counts.take_rows(seeds)
    posterior = Posterior(*(values[pairs.nodes] for values in posterior))
    gamma = module.mixture.posterior(*(values[pairs.seeds] for values in posterior))
    terms = module(
        problem.inputs, posterior, pairs, counts, gamma, module.draw_noise(len(pairs.nodes), len(gamma), generator)
    )
    per_node = {name: float(term) / len(gamma) for name, term in terms._asdict().items()}
    return {**per_node, "total": sum(per_node.values())}
