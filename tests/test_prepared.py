"""Prepared graphs, and the scratch files that keep large arrays out of memory."""

import json
import os
import shutil
import sys
import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

from getm_scale import Graph, load, open_graph, ops, prepare_graph, read_graph, scratch, simulate
from getm_scale.cli import main
from getm_scale.errors import InputError
from getm_scale.inputs import chunks, prepared, table, vocabulary
from getm_scale.samplers.pairs import sample_edges
from getm_scale.storage import digest

COLUMNS = {"labels": "label", "title": "title"}


@pytest.fixture(scope="module", autouse=True)
def temporary_folder_counts_as_disk():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scratch, "_HELD_IN_MEMORY", ("ramfs",))
        yield


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Rows in no order, with titles that are partly missing."""
    folder = tmp_path_factory.mktemp("data")
    nodes, edges = simulate.planted_tables(600, 4, signal="either")
    nodes = nodes.append_column("title", pa.array([f"é{row}" if row % 3 else None for row in range(600)]))
    pq.write_table(nodes.take(np.random.default_rng(0).permutation(600)), folder / "nodes.parquet")
    pq.write_table(edges, folder / "edges.parquet")
    assert main(["prepare", *files(folder), "--labels", "label", "--out", str(folder / "graph")]) == 0
    return folder


@pytest.fixture(scope="module")
def run(data):
    assert (
        main(["fit", "--graph", str(data / "graph"), *["--clusters", "4", "--epochs", "2"], "--out", str(data / "run")])
        == 0
    )
    return data / "run"


def files(folder):
    return ["--nodes", str(folder / "nodes.parquet"), "--edges", str(folder / "edges.parquet")]


def assignments(run):
    return (run / "assignments.csv").read_text()


def assert_same_graph(found, expected):
    for name in ("ids", "vocabulary", "annotations", "text_options", "summary", "columns"):
        assert getattr(found, name) == getattr(expected, name)
    for name in ("links", "counts"):
        torch.testing.assert_close(vars(getattr(found, name)), vars(getattr(expected, name)), rtol=0, atol=0)


@pytest.mark.parametrize("in_order", [True, False])
def test_a_prepared_graph_is_the_graph_and_has_it_sorted_too(data, tmp_path, monkeypatch, in_order):
    monkeypatch.setattr(prepared, "CHUNK_ENTRIES", 50)  # shorter than some rows
    monkeypatch.setattr(table, "BATCH_BYTES", 20_000)
    monkeypatch.setattr(scratch, "SHARED_FILE_BYTES", 1 << 16)
    nodes = pq.read_table(data / "nodes.parquet")
    sources = nodes.sort_by("id") if in_order else nodes, data / "edges.parquet"
    prepare_graph(tmp_path / "graph", *sources, **COLUMNS)
    opened = open_graph(tmp_path / "graph")
    assert_same_graph(opened, read_graph(*sources, **COLUMNS))
    monkeypatch.setattr(Graph, "take", lambda *_: pytest.fail("the graph was copied"))
    (ordered, input_rows), expected = opened.sorted_by_id(), read_graph(nodes.sort_by("id"), sources[1], **COLUMNS)
    assert ordered.annotations["label"] == expected.annotations["label"]
    assert_same_graph(replace(ordered, annotations={}), replace(expected, annotations={}))
    assert np.array(ordered.ids)[input_rows].tolist() == opened.ids.to_pylist()


@pytest.mark.parametrize("source", [{"nodes": ["red fox", "", "red hen"]}, {"edges": [(1, 2), (2, 3)]}])
def test_a_graph_without_links_or_without_words_is_prepared(tmp_path, source):
    assert_same_graph(prepare_graph(tmp_path / "graph", **source), read_graph(**source))


def test_the_memory_of_preparing_does_not_grow_with_the_text(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "BATCH_BYTES", 50_000)
    monkeypatch.setattr(vocabulary, "_TALLY_ROWS", 1000)
    write_graph, held = prepared.write_graph, []

    def measuring(*arguments):
        held.append(tracemalloc.get_traced_memory()[1] + pa.total_allocated_bytes())
        write_graph(*arguments)

    monkeypatch.setattr(prepared, "write_graph", measuring)
    for number, n_tokens in enumerate((100, 100, 1500)):  # the first round fills caches
        pq.write_table(simulate.planted_tables(2000, 4, n_tokens=n_tokens, n_words=3000)[0], tmp_path / "nodes.parquet")
        tracemalloc.start()
        graph = prepare_graph(tmp_path / str(number), tmp_path / "nodes.parquet")
        tracemalloc.stop()
    assert held[2] - held[1] < graph.counts.n_entries * 8 / 4


@pytest.mark.parametrize("command", ["fit --clusters 4 --epochs 2", "communities --communities 4 --epochs 5"])
def test_a_prepared_graph_gives_the_results_of_its_files(data, tmp_path, command):
    assert main([*command.split(), "--graph", str(data / "graph"), "--out", str(tmp_path / "mapped")]) == 0
    assert main([*command.split(), *files(data), "--out", str(tmp_path / "read")]) == 0
    assert assignments(tmp_path / "mapped") == assignments(tmp_path / "read")
    assert load(tmp_path / "mapped").frame().equals(load(tmp_path / "read").frame())
    assert json.loads((tmp_path / "mapped" / "metrics.json").read_text())["nmi"] > 0.8


def test_predict_takes_any_graph_that_counts_the_words_of_the_model(data, run, tmp_path, capsys):
    def predict(name, *options):
        assert main(["prepare", *files(data), *options, "--out", str(tmp_path / name)]) == 0
        return main(["predict", str(run), "--graph", str(tmp_path / name), "--out", str(tmp_path / f"{name}-out")])

    assert predict("more", "--min-df", "1") == predict("same", "--words-of", str(run)) == 0
    assert assignments(tmp_path / "more-out") == assignments(tmp_path / "same-out") == assignments(run)
    assert predict("fewer", "--max-words", "100") == 1
    assert "prepare it again with --words-of" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("--labels label", "give --labels to prepare"),
        ("--out {graph} --overwrite", "holds a prepared graph"),
        ("--graph {run}", "not a prepared graph"),
    ],
)
def test_options_that_do_not_go_with_a_prepared_graph_are_refused(data, run, tmp_path, capsys, more, cause):
    more = [word.format(graph=data / "graph", run=run) for word in more.split()]
    assert main(["fit", "--graph", str(data / "graph"), "--out", str(tmp_path / "run"), *more]) == 1
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("links.indices", lambda data: data[:-1] + b"\x7f", "damaged"),
        ("counts.indptr", lambda data: data[:-8], "damaged"),
        ("nodes.arrow", lambda data: b"", "damaged"),
        ("graph.json", lambda data: data.replace(b'"max_words": 5', b'"max_words": 6'), "damaged"),
        ("graph.json", lambda data: data.replace(b'_version": 1', b'_version": 2'), "newer"),
    ],
)
def test_a_damaged_or_newer_graph_is_refused_by_name(data, tmp_path, name, damage, cause):
    graph = shutil.copytree(data / "graph", tmp_path / "graph")
    (graph / name).write_bytes(damage((graph / name).read_bytes()))
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        open_graph(graph)


def test_a_failed_prepare_leaves_nothing(data, tmp_path):
    with pytest.raises(InputError, match="no link joins"):
        prepare_graph(tmp_path / "graph", data / "nodes.parquet", [("a", "b")])
    assert not list(tmp_path.iterdir())


def test_rows_past_two_to_the_31_entries_are_read(tmp_path):
    """Node 0 is given 2³¹ more links and words, as holes in sparse files."""
    folder, gap = tmp_path / "graph", 2**31
    small = read_graph(*simulate.planted_tables(50, 2))
    folder.mkdir()
    prepared.write_graph(folder, small)
    facts = prepared.read_json(folder / "graph.json")
    for name in facts["files"].keys() - {"nodes.arrow"}:
        content = (folder / name).read_bytes()
        with (folder / name).open("wb") as file:
            if name.endswith("indptr"):
                content = (np.frombuffer(content, np.int64) + gap * (np.arange(51) > 0)).tobytes()
            else:
                file.seek(4 * gap)
            file.write(content)
        facts["files"][name]["bytes"] = (folder / name).stat().st_size
    del facts["checksum"]
    prepared.write_json(folder / "graph.json", {"checksum": digest(facts), **facts})

    large, rows, words = open_graph(folder, verify=False), torch.tensor([49, 1, 7]), torch.randn(small.n_words, 8)

    def readings(graph):
        return (
            vars(graph.counts.take_rows(rows)),
            vars(graph.links.take_rows(rows)),
            ops.spmm(graph.counts[1:50], words),
            sample_edges(graph.links, rows, 2, torch.Generator().manual_seed(0)),
        )

    assert large.counts.n_entries == small.counts.n_entries + gap
    torch.testing.assert_close(readings(large), readings(small))


def test_counts_are_written_past_two_to_the_31_entries(tmp_path):
    chunk = chunks.WordChunk.from_tokens(
        pa.array(["a", "b"]), np.array([1, 0, 1, 1], np.int32), np.array([0, 3, 4], np.int32)
    )
    columns, counts = (np.asarray(np.memmap(tmp_path / kind, kind, "w+", shape=2**31 + 2)) for kind in ("i4", "f4"))
    row_ends = np.zeros(2, np.int64)
    chunks._fill_rows(np.arange(2, dtype=np.int32), chunk.word_starts, chunk.rows, 2**31 - 1, row_ends, columns, counts)
    assert row_ends.tolist() == [2**31 + 1, 2**31 + 2]
    assert (columns[-3:].tolist(), counts[-3:].tolist()) == ([0, 1, 1], [1, 2, 1])


@pytest.mark.skipif(sys.platform != "linux", reason="reads the process's mappings")
def test_scratch_files_have_no_name_and_go_with_their_arrays(tmp_path):
    def mapped():
        return [part for part in psutil.Process().memory_maps() if part.path.startswith(str(tmp_path))]

    with scratch.using(tmp_path):
        parked = scratch.park_tensor(torch.arange(6.0).view(2, 3))
    assert parked.tolist() == [[0, 1, 2], [3, 4, 5]]
    assert mapped()
    assert not list(tmp_path.iterdir())
    del parked
    assert not mapped()


@pytest.mark.skipif(not hasattr(os, "posix_fallocate"), reason="space cannot be reserved")
def test_a_full_scratch_disk_is_an_error_that_names_the_folder(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "posix_fallocate", full)
    with scratch.using(tmp_path), pytest.raises(OSError, match=f"{tmp_path}: No space"):
        scratch.empty(10, np.int32)


def test_a_folder_that_lives_in_memory_is_no_place_for_scratch_files(tmp_path, monkeypatch):
    (tmp_path / "ram").mkdir()
    mounts = [
        SimpleNamespace(mountpoint="/", fstype="ext4"),
        SimpleNamespace(mountpoint=str(tmp_path / "ram"), fstype="ramfs"),
    ]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    assert scratch.disk_folder(tmp_path / "ram" / "run") is None
    assert scratch.disk_folder(tmp_path / "rambling" / "run") == tmp_path
