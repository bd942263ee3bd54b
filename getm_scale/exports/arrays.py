"""Embeddings and γ as Parquet or npy, a row for each node in input order."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from getm_scale.exports.tables import named_nodes, named_tables
from getm_scale.results.record import write_csv

if TYPE_CHECKING:
    from getm_scale.estimators.base import GraphEstimator

CHUNK_ROWS = 1 << 16


def write_parquet(model: GraphEstimator, folder: Path) -> None:
    for name, table in named_tables(model).items():
        pq.write_table(table, folder / f"{name}.parquet")
    writers: dict[str, pq.ParquetWriter] = {}
    with ExitStack() as stack:
        for name, start, values in _chunks(model):
            columns = {f"{name}_{number}": column for number, column in enumerate(values.T)}
            table = pa.table({"id": model.results_.nodes["id"].slice(start, len(values)), **columns})
            if name not in writers:  # floats neither repeat nor compress
                settings = {"use_dictionary": False, "compression": "none", "write_statistics": False}
                writers[name] = stack.enter_context(
                    pq.ParquetWriter(folder / f"{name}.parquet", table.schema, **settings)
                )
            writers[name].write_table(table)


def write_npy(model: GraphEstimator, folder: Path) -> None:
    write_csv(folder / "nodes.csv", named_nodes(model))
    files: dict[str, BinaryIO] = {}
    with ExitStack() as stack:
        for name, _, values in _chunks(model):
            if name not in files:
                files[name] = stack.enter_context((folder / f"{name}.npy").open("wb"))
                shape = (len(model.results_.nodes), values.shape[1])
                np.lib.format.write_array_header_1_0(
                    files[name], {"descr": values.dtype.str, "fortran_order": False, "shape": shape}
                )
            files[name].write(np.ascontiguousarray(values).data)


def _chunks(model: GraphEstimator) -> Iterator[tuple[str, int, np.ndarray]]:
    """An array's name, a first row and the rows from there. γ of all nodes at once may not fit in memory."""
    n_nodes = len(model.results_.nodes)
    for start in range(0, n_nodes, CHUNK_ROWS):
        for name, values in model.embeddings(np.arange(start, min(start + CHUNK_ROWS, n_nodes))).items():
            yield name, start, values
