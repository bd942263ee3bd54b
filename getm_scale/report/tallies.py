"""Counts over all the nodes of a run that its tables do not hold already."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from getm_scale.report.sampling import largest
from getm_scale.results.record import Results

MOST_LABELS = 50
CHUNK_ROWS = 1 << 13
ID_SEPARATOR = " | "  # in the column typical_nodes


@dataclass
class Pair:
    """Two clusters, the links between them, and the nodes that hold most of those."""

    first: int
    second: int
    links: int
    bridges: list[tuple[int, int]]  # a node's row, and its links to the other cluster


def symmetric_links(results: Results) -> scipy.sparse.csr_array:
    """(K, K) links between clusters; the diagonal holds those inside."""
    first, second, links = (results.tables["cluster_links"][name].to_numpy() for name in ("cluster", "other", "links"))
    upper = scipy.sparse.csr_array((links, (first, second)), shape=(len(results.tables["clusters"]),) * 2)
    return upper + scipy.sparse.triu(upper, 1).T


def strongest_pairs(results: Results, n_pairs: int, n_bridges: int) -> list[Pair]:
    table = results.tables["cluster_links"].filter(pc.field("cluster") != pc.field("other"))
    strongest = table.take(np.argsort(-table["links"].to_numpy(), kind="stable")[:n_pairs]).to_pylist()
    side = len(results.tables["clusters"]) + 1  # cluster −1 comes first
    pair_of = np.zeros((side, side), np.int8)
    for number, row in enumerate(strongest, 1):
        pair_of[row["cluster"] + 1, row["other"] + 1] = pair_of[row["other"] + 1, row["cluster"] + 1] = number
    owners, pair_of_entry = _entries_of_pairs(results, pair_of)
    pairs = []
    for number, row in enumerate(strongest, 1):
        nodes, links = np.unique(owners[pair_of_entry == number], return_counts=True)
        bridges = [(int(nodes[at]), int(links[at])) for at in np.argsort(-links, kind="stable")[:n_bridges]]
        pairs.append(Pair(row["cluster"], row["other"], row["links"], bridges))
    return pairs


def _entries_of_pairs(results: Results, pair_of: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The node and the pair of each link end whose two clusters have a number in ``pair_of``."""
    groups = (results.nodes["cluster"].to_numpy() + 1).astype(np.min_scalar_type(len(pair_of)))  # to stay in cache
    owners, pairs = [], []
    for start in range(0, len(groups), CHUNK_ROWS):
        links = results.links[start : start + CHUNK_ROWS]
        indptr = links.indptr.numpy()
        cells = np.repeat(groups[start : start + CHUNK_ROWS].astype(np.intp) * len(pair_of), np.diff(indptr))
        cells += groups.take(links.indices.numpy())
        pair_of_entry = pair_of.take(cells)
        entries = np.flatnonzero(pair_of_entry != 0)
        owners.append(start + np.searchsorted(indptr, entries, "right") - 1)
        pairs.append(pair_of_entry[entries])
    return np.concatenate(owners), np.concatenate(pairs)


def typical_rows(results: Results, clusters: np.ndarray) -> list[list[int]]:
    """The rows of the nodes that the table ``clusters`` calls typical, for the given clusters."""
    listed = [
        text.split(ID_SEPARATOR) for text in results.tables["clusters"]["typical_nodes"].take(clusters).to_pylist()
    ]
    # An id may hold the separator, so any run of pieces may be one.
    candidates = [
        [
            ID_SEPARATOR.join(pieces[start : end + 1])
            for start in range(len(pieces))
            for end in range(start, len(pieces))
        ]
        for pieces in listed
    ]
    row_of = rows_by_id(results, [name for names in candidates for name in names])
    return [[row_of[name] for name in names if name in row_of] for names in candidates]


def rows_by_id(results: Results, wanted: list[str]) -> dict[str, int]:
    ids = results.nodes["id"]
    rows = np.flatnonzero(pc.is_in(ids, pa.array(wanted, ids.type)).to_numpy())
    return dict(zip(ids.take(rows).to_pylist(), rows.tolist(), strict=True))


def confusion(results: Results, clusters: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The commonest labels, and (labels, given clusters) counts of nodes. Labels are in order of main cluster."""
    if "label" not in results.nodes.column_names:
        return [], np.zeros((0, len(clusters)), int)
    known = results.nodes.select(["label", "cluster"]).drop_null()
    labels = known["label"].combine_chunks().dictionary_encode()
    codes, side = labels.indices.to_numpy(), len(results.tables["clusters"]) + 1
    common = largest(np.bincount(codes), MOST_LABELS)
    names = [str(name) for name in labels.dictionary.take(common).to_pylist()]
    slots = np.full(len(labels.dictionary), len(common))
    slots[common] = np.arange(len(common))
    cells = np.bincount(slots[codes] * side + known["cluster"].to_numpy() + 1, minlength=(len(common) + 1) * side)
    counts = cells.reshape(-1, side)[:, clusters + 1]
    order = np.argsort(counts[:-1].argmax(1), kind="stable").tolist()
    if len(labels.dictionary) > len(common):
        names.append(f"{len(labels.dictionary) - len(common):,} other labels")
        order.append(len(common))
    return [names[at] for at in order], counts[order]


def cover(results: Results) -> tuple[scipy.sparse.csr_array, pa.ChunkedArray]:
    """vGraph's memberships as a (nodes with links, K) matrix of ones, and those nodes' ids."""
    table = results.tables["memberships"]  # each node's rows are together
    ids = table["id"]
    starts = np.flatnonzero(np.r_[len(ids) > 0, pc.not_equal(ids[1:], ids[:-1]).to_numpy()])
    parts = (np.ones(len(ids), np.int32), table["community"].to_numpy(), np.r_[starts, len(ids)])
    return scipy.sparse.csr_array(parts, shape=(len(starts), len(results.tables["clusters"]))), ids.take(starts)
