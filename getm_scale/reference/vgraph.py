"""vGraph as its slides state it, dense, with edges × nodes logits. It shares no code with the engine."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional


class DenseVGraph(nn.Module):
    """Its weights have the engine's names, so ``load_state_dict`` copies them across."""

    def __init__(self, adjacency: Tensor, branching: Sequence[int], width: int, smoothness: float = 0.0) -> None:
        super().__init__()
        self.branching, self.smoothness = tuple(branching), smoothness
        self.sources, self.targets = adjacency.nonzero().T  # both directions of every link
        common, degrees = adjacency @ adjacency, adjacency.sum(1)
        self.jaccard = (common / (degrees[:, None] + degrees - common))[self.sources, self.targets]

        # A community is a path from the root, and a leaf is a path of full length.
        paths = [
            path for depth in range(len(branching)) for path in itertools.product(*map(range, branching[: depth + 1]))
        ]
        leaves = [path for path in paths if len(path) == len(branching)]
        self.on_path = adjacency.new_tensor([[leaf[: len(path)] == path for path in paths] for leaf in leaves])
        self.n_siblings = [branching[len(path) - 1] for path in paths if path[-1] == 0]

        def weights(*shape: int) -> nn.Parameter:
            return nn.Parameter(adjacency.new_empty(shape).normal_(std=width**-0.5))

        self.nodes, self.contexts = weights(len(adjacency), width), weights(len(adjacency), width)
        self.context_bias, self.communities = weights(len(adjacency)), weights(len(paths), width)

    def log_choice(self, vectors: Tensor) -> Tensor:
        """The log probability of each leaf: a softmax among siblings at every step of its path."""
        families = (vectors @ self.communities.T).split(self.n_siblings, 1)
        return torch.cat([family.log_softmax(1) for family in families], 1) @ self.on_path.T

    def forward(self, gumbel: bool = False) -> Tensor:
        """The mean loss of a directed edge, summed exactly over z or by the straight-through Gumbel estimator."""
        source, target = self.nodes[self.sources], self.nodes[self.targets]
        log_q, log_prior = self.log_choice(source * target), self.log_choice(source)
        leaves = self.on_path @ self.communities
        if gumbel:
            drawn = functional.gumbel_softmax(log_q, hard=True) @ leaves
            log_neighbours = functional.linear(drawn, self.contexts, self.context_bias).log_softmax(1)
        else:
            log_neighbours = log_q.exp() @ functional.linear(leaves, self.contexts, self.context_bias).log_softmax(1)
        loss = functional.nll_loss(log_neighbours, self.targets) + (log_q.exp() * (log_q - log_prior)).sum(1).mean()
        if self.smoothness:
            distance = (log_prior.exp() - self.log_choice(target).exp()).square().sum(1)
            loss = loss + self.smoothness * (self.jaccard * distance).mean()
        return loss
