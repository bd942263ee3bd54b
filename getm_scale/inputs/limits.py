"""Refuse a table that will not fit in memory, from its first rows and before the long work."""

from __future__ import annotations

import torch

from getm_scale.errors import InputError
from getm_scale.inputs.table import Table
from getm_scale.memory import free_bytes

# Peak bytes of memory while reading.
BYTES_PER_NODE = 200
BYTES_PER_TEXT_BYTE = 1.2
BYTES_PER_LINK = 40


def check_table_fits(table: Table, bytes_per_row: float) -> None:
    remedy = f"use fewer than its roughly {table.n_rows:,} rows, or a machine with more memory"
    if bytes_per_row > BYTES_PER_NODE:
        remedy += ", or keep its texts on disk with prepare"
    check_memory(table.name, table.n_rows * bytes_per_row, remedy)


def check_memory(name: str, needed: float, remedy: str) -> None:
    free = free_bytes(torch.device("cpu"))
    if needed > free:
        raise InputError(
            f"{name}: reading it needs about {needed / 1e9:,.1f} GB and {free / 1e9:,.1f} GB is free: {remedy}"
        )
