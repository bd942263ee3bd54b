"""All of a run's tables as one xlsx workbook, in which text is only ever text.

openpyxl makes the workbook with its styles and headings. The rows are then added to each sheet as it is copied.
"""

from __future__ import annotations

import io
import re
import zipfile
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.compute as pc
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter

from getm_scale.exports.markup import FORBIDDEN, columns_of, escaped, is_text, joined, optional, write_rows
from getm_scale.exports.tables import named_tables

if TYPE_CHECKING:
    from getm_scale.estimators.base import GraphEstimator

SHEET_ROWS = 1_048_575  # Excel's limit, less the heading
CELL_LENGTH = 32_767
WIDEST_COLUMN = 60
STAND_INS = {letter: f"_x{ord(letter):04X}_" for letter in FORBIDDEN}  # the format's own escape, ST_Xstring


def write_workbook(model: GraphEstimator, folder: Path) -> None:
    numbers = {name: float(value) for name, value in model.metrics_.items() if isinstance(value, int | float)}
    tables = named_tables(model) | {"scores": pa.table({"name": list(numbers), "value": list(numbers.values())})}
    sheets = {
        name if not start else f"{name} {start // SHEET_ROWS + 1}": table.slice(start, SHEET_ROWS)
        for name, table in tables.items()
        for start in range(0, max(len(table), 1), SHEET_ROWS)
    }
    blank, table_of_part, text_style = _blank_workbook(sheets)
    with (
        zipfile.ZipFile(blank) as source,
        zipfile.ZipFile(folder / "results.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as target,
    ):
        for part in source.namelist():
            if (table := table_of_part.get(part)) is None:
                target.writestr(part, source.read(part))
                continue
            before, closing, after = source.read(part).partition(b"</sheetData>")
            extent = f'<dimension ref="A1:{get_column_letter(table.num_columns)}{len(table) + 1}"'
            # Excel is particular about Zip64, so only a sheet that may pass zipfile's 2 GB gets it.
            is_huge = 2 * table.nbytes + 70 * len(table) * table.num_columns > 2**31
            with target.open(part, "w", force_zip64=is_huge) as file:
                file.write(re.sub(rb'<dimension ref="[^"]*"', extent.encode(), before))
                write_rows(file, len(table), partial(_rows, table, text_style))
                file.write(closing + after)


def _blank_workbook(sheets: dict[str, pa.Table]) -> tuple[io.BytesIO, dict[str, pa.Table], int]:
    """The workbook with headings only, the table for each sheet's file in it, and the number of the Text style."""
    book = openpyxl.Workbook()
    # With the Text format, a cell that starts with = stays text even when someone edits it.
    sample = book.worksheets[0]["A1"]
    sample.number_format = "@"
    text_style = sample.style_id
    book.remove(book.worksheets[0])
    for name, table in sheets.items():
        sheet = book.create_sheet(name)
        sheet.freeze_panes = "A2"
        for number, (heading, column) in enumerate(zip(table.column_names, table.columns, strict=True), 1):
            sheet.cell(1, number, heading).font = Font(bold=True)
            width = max(len(str(value)) for value in [heading, *column[:100].to_pylist()]) if is_text(column) else 11
            sheet.column_dimensions[get_column_letter(number)].width = min(width, WIDEST_COLUMN) + 2
    blank = io.BytesIO()
    book.save(blank)
    return blank, {book[name].path.lstrip("/"): table for name, table in sheets.items()}, text_style


def _rows(table: pa.Table, text_style: int, start: int, stop: int) -> pa.Array:
    cells = []
    for column in columns_of(table, start, stop).values():
        if is_text(column):
            opening = f'<c s="{text_style}" t="inlineStr"><is><t xml:space="preserve">'
            cells.append(optional(opening, escaped(_cell_text(column), STAND_INS), "</t></is></c>", otherwise="<c/>"))
        else:
            cells.append(optional("<c><v>", escaped(column), "</v></c>", otherwise="<c/>"))
    return joined('<row r="', escaped(pa.array(np.arange(start, stop) + 2)), '">', *cells, "</row>")


def _cell_text(column: pa.Array) -> pa.Array:
    if (pc.max(pc.binary_length(column)).as_py() or 0) > CELL_LENGTH:
        column = pc.utf8_slice_codeunits(column, 0, CELL_LENGTH // 2)  # Excel counts some letters twice
    return pc.replace_substring_regex(column, "_(x[0-9A-Fa-f]{4}_)", r"_x005F_\1")  # text that looks like an escape
