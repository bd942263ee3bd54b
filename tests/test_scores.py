import itertools

import igraph
import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix

from getm_scale import scores
from getm_scale.csr import Csr


@pytest.mark.parametrize(
    ("n_nodes", "n_classes", "n_clusters"), [(500, 4, 7), (300, 9, 3), (50, 1, 1), (40, 1, 5), (6, 99, 99)]
)
def test_agreement_equals_scikit_learn(n_nodes, n_classes, n_clusters):
    rng = np.random.default_rng(0)
    classes = rng.integers(n_classes, size=n_nodes)
    clusters = np.where(rng.random(n_nodes) < 0.6, classes, rng.integers(99, size=n_nodes)) % n_clusters - 1
    unknown = rng.random(n_nodes) < 0.2
    truth, found = classes[~unknown], clusters[~unknown]
    table = contingency_matrix(truth, found)
    assert scores.agreement(pa.array(classes.astype(str), mask=unknown), clusters) == pytest.approx(
        {
            "nmi": normalized_mutual_info_score(truth, found),
            "ari": adjusted_rand_score(truth, found),
            "accuracy": table[linear_sum_assignment(table, maximize=True)].sum() / len(truth),
        }
    )


def test_no_known_label_gives_no_scores():
    labels = pa.array([None, None], pa.string())
    assert scores.agreement(labels, np.array([0, 1])) == {}
    assert scores.node_classification(np.eye(2), labels) == {}


def test_modularity_and_cluster_links_equal_igraph():
    rng = np.random.default_rng(0)
    upper = np.triu(rng.random((80, 80)) < 0.1, 1)
    links, clusters = Csr.from_scipy(scipy.sparse.csr_array(upper | upper.T)), rng.integers(-1, 4, 80)
    graph = igraph.Graph(80, np.argwhere(upper))
    assert scores.modularity(links, clusters) == pytest.approx(graph.modularity(clusters + 1))
    expected = np.zeros((5, 5), int)
    for first, second in clusters[np.argwhere(upper)]:
        if min(first, second) >= 0:
            expected[first, second] += 1
            expected[second, first] += first != second
    np.testing.assert_array_equal(scores.cluster_links(links, clusters, 5), expected)
    assert scores.modularity(Csr.from_scipy(scipy.sparse.csr_array((3, 3))), np.arange(3)) == 0


def test_topic_quality_follows_its_definition():
    counts = np.random.default_rng(0).poisson(0.15, (200, 30))
    counts[:, 29] = 0
    top_words = np.array([[0, 1, 2, 3], [3, 9, 29, 5], [8, 7, 1, 20]])
    present, pairs = counts > 0, []
    for topic in top_words:
        for first, second in itertools.combinations(present[:, topic].T, 2):
            both = (first & second).mean()
            pairs.append(np.log(both / first.mean() / second.mean()) / -np.log(both) if both else -1)
    quality = scores.topic_quality(Csr.from_scipy(scipy.sparse.csr_array(counts)), top_words)
    assert quality == pytest.approx({"npmi": np.mean(pairs), "diversity": 10 / 12})


def test_words_in_every_document_are_fully_coherent():
    counts = Csr.from_scipy(scipy.sparse.csr_array(np.ones((64, 2))))
    assert scores.topic_quality(counts, np.array([[0, 1]])) == {"npmi": 1, "diversity": 1}


def cover(*communities):
    return scipy.sparse.csr_array([[node in members for node in range(8)] for members in communities])


def test_a_perfect_cover_scores_exactly_one():
    truth = cover({0, 1, 2}, {2, 3, 4, 5, 6}, {7})
    assert scores.best_match(cover({7}, set(), {0, 1, 2}, {2, 3, 4, 5, 6}), truth) == {"f1": 1, "jaccard": 1}


def test_best_match_averages_both_directions():
    found, truth = cover({0, 1, 2, 3}), cover({0, 1, 2}, {3, 4}, {7})
    assert scores.best_match(found, truth) == pytest.approx(
        {"f1": (6 / 7 + (6 / 7 + 2 / 6 + 0) / 3) / 2, "jaccard": (3 / 4 + (3 / 4 + 1 / 5 + 0) / 3) / 2}
    )
    assert scores.best_match(cover(set()), truth) == {"f1": 0, "jaccard": 0}


def test_node_classification_scores_held_out_nodes():
    rng = np.random.default_rng(0)
    classes, noise = rng.integers(3, size=300), rng.normal(size=(300, 250))
    labels = pa.array(classes.astype(str), mask=rng.random(300) < 0.1)
    assert scores.node_classification(np.eye(3)[classes], labels) == {"macro_f1": 1, "micro_f1": 1}
    assert scores.node_classification(noise, labels)["micro_f1"] < 0.5  # though it fits its training nodes perfectly
