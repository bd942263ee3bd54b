"""Training GETM: gradient steps on the ELBO, and an exact M-step from all nodes after each epoch."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from getm_scale import ops, ranks, scratch
from getm_scale.graph import Graph
from getm_scale.models.encoders import RADIUS, EncoderInputs, PaperEncoder, Posterior
from getm_scale.models.getm import GetmModule, Terms
from getm_scale.samplers.neighbours import Block, make_sampler
from getm_scale.samplers.pairs import sample_partners
from getm_scale.tallies import cluster_means
from getm_scale.training import streaming
from getm_scale.training.batches import Batch, FeatureDropout, all_pairs, relative_degrees, sampled_pairs
from getm_scale.training.evidence import NodeEvidence
from getm_scale.training.loop import Task
from getm_scale.training.recipes import Recipe
from getm_scale.training.row_optimizer import RowRmsProp

ANCHOR_VARIANCE = 0.25
MAX_RESEEDING_ROUNDS = 10
LINKS_PER_SEED = 1
FEWEST_SHARED_STEPS = 20  # in an epoch: larger batches make up for fewer steps only so far
START_PRIOR = 3.0  # nats for a node's starting cluster, which many views agreed on


@dataclass(frozen=True, eq=False)
class Problem:
    """A graph made ready for training."""

    graph: Graph
    inputs: EncoderInputs
    active: Tensor  # the nodes that have words or links. The others hold no evidence, and take no part.
    step_device: torch.device | None = None  # to which batches are streamed, where the graph is not on it

    def of_active(self, values: Tensor) -> Tensor:
        return values if len(self.active) == len(values) else values[self.active]


class GetmTask(Task):
    """``means`` and ``log_variances`` are every node's posterior at the last M-step, which fixes γ until the next."""

    means: Tensor
    log_variances: Tensor
    start: Tensor
    clusters: Tensor
    term_sums: Tensor

    def __init__(self, module: GetmModule, problem: Problem, start: Tensor, recipe: Recipe) -> None:
        super().__init__()
        self.module, self.problem, self.recipe = module, problem, recipe
        self.device, self.epochs, like = start.device, recipe.epochs, module.graph_decoder.tau
        links = problem.graph.links
        self.degrees = relative_degrees(links, like.dtype)
        self.full_batch = recipe.batch_size >= links.n_rows
        steps = recipe.steps_per_epoch or math.ceil(len(problem.active) / recipe.batch_size)
        # The ranks take a whole batch each, and so fewer steps. Splitting batches would not split a step's overhead.
        self.steps_per_epoch = max(math.ceil(steps / ranks.count()), min(steps, FEWEST_SHARED_STEPS))
        self.all_pairs = all_pairs(links, self.degrees) if self.full_batch else None
        self.sampler = None if self.full_batch else make_sampler(recipe.sampler, problem.inputs.adjacency)
        self.register_buffer("means", ops.new_table(like, links.n_rows, module.shape.latent, zeroed=True))
        self.register_buffer("log_variances", like.new_zeros(links.n_rows))
        self.register_buffer("start", start.clone())
        self.register_buffer("clusters", start.clone())
        self.register_buffer("term_sums", like.new_zeros(len(Terms._fields)))
        self.observe: Callable[[Tensor], dict[str, float]] = lambda clusters: {}  # adds figures to the history only
        self.spare: Tensor | None = None
        self.optimizers = self._make_optimizers()
        self.full_rates = [[group["lr"] for group in optimizer.param_groups] for optimizer in self.optimizers]

    @torch.no_grad()
    def anchor(self, generator: torch.Generator) -> None:
        """Before the warm-up: spread the mixture's means over the sphere, and match τ to the graph's density."""
        module, graph = self.module, self.problem.graph
        mixture, n_clusters = module.mixture, module.shape.n_clusters
        seeds = self._shuffled(generator)[: max(2048, 20 * n_clusters)]
        means = self._encode(seeds, generator).means
        centres = cluster_means(means - means.mean(0), self.start[seeds], n_clusters)
        jitter = torch.randn(centres.shape, generator=generator, dtype=centres.dtype, device=self.device)
        mixture.means.copy_(
            RADIUS * functional.normalize(centres + 0.05 * (centres.square().mean().sqrt() + 1e-9) * jitter)
        )
        mixture.pi.copy_((self.start[seeds].bincount(minlength=n_clusters) + 1) / (len(seeds) + n_clusters))
        mixture.variances.fill_(ANCHOR_VARIANCE)
        if isinstance(module.encoder, PaperEncoder):
            module.encoder.start_from(self.problem.inputs, self.start, mixture.means.to(self.means.dtype))
        decoder = module.graph_decoder
        decoder.position.weight.copy_(self.recipe.position_scale * torch.eye(module.shape.latent))
        eta = decoder.position(mixture.means.to(self.means.dtype))
        spread = 2 * self.recipe.position_scale**2 * RADIUS**2 / 4  # the squared distance expected inside a cluster
        closeness = mixture.pi @ (-torch.cdist(eta, eta).square().double() - spread).exp() @ mixture.pi
        decoder.tau.copy_(math.log((graph.links.n_entries + 1) / graph.n_nodes**2) - closeness.log())

    def losses(self, epoch: int, generator: torch.Generator) -> Iterator[Tensor]:
        recipe, graph, device = self.recipe, self.problem.graph, self.problem.step_device
        dropout = FeatureDropout(recipe.dropout, generator) if recipe.dropout else None
        held, evidence = epoch < recipe.warm_up_epochs, None
        if recipe.agreement_weight and not held:
            evidence = NodeEvidence(graph.links, graph.counts, self.clusters, self.module.shape.n_clusters)
        beta: Tensor | None = None
        term_sums = torch.zeros_like(self.term_sums, device=device)
        term_weights = term_sums.new_tensor(recipe.term_weights)
        with streaming.visiting(device, self.module, self.optimizers):
            for step, batch in enumerate(self._gather_epoch(evidence, generator)):
                self._set_rates((epoch + step / self.steps_per_epoch) / self.epochs)
                if step % recipe.topic_interval == 0:
                    beta = None
                elif beta is None:
                    beta = self.module.topic_decoder.beta().detach().T.contiguous().T  # as the kernel reads it
                batch = streaming.send(batch, device) if device else batch
                terms, added = self._step(batch, held, beta, dropout, generator)
                term_sums += terms.detach()
                yield terms @ term_weights + added
        self.term_sums.copy_(term_sums)

    def end_epoch(self, epoch: int, generator: torch.Generator) -> dict[str, float]:
        problem, mixture, warming_up = self.problem, self.module.mixture, epoch < self.recipe.warm_up_epochs
        self.spare = self.module.encoder.encode_all(
            problem.inputs, Posterior(self.means, self.log_variances), self.spare
        )
        if scratch.in_use() or epoch + 1 == self.epochs:  # memory is short, or no pass follows
            self.spare = None
        active = problem.of_active(self.means), problem.of_active(self.log_variances)
        mixture.m_step(*active, held=problem.of_active(self.start) if warming_up else None)
        previous, self.clusters = self.clusters, mixture.assign(self.means, self.log_variances)[0]
        reseeded = self._reseed() if self.recipe.reseeding and epoch + 1 >= self.recipe.warm_up_epochs else 0
        ranks.average([self.term_sums])
        terms = dict(zip(Terms._fields, (self.term_sums / self.steps_per_epoch).tolist(), strict=True))
        moved = float((previous != self.clusters).float().mean())
        return {
            **terms,
            "moved": moved,
            "warm_up": int(warming_up),
            "reseeded": reseeded,
            **self.observe(self.clusters),
        }

    def _reseed(self) -> int:
        """Give each cluster that has no node half of the most scattered one. Returns how many were reseeded."""
        mixture, reseeded = self.module.mixture, 0
        for _ in range(MAX_RESEEDING_ROUNDS):
            clusters = self.problem.of_active(self.clusters)
            sizes = clusters.bincount(minlength=len(mixture.pi))
            if sizes.all():
                break
            means = self.problem.of_active(self.means)
            centres = cluster_means(means, clusters, len(sizes))
            scatter = means.new_zeros(len(sizes)).index_add_(0, clusters, (means - centres[clusters]).square().sum(1))
            donors = [full for full in scatter.argsort(descending=True).tolist() if scatter[full] > 1e-8 * sizes[full]]
            if not donors:  # fewer distinct nodes than clusters
                break
            for full, empty in zip(donors, (sizes == 0).nonzero()[:, 0].tolist(), strict=False):
                mixture.split(full, empty, means[clusters == full])
                reseeded += 1
            ranks.follow_first(mixture.buffers())
            self.clusters = mixture.assign(self.means, self.log_variances)[0]
        return reseeded

    def _gather_epoch(self, evidence: NodeEvidence | None, generator: torch.Generator) -> Iterable[Batch]:
        """Sampling waits for a GPU to learn its sizes, so there it is all done first, and no step has to wait."""
        batches = (self._gather(seeds, evidence, generator) for seeds in self._batches(generator))
        return batches if self.device.type == "cpu" else list(batches)

    def _gather(self, seeds: Tensor, evidence: NodeEvidence | None, generator: torch.Generator) -> Batch:
        graph = self.problem.graph
        pairs = self.all_pairs or sampled_pairs(
            graph.links, self.degrees, seeds, LINKS_PER_SEED, max(len(seeds) // 4, 8), generator
        )
        if self.full_batch and self.recipe.partners:
            partners, weight = sample_partners(graph.n_nodes, self.recipe.partners, generator)
            pairs = replace(pairs, partners=partners, partner_weight=weight)
        counts = graph.counts if self.full_batch else graph.counts.take_rows(seeds)
        if self.recipe.word_presence:
            counts = counts.with_values(None)
        return Batch(
            self.problem.inputs,
            self._blocks(pairs.nodes, generator),
            pairs,
            counts,
            self.start[seeds],
            Posterior(self.means[seeds], self.log_variances[seeds]),
            evidence.logits(seeds, counts) if evidence else None,
        )

    def _step(
        self, batch: Batch, held: bool, beta: Tensor | None, dropout: FeatureDropout | None, generator: torch.Generator
    ) -> tuple[Tensor, Tensor | float]:
        """The terms of the negative ELBO for a mean seed, and our added term."""
        module, n_seeds, weight = self.module, len(batch.start), self.recipe.agreement_weight
        posterior = module.encoder(batch.inputs, batch.blocks, dropout)
        gamma = (
            functional.one_hot(batch.start, module.shape.n_clusters)
            if held
            else module.mixture.posterior(*batch.previous)
        )
        noise = module.draw_noise(len(batch.pairs.nodes), n_seeds, generator)
        terms = module(batch.inputs, posterior, batch.pairs, batch.counts, gamma, noise, beta)
        return torch.stack(terms) / n_seeds, weight and weight * self._disagreement(posterior, batch, gamma)

    def _disagreement(self, posterior: Posterior, batch: Batch, gamma: Tensor) -> Tensor:
        """Our added term: the cross-entropy of a softened γ, from corrupted inputs, against the node's evidence."""
        mixture, target, seeds = self.module.mixture, gamma.to(self.means.dtype), batch.pairs.seeds
        if batch.evidence is not None:
            target = (batch.evidence + START_PRIOR * functional.one_hot(batch.start, len(mixture.pi))).softmax(1)
        self.module.sharpness.copy_(mixture.pi @ mixture.variances)  # the softened γ has clusters of variance about 1
        logits = mixture.logits(posterior.means[seeds], posterior.log_variances[seeds].detach())
        return functional.cross_entropy(logits * self.module.sharpness.clone(), target)

    def _shuffled(self, generator: torch.Generator) -> Tensor:
        active = self.problem.active
        return active[torch.randperm(len(active), generator=generator, device=self.device)]

    def _batches(self, generator: torch.Generator) -> list[Tensor]:
        if self.all_pairs:
            return [self.all_pairs.nodes] * self.steps_per_epoch
        batches: list[Tensor] = []
        while len(batches) < self.steps_per_epoch:
            batches += self._shuffled(generator).tensor_split(
                math.ceil(len(self.problem.active) / self.recipe.batch_size)
            )
        return batches[: self.steps_per_epoch]

    def _blocks(self, nodes: Tensor, generator: torch.Generator) -> list[Block]:
        fanouts = [self.recipe.fanout] * self.module.encoder.n_layers
        return self.sampler.sample(nodes, fanouts, generator) if self.sampler else []

    def _encode(self, nodes: Tensor, generator: torch.Generator) -> Posterior:
        posterior = self.module.encoder(self.problem.inputs, self._blocks(nodes, generator))
        return posterior if self.sampler else Posterior(*(values[nodes] for values in posterior))

    def _make_optimizers(self) -> list[torch.optim.Optimizer]:
        module, recipe = self.module, self.recipe
        topics = module.topic_decoder
        words = [topics.alpha, topics.rho, *([] if topics.word_bias is None else [topics.word_bias])]
        tables = list(module.encoder.parameters()) if module.shape.paper and not self.full_batch else []
        apart = {id(parameter) for parameter in words + tables}
        groups = [
            {"params": [each for each in module.parameters() if id(each) not in apart], "lr": recipe.learning_rate},
            {"params": [each for each in words if each.requires_grad], "lr": recipe.topic_learning_rate},
        ]
        adam = torch.optim.Adam(groups, fused=self.device.type in ("cpu", "cuda"))
        return [adam, RowRmsProp(tables, recipe.learning_rate)] if tables else [adam]

    def _set_rates(self, progress: float) -> None:
        """Constant for the first half of training, then falling to nothing."""
        for optimizer, rates in zip(self.optimizers, self.full_rates, strict=True):
            for group, rate in zip(optimizer.param_groups, rates, strict=True):
                group["lr"] = rate * min(1, 2 * (1 - progress))
