"""What people use instead of GETM: Leiden, k-means on smoothed text, and topic models. Nothing here imports torch.

python benchmarks/peers.py FOLDER METHOD    # one method, from FOLDER/{nodes,edges}.* on: prints seconds and NMI
"""

import random
import sys
import time
from pathlib import Path

import igraph
import numpy as np
import pandas as pd
import scipy.sparse
import tomotopy
from sklearn.cluster import KMeans
from sklearn.decomposition import NMF, TruncatedSVD
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.metrics import normalized_mutual_info_score
from sklearn.preprocessing import normalize

# Weights on 0, 1, 2, ... hops of smoothing; "ssgc" is simple spectral graph convolution.
HOP_WEIGHTS = {
    "text": [1.0],
    "smooth2": [0, 0, 1.0],
    "smooth4": [0] * 4 + [1.0],
    "smooth8": [0] * 8 + [1.0],
    "ssgc": [0.05] + [0.95 / 16] * 16,
}
METHODS = ["leiden", *HOP_WEIGHTS]


def read_table(folder: Path, stem: str) -> pd.DataFrame:
    path = next(folder.glob(f"{stem}.*"))
    return pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path, dtype=str, keep_default_na=False)


def adjacency(edges: pd.DataFrame, ids: pd.Series) -> scipy.sparse.csr_array:
    index = pd.Index(ids)
    rows, columns = index.get_indexer(edges["source"]), index.get_indexer(edges["target"])
    kept = (rows >= 0) & (columns >= 0) & (rows != columns)
    links = scipy.sparse.csr_array((np.ones(kept.sum(), "f4"), (rows[kept], columns[kept])), (len(ids), len(ids)))
    return (links + links.T).sign()


def bag_of_words(texts: pd.Series) -> tuple[scipy.sparse.csr_matrix, np.ndarray]:
    vectorizer = CountVectorizer(dtype="f4", stop_words="english", min_df=3, max_df=0.75, max_features=50_000)
    return vectorizer.fit_transform(texts), vectorizer.get_feature_names_out()


def text_features(counts: scipy.sparse.csr_matrix, seed: int) -> np.ndarray:
    tfidf = TfidfTransformer(sublinear_tf=True).fit_transform(counts)
    return normalize(TruncatedSVD(min(128, min(tfidf.shape) - 1), random_state=seed).fit_transform(tfidf))


def smooth(links: scipy.sparse.csr_array, hop: np.ndarray, method: str) -> np.ndarray:
    looped = links + scipy.sparse.eye_array(len(hop), dtype="f4")
    scale = scipy.sparse.diags_array(looped.sum(1) ** -0.5)
    step, weights = scale @ looped @ scale, HOP_WEIGHTS[method]
    features = weights[0] * hop
    for weight in weights[1:]:
        hop = step @ hop
        features += weight * hop
    return normalize(features)


def cluster(method: str, links: scipy.sparse.csr_array, features: np.ndarray, n_clusters: int, seed: int) -> np.ndarray:
    if method == "leiden":
        return np.array(leiden(links, seed).membership)
    restarts = 5 if len(features) < 30_000 else 1
    return KMeans(n_clusters, n_init=restarts, random_state=seed).fit_predict(smooth(links, features, method))


def leiden(links: scipy.sparse.csr_array, seed: int) -> igraph.VertexClustering:
    random.seed(seed)
    pairs = np.column_stack(scipy.sparse.triu(links).coords)
    return igraph.Graph(links.shape[0], pairs).community_leiden("modularity", n_iterations=2)


def nmf_topics(counts: scipy.sparse.csr_matrix, n_topics: int, seed: int) -> np.ndarray:
    model = NMF(n_topics, init="nndsvda", random_state=seed, max_iter=400)
    return model.fit(TfidfTransformer().fit_transform(counts)).components_


def lda(counts: scipy.sparse.csr_array, n_topics: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """θ and β after 500 sweeps of Gibbs sampling. A word that it never saw gets the least probability of any."""
    model, written = tomotopy.LDAModel(k=n_topics, seed=seed), np.diff(counts.indptr) > 0
    for words, uses in zip(
        *(np.split(part, counts.indptr[1:-1]) for part in (counts.indices, counts.data)), strict=True
    ):
        if len(words):
            model.add_doc(np.repeat(words, uses.astype(int)).astype(str).tolist())
    model.train(500, workers=1)
    theta = np.full((counts.shape[0], n_topics), 1 / n_topics, "f4")
    theta[written] = [document.get_topic_dist() for document in model.docs]
    seen = np.array([model.get_topic_word_dist(topic) for topic in range(n_topics)])
    beta = np.repeat(seen.min(1, keepdims=True), counts.shape[1], 1)
    beta[:, [int(word) for word in model.used_vocabs]] = seen
    return theta, normalize(beta, "l1")


def main(folder: Path, method: str) -> None:
    started = time.perf_counter()
    nodes = read_table(folder, "nodes")
    links = adjacency(read_table(folder, "edges"), nodes["id"])
    features = np.empty(0) if method == "leiden" else text_features(bag_of_words(nodes["text"])[0], 0)
    found = cluster(method, links, features, nodes["label"].nunique(), 0)
    print(time.perf_counter() - started, normalized_mutual_info_score(nodes["label"], found))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
