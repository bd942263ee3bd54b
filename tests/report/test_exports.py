"""Every export, read back by a library that did not write it."""

import networkx as nx
import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.utils.escape import unescape

from getm_scale.cli import main
from getm_scale.exports import arrays, export, markup, workbook
from getm_scale.results.legend import CLUSTER_COLOURS

from .conftest import AWKWARD_IDS, MARKUP, N_NODES


@pytest.fixture(autouse=True)
def several_chunks(monkeypatch):
    for module in (arrays, markup):
        monkeypatch.setattr(module, "CHUNK_ROWS", 70)


@pytest.mark.parametrize(
    ("kind", "stems"), [("getm", ["z", "eta", "theta", "gamma"]), ("vgraph", ["phi"])], ids=["getm", "vgraph"]
)
def test_arrays_are_in_input_order(kind, stems, request, tmp_path):
    model = request.getfixturevalue(kind)
    export(model, tmp_path, ["parquet", "npy"])
    ids = model.frame()["id"].tolist()
    assert pd.read_csv(tmp_path / "nodes.csv", dtype=str)["id"].tolist() == ids
    for stem, values in zip(stems, model.embeddings().values(), strict=True):
        table = pd.read_parquet(tmp_path / f"{stem}.parquet")
        assert table.pop("id").tolist() == ids
        np.testing.assert_allclose(table, values, atol=1e-5)
        np.testing.assert_array_equal(np.load(tmp_path / f"{stem}.npy"), table)


@pytest.mark.parametrize(("name", "read"), [("gexf", nx.read_gexf), ("graphml", nx.read_graphml)])
@pytest.mark.parametrize("kind", ["getm", "vgraph"])
def test_networks(name, read, kind, request, tmp_path):
    model = request.getfixturevalue(kind)
    cluster = int(model.labels_[0])
    (path,) = export(model.set_names({cluster: "<b>\x00&"}), tmp_path, name)
    network, ids = read(path), model.frame()["id"].str.replace("\x07", "␇").tolist()
    assert not network.is_directed()
    assert list(network) == ids
    assert (nx.to_scipy_sparse_array(network) != model.results_.links.to_scipy()).nnz == 0
    assert [values["cluster"] for values in network.nodes.values()] == model.labels_.tolist()
    first = network.nodes["007"]
    assert (first["label"], first["cluster_name"], first["time"]) == (f"{MARKUP} paper0z", "<b>␀&", "2000")
    assert "time" not in network.nodes[ids[-1]]
    colour = first["viz"]["color"] if name == "gexf" else first
    assert "#{r:02x}{g:02x}{b:02x}".format(**colour) == CLUSTER_COLOURS[cluster]


def test_workbook_cells_are_never_formulas(getm, tmp_path):
    (path,) = export(getm.set_names({0: "=SUM(A1:A2)"}, {0: "+1"}), tmp_path, "xlsx")
    book = openpyxl.load_workbook(path)
    assert {cell.data_type for sheet in book for row in sheet for cell in row} == {"s", "n"}
    assert (book["clusters"]["B2"].value, book["topics"]["B2"].value) == ("=SUM(A1:A2)", "+1")
    ids = book["nodes"]["A"][1 : 1 + len(AWKWARD_IDS)]
    assert [unescape(cell.value) for cell in ids] == AWKWARD_IDS
    assert {cell.number_format for cell in ids} == {"@"}
    nodes = pd.read_excel(path, "nodes", engine="openpyxl")
    assert nodes["cluster"].tolist() == getm.labels_.tolist()
    assert nodes["time"].isna().tolist() == [False] * (N_NODES - 1) + [True]
    np.testing.assert_allclose(nodes["confidence"], getm.confidence_, rtol=1e-6)


def test_a_long_table_goes_on_in_further_sheets(vgraph, tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "SHEET_ROWS", 128)
    (path,) = export(vgraph, tmp_path, "xlsx")
    book = openpyxl.load_workbook(path, read_only=True)
    sheets = [list(book[name].values) for name in ("nodes", "nodes 2", "nodes 3")]
    book.close()
    assert [(rows[0][0], len(rows) - 1) for rows in sheets] == [("id", 128), ("id", 128), ("id", 44)]
    assert [unescape(row[0]) for rows in sheets for row in rows[1:]] == vgraph.frame()["id"].tolist()


def test_the_command_uses_stored_names_and_overwrites_only_when_told(own_run, capsys):
    assert main(["report", str(own_run), "--cluster", "1=Birds"]) == 0
    assert main(["export", str(own_run)]) == 0
    folder = own_run / "export"
    assert {"z.parquet", "network.gexf", "results.xlsx"} <= {path.name for path in folder.iterdir()}
    nodes = pd.read_parquet(folder / "nodes.parquet")
    assert ((nodes["cluster_name"] == "Birds") == (nodes["cluster"] == 1)).all()

    (folder / "mine.txt").write_text("kept")
    assert main(["export", str(own_run), "--format", "graphml"]) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert main(["export", str(own_run), "--format", "graphml", "--overwrite"]) == 0
    assert {path.name for path in folder.glob("[!.]*")} == {"mine.txt", "network.graphml"}


def test_refusals(own_run, capsys):
    assert main(["export", str(own_run), "--format", "pdf"]) == 1
    assert "no format 'pdf'" in capsys.readouterr().err
    assert main(["export", str(own_run), "--out", str(own_run), "--overwrite"]) == 1
    assert "holds a fitted model" in capsys.readouterr().err
    assert not (own_run / "export").exists()
