"""Known communities, to score found ones against."""

from __future__ import annotations

import re
from os import PathLike
from pathlib import Path

from getm_scale.errors import InputError
from getm_scale.inputs.layout import is_comment
from getm_scale.inputs.streams import format_suffix, open_lines, reading


def read_communities(path: str | PathLike[str], encoding: str = "utf-8") -> list[list[str]]:
    """The ids in each community, from a file with one community a line.

    Ids are separated by tabs, semicolons, commas or spaces. SNAP's circles start with a name, which is dropped.
    """
    path = Path(path).expanduser()
    with reading(path), open_lines(path, encoding) as text:
        lines = [line.strip() for line in iter(text.line, "") if line.strip() and not is_comment(line)]
    rows = [[member for field in _fields(line) if (member := field.strip(' "'))] for line in lines]
    rows = [row for row in rows if row]
    if format_suffix(path) == ".circles" or all(re.fullmatch(r"circle\d+", row[0], re.IGNORECASE) for row in rows):
        rows = [row[1:] for row in rows if row[1:]]
    if not rows:
        raise InputError(f"{path}: holds no communities")
    return [list(dict.fromkeys(row)) for row in rows]


def _fields(line: str) -> list[str]:
    return line.split(next((separator for separator in "\t;," if separator in line), None))
