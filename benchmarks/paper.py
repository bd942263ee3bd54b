"""Tables 1 to 3 of the GETM paper on our simulators, as Markdown. Needs the benchmarks extra.

python benchmarks/paper.py [--only table_1 table_2 table_3]
"""

import argparse

import numpy as np
import pandas as pd
import peers
import scipy.sparse
import sparsebm
import torch
from harness import run_tables, show
from sklearn.cluster import KMeans
from torch_geometric.nn import VGAE, DenseGCNConv

from getm_scale import GETM, Graph, scores, simulate

# Liang, Corneli, Bouveyron and Latouche (2023), Table 1: mean ARI on Scenarios A, B and C.
PUBLISHED = {
    "GETM (published)": [0.990, 1.000, 0.998],
    "ETM (published)": [1.000, 0.552, 0.540],
    "AM-GCN (published)": [1.000, 0.892, 0.961],
}
MODELS = {"default": "**default**", "paper": "**--model paper**"}


class GcnEncoder(torch.nn.Module):
    def __init__(self, n_words: int) -> None:
        super().__init__()
        self.first, self.second = DenseGCNConv(n_words, 32), DenseGCNConv(32, 2 * 16)

    def forward(self, words: torch.Tensor, links: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return self.second(self.first(words, links).relu(), links)[0].chunk(2, 1)


def vgae(graph: Graph, seed: int) -> np.ndarray:
    """Kipf and Welling's sizes and rate, on 5,000 linked and 5,000 random pairs a step, and then k-means."""
    torch.manual_seed(seed)
    links, counts = (torch.from_numpy(matrix.to_scipy().toarray()) for matrix in (graph.links, graph.counts))
    words, edges, model = torch.nn.functional.normalize(counts), links.nonzero().T, VGAE(GcnEncoder(graph.n_words))
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(200):
        pairs = edges[:, torch.randint(edges.shape[1], (5000,))], torch.randint(graph.n_nodes, (2, 5000))
        (model.recon_loss(model.encode(words, links), *pairs) + model.kl_loss() / graph.n_nodes).backward()
        optimizer.step()
        optimizer.zero_grad()
    return KMeans(3, n_init=5, random_state=seed).fit_predict(model.eval().encode(words, links).detach().numpy())


def block_model(graph: Graph, seed: int) -> np.ndarray:
    np.random.seed(seed)
    model = sparsebm.SBM(3, n_init=5, n_init_total_run=1, verbosity=0, use_gpu=False)
    model.fit(scipy.sparse.csr_matrix(graph.links.to_scipy()), symmetric=True)
    return model.labels


def text_only(graph: Graph, seed: int) -> np.ndarray:
    return peers.cluster("text", graph.links.to_scipy(), peers.text_features(graph.counts.to_scipy(), seed), 3, seed)


def table_1(args: argparse.Namespace) -> None:
    baselines = {"text k-means (scikit-learn)": text_only, "SBM (sparsebm)": block_model, "VGAE (PyG)": vgae}
    columns = {}
    for name in "ABC":
        runs = []
        for seed in range(args.graphs):
            graph = simulate.scenario(name, seed=seed)
            found = {row: GETM(3, model=model, seed=seed).fit_predict(graph) for model, row in MODELS.items()}
            found |= {row: baseline(graph, seed) for row, baseline in baselines.items()}
            runs.append({row: scores.agreement(graph.annotations["label"], each)["ari"] for row, each in found.items()})
        columns[name] = pd.DataFrame(runs).mean()
    show("Table 1: mean ARI", pd.concat([pd.DataFrame(columns), pd.DataFrame(PUBLISHED, list("ABC")).T]))


def table_2(args: argparse.Namespace) -> None:
    print("Table 2: the two topics of Scenario C\n\n| model | topic | words |\n| --- | --- | --- |")
    for model, row in MODELS.items():
        topics = GETM(3, 2, model=model).fit(simulate.scenario("C")).frame("topics")
        for topic, words in topics[topics["rank"] <= 10].groupby("topic")["word"]:
            print(f"| {row} | {topic} | {' '.join(words)} |")
    print()


def table_3(args: argparse.Namespace) -> None:
    graphs = [simulate.scenario("C", seed=seed) for seed in range(args.elbo_graphs)]

    def loss(n_clusters: int, n_topics: int) -> float:
        fits = (GETM(n_clusters, n_topics, model="paper").fit(graph) for graph in graphs)
        return float(np.mean([fit.metrics_["negative_elbo"]["total"] for fit in fits]))

    table = {f"K = {count}": {f"T = {topics}": loss(count, topics) for topics in (2, 16, 128)} for count in range(2, 7)}
    show("Table 3: negative ELBO a node, --model paper on Scenario C", pd.DataFrame(table), 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", type=int, default=15, help="for each scenario of Table 1")
    parser.add_argument("--elbo-graphs", type=int, default=2, help="for each cell of Table 3")
    run_tables(parser, table_1, table_2, table_3)
