import numpy as np
import pyarrow.parquet as pq
import pytest

from getm_scale import simulate
from getm_scale.cli import main
from getm_scale.errors import InputError
from getm_scale.inputs import read_graph

CORE = [[0.8, 0.8, 0.2], [0.8, 0.8, 0.2], [0.2, 0.2, 0.2]]
COMMUNITIES = [[0.8, 0.2, 0.2], [0.2, 0.8, 0.2], [0.2, 0.2, 0.8]]


def memberships(graph):
    labels = np.array(graph.annotations["label"].to_pylist(), int)
    return np.eye(labels.max() + 1)[labels]


def link_densities(graph):
    members = memberships(graph)
    sizes = members.sum(0)
    return members.T @ (graph.links.to_scipy() @ members) / (np.outer(sizes, sizes) - np.diag(sizes))


def first_alike(profiles):
    """For each cluster, the first cluster whose profile points the same way."""
    directions = profiles / np.linalg.norm(profiles, axis=1, keepdims=True)
    return (directions @ directions.T > 0.9).argmax(1).tolist()


def word_groups(graph):
    return first_alike(memberships(graph).T @ graph.counts.to_scipy())


@pytest.mark.parametrize(
    ("name", "probabilities", "articles"),
    [("A", CORE, [0, 1, 2]), ("B", COMMUNITIES, [0, 1, 0]), ("C", CORE, [0, 1, 0])],
)
def test_scenarios_follow_the_paper(name, probabilities, articles):
    graph = simulate.scenario(name)
    assert graph.n_nodes == 900 and graph.summary == {}
    np.testing.assert_allclose(memberships(graph).mean(0), [0.3, 0.3, 0.4], atol=0.05)
    np.testing.assert_allclose(link_densities(graph), probabilities, atol=0.01)
    assert graph.counts.values.sum() / 900 == pytest.approx(100, rel=0.03)
    assert word_groups(graph) == articles


def test_sparse_scenario_keeps_the_ratios():
    graph = simulate.scenario("B", 5000)
    densities = link_densities(graph)
    assert 2 * graph.n_links / 5000 == pytest.approx(20, rel=0.03)
    np.testing.assert_allclose(densities / densities[0, 0] * 0.8, COMMUNITIES, rtol=0.1)


@pytest.mark.parametrize(
    ("signal", "n_clusters", "by_words", "by_links"),
    [
        ("both", 4, [0, 0, 2, 2], [0, 1, 1, 0]),
        ("both", 3, [0, 0, 2], [0, 1, 1]),
        ("words", 3, [0, 1, 2], [0, 0, 0]),
        ("links", 3, [0, 0, 0], [0, 1, 2]),
        ("either", 3, [0, 1, 2], [0, 1, 2]),
    ],
)
def test_planted_signal(signal, n_clusters, by_words, by_links):
    graph = simulate.planted(2000, n_clusters, signal=signal, on_theme=0.6)
    assert word_groups(graph) == by_words
    assert first_alike(link_densities(graph)) == by_links


@pytest.mark.parametrize(
    "tables",
    [lambda seed: simulate.scenario_tables("C", 60, seed=seed), lambda seed: simulate.planted_tables(60, 4, seed=seed)],
)
def test_the_seed_decides(tables):
    assert tables(1) == tables(1) != tables(2)


@pytest.mark.parametrize("arguments", [("D",), ("A", 2), ("A", 30, 29), ("A", 30, -1), ("A", 30, None, -1)])
def test_impossible_scenarios(arguments):
    with pytest.raises(InputError):
        simulate.scenario(*arguments)


def test_command(tmp_path, capsys):
    out = tmp_path / "graph"
    assert main(["simulate", "--scenario", "a", "--nodes", "50", "--seed", "3", "--out", str(out)]) == 0
    assert pq.read_schema(out / "nodes.parquet").names == ["id", "text", "label"]
    assert (
        read_graph(out / "nodes.parquet", out / "edges.parquet").n_links == simulate.scenario("A", 50, seed=3).n_links
    )
    again = ["simulate", "--scenario", "planted", "--nodes", "80", "--clusters", "4", "--out", str(out)]
    assert main(again) == 1 and "--overwrite" in capsys.readouterr().err
    assert main([*again, "--overwrite"]) == 0
    assert len(pq.read_table(out / "nodes.parquet")) == 80
