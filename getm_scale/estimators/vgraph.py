"""vGraph in scikit-learn's manner."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse
import torch
from torch import Tensor

from getm_scale import scores
from getm_scale.errors import InputError
from getm_scale.estimators.base import Found, GraphEstimator
from getm_scale.graph import Graph
from getm_scale.inputs import read_communities
from getm_scale.models.vgraph import VGraphModel
from getm_scale.ops.communities import level_sizes
from getm_scale.options.vgraph import VGraphOptions
from getm_scale.progress import stage
from getm_scale.results.clusters import describe_clusters
from getm_scale.training.checkpoints import Checkpoints
from getm_scale.training.loop import seeded_generator, train
from getm_scale.training.vgraph import VGraphTask
from getm_scale.training.vgraph_start import starting_paths

Communities = Iterable[Iterable[Any]] | PathLike[str]


class VGraph(VGraphOptions, GraphEstimator):
    """Overlapping or hierarchical communities and node embeddings, from the links alone. See docs/vgraph.md.

    After ``fit``, ``labels_`` holds one community for each node (−1 for an isolated one), and ``frame`` gives the
    tables ``memberships``, ``edge_communities``, ``clusters``, ``cluster_links`` and, for a tree, ``paths``.
    """

    kind = "vgraph"
    module_: VGraphModel

    @property
    def paths_(self) -> np.ndarray:
        """(N, levels): which child each node is in at every level, in input order; −1 for an isolated node."""
        return _paths(self.labels_, self.branching)

    @property
    def community_embeddings_(self) -> np.ndarray:
        """(K, d); in a tree, each leaf's sum along its path."""
        return self.module_.leaf_embeddings().numpy(force=True)

    def embeddings(self, rows: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """φ of the nodes in input order, or of the given rows only."""
        model_rows = self.results_.arrays["model_row"].numpy()
        return {"phi": self.module_.nodes.numpy(force=True)[model_rows if rows is None else model_rows[rows]]}

    def score_cover(self, communities: Communities) -> dict[str, float]:
        """Best-match F1 and Jaccard of the memberships against known communities: collections of ids, or a file."""
        ids, memberships = self.results_.nodes["id"], self.results_.tables["memberships"]
        nodes = pc.index_in(memberships["id"], ids).to_numpy()
        found = _cover(memberships["community"].to_numpy(), nodes, len(ids))
        return scores.best_match(found, _known_cover(communities, ids))

    def predict(self, graph: Any) -> None:
        self.check_can_place()

    def check_can_place(self) -> None:
        raise InputError(
            "vGraph cannot place new nodes: it learns an embedding for each node that it was fitted on, and has no "
            "encoder to make one for another. Fit it again on the larger graph, or use GETM's default model"
        )

    def _width(self) -> int:
        # Room for communities that are orthogonal to each other, in whole SIMD registers.
        return self.width or min(max(32, sum(level_sizes(self.branching)) // 16 * 16 + 16), 128)

    def _bytes_needed(self, graph: Graph) -> int:
        n_leaves = math.prod(self.branching)
        if n_leaves > graph.n_nodes:
            raise InputError(f"{n_leaves:,} communities are more than the graph's {graph.n_nodes:,} nodes")
        # Two embeddings with their gradients and Adam's moments, a spare, and the tables of one step.
        return 4 * graph.n_nodes * (10 * self._width() + 8 * n_leaves) + 64 * graph.n_links

    def _identify(self, graph: Graph) -> str:
        # Texts never reach the model, so a checkpoint stays good when they change.
        return super()._identify(replace(graph, counts=graph.links))

    def _build_module(self) -> VGraphModel:
        return VGraphModel(self.facts_["nodes"], self.branching, self.facts_["width"])

    def _fit(self, graph: Graph, checkpoints: Checkpoints | None, step_device: torch.device | None) -> Found:
        truth = _known_cover(self.truth, graph.ids) if self.truth else None
        self.facts_ = {"nodes": graph.n_nodes, "width": self._width()}
        ends, metrics = self._train(graph, checkpoints)
        model, degrees = self.module_, graph.links.row_lengths()
        with stage("assigning"):
            edge_leaves, mass, metrics["elbo_per_edge"] = model.assign(ends)
            leaves = _descend(mass, model.branching)
            own_mass = mass.gather(1, leaves[:, None]).squeeze(1)
            clusters = torch.where(degrees > 0, leaves, -1)
            members, communities, links = _memberships(ends, edge_leaves, mass.shape)
        with stage("describing"):
            tables = describe_clusters(graph, clusters, own_mass, mass.shape[1])
            tables["memberships"] = _table(
                graph, {"id": members}, community=communities.int(), weight=links / degrees[members]
            )
            tables["edge_communities"] = _table(
                graph, {"source": ends[:, 0], "target": ends[:, 1]}, community=edge_leaves
            )
            tables["community_embeddings"] = pa.table(
                {"community": np.arange(mass.shape[1])}
                | {f"x{index}": column for index, column in enumerate(self.community_embeddings_.T)}
            )
            if len(model.branching) > 1:
                levels = _paths(clusters.numpy(force=True), model.branching).T
                tables["paths"] = pa.table({"id": graph.ids} | {f"level_{n}": at for n, at in enumerate(levels, 1)})
        metrics["memberships"] = len(members)
        if truth is not None:
            found = _cover(communities.numpy(force=True), members.numpy(force=True), graph.n_nodes)
            metrics |= scores.best_match(found, truth)
        if "label" in graph.annotations:
            metrics |= scores.node_classification(model.nodes.numpy(force=True), graph.annotations["label"], self.seed)
        confidence = (own_mass / degrees.clamp(min=1)).clamp_(max=1)
        return Found(clusters, confidence, {"model_row": torch.arange(graph.n_nodes)}, tables, metrics)

    def _train(self, graph: Graph, checkpoints: Checkpoints | None) -> tuple[Tensor, dict[str, Any]]:
        """Set ``module_``. Returns the edges (E, 2) and metrics, and lets go of the optimiser's memory."""
        links = graph.links
        generator = seeded_generator(links.device, self.seed, 0)
        paths = starting_paths(links, self.branching, generator)
        with links.device:
            self.module_ = self._build_module()
        self.module_.start_from(paths, links.row_lengths(), generator)
        if not links.n_entries:
            return links.indices.view(0, 2), {}
        task = VGraphTask(self.module_, links, self)
        history = train(task, self.seed, checkpoints)
        start = scores.modularity(links, paths[:, -1].numpy(force=True))
        return task.ends, {"start_modularity": start, "history": history}


def _descend(mass: Tensor, branching: Sequence[int]) -> Tensor:
    """Each node's leaf, taking at every level the child that holds most of its q."""
    nodes = torch.arange(len(mass), device=mass.device)
    leaves = torch.zeros_like(nodes)
    for children in branching:
        mass = mass.unflatten(1, (children, -1))
        child = mass.sum(2).argmax(1)
        leaves, mass = leaves * children + child, mass[nodes, child]
    return leaves


def _memberships(ends: Tensor, edge_leaves: Tensor, shape: Sequence[int]) -> tuple[Tensor, Tensor, Tensor]:
    """A node is in the community of each of its edges: the nodes, the communities and the numbers of such edges."""
    n_nodes, n_leaves = shape
    cells = ends.long().mul_(n_leaves).add_(edge_leaves[:, None])
    links = cells.flatten().bincount(minlength=n_nodes * n_leaves)
    used = links.nonzero().squeeze(1)
    return used // n_leaves, used % n_leaves, links[used]


def _paths(clusters: np.ndarray, branching: Sequence[int]) -> np.ndarray:
    return np.where(clusters >= 0, np.unravel_index(clusters.clip(min=0), branching), -1).T


def _table(graph: Graph, nodes: dict[str, Tensor], **values: Tensor) -> pa.Table:
    """Columns of node numbers as their ids, and then columns of values."""
    ids = {name: graph.ids.take(rows.numpy(force=True)) for name, rows in nodes.items()}
    return pa.table(ids | {name: column.numpy(force=True) for name, column in values.items()})


def _cover(communities: np.ndarray, nodes: np.ndarray, n_nodes: int) -> scipy.sparse.csr_array:
    shape = (communities.max(initial=0) + 1, n_nodes)
    return scipy.sparse.csr_array((np.ones(len(nodes), bool), (communities, nodes)), shape=shape)


def _known_cover(communities: Communities, ids: pa.Array) -> scipy.sparse.csr_array:
    """Members that are not in the graph are left out."""
    if isinstance(communities, str | PathLike):
        communities = read_communities(communities)
    members = pa.array([[str(member) for member in community] for community in communities], pa.list_(ids.type))
    nodes = pc.index_in(members.flatten(), ids)
    if nodes.null_count == len(nodes):
        raise InputError(f"no member of the known communities is in the graph, whose ids look like {ids[0].as_py()!r}")
    numbers = pc.list_parent_indices(members).filter(nodes.is_valid())
    return _cover(numbers.to_numpy(), nodes.drop_null().to_numpy(), len(ids))
