"""Prepared graphs: a folder of flat arrays that opens as a ``Graph`` without being loaded."""

from __future__ import annotations

import itertools
import warnings
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from getm_scale import progress, scratch
from getm_scale.csr import Csr
from getm_scale.errors import InputError
from getm_scale.folders import PREPARED_GRAPH, publishing
from getm_scale.graph import Graph
from getm_scale.inputs.reading import read_graph
from getm_scale.inputs.threads import map_in_threads
from getm_scale.storage import digest, read_json, write_json

DESCRIPTION, NODES = PREPARED_GRAPH, "nodes.arrow"
SORTED, SORTED_ROWS = "sorted-", "sorted-rows"
DTYPES = {"indptr": "<i8", "indices": "<i4", "values": "<f4"}
CHUNK_ENTRIES = 1 << 20


def prepare_graph(
    folder: Path | str, nodes: Any = None, edges: Any = None, *, overwrite: bool = False, **options: Any
) -> Graph:
    """Read as ``read_graph`` does, with the words on disk instead of in memory, and write a prepared graph."""
    with publishing(folder, overwrite, DESCRIPTION) as staging, scratch.using(scratch.disk_folder(staging)):
        write_graph(staging, read_graph(nodes, edges, **options))
    return open_graph(folder, verify=False)


def write_graph(folder: Path, graph: Graph) -> None:
    """Fill an empty folder. A graph that is not in id order is also stored sorted, so that no fit has to copy it."""
    order = graph.id_order()
    copies = {"": None} if order is None else {"": None, SORTED: order}
    with progress.stage("writing the graph", len(copies) * (graph.links.n_entries + graph.counts.n_entries)) as bar:
        for prefix, rows in copies.items():
            for name, matrix in {"links": graph.links, "counts": graph.counts}.items():
                for n_entries in _write_matrix(folder / f"{prefix}{name}", matrix, rows, is_square=name == "links"):
                    bar.update(n_entries)
            nodes = pa.record_batch({"id": graph.ids, **graph.annotations})
            if rows is not None:  # a fit reads no other annotation
                nodes = nodes.select([name for name in nodes.schema.names if name in ("id", "label")]).take(
                    rows.numpy()
                )
                rows.argsort().numpy().astype(DTYPES["indptr"]).tofile(folder / SORTED_ROWS)
            with pa.ipc.new_file(str(folder / f"{prefix}{NODES}"), nodes.schema) as file:
                file.write_batch(nodes)
        names = sorted(path.name for path in folder.iterdir())
        files = dict(zip(names, map_in_threads(_measure, [folder / name for name in names]), strict=True))
    facts = {
        "files": files,
        "columns": graph.columns,
        "summary": graph.summary,
        "text_options": graph.text_options,
        "vocabulary": graph.vocabulary.to_pylist(),
    }
    write_json(folder / DESCRIPTION, {"checksum": digest(facts), **facts})


def open_graph(folder: Path | str, *, verify: bool = True) -> Graph:
    """Map a prepared graph, read-only. ``verify`` checks every byte, which is worth it: kernels trust offsets."""
    folder = Path(folder).expanduser()
    if not (folder / DESCRIPTION).is_file():
        raise InputError(f"{folder} is not a prepared graph, as it has no {DESCRIPTION}: make one with prepare")
    facts = read_json(folder / DESCRIPTION)
    if facts.pop("checksum", None) != digest(facts):
        raise InputError(f"{folder / DESCRIPTION} is damaged: its checksum does not match")

    def check(name: str) -> None:
        path, expected = folder / name, facts["files"][name]
        if not path.is_file() or path.stat().st_size != expected["bytes"] or (verify and _measure(path) != expected):
            raise InputError(f"{path} is missing or damaged: prepare the graph again")

    with progress.stage("opening the graph"):
        list(map_in_threads(check, facts["files"]))
    graph = _map_graph(folder, "", facts)
    if SORTED_ROWS in facts["files"]:
        stored = _map_graph(folder, SORTED, facts), _map(folder / SORTED_ROWS, DTYPES["indptr"])
        object.__setattr__(graph, "stored_sorted", stored)
    return graph


def _map_graph(folder: Path, prefix: str, facts: dict[str, Any]) -> Graph:
    nodes = pa.ipc.open_file(pa.memory_map(str(folder / f"{prefix}{NODES}"))).get_batch(0)
    vocabulary = pa.array(facts["vocabulary"], pa.string())

    def matrix(name: str, n_columns: int) -> Csr:
        files = {part: f"{prefix}{name}.{part}" for part in DTYPES}
        parts = {part: _map(folder / file, DTYPES[part]) for part, file in files.items() if file in facts["files"]}
        return Csr(n_columns=n_columns, **parts)

    annotations = {name: nodes[name] for name in nodes.schema.names[1:]}
    links, counts = matrix("links", len(nodes)), matrix("counts", len(vocabulary))
    about = {name: facts[name] for name in ("text_options", "summary", "columns")}
    return Graph(nodes["id"], links, counts, vocabulary, annotations, **about)


def _write_matrix(stem: Path, matrix: Csr, order: Tensor | None, is_square: bool) -> Iterator[int]:
    """Write the rows in ``order``, and a square matrix's columns too. Yields the size of each chunk written."""
    indptr, new_numbers = matrix.indptr, None
    if order is not None:
        indptr = torch.cat([indptr[:1], matrix.row_lengths()[order].cumsum(0)])
        new_numbers = order.argsort() if is_square else None

    def chunk(rows: tuple[int, int]) -> Csr:
        part = matrix[slice(*rows)] if order is None else matrix.take_rows(order[slice(*rows)])
        if new_numbers is None:
            return part
        keys = np.sort((part.entry_rows().long() << 32 | new_numbers[part.indices]).numpy())
        return Csr(part.indptr, torch.from_numpy(keys.astype(np.int32)), part.n_columns)

    starts = torch.searchsorted(indptr, torch.arange(0, matrix.n_entries, CHUNK_ENTRIES)).tolist()
    with ExitStack() as stack:
        parts = [part for part in DTYPES if getattr(matrix, part) is not None]
        files = {part: stack.enter_context(stem.with_suffix(f".{part}").open("wb")) for part in parts}
        files.pop("indptr").write(np.ascontiguousarray(indptr.numpy(), DTYPES["indptr"]).data)
        for rows in map_in_threads(chunk, itertools.pairwise([*starts, matrix.n_rows])):
            for part, file in files.items():
                file.write(np.ascontiguousarray(getattr(rows, part).numpy(), DTYPES[part]).data)
            yield rows.n_entries


def _map(path: Path, dtype: str) -> Tensor:
    if not path.stat().st_size:  # an empty file cannot be mapped
        return torch.from_numpy(np.empty(0, dtype))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # torch has no read-only tensors
        return torch.from_numpy(np.memmap(path, dtype, "r"))


def _measure(path: Path) -> dict[str, int]:
    size = path.stat().st_size
    return {"bytes": size, "crc32": zlib.crc32(np.memmap(path, np.uint8, "r").data) if size else 0}
