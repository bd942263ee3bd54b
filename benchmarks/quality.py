"""The tables of docs/quality.md, as Markdown.

    python benchmarks/quality.py DATA [--only clusters topics ...] [--planted FOLDER]

DATA holds text/NAME/{nodes,edges}.csv.gz, with labels. Needs the benchmarks extra.
"""

import argparse
import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import peers
import torch
from harness import run_tables, show

from getm_scale import GETM, Csr, Graph, read_graph, scores, simulate
from getm_scale.held_out import Split

WEBKB = ["webkb_cornell", "webkb_texas", "webkb_washington", "webkb_wisconsin"]
ROWS = [
    *["cora", "citeseer", "pubmed", "cora_ml", "acm", "amazon_photo", "coauthor_cs", "blogcatalog"],
    *["wikispeedia_200", "cora_titles", "wordnet"],
]
OTHER_SETS = ["hep_small", "citeseer_m10"]
TOPIC_SETS = ["cora_ml", "wikispeedia_200", "coauthor_cs"]
N_TOPICS, TOP_WORDS = 20, 10


@cache
def load(folder: Path) -> Graph:
    return read_graph(next(folder.glob("nodes.*")), next(folder.glob("edges.*")), labels="label")


def in_id_order(graph: Graph) -> Graph:
    """As an estimator sees it, so that a split drawn here hides the same links and words."""
    return graph.sorted_by_id()[0]


def n_classes(graph: Graph) -> int:
    return len(graph.annotations["label"].drop_null().unique())


def nmi(graph: Graph, found: np.ndarray, rows: np.ndarray | None = None) -> float:
    rows = np.arange(graph.n_nodes) if rows is None else rows
    return scores.agreement(graph.annotations["label"].take(rows), found[rows])["nmi"]


def with_webkb_mean(by_set: dict[str, pd.Series]) -> pd.DataFrame:
    table = pd.DataFrame(by_set).T
    return pd.concat([table.loc[ROWS], table.loc[WEBKB].mean().to_frame("webkb (mean of four)").T])


def clusters(args: argparse.Namespace) -> None:
    by_set, right = {}, {}
    for name in [*ROWS, *WEBKB, *OTHER_SETS]:
        graph, runs, tenths = load(args.data / "text" / name), [], []
        counts = peers.bag_of_words(peers.read_table(args.data / "text" / name, "nodes")["text"])[0]
        for seed in range(args.seeds):
            model, features = GETM(n_classes(graph), seed=seed).fit(graph), peers.text_features(counts, seed)
            found = {
                method: nmi(graph, peers.cluster(method, graph.links.to_scipy(), features, n_classes(graph), seed))
                for method in peers.METHODS
            }
            runs.append({"**ours**": model.metrics_["nmi"], "our start": model.metrics_["start_nmi"], **found})
            tenths.append(share_right_by_confidence(model))
        by_set[name], right[name] = pd.DataFrame(runs).mean(), np.mean(tenths, 0)
        by_set[name]["best peer"] = by_set[name][peers.METHODS].max()
    table = with_webkb_mean(by_set)
    show(
        "NMI", pd.concat([table, table.mean().to_frame("**mean of the 12**").T, pd.DataFrame(by_set).T.loc[OTHER_SETS]])
    )
    curves = pd.DataFrame(right, [f"{tenth}" for tenth in range(1, 11)]).T.loc[ROWS]
    show("share right, by tenth of confidence", pd.concat([curves, curves.mean().to_frame("**mean**").T]), 2)


def share_right_by_confidence(model: GETM) -> list[float]:
    """A node is right if its label is the commonest in its cluster."""
    nodes = model.frame("nodes").dropna(subset="label").sort_values("confidence", kind="stable")
    right = nodes["label"] == nodes.groupby("cluster")["label"].transform(lambda labels: labels.mode().iloc[0])
    return [part.mean() for part in np.array_split(right.to_numpy(), 10)]


def topics(args: argparse.Namespace) -> None:
    rows = {}
    for name in TOPIC_SETS:
        folder = args.data / "text" / name
        graph, counts = load(folder), peers.bag_of_words(peers.read_table(folder, "nodes")["text"])[0]
        theirs, runs = Csr.from_scipy(counts), []

        def quality(beta: np.ndarray, scored: Csr) -> float:
            found = scores.topic_quality(scored, np.argsort(-beta, 1)[:, :TOP_WORDS])
            return found["npmi"] * found["diversity"]

        for seed in range(args.seeds):
            model = GETM(n_classes(graph), N_TOPICS, seed=seed, held_out=True).fit(graph)
            split = Split.draw(in_id_order(graph), seed)
            theta, beta = peers.lda(split.training.counts.to_scipy(), N_TOPICS, seed)
            heads = [set(row.argsort()[-TOP_WORDS:]) for row in model.components_]
            runs.append(
                {
                    "**ours**": quality(model.components_, graph.counts),
                    "NMF": quality(peers.nmf_topics(counts, N_TOPICS, seed), theirs),
                    "LDA": quality(peers.lda(counts, N_TOPICS, seed)[1], theirs),
                    "most words that two of ours share": max(
                        len(a & b) for n, a in enumerate(heads) for b in heads[:n]
                    ),
                    "our perplexity": model.metrics_["perplexity"],
                    "LDA's perplexity": split.perplexity(torch.from_numpy(theta), torch.from_numpy(beta)),
                }
            )
        rows[name] = pd.DataFrame(runs).mean()
    table = pd.DataFrame(rows).T
    show("NPMI × diversity", table.iloc[:, :3])
    show("topics", table.iloc[:, 3:], 1)


def held_out(args: argparse.Namespace) -> None:
    cora, cora_ml, runs = load(args.data / "text" / "cora"), load(args.data / "text" / "cora_ml"), []
    for seed in range(2 * args.seeds):
        hidden = np.random.default_rng(seed).random(cora.n_nodes) < 0.2
        placed = GETM(7, seed=seed).fit(cora.take(np.flatnonzero(~hidden))).predict(cora)
        split = Split.draw(in_id_order(cora_ml), seed)
        features = peers.text_features(split.training.counts.to_scipy(), seed)
        smoothed = peers.smooth(split.training.links.to_scipy(), features, "smooth2")
        runs.append(
            {
                "cora: NMI of 20% of the nodes, when trained on": nmi(
                    cora, GETM(7, seed=seed).fit(cora).labels_, np.flatnonzero(hidden)
                ),
                "cora: the same nodes, left out and then placed": nmi(cora, placed, np.flatnonzero(hidden)),
                "cora_ml: link AUC, ours": GETM(7, seed=seed, held_out=True).fit(cora_ml).metrics_["link_auc"],
                "cora_ml: link AUC, cosine of smooth2": split.link_auc(smoothed, np.zeros(len(smoothed))),
            }
        )
    show("held out", pd.DataFrame(runs).mean().to_frame("mean"))


def number_of_clusters(args: argparse.Namespace) -> None:
    def chosen(graph: Graph, seeds: range) -> pd.Series:
        runs = []
        for seed in seeds:
            started, count = time.perf_counter(), GETM(seed=seed).fit(graph).n_clusters_
            middle, _ = time.perf_counter(), GETM(count, seed=seed).fit(graph)
            ratio = (middle - started) / (time.perf_counter() - middle)
            runs.append({"classes": n_classes(graph), "chosen": count, "time over that of one fit": ratio})
        return pd.DataFrame(runs).mean()

    GETM().fit(simulate.scenario("A"))  # loads the compiled kernels
    seeds = range(args.seeds)
    table = with_webkb_mean({name: chosen(load(args.data / "text" / name), seeds) for name in [*ROWS, *WEBKB]})
    planted = load(args.planted) if args.planted else simulate.planted(100_000, n_words=50_000)
    table.loc["planted, 100,000 nodes"] = chosen(planted, seeds)
    show("choosing K", table, 1)
    found = {
        name: [GETM(epochs=1).fit(simulate.scenario(name, seed=seed)).n_clusters_ for seed in range(15)]
        for name in "ABC"
    }
    show("graphs of 15 where it finds 3", (pd.DataFrame(found) == 3).sum().to_frame("found 3").T, 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--planted", type=Path, help="a planted graph for choosing K (default: a simulated one)")
    parser.add_argument("--seeds", type=int, default=3)
    run_tables(parser, clusters, topics, held_out, number_of_clusters)
