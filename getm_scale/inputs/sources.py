"""Choose the reader for a path or an object."""

from __future__ import annotations

from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from getm_scale.errors import InputError
from getm_scale.folders import MANIFEST, PREPARED_GRAPH
from getm_scale.inputs.columns import Header, plain
from getm_scale.inputs.delimited import open_delimited
from getm_scale.inputs.graph_files import open_linqs, open_npz
from getm_scale.inputs.graphml import open_graphml
from getm_scale.inputs.json_files import open_json
from getm_scale.inputs.objects import open_object
from getm_scale.inputs.openalex import with_plain_abstracts
from getm_scale.inputs.streams import format_suffix, open_bytes, reading
from getm_scale.inputs.table import Batch, Network, Table, rows_per_batch
from getm_scale.inputs.workbooks import open_workbook

_UNSUPPORTED = {
    ".numbers": "save the sheet as xlsx or CSV",
    **dict.fromkeys([".zip", ".tar", ".tgz", ".7z", ".xz"], "unpack it first"),
    **dict.fromkeys([".pkl", ".pickle", ".pt"], "pickles are unsafe, so load it in Python and pass the object"),
    **dict.fromkeys([".gml", ".gexf", ".net"], "save the graph as GraphML"),
    ".circles": "it lists communities, not nodes or links",
}


def open_source(source: Any, role: str, header: Header, encoding: str) -> Table | Network:
    """``role`` is "nodes" or "edges"."""
    if isinstance(source, str | PathLike):
        path = Path(source).expanduser()
        opened = (_open_folder if path.is_dir() else _open_file)(path, role, header, encoding)
    else:
        opened = open_object(source, role, header)
    return with_plain_abstracts(opened) if isinstance(opened, Table) else opened


def _open_file(path: Path, role: str, header: Header, encoding: str) -> Table | Network:
    with reading(path):
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: is a pipe or a device, which cannot be read twice: save it to a file")
        with open_bytes(path) as stream:
            start = stream.read(256)
        if not start:
            raise InputError(f"{path}: the file is empty")
        suffix = format_suffix(path)
        if suffix in (".parquet", ".pq") or start.startswith(b"PAR1\x15"):
            return _open_parquet(path)
        if suffix in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
            return open_workbook(path, header)
        if suffix == ".npz":
            return open_npz(path, role)
        if suffix == ".content":
            return open_linqs(path, encoding)
        if suffix in (".graphml", ".xml"):
            return open_graphml(path)
        if suffix in (".json", ".jsonl", ".ndjson") or (suffix != ".csv" and start.lstrip().startswith(b'{"')):
            return open_json(path, encoding)
        if suffix in _UNSUPPORTED:
            raise InputError(f"{path}: {suffix} files are not read: {_UNSUPPORTED[suffix]}")
        return open_delimited(path, header, encoding)


def _open_parquet(path: Path) -> Table:
    with pq.ParquetFile(path) as file:
        columns, metadata = file.schema_arrow.names, file.metadata

    def read(positions: list[int]) -> Iterator[Batch]:
        names = [columns[position] for position in positions]
        groups = [metadata.row_group(group) for group in range(metadata.num_row_groups)]
        parts = [group.column(column) for group in groups for column in range(group.num_columns)]
        n_bytes = sum(part.total_uncompressed_size for part in parts if part.path_in_schema.split(".")[0] in names)
        with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            for batch in file.iter_batches(
                rows_per_batch(metadata.num_rows, n_bytes), columns=names, use_threads=False
            ):
                yield [batch[name] for name in names]

    return Table(str(path), columns, metadata.num_rows, read)


def _open_folder(folder: Path, role: str, header: Header, encoding: str) -> Table:
    """The parts of one table, as Spark, Dask and the OpenAlex snapshot write them."""
    if (folder / PREPARED_GRAPH).is_file() and (folder / MANIFEST).is_file():
        raise InputError(f"{folder}: is a prepared graph: open it with --graph, or with open_graph")
    paths = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file()
        and path.stem.lower() not in ("manifest", "readme", "license")
        and not any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
    ]
    parts = [part for path in paths if isinstance(part := _open_file(path, role, header, encoding), Table)]
    if not parts or len(parts) < len(paths):
        raise InputError(f"{folder}: a folder must hold the parts of one table and nothing else")
    columns = parts[0].columns

    def position_in(part: Table, name: str) -> int:
        if plain(name) not in map(plain, part.columns):
            raise InputError(f"{part.name}: no column {name!r}, which {parts[0].name} in the same folder has")
        return part.columns.index(name) if name in part.columns else list(map(plain, part.columns)).index(plain(name))

    def read(positions: list[int]) -> Iterator[Batch]:
        chosen = [[position_in(part, columns[position]) for position in positions] for part in parts]
        for part, part_positions in zip(parts, chosen, strict=True):
            yield from part.batches(part_positions)

    return Table(str(folder), columns, sum(part.n_rows for part in parts), read)
