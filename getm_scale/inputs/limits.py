"""Refuse a table that will not fit in memory, from its first rows and before the long work."""

from __future__ import annotations

import psutil

from getm_scale.errors import InputError
from getm_scale.inputs.table import Table

# Peak bytes of memory while reading.
BYTES_PER_NODE = 200
BYTES_PER_TEXT_BYTE = 1.0
BYTES_PER_LINK = 40


def check_memory(table: Table, bytes_per_row: float) -> None:
    needed, available = table.n_rows * bytes_per_row, psutil.virtual_memory().available
    if needed > available:
        raise InputError(
            f"{table.name}: reading about {table.n_rows:,} rows needs about {needed / 1e9:,.1f} GB and "
            f"{available / 1e9:,.1f} GB is free: use fewer rows, shorter texts or a machine with more memory"
        )
