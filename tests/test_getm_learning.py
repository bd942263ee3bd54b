"""That GETM finds what was planted, and that training is what finds it."""

import itertools

import numpy as np
import pytest
import torch

from getm_scale import GETM, scores, simulate
from getm_scale.held_out import Split
from getm_scale.options.getm import GetmOptions
from getm_scale.training import recipes
from getm_scale.training.batches import all_pairs
from getm_scale.training.getm_fit import GetmFit
from getm_scale.training.loop import seeded_generator, train


@pytest.mark.parametrize("signal", ["words", "links", "both"])
def test_one_default_finds_clusters_whichever_source_decides(signal):
    model = GETM(4).fit(simulate.planted(2000, 4, signal=signal, mixing=0.3, on_theme=0.5))
    assert model.metrics_["nmi"] > 0.9


@pytest.mark.parametrize("name", "ABC")
def test_the_scenarios_are_recovered_and_counted(name):
    model = GETM(range(2, 8), epochs=3).fit(simulate.scenario(name))
    assert model.n_clusters_ == 3
    assert model.metrics_["ari"] > 0.99
    assert len(model.components_) == (3 if name == "A" else 2)
    assert set(model.frame("k_curve")["clusters"]) >= {2, 3, 4}


@pytest.mark.parametrize("batch_size", [None, 100], ids=["full batch", "minibatches"])
def test_the_paper_model_recovers_scenario_c(batch_size):
    model = GETM(3, model="paper", epochs=6 if batch_size else 30, batch_size=batch_size, fanout=20)
    model.fit(simulate.scenario("C", n_nodes=300))
    assert model.metrics_["ari"] > 0.9
    assert model.metrics_["history"][-1]["loss"] < model.metrics_["history"][0]["loss"]


def test_a_full_batch_learns_from_sampled_partners_as_from_all_pairs(monkeypatch):
    graph = simulate.planted(1200, 4, signal="either")
    sampled = GETM(4, model="paper", epochs=20).fit(graph).metrics_
    monkeypatch.setattr(recipes, "PARTNERS", 1200)
    exact = GETM(4, model="paper", epochs=20).fit(graph).metrics_
    assert sampled["history"][0]["graph"] != exact["history"][0]["graph"]
    assert sampled["negative_elbo"]["graph"] == pytest.approx(exact["negative_elbo"]["graph"], rel=0.02)


def test_training_mends_a_corrupted_start_and_raises_the_held_out_elbo():
    whole = simulate.planted(1500, 4, signal="either", degree=10, on_theme=0.5)
    split, labels = Split.draw(whole, 0), whole.annotations["label"]
    fit = GetmFit(split.training, GetmOptions(4), 4)
    generator = seeded_generator(fit.device, 0)
    start = torch.tensor(labels.dictionary_encode().indices.to_pylist())
    spoiled = torch.rand(len(start), generator=generator) < 0.6
    start[spoiled] = torch.randint(4, (int(spoiled.sum()),), generator=generator)
    task = fit.make_task(start, 4, generator)

    @torch.no_grad()
    def held_out_elbo():
        """The whole graph, hidden links included, and the hidden words alone."""
        pairs, gamma = (
            all_pairs(whole.links, task.degrees),
            task.module.mixture.posterior(task.means, task.log_variances),
        )
        noise = task.module.draw_noise(1500, 1500, seeded_generator(fit.device, 1))
        return -sum(task.module(fit.problem.inputs, (task.means, task.log_variances), pairs, split.words, gamma, noise))

    with torch.no_grad():
        task.end_epoch(0, generator)  # the best mixture for the untrained encoder
    before = held_out_elbo()
    task.clusters = start.clone()
    task.anchor(generator)
    train(task, 0)
    assert held_out_elbo() > before + 1500
    assert scores.agreement(labels, start.numpy())["nmi"] < 0.2
    assert scores.agreement(labels, task.clusters.numpy())["nmi"] > 0.9


def test_minibatch_training_leaves_the_mixture_of_all_nodes():
    fit = GetmFit(simulate.planted(900, 4), GetmOptions(4, batch_size=50, epochs=2), 4)
    task, generator = fit.run(4, 0, None).task, seeded_generator(fit.device, 0)
    for loss in task.losses(1, generator):
        loss.backward()
        task.optimizers[0].step()
    with torch.no_grad():
        means, log_variances = task.module.encoder(fit.problem.inputs)
        gamma = task.module.mixture.posterior(means, log_variances)
        assert task.end_epoch(1, generator)["reseeded"] == 0
    torch.testing.assert_close(task.module.mixture.pi, gamma.mean(0), atol=1e-5, rtol=0)
    torch.testing.assert_close(task.module.mixture.means, (gamma / gamma.sum(0)).T @ means.double(), atol=1e-4, rtol=0)


def test_a_minibatch_of_the_paper_model_moves_only_the_rows_it_touches():
    graph = simulate.planted(2000, 4, degree=3)
    fit = GetmFit(graph, GetmOptions(4, model="paper", batch_size=8, fanout=2), 4)
    generator = seeded_generator(fit.device, 0)
    task = fit.make_task(torch.arange(2000) % 4, 4, generator)
    table, steps = task.module.encoder.first, task.losses(0, generator)
    for _ in range(2):  # momentum would move the first step's rows in the second
        before = table.detach().clone()
        next(steps).backward()
        touched = set(table.grad._indices()[0].tolist())
        task.optimizers[1].step()
        task.optimizers[1].zero_grad()
        moved = set((table != before).any(1).nonzero()[:, 0].tolist())
        assert moved
        assert moved <= touched
        assert len(touched) < 300


def test_an_emptied_cluster_is_reseeded_and_logged():
    fit = GetmFit(simulate.planted(600, 4, signal="either"), GetmOptions(4, epochs=2), 4)
    generator = seeded_generator(fit.device, 0)
    trained = fit.train_from(torch.arange(600) % 3, 4, generator)
    assert trained.history[0]["reseeded"] >= 1
    assert trained.task.clusters.bincount(minlength=4).all()


def test_two_hundred_clusters_are_all_used():
    model = GETM(200, epochs=2).fit(simulate.planted(1500, 4, n_tokens=20))
    assert len(np.unique(model.labels_)) == 200


def test_confidence_orders_nodes_by_how_often_they_are_right():
    graph = simulate.planted(3000, 4, signal="either", degree=4, mixing=0.4, n_tokens=15, on_theme=0.5)
    model = GETM(4).fit(graph)
    ranked = np.array_split(model.confidence_.argsort(), 3)
    right = [
        scores.agreement(graph.annotations["label"].take(rows), model.labels_[rows])["accuracy"] for rows in ranked
    ]
    assert right[0] + 0.1 < right[1] < right[2]


def test_topics_are_distinct_and_hidden_data_is_predicted():
    graph = simulate.planted(1500, 4, signal="either", on_theme=0.5, mixing=0.1)
    model = GETM(4, held_out=True).fit(graph)
    heads = [set(row.argsort()[-10:]) for row in model.components_]
    assert len(heads) >= 4
    assert all(len(first & second) < 7 for index, first in enumerate(heads) for second in heads[:index])
    hidden, frequencies = Split.draw(graph, 0).words.to_scipy().sum(0), graph.counts.to_scipy().sum(0)
    assert model.metrics_["perplexity"] < 0.95 * np.exp(
        -hidden @ np.log(frequencies / frequencies.sum()) / hidden.sum()
    )
    assert model.metrics_["link_auc"] > 0.8


def test_the_held_out_split_leaks_nothing():
    graph = simulate.planted(500, 4)
    split = Split.draw(graph, 0)
    kept, whole = split.training.links.to_scipy(), graph.links.to_scipy()
    first, second = split.links.T
    assert len(first) == graph.n_links - split.training.n_links > 0
    assert not kept[first, second].any()
    assert not kept[second, first].any()
    assert not whole[*split.non_links.T].any()
    assert not (split.training.counts.to_scipy() * split.words.to_scipy()).sum()
    assert not (split.training.counts.to_scipy() + split.words.to_scipy() != graph.counts.to_scipy()).sum()


def test_a_large_beta_learns_in_some_steps_and_is_held_in_the_others(monkeypatch):
    graph = simulate.planted(300, 4)
    monkeypatch.setattr(recipes, "WORDS_PER_STEP", graph.n_words // 3)
    generator, clusters = torch.Generator(), torch.arange(300) % 4
    task = GetmFit(graph, GetmOptions(4, batch_size=64), 4).make_task(clusters, 4, generator)
    decoder, learnt = task.module.topic_decoder, []
    for loss in itertools.islice(task.losses(0, generator), 7):
        loss.backward()
        assert decoder.proportions.weight.grad.any()
        learnt.append(decoder.rho.grad is not None)
        task.zero_grad()
    assert learnt == [True, False, False, True, False, False, True]
