"""OpenAlex gives an abstract as an inverted index: each word with its positions in the text."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import msgspec

from getm_scale.errors import InputError
from getm_scale.inputs.table import Batch, Table, to_arrow

INVERTED_ABSTRACT = "abstract_inverted_index"


def with_plain_abstracts(table: Table) -> Table:
    """The table with its inverted abstracts as text, which the column "abstract" holds too if there was none."""
    if INVERTED_ABSTRACT not in table.columns:
        return table
    inverted = table.columns.index(INVERTED_ABSTRACT)

    def read(positions: list[int]) -> Iterator[Batch]:
        positions = [position if position < len(table.columns) else inverted for position in positions]
        for batch in table.batches(positions):
            yield [
                to_arrow([_abstract(table, index) for index in column.to_pylist()]) if at == inverted else column
                for at, column in zip(positions, batch, strict=True)
            ]

    return replace(table, columns=table.columns + ([] if "abstract" in table.columns else ["abstract"]), read=read)


def _abstract(table: Table, index: Any) -> str:
    try:
        words = _decoded(index or "null") if isinstance(index, str) else index
        placed = {position: word for word, positions in dict(words or {}).items() for position in positions or ()}
        return " ".join([placed[position] for position in sorted(placed, key=int)])
    except (ValueError, TypeError) as error:
        raise InputError(f"{table.name}: {str(index)[:40]!r} in {INVERTED_ABSTRACT} is no inverted index") from error


def _decoded(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:  # some abstracts hold half of a surrogate pair
        return json.loads(text)
