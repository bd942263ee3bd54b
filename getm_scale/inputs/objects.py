"""Tables, matrices and graphs of other libraries. None is imported here: whoever holds such an object has done that."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse
import torch

from getm_scale.errors import InputError
from getm_scale.inputs.columns import Header
from getm_scale.inputs.ids import UNKNOWN, IdIndex
from getm_scale.inputs.table import Network, Table, arrow_table, as_text, columns_table, to_arrow

_FEATURE_NAMES = ("x", "feat", "features", "counts")


def open_object(source: Any, role: str, header: Header) -> Table | Network:
    """``role`` is "nodes" or "edges", and decides whether a matrix holds word counts or links."""
    name = f"the {role} {type(source).__name__}"
    if isinstance(source, pd.DataFrame):
        return _from_pandas(name, source, role, header)
    if _is_a(source, "polars", "DataFrame"):
        return arrow_table(name, source.to_arrow())
    if _is_a(source, "polars", "LazyFrame"):
        return arrow_table(name, source.collect().to_arrow())
    if _is_a(source, "networkx", "Graph"):
        return _from_networkx(name, source)
    if _is_a(source, "igraph", "Graph"):
        return _from_igraph(name, source)
    if _is_a(source, "torch_geometric.data", "Data"):
        return _from_pyg(name, source)
    if _is_a(source, "dgl", "DGLGraph"):
        return _from_dgl(name, source)
    if is_matrix(source):
        return from_matrix(name, source, role)
    if isinstance(source, Mapping):
        if len({len(column) for column in source.values()}) > 1:
            raise InputError(f"{name}: its columns differ in length")
        return columns_table(name, source)
    if hasattr(source, "__arrow_c_stream__") and not isinstance(source, pd.Series):
        return arrow_table(name, pa.table(source))
    if isinstance(source, list | pd.Series):
        return _from_list(name, list(source), role)
    raise InputError(f"{name}: cannot be read: pass a path, a table, a matrix, or a networkx, igraph, PyG or DGL graph")


def is_matrix(source: Any) -> bool:
    dense_or_torch = isinstance(source, np.ndarray | torch.Tensor)
    return dense_or_torch or scipy.sparse.issparse(source) or _is_a(source, "torch_sparse", "SparseTensor")


def _is_a(source: Any, module: str, kind: str) -> bool:
    return module in sys.modules and isinstance(source, getattr(sys.modules[module], kind))


def _from_pandas(name: str, frame: pd.DataFrame, role: str, header: Header) -> Table:
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f"{name}: more than one column is called {repeated!r}: rename all but one")
    columns = dict(frame.items())
    if role == "nodes" and not Header(header.roles[:1]).score(columns):
        index_name = str(frame.index.name)
        columns[index_name if Header(header.roles[:1]).score([index_name]) else "id"] = frame.index.to_series()
    return columns_table(name, columns)


def _from_list(name: str, rows: list[Any], role: str) -> Table:
    if rows and all(isinstance(row, Mapping) for row in rows):
        return columns_table(name, _attribute_columns(rows))
    if role == "nodes":
        return columns_table(name, {"id": np.arange(len(rows)), "text": rows})
    if not all(isinstance(row, tuple | list) and len(row) > 1 for row in rows):
        raise InputError(f"{name}: each link must be a pair (source, target)")
    return columns_table(name, {"source": [row[0] for row in rows], "target": [row[1] for row in rows]})


def _attribute_columns(records: Sequence[Mapping[Any, Any]]) -> dict[str, list[Any]]:
    keys = dict.fromkeys(key for record in records for key in record)
    return {str(key): [record.get(key) for record in records] for key in keys}


def node_table(name: str, ids: Any, attributes: Mapping[str, Any]) -> Table:
    """The ids first, then the attributes. An attribute called "id" gives way to the ids that the links use."""
    return columns_table(name, {"id": ids} | {key: values for key, values in attributes.items() if key != "id"})


def listed_network(
    name: str, ids: list[Any], attributes: Sequence[Mapping[Any, Any]], sources: pa.Array, targets: pa.Array
) -> Network:
    """A network from its nodes' ids, their attributes, and the ids at the two ends of its links."""
    index, ends = IdIndex(as_text(to_arrow(ids))), []
    unlisted: list[str] = []
    for side in (sources, targets):
        ends.append(rows := index.rows(side))
        strangers = as_text(side.filter(rows == UNKNOWN)).to_pylist()
        rows[rows == UNKNOWN] = len(ids) + len(unlisted) + np.arange(len(strangers))
        unlisted += strangers
    return Network(node_table(name, ids, _attribute_columns(attributes)), (ends[0], ends[1]), unlisted)


def _from_networkx(name: str, graph: Any) -> Network:
    flat = list(chain.from_iterable(graph.edges(data="weight")))
    network = listed_network(name, list(graph), list(graph.nodes.values()), to_arrow(flat[::3]), to_arrow(flat[1::3]))
    return replace(network, has_weights=any(weight is not None for weight in flat[2::3]))


def _from_igraph(name: str, graph: Any) -> Network:
    attributes = {key: graph.vs[key] for key in graph.vs.attributes()}
    ids = attributes.get("name") or attributes.get("id")
    nodes = node_table(name, ids or np.arange(graph.vcount()), attributes)
    ends = np.fromiter(chain.from_iterable(graph.get_edgelist()), np.int64, 2 * graph.ecount())
    return Network(nodes, (ends[::2], ends[1::2]), has_ids=bool(ids), has_weights=graph.is_weighted())


def _from_pyg(name: str, data: Any) -> Network:
    if data.edge_index is not None:
        ends = data.edge_index
    else:
        ends = _to_scipy(name, data.adj_t).nonzero() if "adj_t" in data else np.empty((2, 0), np.int64)
    return replace(_from_tensors(name, data.num_nodes, data.to_dict(), ends), has_weights=data.edge_weight is not None)


def _from_dgl(name: str, graph: Any) -> Network:
    if not graph.is_homogeneous:
        raise InputError(f"{name}: has several types of nodes or links: pass dgl.to_homogeneous(graph)")
    return replace(
        _from_tensors(name, graph.num_nodes(), graph.ndata, graph.edges()), has_weights="weight" in graph.edata
    )


def _from_tensors(name: str, n_nodes: int, fields: Mapping[str, Any], ends: Any) -> Network:
    attributes: dict[str, Any] = {}
    for key, values in fields.items():
        if (
            isinstance(values, torch.Tensor)
            and values.shape in ((n_nodes,), (n_nodes, 1))
            and key not in _FEATURE_NAMES
        ):
            attributes[key] = values.reshape(-1).numpy(force=True)
        elif isinstance(values, list | np.ndarray) and len(values) == n_nodes:
            attributes[key] = list(values)
    features = next((fields[key] for key in _FEATURE_NAMES if key in fields), None)
    source, target = (torch.as_tensor(side).numpy(force=True) for side in ends)
    if len(source) and not 0 <= min(source.min(), target.min()) <= max(source.max(), target.max()) < n_nodes:
        raise InputError(f"{name}: has links to nodes outside 0 to {n_nodes - 1}")
    return Network(
        node_table(name, attributes.get("id", np.arange(n_nodes)), attributes),
        (source, target),
        counts=None if features is None else _to_scipy(name, features),
        has_ids="id" in attributes,
    )


def from_matrix(name: str, matrix: Any, role: str) -> Table | Network:
    is_dense = isinstance(matrix, np.ndarray) or (isinstance(matrix, torch.Tensor) and matrix.layout == torch.strided)
    if role == "edges" and is_dense and matrix.ndim == 2 and 2 in matrix.shape and matrix.shape != (2, 2):
        pairs = matrix.numpy(force=True) if isinstance(matrix, torch.Tensor) else matrix
        source, target = pairs if len(pairs) == 2 else pairs.T
        return columns_table(name, {"source": source, "target": target})
    rows = _to_scipy(name, matrix)
    nodes = node_table(name, np.arange(rows.shape[0]), {})
    if role == "nodes":
        return Network(nodes, counts=rows, has_ids=False)
    return adjacency_network(nodes, rows, has_ids=False)


def adjacency_network(nodes: Table, adjacency: scipy.sparse.csr_array, has_ids: bool) -> Network:
    if adjacency.shape != (nodes.n_rows, nodes.n_rows):
        raise InputError(f"{nodes.name}: an adjacency matrix must be square, with a row a node, not {adjacency.shape}")
    return Network(nodes, adjacency.nonzero(), has_ids=has_ids, has_weights=not np.isin(adjacency.data, (0, 1)).all())


def _to_scipy(name: str, matrix: Any) -> scipy.sparse.csr_array:
    if _is_a(matrix, "torch_sparse", "SparseTensor"):
        matrix = matrix.to_torch_sparse_coo_tensor()
    if matrix.ndim != 2 or (isinstance(matrix, np.ndarray) and matrix.dtype.kind not in "biuf"):
        raise InputError(f"{name}: a matrix must have two dimensions and hold numbers")
    if isinstance(matrix, torch.Tensor):
        entries = matrix.detach().cpu().to_sparse_coo().coalesce()
        matrix = scipy.sparse.coo_array((entries.values().float().numpy(), entries.indices().numpy()), entries.shape)
    return scipy.sparse.csr_array(matrix, dtype=np.float32)
