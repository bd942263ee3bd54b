"""What the page shows, as plain values: some for its template, and ``data`` for its script."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from getm_scale.report import tallies
from getm_scale.report.curves import run_curves
from getm_scale.report.layout import map_positions
from getm_scale.report.periods import split_into_periods
from getm_scale.report.sampling import largest, stratified_sample
from getm_scale.results.legend import NO_CLUSTER_COLOUR, NO_CLUSTER_NAME, named_clusters, named_topics, topic_mixes
from getm_scale.results.record import Results
from getm_scale.results.summary import SCORES

if TYPE_CHECKING:
    from getm_scale.estimators.base import GraphEstimator

SPACES = {"z": "z joint", "eta": "η links", "theta": "θ topics", "phi": "φ links"}
MORE_SCORES = {
    "diversity": "topic diversity",
    "jaccard": "Jaccard",
    "macro_f1": "classifier macro-F1",
    "micro_f1": "classifier micro-F1",
    "elbo_per_edge": "ELBO per link",
    "j": "joint log-likelihood J",
}
MOST_LISTED = 200  # clusters, and topics
MOST_CHARTED = 50
PAIRS, BRIDGES, SHARED_NODES = 12, 3, 10
WORDS_IN_TOPIC, MAIN_PARTS = 10, 4
THETA_SAMPLE = 60_000
TEXT_LENGTH = 120


def gather(model: GraphEstimator, map_nodes: int) -> dict[str, Any]:
    results = model.results_
    cluster_table, topic_table = named_clusters(results, model.names_), named_topics(results, model.names_)
    sizes, topic_shares = cluster_table["size"].to_numpy(), topic_table["share"].to_numpy()
    listed, charted = largest(sizes, MOST_LISTED), largest(sizes, MOST_CHARTED)
    listed_topics, charted_topics = largest(topic_shares, MOST_LISTED), largest(topic_shares, MOST_CHARTED)
    mixes, links = topic_mixes(results), tallies.symmetric_links(results)

    typical = tallies.typical_rows(results, listed)
    pairs = tallies.strongest_pairs(results, PAIRS, BRIDGES)
    overlaps = _overlaps(results, charted) if "memberships" in results.tables else None
    cited = [row for rows in typical for row in rows] + [row for pair in pairs for row, _ in pair.bridges]
    cited += [row for row, _ in overlaps["nodes"]] if overlaps else []
    rows = np.union1d(stratified_sample(model.labels_, map_nodes), np.array(cited, int))

    clusters = _records(cluster_table.select(["name", "colour", "size", "share"]))
    for number, own_rows, own_links in zip(listed, typical, links[listed].toarray(), strict=True):
        inside, own_links[number] = int(own_links[number]), 0
        clusters[number] |= {
            "words": cluster_table["words"][number].as_py(),
            "typical": own_rows,
            "topics": _main_parts(mixes[number]),
            "partners": _main_parts(own_links),
            "inside": 2 * inside / max(2 * inside + int(own_links.sum()), 1),
        }
    topics = _records(topic_table.select(["name", "colour", "share"]))
    for number in listed_topics:
        words = results.tables["topics"].filter(pc.equal(results.tables["topics"]["topic"], number))[:WORDS_IN_TOPIC]
        use = mixes[:, number] * sizes
        topics[number] |= {
            "words": _records(words.select(["word", "probability"])),
            "clusters": _main_parts(use / max(use.sum(), 1e-30)),
        }
    labels, confusion = tallies.confusion(results, charted)
    branching = getattr(model, "branching", ())
    data = {
        "clusters": clusters,
        "unassigned": {"name": NO_CLUSTER_NAME, "colour": NO_CLUSTER_COLOUR},
        "topics": [{"name": topic["name"], "colour": topic["colour"]} for topic in topics],
        "text_length": TEXT_LENGTH,
        "listed": listed.tolist(),
        "charted": charted.tolist(),
        "charted_topics": charted_topics.tolist(),
        "nodes": _nodes(results, rows),
        "maps": {name: _map(points) for name, points in model.embeddings(rows).items() if name in SPACES},
        "links": links[charted][:, charted].toarray().tolist(),
        "mixes": _rounded(mixes[charted][:, charted_topics]),
        "confusion": {"labels": [label[:TEXT_LENGTH] for label in labels], "counts": confusion.tolist()},
        "time": _over_time(model, charted, charted_topics),
        "overlaps": overlaps,
        "branching": list(branching) if len(branching) > 1 else None,
        "curves": [vars(curve) for curve in run_curves(results)],
    }
    metrics = results.metrics
    return {
        "data": data,
        "model": "GETM" if topics else "vGraph",
        "metrics": metrics,
        "scores": {name: metrics[key] for key, name in (SCORES | MORE_SCORES).items() if _is_number(metrics.get(key))},
        "options": {name: value for name, value in model.get_params().items() if value is not None},
        "spaces": SPACES,
        "topics": {int(number): topics[number] for number in listed_topics},
        "pairs": pairs,
        "point_of": {row: point for point, row in enumerate(rows.tolist())},
    }


def _nodes(results: Results, rows: np.ndarray) -> dict[str, list[Any]]:
    table = _clipped(results.nodes.take(rows))
    columns = {name: table[name].to_pylist() for name in table.column_names}
    degrees = results.links.row_lengths()[rows].tolist()
    return columns | {"row": rows.tolist(), "links": degrees, "confidence": _rounded(table["confidence"].to_numpy())}


def _map(points: np.ndarray) -> list[list[float]]:
    return _rounded(map_positions(points).T)


def _overlaps(results: Results, charted: np.ndarray) -> dict[str, Any]:
    members, ids = tallies.cover(results)
    communities = np.diff(members.indptr)
    widest = [at for at in np.argsort(-communities, kind="stable")[:SHARED_NODES] if communities[at] > 1]
    row_of = tallies.rows_by_id(results, [ids[at].as_py() for at in widest])
    among_charted = members[:, charted]
    return {
        "shared": (among_charted.T @ among_charted).toarray().tolist(),
        "histogram": np.bincount(communities)[1:].tolist(),
        "nodes": [(row_of[ids[at].as_py()], members[[at]].indices.tolist()) for at in widest],
    }


def _over_time(model: GraphEstimator, charted: np.ndarray, charted_topics: np.ndarray) -> dict[str, Any] | None:
    nodes = model.results_.nodes
    names, periods = split_into_periods(nodes["time"]) if "time" in nodes.column_names else ([], np.empty(0))
    if not names:
        return None
    side = len(model.results_.tables["clusters"]) + 1
    cells = np.bincount((periods + 1) * side + model.labels_ + 1, minlength=(len(names) + 1) * side)
    counts = cells.reshape(-1, side)[1:]
    totals = counts.sum(1)
    shares = {"periods": names, "totals": totals.tolist(), "clusters": _rounded(counts[:, charted + 1].T / totals)}
    if len(charted_topics):
        rows = stratified_sample(periods, THETA_SAMPLE)
        theta = model.embeddings(rows)["theta"][:, charted_topics]
        shares["topics"] = _rounded(np.array([theta[periods[rows] == at].mean(0) for at in range(len(names))]).T)
    return shares | {"undated": len(nodes) - int(totals.sum()), "sample": min(THETA_SAMPLE, len(nodes))}


def _main_parts(values: np.ndarray) -> list[tuple[int, float]]:
    """The positions and values of the few largest."""
    return [(int(at), round(values[at].item(), 4)) for at in np.argsort(-values)[:MAIN_PARTS] if values[at] > 0.005]


def _records(table: pa.Table) -> list[dict[str, Any]]:
    return _clipped(table).to_pylist()


def _clipped(table: pa.Table) -> pa.Table:
    columns = [
        pc.utf8_slice_codeunits(column, 0, TEXT_LENGTH) if column.type in (pa.string(), pa.large_string()) else column
        for column in table.columns
    ]
    return pa.table(columns, table.column_names)


def _rounded(values: np.ndarray) -> list[Any]:
    return values.astype(float).round(4).tolist()


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)
