"""What the page says, against the run's own files and plain recomputation."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.neighbors import NearestNeighbors

from getm_scale.report import render_report, tallies, writing
from getm_scale.report.layout import map_positions
from getm_scale.report.periods import split_into_periods
from getm_scale.report.sampling import stratified_sample

from .conftest import N_NODES, page_data


def test_numbers_agree_with_the_csv_files(getm_run):
    data = page_data((getm_run / "report.html").read_text("utf-8"))
    assignments = pd.read_csv(getm_run / "assignments.csv", dtype={"id": str})
    assert data["nodes"]["id"] == assignments["id"].tolist()
    assert data["nodes"]["cluster"] == assignments["cluster"].tolist()
    for shown, row in zip(data["clusters"], pd.read_csv(getm_run / "clusters.csv").itertuples(), strict=True):
        assert (shown["size"], shown["words"]) == (row.size, row.words)
        assert " | ".join(assignments["id"][shown["typical"]]) == row.typical_nodes.removeprefix("'")
    for row in pd.read_csv(getm_run / "cluster_links.csv").itertuples():
        assert data["links"][row.cluster][row.other] == data["links"][row.other][row.cluster] == row.links
    mixes = pd.read_csv(getm_run / "cluster_topics.csv").pivot(index="cluster", columns="topic", values="share")
    np.testing.assert_allclose(data["mixes"], mixes, atol=1e-4)


def test_time_and_confusion_count_every_node(getm):
    data, nodes = page_data(render_report(getm)), getm.frame("nodes")
    assert data["time"]["periods"] == ["2000", "2001", "2002", "2003", "2004"]
    assert data["time"]["undated"] == 1
    shares = pd.crosstab(nodes["cluster"], nodes["time"], normalize="columns")
    np.testing.assert_allclose(data["time"]["clusters"], shares, atol=1e-4)
    theta = pd.DataFrame(getm.embeddings()["theta"]).groupby(nodes["time"]).mean()
    np.testing.assert_allclose(data["time"]["topics"], theta.T, atol=1e-4)
    counts = pd.crosstab(nodes["label"], nodes["cluster"]).loc[data["confusion"]["labels"]]
    assert data["confusion"]["counts"] == counts.to_numpy().tolist()


def test_rare_labels_share_a_row(getm, monkeypatch):
    monkeypatch.setattr(tallies, "MOST_LABELS", 2)
    labels, counts = tallies.confusion(getm.results_, np.arange(4))
    assert labels[2:] == ["2 other labels"]
    assert counts.sum() == N_NODES


@pytest.mark.parametrize("kind", ["getm", "vgraph"])
def test_bridges_have_the_most_links_across(kind, request, monkeypatch):
    monkeypatch.setattr(tallies, "CHUNK_ROWS", 70)
    model = request.getfixturevalue(kind)
    links, clusters = model.results_.links.to_scipy().toarray(), model.labels_
    pairs = tallies.strongest_pairs(model.results_, 3, 2)
    assert len(pairs) == 3
    for pair in pairs:
        first, second = clusters == pair.first, clusters == pair.second
        across = first * (links @ second) + second * (links @ first)
        assert across.sum() == 2 * pair.links
        assert (
            [count for _, count in pair.bridges] == [across[row] for row, _ in pair.bridges] == sorted(across)[:-3:-1]
        )


def test_typical_ids_may_hold_the_separator(getm):
    table = getm.results_.tables["clusters"]
    position = table.column_names.index("typical_nodes")
    getm.results_.tables["clusters"] = table.set_column(position, "typical_nodes", [["a | b | 007", "", "", ""]])
    assert tallies.typical_rows(getm.results_, np.arange(2)) == [[3, 0], []]


def test_overlaps_agree_with_the_memberships(vgraph):
    overlaps, table = page_data(render_report(vgraph))["overlaps"], vgraph.frame("memberships")
    members = pd.crosstab(table["id"], table["community"]).to_numpy()
    assert overlaps["shared"] == (members.T @ members).tolist()
    assert overlaps["histogram"] == np.bincount(members.sum(1))[1:].tolist()
    row, communities = overlaps["nodes"][0]
    assert communities == table["community"][table["id"] == vgraph.frame()["id"][row]].tolist()


def test_curves_mark_the_choice(with_curves):
    curves = page_data(render_report(with_curves))["curves"]
    assert [(curve["x"], curve["y"], curve["chosen"]) for curve in curves[:4]] == [
        ([3, 4, 5], [0.5, 1.4, 1.3], 4),
        ([3, 4, 5], [1, 2, 2], 4),
        ([3, 4, 5], [9, 7, 8], 4),
        ([2, 3], [7.5, 7], 3),
    ]


def test_a_page_that_is_too_large_shows_a_smaller_stated_sample(getm, monkeypatch):
    limit = len(render_report(getm).encode()) - 1
    monkeypatch.setattr(writing, "MAP_NODES", N_NODES)
    monkeypatch.setattr(writing, "MOST_BYTES", limit)
    page = render_report(getm)
    shown = len(page_data(page)["nodes"]["id"])
    assert len(page.encode()) <= limit
    assert N_NODES // 2 <= shown < N_NODES
    assert f"A sample of {shown} of the {N_NODES} nodes" in page


def test_a_sample_is_proportional_and_keeps_small_groups():
    groups = np.random.default_rng(0).permutation(np.repeat([-1, 0, 1, 300], [5, 90_000, 30_000, 3]))
    rows = stratified_sample(groups, 1_000)
    taken = dict(zip(*np.unique(groups[rows], return_counts=True), strict=True))
    assert len(np.unique(rows)) == 1_000
    assert (taken[-1], taken[300]) == (5, 3)
    assert 2.3 < taken[0] / taken[1] < 3


def test_the_map_keeps_forty_groups_apart():
    rng = np.random.default_rng(0)
    groups = rng.integers(40, size=3_000)
    points = rng.normal(size=(40, 32))[groups] + 0.5 * rng.normal(size=(3_000, 32))
    positions = map_positions(points)
    neighbours = NearestNeighbors(n_neighbors=5).fit(positions).kneighbors(return_distance=False)
    assert (groups[neighbours] == groups[:, None]).mean() > 0.9
    np.testing.assert_array_equal(positions, map_positions(points))


@pytest.mark.parametrize("points", [np.ones((1, 3)), np.ones((500, 1)), np.eye(2).repeat(200, 0), np.eye(11)])
def test_the_map_takes_degenerate_points(points):
    positions = map_positions(points)
    assert positions.shape == (len(points), 2)
    assert ((positions >= 0) & (positions <= 1)).all()


@pytest.mark.parametrize(
    ("times", "names", "periods"),
    [
        (["2001", None, "-44", "2001.0"], ["-44", "2001"], [1, -1, 0, 1]),
        (["2020-05-01", "2019", "2020-06"], ["2019", "2020"], [1, 0, 1]),
        (["2020-05-01 09:30:10", "2020-05-01"], ["2020-05-01", "2020-05-01 09:30"], [1, 0]),
        ([f"2020-0{1 + day % 2}-{day}" for day in range(10, 28)], ["2020-01", "2020-02"], [0, 1] * 9),
        ([str(year) for year in range(1990, 2010)], [str(year) for year in range(1990, 2010, 2)], np.arange(20) // 2),
        ([None, None], [], [-1, -1]),
    ],
)
def test_periods(times, names, periods):
    found = split_into_periods(pa.chunked_array([times], pa.string()))
    assert (found[0], found[1].tolist()) == (names, list(periods))
