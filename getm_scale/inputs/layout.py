"""Tell from a text file's first lines what separates its fields, and which line is its header, if any."""

from __future__ import annotations

import csv
import re
from dataclasses import dataclass
from pathlib import Path

from getm_scale.errors import InputError
from getm_scale.inputs.columns import Header
from getm_scale.inputs.streams import format_suffix

WHITESPACE = " "  # stands for any run of spaces and tabs
HEADER_WITHIN_ROWS = 100
COMMENT_MARKS = ("#", "%", "```")  # the last is what copying from a README leaves
_DELIMITERS = (",", "\t", ";", "|")
_SAMPLE_ROWS = 300


@dataclass(frozen=True)
class Layout:
    delimiter: str
    columns: list[str]
    n_lines_above: int  # titles, comments and the header
    is_edge_list: bool = False  # no header, and comments may stand anywhere

    @property
    def is_padded(self) -> bool:
        """Whether the file is typed with spaces around its fields, as in ``id, text``."""
        return any(name != name.strip() for name in self.columns)


def find_layout(path: Path, lines: list[str], header: Header) -> Layout:
    if lines and "\0" in lines[0]:
        raise InputError(f"{path}: holds NUL bytes: it is no text file, or it needs --encoding utf-16")
    filled = [(number, line) for number, line in enumerate(lines, 1) if line.strip(' \t\r\n,;"')]
    if not filled:
        raise InputError(f"{path}: the file is empty")
    candidates = [
        Layout(delimiter, _fields(line, delimiter), number)
        for number, line in filled[:HEADER_WITHIN_ROWS]
        for delimiter in _DELIMITERS
        if delimiter == "," or (delimiter in line and not (header.is_of_edges and line.startswith("# ")))
    ]
    best = max(candidates, key=lambda layout: (header.score(layout.columns), len(layout.columns) > 1))
    score = header.score(best.columns)
    if score == len(header.roles):
        return best
    rows = [(number, line) for number, line in filled if not is_comment(line)][:_SAMPLE_ROWS]
    if header.is_of_edges and (layout := _edge_layout(path, rows, header)):
        return layout
    if not score:  # whatever has the most fields, for the message that lists the columns
        first = (rows or filled)[0][0]
        return max((layout for layout in candidates if layout.n_lines_above <= first), key=lambda it: len(it.columns))
    return best


def is_comment(line: str) -> bool:
    return line.lstrip().startswith(COMMENT_MARKS)


def _fields(line: str, delimiter: str) -> list[str]:
    if delimiter == WHITESPACE:
        return [field.strip('"') for field in line.split()]
    fields = next(csv.reader([line[:100_000].rstrip("\r\n")], delimiter=delimiter))
    return [re.sub(r'^( +)"(.*)"', r"\1\2", field) for field in fields]


def _edge_layout(path: Path, rows: list[tuple[int, str]], header: Header) -> Layout | None:
    """An edge list with no header, a header of unusual names, or spaces between its fields."""
    if not rows:
        return Layout(WHITESPACE, ["source", "target"], 0, is_edge_list=True)
    delimiter = _commonest_delimiter([line for _, line in rows])
    table = [(number, _fields(line, delimiter)) for number, line in rows]
    widths = [len(fields) for _, fields in table]
    width = max(reversed(widths), key=widths.count)
    for number, fields in table[:HEADER_WITHIN_ROWS]:
        if len(fields) == width and header.score(fields) == 2:
            return Layout(delimiter, fields, number)
    if width < 2:
        return None

    # Above the links may stand a title, with more or fewer fields than they have.
    fits = [(len(fields) == width and all(fields[:2])) or _are_numbers(fields[:2]) for _, fields in table]
    start = fits.index(True) if any(fits) else 0
    (number, first), below = table[start], [field for _, fields in table[start + 1 :] for field in fields[:2]]
    shapes = {_shape(field) for field in below}
    is_link = _are_numbers(first[:2]) or any(_shape(field) in shapes for field in first[:2])
    if not is_link and (header.score(first) or (below and all(re.search(r"\d", field) for field in below))):
        if not re.search(r"\d\d", "".join(first[:2])):
            return Layout(delimiter, first, number)
    elif not is_link and delimiter != WHITESPACE and format_suffix(path) in (".csv", ".tsv") and header.optional:
        raise InputError(
            f"{path}: cannot tell whether line {number}, {delimiter.join(first)[:60]!r}, is a header or a link: "
            "name its columns with --source and --target, or put the header source,target above it"
        )
    if not header.optional:
        return None
    columns = ["source", "target", "weight", *map(str, range(4, width + 1))][:width]
    return Layout(delimiter, columns, number - 1, is_edge_list=True)


def _commonest_delimiter(lines: list[str]) -> str:
    for delimiter in ("\t", ";", ",", "|"):
        if sum(delimiter in line.strip() for line in lines) > len(lines) / 2:
            if delimiter == "\t" and not any(re.search(r"\S +\S", line) for line in lines if "\t" in line):
                return WHITESPACE
            if delimiter == "\t" or not all(
                re.match(rf"\s*[^\s{delimiter}]+ +[^\s{delimiter}]+ ", line) for line in lines
            ):
                return delimiter
    return WHITESPACE


def _are_numbers(fields: list[str]) -> bool:
    return len(fields) == 2 and all(field.strip().isdecimal() for field in fields)


def _shape(field: str) -> str:
    """What ids have in common, and a header has not: W12 and W345 are both W0."""
    return re.sub(r"\d+", "0", field.strip())
