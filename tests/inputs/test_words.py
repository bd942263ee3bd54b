"""Splitting texts into words, and choosing the vocabulary."""

import json
import random
import re
import unicodedata
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from sklearn.feature_extraction.text import CountVectorizer

from getm_scale import simulate
from getm_scale.inputs import nodes, read_graph, vocabulary, with_vocabulary


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Graphs, GRAPHS; graph-based!", "graphs graphs graph based"),
        ("w0001 neural_network 2024 3d x", "w0001 neural_network 2024 3d"),
        ("#DeepLearning ##two c# ab#cd # alone", "#deeplearning #two ab cd alone"),
        ("CAFÉ café cafe\u0301 cafe", "café café café cafe"),
        ("ﬁsh ＡＢＣ Straße ΟΔΟΣ", "fish abc straße οδος"),
        ("it’s—fine\u00a0now😀ok™ \u0301end", "it fine now ok end"),
        ("हिन्दी भाषा 한국어", "हिन्दी भाषा 한국어"),
        ("机器学习，猫。AI模型", "机器 器学 学习 猫 ai 模型"),
        ("東京のテ\u3099ータ・ﾃﾞｰﾀを𠮷野", "東京 データ データ 𠮷野"),
        ("ok " + "z" * 101, "ok"),
    ],
)
def test_words(contents, text, words):
    assert contents(read_graph([text], stop_words=None))[2] == [Counter(words.split())]


@pytest.mark.parametrize("seed", range(5))
def test_random_texts_split_as_a_regular_expression_does(contents, monkeypatch, seed):
    monkeypatch.setattr(nodes, "MAX_CHUNK_TEXTS", 16)
    monkeypatch.setattr(vocabulary, "_TALLY_ROWS", 10)
    rng = random.Random(seed)
    pieces = [*"abAB1_éÉжЖ𝐚", "abababab", "e\u0301", *"   .\n\0—😀"]
    texts = ["".join(rng.choices(pieces, k=rng.randrange(60))) for _ in range(100)]
    expected = [Counter(re.findall(r"\w\w+", unicodedata.normalize("NFKC", text).lower())) for text in texts]
    assert contents(read_graph(texts, stop_words=None, min_df=1, max_df=1))[2] == expected


def test_words_with_one_hash_key_stay_apart(contents):
    """The Thue-Morse sequence and its complement collide under any polynomial hash modulo 2⁶⁴."""
    one = "".join("ab"[bin(place).count("1") % 2] for place in range(2048))
    other = one.translate(str.maketrans("ab", "ba"))
    assert contents(read_graph([f"{one} {other} {one}"], vocabulary=[one, other]))[2] == [{one: 2, other: 1}]


def test_more_words_and_texts_than_one_table_or_chunk_holds():
    n_texts = 70_000
    graph = read_graph([f"a{row} b{row}" for row in range(n_texts)], min_df=1, max_words=10**6)
    assert graph.n_words == 2 * n_texts
    assert graph.vocabulary.take(graph.counts.indices[-2:].numpy()).to_pylist() == ["a69999", "b69999"]


def test_defaults_match_scikit_learn():
    texts = [f"The study of {text}" for text in simulate.planted_tables(400, 4, n_words=3000)[0]["text"].to_pylist()]
    graph = read_graph(texts)
    vectorizer = CountVectorizer(stop_words="english", min_df=3, max_df=0.75)
    expected = vectorizer.fit_transform(texts)
    assert sorted(graph.vocabulary.to_pylist()) == list(vectorizer.get_feature_names_out())
    columns = [vectorizer.vocabulary_[word] for word in graph.vocabulary.to_pylist()]
    assert (graph.counts.to_scipy() != expected[:, columns]).nnz == 0


def test_frequency_limits(refusal):
    texts = [f"common pair{row // 2} single{row}" for row in range(30)]
    assert set(read_graph(texts).vocabulary.to_pylist()) == {f"pair{row}" for row in range(15)}
    assert read_graph(texts, max_df=1, max_words=2).vocabulary.to_pylist() == ["common", "pair0"]
    assert read_graph(["alike"] * 30).vocabulary.to_pylist() == ["alike"]
    assert "lower --min-df" in refusal(texts, min_df=5)
    for option in ({"min_df": 0.5}, {"max_df": 75}, {"max_words": 0}):
        assert next(iter(option)).replace("_", "-") in refusal(texts, **option)


def test_stop_words(write, refusal):
    def kept(choice):
        return read_graph(["the und Käse"], stop_words=choice).vocabulary.to_pylist()

    assert kept("en") == ["käse", "und"]
    assert kept("en, DE") == ["käse"]
    assert kept("none") == ["käse", "the", "und"]
    assert kept(["UND"]) == ["käse", "the"]
    assert kept(str(write("stop.txt", "\ufeff# the list\r\nKa\u0308se\r\nund\r\n"))) == ["the"]
    assert "neither a file" in refusal(["text"], stop_words="elvish")


def test_a_saved_vocabulary_splits_texts_alike(contents):
    table = simulate.planted_tables(200, 4)[0]
    trained = read_graph(table, stop_words=["pear"], max_words=100)
    saved = {"vocabulary": trained.vocabulary.to_pylist(), **json.loads(json.dumps(trained.text_options))}
    again = read_graph(table, **saved)
    assert again.vocabulary == trained.vocabulary and contents(again) == contents(trained)
    word = saved["vocabulary"][7]
    new = read_graph([f"{word.upper()} pear unheard unheard", "unheard"], **saved)
    assert contents(new)[2] == [{word: 1}, {}]
    assert new.summary == {"unknown_words": 3, "nodes_without_words": 1}
    assert read_graph(edges=[(1, 2)], **saved).counts.shape == (2, 100)


def test_with_vocabulary(contents, refusal):
    graph = read_graph(["red red pear", "plum"])
    moved = with_vocabulary(graph, pa.array(["plum", "new", "pear"]))
    assert np.array_equal(moved.counts.to_scipy().toarray(), [[0, 0, 1], [1, 0, 0]])
    assert moved.summary == {"unknown_words": 2}
    assert "'red' more than once" in refusal(graph, ["red", "red"], read=with_vocabulary)
