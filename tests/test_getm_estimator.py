"""GETM from Python: scikit-learn's conventions, awkward graphs, new nodes, and options."""

import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from getm_scale import GETM, read_graph, scores, simulate
from getm_scale.errors import DivergedError, GetmError, InputError
from getm_scale.estimators import base

QUICK = {"epochs": 2, "batch_size": 128}


@pytest.fixture(scope="module")
def tables():
    return [table.to_pandas() for table in simulate.planted_tables(600, 4, signal="either", mixing=0.2, on_theme=0.5)]


@pytest.fixture(scope="module")
def graph(tables):
    return read_graph(*tables, labels="label")


@pytest.fixture(scope="module")
def model(graph):
    return GETM(4, **QUICK).fit(graph)


def test_a_clone_with_the_same_seed_gives_the_same_result_without_labels(model, tables):
    state, twin = torch.get_rng_state(), clone(model)
    assert twin.get_params() == model.get_params()
    np.testing.assert_array_equal(twin.fit_predict(read_graph(*tables)), model.labels_)
    np.testing.assert_array_equal(twin.components_, model.components_)
    assert "nmi" not in twin.metrics_
    assert torch.equal(torch.get_rng_state(), state)


def test_rows_in_another_order_give_the_same_clusters(model, tables):
    nodes, edges = (table.sample(frac=1, random_state=0) for table in tables)
    shuffled = clone(model).fit(read_graph(nodes, edges))
    assert shuffled.frame()["id"].tolist() == nodes["id"].astype(str).tolist()
    np.testing.assert_array_equal(shuffled.labels_, model.labels_[nodes.index])
    np.testing.assert_array_equal(shuffled.embeddings()["z"], model.embeddings()["z"][nodes.index])


def test_the_result_is_the_models_own_gamma(model, graph):
    embeddings = model.embeddings()
    np.testing.assert_array_equal(embeddings["gamma"].argmax(1), model.labels_)
    np.testing.assert_array_equal(model.predict(graph), model.labels_)
    np.testing.assert_array_equal(model.transform(graph), embeddings["z"])
    np.testing.assert_array_equal(model.predict_proba(graph), embeddings["gamma"])
    np.testing.assert_allclose(embeddings["theta"].sum(1), 1, rtol=1e-5)
    np.testing.assert_allclose(model.components_.sum(1), 1, rtol=1e-4)


def test_new_nodes_are_placed_by_whatever_they_have(model, tables):
    nodes, edges = tables
    wordy = nodes[nodes["text"].str.len() > 300]
    linked = nodes[nodes["id"].isin(edges["source"].value_counts().index[:100])]
    extra = pd.concat(
        [
            wordy.assign(id=wordy["id"] + 1000, text=wordy["text"] + " neverseenbefore"),
            linked.assign(id=linked["id"] + 2000, text=""),
            pd.DataFrame({"id": [3000], "text": ["the of"]}),
        ]
    )
    copied = edges[edges["source"].isin(linked["id"])]
    larger = model.read_graph(
        pd.concat([nodes, extra]), pd.concat([edges, copied.assign(source=copied["source"] + 2000)])
    )
    by_words, by_links, _ = np.split(model.predict(larger)[600:], [len(wordy), -1])
    assert (by_words == model.labels_[wordy.index]).mean() > 0.9
    assert (by_links == model.labels_[linked.index]).mean() > 0.9
    np.testing.assert_allclose(model.predict_proba(larger)[-1], model.module_.mixture.pi, rtol=1e-6)


def test_new_texts_never_lose_words_to_their_own_limits(model, tables):
    few = tables[0].head(40)
    np.testing.assert_array_equal(model.transform(few), model.transform(model.read_graph(few)))
    with pytest.raises(InputError, match=r"read it with model\.read_graph"):
        model.predict(read_graph(few))


def test_new_tables_are_read_by_the_columns_of_the_fit(tables):
    nodes = tables[0].rename(columns={"id": "Key", "text": "Notes"}).assign(title="something else")
    edges = tables[1].set_axis(["fan", "star"], axis=1).assign(year=2000)
    model = GETM(4, **QUICK).fit(read_graph(nodes, edges, id="Key", text="Notes", source="fan", target="star"))
    for graph in ((nodes, edges), tuple(tables)):
        np.testing.assert_array_equal(model.predict(graph), model.labels_)


@pytest.mark.parametrize("method", ["fit", "fit_predict", "fit_transform"])
def test_edges_in_the_place_of_labels_are_not_dropped(tables, method):
    with pytest.raises(InputError, match="one graph"):
        getattr(GETM(4), method)(*tables)


def test_an_unfitted_model_says_so(graph):
    for ask in (lambda model: model.labels_, GETM.embeddings, GETM.frame, lambda model: model.predict(graph)):
        with pytest.raises(GetmError, match="call fit"):
            ask(GETM(4))
    with pytest.raises(NotFittedError):
        check_is_fitted(GETM(4))


def test_blank_nodes_report_pi_and_take_no_cluster_from_the_others(tables):
    nodes, edges = tables
    graph = read_graph(pd.concat([nodes, pd.DataFrame({"id": range(1000, 1500), "text": ""})]), edges, labels="label")
    model = GETM(4, **QUICK).fit(graph)
    assert model.metrics_["nmi"] > 0.9
    np.testing.assert_allclose(model.embeddings()["gamma"][600:], model.module_.mixture.pi.expand(500, 4), rtol=1e-6)


TEXTS = {
    "empty": [""] * 12,
    "stop words": ["the of"] * 12,
    "one word": ["cat"] * 12,
    "two": ["cat purr", "dog bark"] * 6,
}
LINKS = {"none": [], "one": [(0, 1)], "complete": list(itertools.combinations(range(12), 2))}


@pytest.mark.parametrize("kind", ["default", "paper"])
@pytest.mark.parametrize(("texts", "links"), list(itertools.product(TEXTS, LINKS)))
def test_degenerate_graphs_get_a_row_for_each_node(texts, links, kind):
    edges = pd.DataFrame(LINKS[links], columns=["source", "target"]) if LINKS[links] else None
    graph = read_graph(pd.DataFrame({"id": range(12), "text": TEXTS[texts]}), edges)
    model = GETM(2 if kind == "paper" else None, model=kind, epochs=1).fit(graph)
    assert model.labels_.shape == (12,)
    assert ((model.confidence_ > 0) & (model.confidence_ <= 1)).all()


def test_links_alone_are_enough(tables):
    graph = read_graph(tables[0].assign(text=""), tables[1], labels="label")
    assert GETM(4, **QUICK).fit(graph).metrics_["nmi"] > 0.85


def test_restarts_keep_the_fit_that_explains_the_data_best(model, graph):
    assert clone(model).set_params(restarts=2).fit(graph).metrics_["j"] >= model.metrics_["j"]


@pytest.mark.parametrize("frozen", [True, False])
def test_word_vectors_are_read_and_frozen_or_tuned(model, graph, tmp_path, frozen):
    words = graph.vocabulary.to_pylist()
    vectors = np.random.default_rng(0).normal(size=(len(words), 12))
    (tmp_path / "glove.txt").write_text(
        "".join(f"{word} {' '.join(map(str, row))}\n" for word, row in zip(words, vectors, strict=True))
    )
    fitted = clone(model).set_params(word_vectors=tmp_path / "glove.txt", freeze_word_vectors=frozen).fit(graph)
    rho = fitted.module_.topic_decoder.rho.detach().numpy()
    assert np.allclose(rho, vectors / np.linalg.norm(vectors, axis=1).mean(), atol=1e-5) == frozen
    assert scores.agreement(graph.annotations["label"], fitted.labels_)["nmi"] > 0.9


def test_elbo_curves_cover_k_and_t():
    model = GETM(range(2, 4), 2, elbo_curves=True, epochs=1).fit(simulate.scenario("C", n_nodes=120))
    curves = model.frame("elbo_curves")
    assert set(curves["clusters"]) == {2, 3}
    assert set(curves["topics"]) == {2, 4, 8, 16, 32}
    assert (curves["negative_elbo"] > 0).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_clusters": 601}, "more than the graph's 600 nodes"),
        ({"n_clusters": 0}, "from 1 to"),
        ({"n_clusters": 2.5}, "from 1 to"),
        ({"n_clusters": range(9, 3)}, "rising range"),
        ({"n_topics": 0}, "n_topics must be"),
        ({"n_topics": 2001}, "at most 2,000"),
        ({"model": "other"}, "model must be one of"),
        ({"device": "abacus"}, "device 'abacus' cannot be used"),
        ({"freeze_word_vectors": True}, "no word vectors"),
    ],
)
def test_bad_options_are_refused(graph, options, message):
    with pytest.raises(InputError, match=message):
        GETM(**options).fit(graph)


def test_a_job_too_large_for_memory_is_refused_with_the_estimate(graph, monkeypatch):
    monkeypatch.setattr(base, "free_bytes", lambda device: 1000)
    with pytest.raises(InputError, match=r"needs about \d.* GB"):
        GETM(4).fit(graph)


def test_a_loss_that_is_not_finite_stops_the_fit(graph):
    with pytest.raises(DivergedError, match="lower the learning rate"):
        GETM(4, learning_rate=1e9, **QUICK).fit(graph)


def test_the_paper_model_says_why_it_cannot_place_nodes(graph):
    with pytest.raises(InputError, match="a row for each node"):
        GETM(4, model="paper", epochs=1).fit(graph).predict(graph)
