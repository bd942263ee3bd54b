"""JSON Lines, and JSON documents that hold a list of records. Numbers are kept as they are written."""

from __future__ import annotations

import io
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from getm_scale.errors import InputError
from getm_scale.inputs.limits import check_memory
from getm_scale.inputs.objects import listed_network
from getm_scale.inputs.openalex import INVERTED_ABSTRACT
from getm_scale.inputs.streams import (
    MAX_RECORD_BYTES,
    estimate_bytes,
    estimate_rows,
    first_lines,
    open_text,
    read_blocks,
)
from getm_scale.inputs.table import Batch, Network, Table, batch_rows, to_arrow

Record = dict[str, Any]

_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda name: None, strict=False)
_NOT_SPACE = re.compile(r"\S")
_SAMPLE_RECORDS = 1000
_MAX_DEPTH = 3  # as in primary_topic.field.display_name
_BYTES_PER_DOCUMENT_BYTE = 8


def open_json(path: Path, encoding: str) -> Table | Network:
    if _holds_lines(path, encoding):
        sample = first_lines(path, encoding)
        columns = _columns(_line_records(path, sample, 1))

        def read(positions: list[int]) -> Iterator[Batch]:
            return _line_batches(path, encoding, [columns[at] for at in positions])

        return Table(str(path), [".".join(keys) for keys in columns], estimate_rows(path, sample), read)

    check_memory(str(path), _BYTES_PER_DOCUMENT_BYTE * estimate_bytes(path), "save it as JSON Lines, a record a line")
    with open_text(path, encoding) as text:
        documents = list(_documents(path, text.read()))
    if len(documents) == 1 and isinstance(graph := documents[0], dict) and "nodes" in graph:
        links = _records(path, graph.get("edges", graph.get("links", [])))
        ends = (to_arrow([link.get(end) for link in links]) for end in ("source", "target"))
        nodes = _records(path, graph["nodes"])
        return listed_network(str(path), [node.get("id") for node in nodes], nodes, *ends)
    records = [record for document in documents for record in _records(path, document)]
    columns = _columns(records)
    names = [".".join(keys) for keys in columns]
    return Table(str(path), names, len(records), lambda positions: _batches(records, [columns[at] for at in positions]))


def _holds_lines(path: Path, encoding: str) -> bool:
    """Whether the first line is a whole value and more follows it."""
    with open_text(path, encoding) as text:
        lines = (line for line in iter(lambda: text.readline(MAX_RECORD_BYTES), "") if line.strip())
        try:
            _DECODER.decode(next(lines, ""))
        except json.JSONDecodeError:
            return False
        return next(lines, None) is not None


def _line_batches(path: Path, encoding: str, columns: list[tuple[str, ...]]) -> Iterator[Batch]:
    """msgspec skips the fields that are not wanted. What it refuses, such as NaN, goes to the slower ``json``."""
    names = {keys[0]: f"field_{number}" for number, keys in enumerate(columns)}
    fields = [(name, msgspec.Raw if key == INVERTED_ABSTRACT else Any, None) for key, name in names.items()]
    record_type = msgspec.defstruct("Record", fields, rename={name: key for key, name in names.items()}, gc=False)
    decoder = msgspec.json.Decoder(record_type, float_hook=str)

    def column(records: list[Any], keys: tuple[str, ...]) -> pa.Array:
        values = list(map(attrgetter(names[keys[0]]), records))
        if keys[0] == INVERTED_ABSTRACT:
            return pa.array([raw and bytes(raw) for raw in values], pa.string())
        return to_arrow([_field(value, keys[1:]) for value in values] if keys[1:] else values)

    for number, block in read_blocks(path, encoding):
        with suppress(msgspec.DecodeError):
            records = decoder.decode_lines(block)
            batch = [column(records, keys) for keys in columns]
            if not all(values.null_count for values in batch):  # or else a line may be a page of records
                yield batch
                continue
        yield from _batches(_line_records(path, io.StringIO(block, newline=""), number), columns)


def _line_records(path: Path, lines: Iterable[str], first_line: int) -> Iterator[Record]:
    for number, line in enumerate(lines, first_line):
        for document in _documents(path, line, number):
            yield from _records(path, document)


def _documents(path: Path, text: str, first_line: int = 1) -> Iterator[Any]:
    position = 0
    while start := _NOT_SPACE.search(text, position):
        try:
            document, position = _DECODER.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            line = first_line + text.rstrip().count("\n", 0, error.pos)
            raise InputError(f"{path}: line {line:,} is not valid JSON, or is cut short ({error.msg})") from error
        yield document


def _records(path: Path, document: Any) -> list[Record]:
    """A record, a list of them, or a page of them as web APIs return it."""
    if isinstance(document, dict) and "id" not in document:
        pages = [key for key in ("results", "data", "items", "edges") if isinstance(document.get(key), list)]
        if pages and all(isinstance(item, dict) for item in document[pages[0]]):
            document = document[pages[0]]
    records = document if isinstance(document, list) else [document]
    if not all(isinstance(record, dict) for record in records):
        raise InputError(f'{path}: each record must be a JSON object, such as {{"id": 1, "text": "…"}}')
    return records


def _columns(records: Iterable[Record]) -> list[tuple[str, ...]]:
    def paths(record: Record, above: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
        for key, value in record.items():
            yield (*above, key)
            if isinstance(value, dict) and key != INVERTED_ABSTRACT and len(above) + 1 < _MAX_DEPTH:
                yield from paths(value, (*above, key))

    found = dict.fromkeys(keys for record in itertools.islice(records, _SAMPLE_RECORDS) for keys in paths(record, ()))
    return sorted(found, key=len)


def _batches(records: Iterable[Record], columns: list[tuple[str, ...]]) -> Iterator[Batch]:
    return batch_rows([_field(record, keys) for keys in columns] for record in records)


def _field(value: Any, keys: tuple[str, ...]) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
