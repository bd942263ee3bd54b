"""Scores of clusters, topics, overlapping communities and embeddings."""

from __future__ import annotations

import numba
import numpy as np
import pyarrow as pa
import scipy.sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from getm_scale.csr import Csr

TRAINING_SHARE = 0.7
MAX_CLASSIFIED_NODES = 20_000


def agreement(labels: pa.Array, clusters: np.ndarray) -> dict[str, float]:
    """NMI, ARI and accuracy over the nodes whose label is not null; nothing if there is none.

    NMI divides by the mean of the two entropies. Accuracy matches clusters to labels one to one, as well as possible.
    Cluster −1 counts as a cluster like any other.
    """
    known, classes = _known_classes(labels)
    if not len(known):
        return {}
    groups = np.asarray(clusters)[known]
    table = scipy.sparse.csr_array((np.ones(len(known)), (classes, groups - groups.min())))
    margins = table.sum(1), table.sum(0)

    entropies = sum(map(_entropy, margins))
    nmi = 2 * max(entropies - _entropy(table.data), 0.0) / entropies if entropies else 1.0

    together, in_class, in_cluster = (float(sizes @ (sizes - 1)) / 2 for sizes in (table.data, *margins))
    by_chance = in_class * in_cluster / max(len(known) * (len(known) - 1) / 2, 1)
    identical = together == in_class == in_cluster
    ari = 1.0 if identical else (together - by_chance) / ((in_class + in_cluster) / 2 - by_chance)
    return {"nmi": min(nmi, 1.0), "ari": ari, "accuracy": _heaviest_matching(table) / len(known)}


def modularity(links: Csr, clusters: np.ndarray) -> float:
    """Newman's modularity, with cluster −1 as a cluster like any other; 0 for a graph without links."""
    if not links.n_entries:
        return 0.0
    groups = (clusters - np.min(clusters)).astype(np.int32)
    indptr, indices = _structure(links)
    shares = np.bincount(groups, np.diff(indptr)) / links.n_entries
    return float(_count_inside(indptr, indices, groups) / links.n_entries - shares @ shares)


def cluster_links(links: Csr, clusters: np.ndarray, n_clusters: int) -> np.ndarray:
    """(K, K) symmetric counts of the links between clusters; a link inside one counts once. Cluster −1 is left out."""
    if len(clusters) != links.n_rows or np.min(clusters) < -1 or np.max(clusters) >= n_clusters:
        raise ValueError(f"need one cluster from -1 to {n_clusters - 1} for each node")
    counts = _count_between(*_structure(links), (clusters + 1).astype(np.int32), n_clusters + 1)[1:, 1:]
    np.fill_diagonal(counts, counts.diagonal() // 2)
    return counts


def topic_quality(counts: Csr, top_words: np.ndarray) -> dict[str, float]:
    """Coherence and diversity of topics given as (T, n) word indices.

    NPMI is the mean over each topic's pairs of words, from the documents that hold them; a pair that never meets
    scores −1. Diversity is the share of the top words that are distinct.
    """
    top_words = np.asarray(top_words)
    words, slots = np.unique(top_words, return_inverse=True)
    slot_of_word = np.full(counts.n_columns, len(words), np.int32)  # all other words share the last slot
    slot_of_word[words] = np.arange(len(words))
    present = np.ascontiguousarray(_presence_bits(*_structure(counts), slot_of_word, len(words) + 1).T)
    first, second = np.triu_indices(top_words.shape[1], 1)
    npmi: list[float] = []
    for topic in slots.reshape(top_words.shape):
        bits = present[topic]
        alone = np.bitwise_count(bits).sum(1) / counts.n_rows
        both = np.bitwise_count(bits[first] & bits[second]).sum(1) / counts.n_rows
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = np.log(both / (alone[first] * alone[second])) / -np.log(both)
        npmi.extend(np.select([both == 0, both == 1], [-1.0, 1.0], ratio))
    return {"npmi": float(np.mean(npmi)) if npmi else 0.0, "diversity": len(words) / max(top_words.size, 1)}


def best_match(found: scipy.sparse.sparray, truth: scipy.sparse.sparray) -> dict[str, float]:
    """F1 and Jaccard of two covers, each a communities × nodes matrix that is non-zero for members.

    Every community is scored against its best match in the other cover, and the two covers' means are averaged.
    Empty communities are left out, so a perfect cover scores exactly 1.
    """
    covers = [scipy.sparse.csr_array(cover != 0, dtype=np.int64) for cover in (found, truth)]
    first, second = (cover[cover.sum(1) > 0] for cover in covers)
    if not first.nnz or not second.nnz:
        return {"f1": 0.0, "jaccard": 0.0}
    shared = (first @ second.T).tocoo()
    sizes = first.sum(1)[shared.row] + second.sum(1)[shared.col]
    scores = {}
    for name, values in {"f1": 2 * shared.data / sizes, "jaccard": shared.data / (sizes - shared.data)}.items():
        table = scipy.sparse.coo_array((values, shared.coords), shared.shape)
        scores[name] = float(table.max(0).toarray().mean() + table.max(1).toarray().mean()) / 2
    return scores


def node_classification(embeddings: np.ndarray, labels: pa.Array, seed: int = 0) -> dict[str, float]:
    """Macro- and micro-F1 of logistic regression trained on a random 70% of the labelled nodes, on the other 30%.

    A large graph gives a random 20,000 of them. With fewer than two classes to train on, nothing is returned.
    """
    # These take a second to import, and most runs have no labels.
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import f1_score
    from sklearn.preprocessing import StandardScaler

    known, classes = _known_classes(labels)
    chosen = np.random.default_rng(seed).permutation(len(known))[:MAX_CLASSIFIED_NODES]
    cut = int(TRAINING_SHARE * len(chosen))
    classes = classes[chosen]
    if len(np.unique(classes[:cut])) < 2:
        return {}
    features = StandardScaler().fit_transform(embeddings[known[chosen]].astype(np.float64))
    predicted = LogisticRegression(max_iter=1000, tol=1e-3).fit(features[:cut], classes[:cut]).predict(features[cut:])
    return {f"{mean}_f1": float(f1_score(classes[cut:], predicted, average=mean)) for mean in ("macro", "micro")}


def _known_classes(labels: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have a label, and their labels as integers from 0."""
    labels = labels.combine_chunks() if isinstance(labels, pa.ChunkedArray) else labels
    known = np.flatnonzero(labels.is_valid().to_numpy(zero_copy_only=False))
    return known, labels.drop_null().dictionary_encode().indices.to_numpy() if len(known) else known


def _entropy(sizes: np.ndarray) -> float:
    shares = sizes[sizes > 0] / sizes.sum()
    return float(-shares @ np.log(shares))


def _heaviest_matching(table: scipy.sparse.csr_array) -> float:
    """The largest total of cells with no row or column in common."""
    wide = table.copy() if table.shape[0] <= table.shape[1] else table.T.tocsr()
    # The solver matches every row and takes no zero weights: add 1 to each, and give every row a spare column.
    wide.data += 1
    padded = scipy.sparse.hstack([wide, scipy.sparse.eye_array(wide.shape[0])], format="csr")
    padded.indices, padded.indptr = padded.indices.astype(np.int32), padded.indptr.astype(np.int32)
    return float(padded[min_weight_full_bipartite_matching(padded, maximize=True)].sum() - wide.shape[0])


def _structure(matrix: Csr) -> tuple[np.ndarray, np.ndarray]:
    # Unsigned columns spare numba its check for negative indices.
    return matrix.indptr.numpy(force=True), matrix.indices.numpy(force=True).view(np.uint32)


@numba.njit(cache=True, nogil=True)
def _count_inside(indptr: np.ndarray, indices: np.ndarray, groups: np.ndarray) -> int:
    inside = 0
    for row in range(len(groups)):
        for column in indices[indptr[row] : indptr[row + 1]]:
            inside += groups[column] == groups[row]
    return inside


@numba.njit(cache=True, nogil=True)
def _count_between(indptr: np.ndarray, indices: np.ndarray, groups: np.ndarray, n_groups: int) -> np.ndarray:
    counts = np.zeros((n_groups, n_groups), np.int64)
    for row in range(len(groups)):
        for column in indices[indptr[row] : indptr[row + 1]]:
            counts[groups[row], groups[column]] += 1
    return counts


@numba.njit(cache=True, nogil=True)
def _presence_bits(indptr: np.ndarray, indices: np.ndarray, slot_of_word: np.ndarray, n_slots: int) -> np.ndarray:
    """(documents / 64, slots): one bit for each document that holds the slot's word."""
    bits = np.zeros((len(indptr) // 64 + 1, n_slots), np.uint64)
    for row in range(len(indptr) - 1):
        block, bit = bits[row // 64], np.uint64(1) << np.uint64(row % 64)
        for word in indices[indptr[row] : indptr[row + 1]]:
            block[slot_of_word[word]] |= bit
    return bits
