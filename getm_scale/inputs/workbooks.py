"""Spreadsheets. One workbook may hold the nodes on one sheet and the edges on another."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from getm_scale.errors import InputError
from getm_scale.inputs.columns import Header
from getm_scale.inputs.layout import HEADER_WITHIN_ROWS
from getm_scale.inputs.table import Batch, Table, batch_rows, cell_text


def open_workbook(path: Path, header: Header) -> Table:
    """The table below the first of the rows, on any sheet, that look most like the header."""
    import python_calamine as calamine  # seldom needed

    try:
        with path.open("rb") as file, calamine.load_workbook(file) as book:
            listed = sorted(book.sheets_metadata, key=lambda about: about.visible != calamine.SheetVisibleEnum.Visible)
            sheets = [
                book.get_sheet_by_name(about.name, load_merged_cells=False)
                for about in listed
                if about.typ == calamine.SheetTypeEnum.WorkSheet
            ]
    except calamine.CalamineError as error:
        raise ValueError(error) from error
    candidates = [
        (sheet, number, row, [cell_text(value) or "" for value in row])
        for sheet in sheets
        for number, row in enumerate(islice(sheet.iter_rows(), HEADER_WITHIN_ROWS), 1)
        if any(value != "" for value in row)
    ]
    if not candidates:
        raise InputError(f"{path}: the workbook is empty")
    sheet, n_above, heading, columns = max(candidates, key=lambda it: (header.score(it[3]), sum(map(bool, it[3])) > 1))
    if header.is_of_edges and all(cell.isdecimal() for cell in columns[:2]) and not header.score(columns):
        n_above, heading, columns = n_above - 1, [], ["source", "target"]

    def read(positions: list[int]) -> Iterator[Batch]:
        rows = (row for row in islice(sheet.iter_rows(), n_above, None) if row != heading)
        return batch_rows([cell_text(row[at]) if at < len(row) else "" for at in positions] for row in rows)

    return Table(f"{path}, sheet {sheet.name!r}" if len(sheets) > 1 else str(path), columns, sheet.height, read)
