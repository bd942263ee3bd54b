"""The formats in which graph benchmarks come: LINQS ``.content``, gnn-benchmark ``.npz`` and GraphML."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import scipy.sparse

from getm_scale.errors import InputError
from getm_scale.inputs.objects import adjacency_network, from_matrix, listed_network, node_table
from getm_scale.inputs.streams import open_bytes, read_lines
from getm_scale.inputs.table import Network, Table


def open_linqs(path: Path, encoding: str) -> Network:
    """Each line is an id, a number for each word, and a label."""
    ids, labels, columns, values, n_words = [], [], [], [], 0
    for number, line in enumerate(read_lines(path, encoding), 1):
        if not line.strip() or line.startswith("#"):
            continue
        fields = line.strip().split("\t" if "\t" in line.strip() else None)
        n_words = n_words or len(fields) - 2
        try:
            row = np.array(fields[1:-1], np.float32).reshape(max(n_words, 1))
        except ValueError as error:
            raise InputError(
                f"{path}: line {number:,} is not an id, a number for each word and a label: is the file cut short?"
            ) from error
        ids.append(fields[0])
        labels.append(fields[-1])
        columns.append(np.flatnonzero(row))
        values.append(row[columns[-1]])
    if not ids:
        raise InputError(f"{path}: the file is empty")
    indptr = np.cumsum([0, *map(len, columns)])
    counts = scipy.sparse.csr_array((np.concatenate(values), np.concatenate(columns), indptr), (len(ids), n_words))
    return Network(node_table(str(path), ids, {"label": labels}), counts=counts)


def open_npz(path: Path, role: str) -> Table | Network:
    """A gnn-benchmark graph, or one matrix from ``scipy.sparse.save_npz``. Nothing is ever unpickled."""
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
        try:
            if "format" in arrays:
                matrix = scipy.sparse.load_npz(path)
                if hasattr(matrix, "check_format"):
                    matrix.check_format(full_check=True)
                return from_matrix(str(path), matrix, role)
            return _benchmark_graph(path, arrays)
        except KeyError as error:
            raise InputError(f"{path}: is no graph in gnn-benchmark's layout: {error.args[0]}") from error
        except ValueError as error:
            if "allow_pickle" not in str(error):
                raise
            raise InputError(f"{path}: holds pickled objects, which are unsafe to load: save plain arrays") from error


def _benchmark_graph(path: Path, arrays: Mapping[str, np.ndarray]) -> Network:
    def matrix(name: str) -> scipy.sparse.csr_array:
        if f"{name}_matrix" in arrays:
            return scipy.sparse.csr_array(arrays[f"{name}_matrix"], dtype=np.float32)
        prefix = f"{name}_matrix." if f"{name}_matrix.data" in arrays else f"{name}_"
        data, indices, indptr, shape = (arrays[prefix + part] for part in ("data", "indices", "indptr", "shape"))
        rows = scipy.sparse.csr_array((data, indices, indptr), tuple(shape), dtype=np.float32)
        rows.check_format(full_check=True)
        return rows

    adjacency = matrix("adj")
    attributes = {}
    if "labels" in arrays and (labels := arrays["labels"]).ndim == 1:
        names = arrays.get("class_names", np.empty(0))
        is_named = labels.dtype.kind in "iu" and ((labels >= 0) & (labels < len(names))).all()
        attributes["label"] = names[labels] if is_named else labels
    ids = arrays["node_names"] if "node_names" in arrays else np.arange(adjacency.shape[0])
    has_counts = any(key in arrays for key in ("attr_data", "attr_matrix", "attr_matrix.data"))
    network = adjacency_network(node_table(str(path), ids, attributes), adjacency, has_ids="node_names" in arrays)
    words = arrays["attr_names"].astype(str).tolist() if "attr_names" in arrays else None
    return replace(network, counts=matrix("attr") if has_counts else None, words=words)


def open_graphml(path: Path) -> Network:
    names: dict[str | None, str] = {}  # of the nodes' attributes, by key
    defaults: dict[str, str | None] = {}
    ids, attributes, pairs, has_weights = [], [], [], False
    with open_bytes(path) as stream:
        for _, element in ElementTree.iterparse(stream):
            kind = element.tag.rpartition("}")[2]
            if kind == "key":
                name = element.get("attr.name") or element.get("id", "")
                if element.get("for", "all") in ("node", "all"):
                    names[element.get("id")], defaults[name] = name, element.findtext("{*}default")
                has_weights |= element.get("for") == "edge" and name.lower() == "weight"
            elif kind == "node":
                values = {data.get("key"): "".join(data.itertext()) for data in element.iterfind("{*}data")}
                ids.append(element.get("id"))
                attributes.append(defaults | {names.get(key, str(key)): value for key, value in values.items()})
                element.clear()
            elif kind == "edge":
                pairs.append((element.get("source", ""), element.get("target", "")))
                element.clear()
    if not ids:
        raise InputError(f"{path}: holds no GraphML nodes")
    return replace(listed_network(str(path), ids, attributes, pairs), has_weights=has_weights)
