"""Training vGraph, on all edges at once or in edge minibatches."""

from __future__ import annotations

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from getm_scale import ranks
from getm_scale.csr import Csr
from getm_scale.models.vgraph import VGraphModel
from getm_scale.ops.communities import jaccard_overlap
from getm_scale.options.vgraph import VGraphOptions
from getm_scale.samplers.pairs import sample_edge_batch
from getm_scale.training.loop import Task

LEAST_BATCH = 1 << 18
STEPS = (10, 100)  # fewest and most, unless the epochs are given
TRAINING_WORK = 1e9  # edges × (communities + width), summed over the steps


class VGraphTask(Task):
    def __init__(self, model: VGraphModel, links: Csr, options: VGraphOptions) -> None:
        super().__init__()
        self.model, self.device = model, links.device
        rows = links.entry_rows()
        is_upper = rows < links.indices
        self.ends = torch.stack([rows[is_upper], links.indices[is_upper]], 1)  # (E, 2): each link once
        self.smoothing = options.smoothness * jaccard_overlap(links)[is_upper] if options.smoothness else None

        # Every step normalises p(c|z) over all nodes, which costs about as much as two edges a node.
        n_links, (n_communities, width) = len(self.ends), model.communities.shape
        self.steps_per_epoch = math.ceil(n_links / (options.batch_size or max(LEAST_BATCH, 2 * links.n_rows)))
        self.batch_size = math.ceil(n_links / self.steps_per_epoch)
        steps = max(STEPS[0], min(TRAINING_WORK / (self.batch_size * (n_communities + width)), STEPS[1]))
        self.epochs = max(1, round(steps / self.steps_per_epoch)) if options.epochs is None else options.epochs

        # A logit is a sum over the width, so this makes the learning rate the most that a step can change one by.
        rates = [
            {"params": [model.nodes, model.contexts, model.communities], "lr": options.learning_rate / width},
            {"params": [model.context_bias], "lr": options.learning_rate},
        ]
        # A node's gradient shrinks as the graph grows, and must not sink below Adam's epsilon.
        self.optimizers = [torch.optim.Adam(rates, eps=1e-4 / n_links, fused=self.device.type in ("cpu", "cuda"))]

    def losses(self, epoch: int, generator: torch.Generator) -> Iterator[Tensor]:
        own = ranks.share(len(self.ends))
        ends, smoothing = self.ends[own], None if self.smoothing is None else self.smoothing[own]
        if self.steps_per_epoch == 1:
            yield self.model(ends, smoothing)
            return
        for _ in range(self.steps_per_epoch):
            edges, _ = sample_edge_batch(len(ends), math.ceil(self.batch_size / ranks.count()), generator)
            yield self.model(ends[edges], None if smoothing is None else smoothing[edges])

    def end_epoch(self, epoch: int, generator: torch.Generator) -> dict[str, float]:
        return {}
