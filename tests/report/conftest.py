"""Two small runs, fitted once, whose texts hold everything that must stay text."""

import copy
import json
import re
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import getm_scale
from getm_scale.cli import main
from getm_scale.simulate import planted_tables

N_NODES = 300
MARKUP = '</script><img src="x" onerror="window.ran=1"><b>bold</b> &amp; $x^$ {{ 7*7 }} %{x} <!--'
AWKWARD_IDS = ["007", "=1+1", '<a href="b">&', "a | b", "1234567890123456789", "bell\x07", "tab\there", "_x0041_"]


def page_data(page):
    return json.loads(re.search(r'<script id="data" type="application/json">(.*?)</script>', page, re.DOTALL)[1])


@pytest.fixture(scope="package")
def inputs(tmp_path_factory):
    """The arguments that read the graph. Its last node has no links and no time."""
    nodes, edges = planted_tables(N_NODES, 4, signal="either", mixing=0.15)
    nodes, edges = nodes.to_pandas().astype(str), edges.to_pandas().astype(str)
    edges = edges[(edges != nodes["id"].iloc[-1]).all(axis=1)]
    renamed = dict(zip(nodes["id"], AWKWARD_IDS, strict=False))
    nodes["id"], edges = nodes["id"].replace(renamed), edges.replace(renamed)
    nodes["name"] = [f"{MARKUP} paper{row}z" for row in range(N_NODES)]
    nodes["label"] = "<i>$a_$</i> " + nodes["label"]
    nodes["year"] = [*(2000 + np.arange(N_NODES - 1) % 5).astype(str), ""]
    folder = tmp_path_factory.mktemp("graph")
    for name, frame in {"nodes": nodes, "edges": edges}.items():
        pq.write_table(pa.Table.from_pandas(frame, preserve_index=False), folder / f"{name}.parquet")
    files = ["--nodes", str(folder / "nodes.parquet"), "--edges", str(folder / "edges.parquet")]
    return [*files, "--labels", "label", "--title", "name", "--time", "year", "--quiet"]


@pytest.fixture(scope="package")
def getm_run(inputs, tmp_path_factory):
    run = tmp_path_factory.mktemp("runs") / "getm"
    assert main(["fit", *inputs, "--clusters", "4", "--topics", "3", "--epochs", "3", "--out", str(run)]) == 0
    return run


@pytest.fixture(scope="package")
def vgraph_run(inputs, tmp_path_factory):
    run = tmp_path_factory.mktemp("runs") / "vgraph"
    assert main(["communities", *inputs, "--communities", "2,2", "--epochs", "5", "--out", str(run)]) == 0
    return run


@pytest.fixture
def getm(getm_run):
    return getm_scale.load(getm_run)


@pytest.fixture
def vgraph(vgraph_run):
    return getm_scale.load(vgraph_run)


@pytest.fixture
def own_run(getm_run, tmp_path):
    """A copy of the run that a test may change."""
    return shutil.copytree(getm_run, tmp_path / "run")


@pytest.fixture
def with_curves(getm):
    model = copy.deepcopy(getm)
    model.results_.tables["k_curve"] = pa.table({"clusters": [3, 4, 5], "j": [1.0, 2, 2], "criterion": [0.5, 1.4, 1.3]})
    model.results_.tables["elbo_curves"] = pa.table(
        {"clusters": [3, 4, 5, 4], "topics": [3, 3, 3, 2], "negative_elbo": [9.0, 7, 8, 7.5]}
    )
    return model
