"""Find columns by the names given, or else by their usual names, in any letter case."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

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
    preferred: Mapping[str, Any]  # an earlier graph's ``columns``, which come before the usual names

    def __post_init__(self) -> None:
        for name in [
            self.id,
            *(self.text or ()),
            self.links,
            self.source,
            self.target,
            self.labels,
            self.title,
            self.time,
        ]:
            if not isinstance(name, str | None):
                raise InputError(f"a column is given by its name, not by a {type(name).__name__}")

    def nodes_header(self) -> Header:
        texts = self.text or [*self.preferred.get("text", []), "text", *TITLE_NAMES, *BODY_NAMES]
        return Header([self._choices("id", ID_NAMES), texts])

    def edges_header(self) -> Header:
        sources, targets = zip(*END_NAMES, strict=True)
        roles = [self._choices("source", sources), self._choices("target", targets)]
        return Header(roles, is_of_edges=True, optional=not (self.source or self.target))

    def check_holds_nodes(self, table: Table) -> None:
        has_text = Header(self.nodes_header().roles[1:]).score(table.columns)
        if self.text is None and not has_text and self.edges_header().score(table.columns) == 2:
            raise InputError(f"{table.name}: holds links and no text: give it as the edges, not as the nodes")

    def of_nodes(self, table: Table, needs_text: bool, needs_links: bool) -> NodeColumns:
        node_id = _require(table, self._choices("id", ID_NAMES), "--id")
        earlier = [_find(table, [name]) for name in self.preferred.get("text", [])]
        if self.text is not None:
            text = [_require(table, [name], "--text") for name in self.text]
        elif earlier and None not in earlier:
            text = [position for position in earlier if position is not None]
        elif (whole := _find(table, ["text"])) is not None:
            text = [whole]
        else:
            text = [found for names in (TITLE_NAMES, BODY_NAMES) if (found := _find(table, names)) is not None]
            if needs_text and not text:
                raise _missing(table, "text", "--text")
        if self.links:
            links: int | None = _require(table, [self.links], "--links")
        else:
            links = _find(table, self._choices("links", LINKS_NAMES)) if needs_links else None
        named = [("label", self.labels, "--labels"), ("title", self.title, "--title"), ("time", self.time, "--time")]
        annotations = {key: _require(table, [name], option) for key, name, option in named if name}
        return NodeColumns(node_id, text, links, annotations)

    def of_edges(self, table: Table) -> list[int]:
        """The positions of the source and the target."""
        header = self.edges_header()
        if header.optional:
            for pair in [(header.roles[0][0], header.roles[1][0]), *END_NAMES]:
                if all(_find(table, [name]) is not None for name in pair):
                    return [_require(table, [name], "--source and --target") for name in pair]
            if len(table.columns) == 2 and not header.score(table.columns):
                return [0, 1]
        return [_require(table, header.roles[0], "--source"), _require(table, header.roles[1], "--target")]

    def used(self, table: Table, found: NodeColumns) -> dict[str, Any]:
        """The value of ``Graph.columns``."""
        named = {"id": table.columns[found.id], "text": [table.columns[position] for position in found.text]}
        given = {"links": self.links, "source": self.source, "target": self.target}
        return {keyword: name for keyword, name in (named | given).items() if name}

    def _choices(self, keyword: str, usual: Sequence[str]) -> Sequence[str]:
        if given := getattr(self, keyword):
            return [given]
        return [self.preferred[keyword], *usual] if keyword in self.preferred else usual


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
