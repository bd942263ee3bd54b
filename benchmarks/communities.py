"""The tables of docs/vgraph_figures.md, as Markdown.

    python benchmarks/communities.py DATA [--large EDGES.parquet] [--only partitions covers epoch large]

DATA holds text/NAME/{nodes,edges}.csv.gz and communities/NAME/{edges.csv.gz,communities.txt}.
Needs the benchmarks extra.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import networkit
import numpy as np
import pandas as pd
import peers
import scipy.sparse
import torch
from harness import run_process, run_tables, show

from getm_scale import scores
from getm_scale.estimators.vgraph import VGraph
from getm_scale.graph import Graph
from getm_scale.inputs import read_communities, read_graph
from getm_scale.reference.vgraph import DenseVGraph
from getm_scale.training.vgraph import VGraphTask

SLIDES = json.loads(Path(__file__).with_name("vgraph_slides.json").read_text())
PLUS = 1.0  # λ of vGraph+
# A process of its own, so that Leiden is timed from the file on without importing torch.
LEIDEN_FROM_FILE = """
import random, sys, time
import igraph, numpy, pandas, scipy.sparse
started = time.perf_counter()
source, target = pandas.read_parquet(sys.argv[1], columns=["source", "target"]).to_numpy().T
n_nodes = max(source.max(), target.max()) + 1
links = scipy.sparse.csr_array((numpy.ones(len(source), "f4"), (source, target)), (n_nodes, n_nodes))
graph = igraph.Graph(n_nodes, numpy.column_stack(scipy.sparse.triu(links + links.T, 1).coords))
random.seed(0)
found = graph.community_leiden("modularity", n_iterations=2)
print(time.perf_counter() - started, found.modularity)
"""


def read_labelled(folder: Path) -> Graph:
    return read_graph(folder / "nodes.csv.gz", folder / "edges.csv.gz", text=[], labels="label")


def pairs_of(graph: Graph) -> np.ndarray:
    return np.column_stack(scipy.sparse.triu(graph.links.to_scipy()).coords).astype(np.int64)


def lfm(graph: Graph, seed: int) -> list[list[int]]:
    """Overlapping communities by local expansion (Lancichinetti, Fortunato and Kertész, 2009)."""
    networkit.setSeed(seed, False)
    network = networkit.GraphFromCoo(tuple(np.ascontiguousarray(pairs_of(graph).T)), graph.n_nodes)
    cover = networkit.community.LFM(network, networkit.scd.LFMLocal(network, 1.0)).run().getCover()
    members: dict[int, list[int]] = {}
    for node in range(graph.n_nodes):
        for community in cover.subsetsOf(node):
            members.setdefault(community, []).append(node)
    return list(members.values())


def partitions(args: argparse.Namespace) -> None:
    rows = {}
    for name, published in SLIDES["partitions"].items():
        graph = read_labelled(args.data / "text" / name)
        labels, runs = graph.annotations["label"], []
        for seed in range(args.seeds):
            start, ours = (VGraph(len(labels.unique()), seed=seed, epochs=n).fit(graph).metrics_ for n in (0, None))
            peer = np.array(peers.leiden(graph.links.to_scipy(), seed).membership)
            peer_scores = {**scores.agreement(labels, peer), "modularity": scores.modularity(graph.links, peer)}
            found = {"ours": ours, "our start": start, "Leiden": peer_scores, "slides' vGraph": published}
            runs.append(
                {(key, method): values[key] for method, values in found.items() for key in published if key in values}
            )
        rows[name] = pd.DataFrame(runs).mean()
    table = pd.DataFrame(rows)
    table.index = pd.MultiIndex.from_tuples(table.index)
    table.loc[("nmi", "slides' best"), :] = table.loc[("best_nmi", "slides' vGraph")]
    for score in ("nmi", "modularity", "macro_f1", "micro_f1"):
        show(score, table.loc[score].T)


def as_cover(communities: list[list[int]], n_nodes: int) -> scipy.sparse.csr_array:
    indptr = np.cumsum([0, *map(len, communities)])
    return scipy.sparse.csr_array(
        (np.ones(indptr[-1]), np.concatenate(communities), indptr), (len(communities), n_nodes)
    )


def covers(args: argparse.Namespace) -> None:
    rows: dict[str, dict[str, dict[str, float]]] = {"f1": {}, "jaccard": {}}
    for folder in sorted((args.data / "communities").iterdir()):
        graph, known = read_graph(edges=folder / "edges.csv.gz"), read_communities(folder / "communities.txt")
        node_of = {name: node for node, name in enumerate(graph.ids.to_pylist())}
        truth = as_cover([[node_of[name] for name in names if name in node_of] for names in known], graph.n_nodes)
        runs = []
        for seed in range(args.seeds):
            found = {
                name: VGraph(len(known), seed=seed, smoothness=weight).fit(graph).score_cover(known)
                for name, weight in {"ours": 0.0, "ours+": PLUS}.items()
            }
            for name, cover in {"Leiden": peers.leiden(graph.links.to_scipy(), seed), "LFM": lfm(graph, seed)}.items():
                found[name] = scores.best_match(as_cover(list(cover), graph.n_nodes), truth)
            runs.append(pd.DataFrame(found))
        for score, means in (sum(runs) / len(runs)).iterrows():
            published = SLIDES["covers"].get(folder.name, {}).get(score, [np.nan] * 3)
            names = [f"slides' {name}" for name in SLIDES["cover_columns"]]
            rows[score][folder.name] = {**means, **dict(zip(names, published, strict=True))}
    for score, by_graph in rows.items():
        table = pd.DataFrame(by_graph).T
        in_slides = table.index.isin(SLIDES["covers"])
        mean = table[in_slides].mean().to_frame("**Facebook mean**").T
        show(score, pd.concat([table[in_slides], mean, table[~in_slides]]))


def median_step(loss: Callable[[], torch.Tensor], optimizer: torch.optim.Optimizer, repeats: int) -> float:
    seconds = []
    for _ in range(1 + repeats):
        started = time.perf_counter()
        loss().backward()
        optimizer.step()
        optimizer.zero_grad()
        seconds.append(time.perf_counter() - started)
    return float(np.median(seconds[1:]))


def epoch(args: argparse.Namespace) -> None:
    """One full-batch step on Cora, optimiser included, in float32 and from the same weights."""
    graph, rows = read_labelled(args.data / "text" / "cora"), {}
    for width, smoothness in [(None, 0.0), (None, PLUS), (128, 0.0)]:
        fitted = VGraph(7, width=width, smoothness=smoothness, epochs=10, device="cpu").fit(graph)
        task, width = VGraphTask(fitted.module_, graph.links, fitted), fitted.facts_["width"]
        dense = DenseVGraph(torch.from_numpy(graph.links.to_scipy().toarray()), (7,), width, smoothness)
        dense.load_state_dict(fitted.module_.state_dict())
        optimizer = torch.optim.Adam(dense.parameters(), fused=True)
        ours = median_step(lambda task=task: task.model(task.ends, task.smoothing), task.optimizers[0], 100)
        gumbel, exact = (median_step(lambda d=dense, g=g: d(gumbel=g), optimizer, 5) for g in (True, False))
        rows[f"{'vGraph+' if smoothness else 'vGraph'}, width {width}"] = {
            "ours, ms": 1000 * ours,
            "dense Gumbel, ms": 1000 * gumbel,
            "ratio": gumbel / ours,
            "dense exact, ms": 1000 * exact,
            "ratio to exact": exact / ours,
        }
    show("an epoch on Cora", pd.DataFrame(rows).T, 1)


def large(args: argparse.Namespace) -> None:
    """Our whole command, imports and written results included, against Leiden's reading and clustering."""
    if not args.large:
        return
    with tempfile.TemporaryDirectory() as folder:
        command = ["communities", "--edges", args.large, "--communities", 10, "--out", folder, "--quiet"]
        _, seconds, peak = run_process("-m", "getm_scale", *command)
        metrics = json.loads(Path(folder, "metrics.json").read_text())
    output, _, leiden_peak = run_process("-c", LEIDEN_FROM_FILE, args.large)
    leiden_seconds, leiden_modularity = map(float, output.split())
    rows = {"ours": [seconds, peak, metrics["modularity"]], "Leiden": [leiden_seconds, leiden_peak, leiden_modularity]}
    show(f"{metrics['nodes']:,} nodes", pd.DataFrame(rows, ["seconds", "peak GB", "modularity"]).T)
    print("Our seconds by stage:", metrics["seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--large", type=Path, help="Parquet edges, with ids from 0, of a planted graph of ten blocks")
    parser.add_argument("--seeds", type=int, default=3)
    run_tables(parser, partitions, covers, epoch, large)


if __name__ == "__main__":
    main()
