"""Stored runs, and the folders that hold them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from getm_scale import GETM, VGraph, load, simulate
from getm_scale.errors import InputError
from getm_scale.folders import MANIFEST, publishing
from getm_scale.results.record import write_csv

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


def test_a_run_stored_in_format_1_still_opens_and_predicts():
    model = load(FORMAT_1 / "run")
    placed = model.place(model.read_graph(FORMAT_1 / "nodes.csv", FORMAT_1 / "edges.csv"))
    np.testing.assert_array_equal(placed.nodes["cluster"], model.labels_)
    np.testing.assert_allclose(placed.arrays["z"], model.embeddings()["z"], atol=0.02)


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
