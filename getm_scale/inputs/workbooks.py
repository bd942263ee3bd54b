"""Excel workbooks. One workbook may hold the nodes on one sheet and the edges on another."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from getm_scale.errors import InputError
from getm_scale.inputs.columns import Header
from getm_scale.inputs.layout import HEADER_WITHIN_ROWS
from getm_scale.inputs.table import Batch, Table, batch_rows, cell_text


def open_workbook(path: Path, header: Header) -> Table:
    """The table below the first of the rows, on any sheet, that look most like the header."""
    with _workbook(path) as book:
        sizes = {sheet.title: sheet.max_row or 0 for sheet in book.worksheets}
        candidates = [
            (sheet.title, number, row)
            for sheet in sorted(book.worksheets, key=lambda sheet: sheet.sheet_state != "visible")
            for number, row in enumerate(itertools.islice(_rows(sheet), HEADER_WITHIN_ROWS), 1)
            if any(row)
        ]
    if not candidates:
        raise InputError(f"{path}: the workbook is empty")
    title, n_above, columns = max(candidates, key=lambda it: (header.score(it[2]), sum(map(bool, it[2])) > 1))
    if header.is_of_edges and all(cell.isdecimal() for cell in columns[:2]) and not header.score(columns):
        n_above, columns = n_above - 1, ["source", "target"]

    def read(positions: list[int]) -> Iterator[Batch]:
        with _workbook(path) as book:
            rows = (row for row in itertools.islice(_rows(book[title]), n_above, None) if row != columns)
            yield from batch_rows([row[at] if at < len(row) else "" for at in positions] for row in rows)

    return Table(f"{path}, sheet {title!r}" if len(sizes) > 1 else str(path), columns, sizes[title], read)


@contextmanager
def _workbook(path: Path) -> Iterator[Any]:
    import openpyxl  # slow to import, and seldom needed

    with warnings.catch_warnings(action="ignore"):  # about styles and drawings
        try:
            book = openpyxl.load_workbook(path, read_only=True, data_only=True)
        except KeyError as error:
            raise InputError(f"{path}: is a zip file but no Excel workbook") from error
    with closing(book):
        yield book


def _rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some programs record a wrong size, at which reading would stop
    return ([cell_text(value) or "" for value in row] for row in sheet.iter_rows(values_only=True))
