"""The formats in which graph benchmarks come: LINQS ``.content`` and gnn-benchmark ``.npz``."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from getm_scale.errors import InputError
from getm_scale.inputs.objects import adjacency_network, from_matrix, node_table
from getm_scale.inputs.streams import read_blocks, split_lines
from getm_scale.inputs.table import Network, Table


def open_linqs(path: Path, encoding: str) -> Network:
    """Each line is an id, a number for each word, and a label."""
    ids, labels, counts, width = [], [], [], 0
    for first_line, block in read_blocks(path, encoding):
        lines = split_lines(block)
        (filled,) = np.nonzero(pc.match_substring_regex(lines, "^[^#]"))
        lines = lines.take(filled)
        if not len(lines):
            continue
        fields = pc.split_pattern(lines, "\t") if "\t" in lines[0].as_py() else pc.ascii_split_whitespace(lines)
        widths = pc.list_value_length(fields).to_numpy()
        width = width or max(widths[0], 3)
        for number in first_line + filled[widths != width][:1]:
            raise InputError(
                f"{path}: line {number:,} is not an id, a number for each word and a label: is the file cut short?"
            )
        ids.append(pc.list_element(fields, 0))
        labels.append(pc.list_element(fields, width - 1))
        cells = fields.flatten()
        rows, columns = np.nonzero(np.asarray(pc.not_equal(cells, "0")).reshape(-1, width)[:, 1:-1])
        values = pc.ascii_trim_whitespace(cells.take(rows * width + columns + 1)).cast(pa.float32()).to_numpy()
        counts.append(scipy.sparse.csr_array((values, (rows, columns)), (len(lines), width - 2)))
    if not ids:
        raise InputError(f"{path}: the file is empty")
    nodes = node_table(str(path), pa.concat_arrays(ids), {"label": pa.concat_arrays(labels)})
    return Network(nodes, counts=scipy.sparse.vstack(counts, format="csr"))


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
