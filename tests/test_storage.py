"""Stored runs, and the folders that hold them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from sklearn.base import clone

from getm_scale import GETM, VGraph, load, open_graph, prepare_graph, simulate
from getm_scale.errors import InputError
from getm_scale.exports import export
from getm_scale.folders import MANIFEST, publishing
from getm_scale.report import update_run, write_report
from getm_scale.results.record import write_csv
from getm_scale.training import loop

FORMAT_1 = Path(__file__).parent / "stored" / "format-1"


@pytest.fixture(scope="module")
def graph():
    return simulate.planted(200, 4)


@pytest.fixture(scope="module")
def saved(graph, tmp_path_factory):
    model, run = GETM(range(3, 5), epochs=1).fit(graph), tmp_path_factory.mktemp("saved") / "run"
    model.save(run)
    return model, run


def test_a_saved_run_opens_whole(saved, graph):
    model, run = saved
    loaded = load(run)
    assert loaded.metrics_ == model.metrics_
    assert loaded.results_.tables == model.results_.tables
    np.testing.assert_equal(loaded.embeddings(), model.embeddings())
    np.testing.assert_array_equal(loaded.predict(graph), model.labels_)
    with pytest.raises(InputError, match="holds a getm model"):
        VGraph.load(run)


def test_a_run_and_a_graph_stored_in_format_1_still_open_and_predict():
    model = load(FORMAT_1 / "run")
    for graph in ((FORMAT_1 / "nodes.csv", FORMAT_1 / "edges.csv"), open_graph(FORMAT_1 / "graph")):
        placed = model.place(graph)
        np.testing.assert_array_equal(placed.nodes["cluster"], model.labels_)
        np.testing.assert_allclose(placed.arrays["z"], model.embeddings()["z"], atol=0.02)


def test_communities_and_their_checkpoint_stored_in_format_1_still_open(tmp_path, monkeypatch):
    model = load(FORMAT_1 / "communities")
    monkeypatch.setattr(loop, "run_epoch", lambda *_: pytest.fail("the checkpoint held every epoch"))
    checkpoints = shutil.copytree(FORMAT_1 / "checkpoints", tmp_path / "checkpoints")
    resumed = clone(model).fit(open_graph(FORMAT_1 / "graph"), checkpoints=checkpoints)
    np.testing.assert_array_equal(resumed.embeddings()["phi"], model.embeddings()["phi"])
    np.testing.assert_array_equal(resumed.labels_, model.labels_)


def test_a_tilde_is_the_home_folder(saved, graph, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    saved[0].save("~/run")
    update_run(load("~/run"), "~/run")
    write_report(saved[0], "~/pages/report.html")
    assert export(saved[0], "~/export", "npy")[0].is_file()
    assert prepare_graph("~/graph", ["red fox", "red hen"]).n_nodes == 2
    assert [path.name for path in tmp_path.iterdir()] == ["home"]


def test_a_report_is_not_written_into_another_fit(saved):
    with pytest.raises(InputError, match="holds another fit"):
        update_run(load(FORMAT_1 / "run"), saved[1])


def flip_a_late_byte(data):
    return data[:-9] + bytes([data[-9] ^ 1]) + data[-8:]


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("model/weights.safetensors", lambda data: data[:-100], "damaged"),
        ("model/weights.safetensors", flip_a_late_byte, "checksum"),
        ("model/weights.safetensors", lambda data: data.replace(b'_version":"1"', b'_version":"9"'), "newer"),
        ("model/model.json", lambda data: data[:50], "damaged"),
        ("model/model.json", lambda data: data.replace(b'"n_clusters": ', b'"n_clusters_": '), "damaged"),
        ("model/model.json", lambda data: data.replace(b'_version": 1', b'_version": 2'), "newer"),
        ("results/nodes.parquet", lambda data: data[:-20], "damaged"),
    ],
)
def test_a_damaged_or_newer_file_is_refused_by_name(saved, tmp_path, name, damage, cause):
    run = shutil.copytree(saved[1], tmp_path / "run")
    (run / name).write_bytes(damage((run / name).read_bytes()))
    with pytest.raises(InputError, match=f"{Path(name).name}.*{cause}"):
        load(run)


def test_overwriting_removes_our_stale_files_and_nothing_else(tmp_path):
    folder, outside = tmp_path / "run", tmp_path / "outside.txt"
    with publishing(folder) as staging:
        (staging / "old.csv").write_text("old")
    outside.write_text("theirs")
    (folder / "mine.csv").write_text("mine")
    (folder / MANIFEST).write_text(json.dumps(["old.csv", "../outside.txt", str(outside)]))
    with (
        pytest.raises(InputError, match=r"mine\.csv was not written by"),
        publishing(folder, overwrite=True) as staging,
    ):
        (staging / "mine.csv").write_text("new")
    assert (folder / "old.csv").exists()
    with publishing(folder, overwrite=True) as staging:
        (staging / "new.csv").write_text("new")
    assert sorted(path.name for path in folder.iterdir()) == [MANIFEST, "mine.csv", "new.csv"]
    assert (outside.read_text(), (folder / "mine.csv").read_text()) == ("theirs", "mine")


def test_words_never_become_formulas_and_ids_stay_exact(tmp_path):
    write_csv(tmp_path / "table.csv", pa.table({"id": ["=1", "007"], "word": ["=cmd()", 'a"b'], "n": [-1, 2]}))
    assert (tmp_path / "table.csv").read_text() == 'id,word,n\n"=1","\'=cmd()",-1\n"007","a""b",2\n'
