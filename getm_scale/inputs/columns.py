"""Find columns by the names given, or else by their usual names, in any letter case."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from getm_scale.errors import InputError
from getm_scale.inputs.table import Table

# In order of preference, as `plain` spells them.
ID_NAMES = ["id", "nodeid", "node", "paperid", "docid", "documentid", "workid", "userid", "pmid", "doi", "name"]
TITLE_NAMES = ["title", "displayname", "headline"]
BODY_NAMES = ["abstract", "content", "body", "fulltext", "description", "summary", "document"]
LINKS_NAMES = ["links", "references", "referencedworks", "cites", "outlinks", "neighbors", "neighbours"]
END_NAMES = [
    ("source", "target"),
    ("sourceid", "targetid"),
    ("from", "to"),
    ("fromid", "toid"),
    ("fromnodeid", "tonodeid"),
    ("src", "dst"),
    ("src", "dest"),
    ("source", "destination"),
    ("citing", "cited"),
    ("startid", "endid"),
    ("node1", "node2"),
    ("id1", "id2"),
    ("u", "v"),
]


def plain(name: object) -> str:
    """A name without case, spaces or punctuation, so that "Node ID" is "node_id"."""
    return re.sub(r"[\W_]+", "", str(name).casefold())


@dataclass(frozen=True)
class Header:
    """What a table's header row should hold, which tells it from the titles and notes above it."""

    roles: Sequence[Sequence[str]]  # for each column that is needed, the names it may have
    is_of_edges: bool = False
    optional: bool = False  # an edge list may have no header

    def score(self, cells: Iterable[object]) -> int:
        found = {plain(cell) for cell in cells if len(str(cell)) < 200}
        return sum(any(plain(name) in found for name in names) for names in self.roles)


@dataclass(frozen=True)
class NodeColumns:
    id: int
    text: list[int]
    links: int | None
    annotations: dict[str, int]

    @property
    def positions(self) -> list[int]:
        return [self.id, *self.text, *self.annotations.values(), *([] if self.links is None else [self.links])]


@dataclass(frozen=True)
class ColumnNames:
    """The names that the user gave; None stands for the usual ones."""

    id: str | None
    text: Sequence[str] | None
    links: str | None
    source: str | None
    target: str | None
    labels: str | None
    title: str | None
    time: str | None

    def nodes_header(self) -> Header:
        return Header([[self.id] if self.id else ID_NAMES, self.text or ["text", *TITLE_NAMES, *BODY_NAMES]])

    def edges_header(self) -> Header:
        sources, targets = zip(*END_NAMES, strict=True)
        roles = [[self.source] if self.source else sources, [self.target] if self.target else targets]
        return Header(roles, is_of_edges=True, optional=not (self.source or self.target))

    def of_nodes(self, table: Table, needs_text: bool, needs_links: bool) -> NodeColumns:
        node_id = _require(table, [self.id] if self.id else ID_NAMES, "--id")
        if self.text is not None:
            text = [_require(table, [name], "--text") for name in self.text]
        elif (whole := _find(table, ["text"])) is not None:
            text = [whole]
        else:
            text = [found for names in (TITLE_NAMES, BODY_NAMES) if (found := _find(table, names)) is not None]
            if needs_text and not text:
                raise _missing(table, "text", "--text")
        if self.links:
            links: int | None = _require(table, [self.links], "--links")
        else:
            links = _find(table, LINKS_NAMES) if needs_links else None
        named = [("label", self.labels, "--labels"), ("title", self.title, "--title"), ("time", self.time, "--time")]
        annotations = {key: _require(table, [name], option) for key, name, option in named if name}
        return NodeColumns(node_id, text, links, annotations)

    def of_edges(self, table: Table) -> list[int]:
        """The positions of the source and the target."""
        header = self.edges_header()
        if header.optional:
            for pair in END_NAMES:
                if all(_find(table, [name]) is not None for name in pair):
                    return [_require(table, [name], "--source and --target") for name in pair]
            if len(table.columns) == 2 and not header.score(table.columns):
                return [0, 1]
        return [_require(table, header.roles[0], "--source"), _require(table, header.roles[1], "--target")]


def _find(table: Table, names: Iterable[str]) -> int | None:
    for name in names:
        exact = [position for position, column in enumerate(table.columns) if column.strip() == name]
        alike = [position for position, column in enumerate(table.columns) if plain(column) == plain(name) != ""]
        if len(exact or alike) > 1:
            raise InputError(f"{table.name}: more than one column is called {name!r}: rename all but one")
        if exact or alike:
            return (exact or alike)[0]
    return None


def _require(table: Table, names: Sequence[str], option: str) -> int:
    position = _find(table, names)
    if position is None:
        raise _missing(table, names[0], option)
    return position


def _missing(table: Table, name: str, option: str) -> InputError:
    shown = ", ".join(repr(column[:40]) for column in table.columns[:12]) + (", …" if len(table.columns) > 12 else "")
    return InputError(f"{table.name}: no column {name!r} among {shown}: name the column to use with {option}")
