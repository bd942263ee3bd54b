"""What a fit found about its graph, and the files that hold it."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from torch import Tensor

from getm_scale.csr import Csr
from getm_scale.errors import InputError
from getm_scale.storage import digest, read_facts, read_tensors, write_tensors

ASSIGNMENT_COLUMNS = ["id", "cluster", "confidence"]
ID_COLUMNS = {"id", "source", "target"}  # written exactly as given


@dataclass(eq=False)
class Results:
    nodes: pa.Table  # in input order: id, cluster, confidence, and the graph's annotations
    arrays: dict[str, Tensor]  # one row for each node, from which the estimator derives its embeddings
    links: Csr
    tables: dict[str, pa.Table]  # each is also written as NAME.csv
    metrics: dict[str, Any]

    def write_assignments(self, run: Path) -> None:
        write_csv(run / "assignments.csv", self.nodes.select(ASSIGNMENT_COLUMNS))
        (run / "metrics.json").write_text(json.dumps(self.metrics, indent=1) + "\n")

    def write(self, run: Path) -> None:
        """The CSV files and metrics.json for people, and results/ for reading back."""
        self.write_assignments(run)
        (run / "results").mkdir()
        for name, table in {"nodes": self.nodes, **self.tables}.items():
            pq.write_table(table, run / "results" / f"{name}.parquet", use_dictionary=False, write_page_checksum=True)
        for name, table in self.tables.items():
            write_csv(run / f"{name}.csv", table)
        tensors = {**self.arrays, "links/indptr": self.links.indptr, "links/indices": self.links.indices}
        write_tensors(
            run / "results" / "arrays.safetensors", tensors, {"tables": [*self.tables], "metrics": self.metrics}
        )

    def are_in(self, run: Path) -> bool:
        """Whether the folder holds these very results. No two fits have the same metrics, which include their times."""
        return digest(read_facts(run / "results" / "arrays.safetensors")["metrics"]) == digest(self.metrics)

    @classmethod
    def read(cls, run: Path) -> Results:
        arrays, facts = read_tensors(run / "results" / "arrays.safetensors")
        nodes, *tables = (_read_table(run / "results" / f"{name}.parquet") for name in ["nodes", *facts["tables"]])
        links = Csr(arrays.pop("links/indptr"), arrays.pop("links/indices"), len(nodes))
        return cls(nodes, arrays, links, dict(zip(facts["tables"], tables, strict=True)), facts["metrics"])


def write_csv(path: Path, table: pa.Table) -> None:
    """Write a table. Text that a spreadsheet would run as a formula gets a leading apostrophe, except in ids."""
    columns = [
        pc.replace_substring_regex(column, r"^([=+\-@\t\r])", r"'\1")
        if column.type in (pa.string(), pa.large_string()) and name not in ID_COLUMNS
        else column
        for name, column in zip(table.column_names, table.columns, strict=True)
    ]
    with path.open("wb") as file:
        file.write(f"{','.join(table.column_names)}\n".encode())  # Arrow would quote the names
        pyarrow.csv.write_csv(
            pa.table(columns, table.column_names), file, pyarrow.csv.WriteOptions(include_header=False)
        )


def _read_table(path: Path) -> pa.Table:
    try:
        return pq.ParquetFile(path, page_checksum_verification=True).read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is missing or damaged: {error}") from error
