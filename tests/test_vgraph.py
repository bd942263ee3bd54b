"""vGraph as its users meet it."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

from getm_scale.cli import main
from getm_scale.errors import InputError
from getm_scale.estimators.vgraph import VGraph
from getm_scale.inputs import read_graph
from getm_scale.training.vgraph import VGraphTask

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
BLOCKS = np.arange(120) // 40
THEMES = ["planet orbit comet", "violin cello flute", "wheat barley oats"]


def draw_links(probabilities):
    pairs = np.argwhere(np.triu(np.random.default_rng(0).random(probabilities.shape) < probabilities, 1))
    return pd.DataFrame(pairs, columns=["source", "target"])


def graph_of(edges, n_nodes):
    return read_graph(pd.DataFrame({"id": range(n_nodes)}), edges, text=[])


@pytest.fixture(scope="module")
def edges():
    return draw_links(np.where(BLOCKS[:, None] == BLOCKS, 0.3, 0.01))


@pytest.fixture(scope="module")
def nodes():
    """Three blocks with their own words, and an isolated node."""
    return pd.DataFrame({"id": [*range(120), 999], "text": [*np.take(THEMES, BLOCKS), ""], "label": [*BLOCKS, 0]})


@pytest.fixture(scope="module")
def fitted(nodes, edges):
    return VGraph(n_communities=3, device="cpu").fit(read_graph(nodes, edges, labels="label"))


@pytest.mark.parametrize(
    "options",
    [{"smoothness": 1.0}, {"batch_size": 200}, {"backend": "torch"}, pytest.param({"device": "cuda"}, marks=needs_gpu)],
    ids=str,
)
def test_planted_blocks_are_found(edges, options):
    model = VGraph(3, **{"device": "cpu", **options}).fit(graph_of(edges, 120))
    assert adjusted_rand_score(BLOCKS, model.labels_) == 1
    assert model.metrics_["elbo_per_edge"] > -model.metrics_["history"][0]["loss"]


def test_training_mends_a_corrupted_start(edges, monkeypatch):
    rng = np.random.default_rng(0)
    start = np.where(rng.random(120) < 0.4, rng.integers(3, size=120), BLOCKS)
    monkeypatch.setattr("getm_scale.estimators.vgraph.starting_paths", lambda *_: torch.from_numpy(start)[:, None])
    untrained, trained = (VGraph(3, epochs=epochs, device="cpu").fit(graph_of(edges, 120)) for epochs in (0, None))
    assert adjusted_rand_score(BLOCKS, untrained.labels_) < 0.6
    assert adjusted_rand_score(BLOCKS, trained.labels_) > 0.95


def test_a_planted_two_level_graph_is_recovered():
    leaves = np.arange(500) // 25
    parents = leaves // 4
    probabilities = np.select([leaves[:, None] == leaves, parents[:, None] == parents], [0.6, 0.06], 0.002)
    model = VGraph((5, 4)).fit(graph_of(draw_links(probabilities), 501))
    assert adjusted_rand_score(parents, model.paths_[:500, 0]) == 1
    assert adjusted_rand_score(leaves, model.labels_[:500]) > 0.99
    np.testing.assert_array_equal(model.paths_[:500] @ [4, 1], model.labels_[:500])
    np.testing.assert_array_equal(model.frame("paths")[["level_1", "level_2"]], model.paths_)
    assert model.paths_[500].tolist() == [-1, -1]
    assert model.community_embeddings_.shape == (20, 32)


def test_nodes_in_two_cliques_belong_to_both():
    cover = [range(20), range(16, 36), range(32, 52)]
    member = np.array([[node in clique for clique in cover] for node in range(52)])
    model = VGraph(3).fit(graph_of(draw_links(member @ member.T), 52))
    assert model.score_cover(cover) == {"f1": 1, "jaccard": 1}


def test_smoothness_brings_overlapping_neighbours_closer(edges):
    linked = graph_of(edges, 120).links.to_scipy().toarray()
    common = torch.from_numpy(linked @ linked * linked)

    def roughness(smoothness):
        prior = VGraph(6, smoothness=smoothness).fit(graph_of(edges, 120)).module_.log_prior().exp().T
        return (common * torch.cdist(prior, prior).square()).sum()

    assert roughness(30.0) < 0.8 * roughness(0.0)


def test_memberships_are_the_communities_of_a_nodes_edges(fitted, edges):
    links = fitted.frame("edge_communities")
    assert links[["source", "target"]].astype(int).equals(edges)
    ends = links.melt("community", value_name="id")
    expected = ends.groupby("id").community.value_counts(normalize=True).sort_index()
    found = fitted.frame("memberships").set_index(["id", "community"]).weight.sort_index()
    assert found.index.equals(expected.index)
    np.testing.assert_allclose(found, expected, rtol=1e-6)
    assert len(found) > 120


def test_an_isolated_node_belongs_to_none(fitted):
    assert (fitted.labels_[-1], fitted.confidence_[-1]) == (-1, 0)
    assert "999" not in set(fitted.frame("memberships").id)
    assert 0.5 < fitted.confidence_[:-1].min() <= fitted.confidence_.max() <= 1


def test_texts_name_the_communities_and_labels_add_scores(fitted):
    words = fitted.frame("clusters").words
    assert [set(words[fitted.labels_[40 * block]].split()) for block in range(3)] == [set(t.split()) for t in THEMES]
    assert min(fitted.metrics_[name] for name in ("nmi", "macro_f1", "micro_f1")) > 0.9


def test_row_order_texts_and_labels_change_nothing(fitted, nodes, edges):
    order = np.random.default_rng(0).permutation(len(nodes))
    again = clone(fitted).fit(read_graph(nodes.iloc[order][["id"]], edges[::-1], text=[]))
    np.testing.assert_array_equal(again.labels_, fitted.labels_[order])
    np.testing.assert_array_equal(again.embeddings()["phi"], fitted.embeddings(order)["phi"])


@pytest.mark.parametrize("n_communities", [1, 6, (2, 3)], ids=str)
@pytest.mark.parametrize("n_linked", [0, 2, 6], ids=["no links", "one link", "complete"])
def test_degenerate_graphs_give_a_row_for_each_node(n_linked, n_communities):
    adjacency = np.zeros((6, 6))
    adjacency[:n_linked, :n_linked] = 1 - np.eye(n_linked)
    model = VGraph(n_communities, epochs=3).fit(scipy.sparse.csr_array(adjacency))
    np.testing.assert_array_equal(model.labels_ >= 0, np.arange(6) < n_linked)
    assert np.isfinite(model.confidence_).all()


def test_a_saved_model_comes_back_and_says_why_it_cannot_predict(fitted, tmp_path):
    fitted.save(tmp_path / "run")
    loaded = VGraph.load(tmp_path / "run")
    assert loaded.frame("memberships").equals(fitted.frame("memberships"))
    np.testing.assert_array_equal(loaded.embeddings()["phi"], fitted.embeddings()["phi"])
    np.testing.assert_array_equal(loaded.community_embeddings_, fitted.community_embeddings_)
    with pytest.raises(InputError, match="cannot place new nodes"):
        loaded.predict(None)


def test_a_resumed_fit_ends_like_an_unbroken_one(edges, tmp_path, monkeypatch):
    graph, model, epochs_run = graph_of(edges, 120), VGraph((3, 2), epochs=6, batch_size=300, device="cpu"), []

    def end_epoch(task, epoch, generator):
        epochs_run.append(epoch)
        if len(epochs_run) == 4:
            raise KeyboardInterrupt
        return {}

    unbroken = clone(model).fit(graph)
    monkeypatch.setattr(VGraphTask, "end_epoch", end_epoch)
    with pytest.raises(KeyboardInterrupt):
        model.fit(graph, checkpoints=tmp_path, checkpoint_seconds=0)
    model.fit(graph, checkpoints=tmp_path)
    assert epochs_run == [0, 1, 2, 3, 3, 4, 5]
    torch.testing.assert_close(model.module_.state_dict(), unbroken.module_.state_dict(), rtol=0, atol=0)


@pytest.fixture
def command(edges, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    edges.to_csv("edges.csv", index=False)
    return ["communities", "--edges", "edges.csv", "--out", "run"]


def test_the_command_writes_a_run_from_links_alone(command, tmp_path):
    (tmp_path / "truth.txt").write_text("\n".join(" ".join(map(str, range(n, n + 40))) for n in (0, 40, 80)))
    assert main([*command, "--communities", "3", "--truth", "truth.txt", "--seed", "1"]) == 0
    assignments = pd.read_csv("run/assignments.csv")
    assert list(assignments) == ["id", "cluster", "confidence"]
    assert adjusted_rand_score(BLOCKS[assignments.id], assignments.cluster) == 1
    assert list(pd.read_csv("run/memberships.csv")) == ["id", "community", "weight"]
    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    assert metrics["f1"] > metrics["jaccard"] > 0.6
    assert VGraph.load("run/model").n_communities == 3


def test_the_command_takes_a_tree(command):
    assert main([*command, "--communities", "3,2", "--epochs", "5", "--quiet"]) == 0
    assert list(pd.read_csv("run/paths.csv")) == ["id", "level_1", "level_2"]
    assert VGraph.load("run").paths_.shape == (120, 2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "give the number of communities"),
        (["--communities", "3,0"], "1 or more"),
        (["--communities", "20,20"], "400 communities are more than the graph's 120 nodes"),
        (["--communities", "3", "--smoothness", "-1"], "at least 0"),
        (["--communities", "3", "--truth", "absent.txt"], "absent.txt"),
        (["--communities", "3", "--truth", "strangers.txt"], "no member"),
    ],
)
def test_bad_options_end_with_one_line(command, tmp_path, capsys, arguments, cause):
    (tmp_path / "strangers.txt").write_text("ann bob\n")
    assert main([*command, *arguments]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not (tmp_path / "run").exists()
