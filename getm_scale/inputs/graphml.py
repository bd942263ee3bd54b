"""GraphML, read as a stream of tags. Building an element for each link would take several times as long."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from xml.parsers import expat

import pyarrow as pa

from getm_scale.errors import InputError
from getm_scale.inputs.objects import listed_network
from getm_scale.inputs.streams import BATCH_BYTES, open_bytes
from getm_scale.inputs.table import Network


class _Reader:
    def __init__(self) -> None:
        self.parser = expat.ParserCreate()
        self.parser.buffer_text, self.parser.StartElementHandler = True, self.start
        self.names: dict[str | None, str | None] = {}  # of the attributes, by key; None for those of no node
        self.key: str | None = None  # the latest
        self.defaults: dict[str, str | None] = {}
        self.ids: list[str | None] = []
        self.attributes: list[dict[str, str | None]] = []
        self.ends: list[str | None] = []  # sources and targets by turns
        self.in_node = self.has_weights = False

    def start(self, tag: str, given: dict[str, str]) -> None:
        kind = tag if tag == "edge" else tag.rpartition(":")[2]
        if kind == "edge":
            self.ends += given.get("source"), given.get("target")
            self.in_node = False
        elif kind == "node":
            self.ids.append(given.get("id"))
            self.attributes.append(self.defaults.copy())
            self.in_node = True
        elif kind == "data" and self.in_node and (name := self.names.get(given.get("key"), given.get("key"))):
            self.keep_text(tag, self.attributes[-1], name)
        elif kind == "key":
            self.key, name, owner = given.get("id"), given.get("attr.name") or given.get("id"), given.get("for", "all")
            self.names[self.key] = name if owner in ("node", "all") else None
            self.has_weights |= owner == "edge" and str(name).lower() == "weight"
            if name and self.names[self.key]:
                self.defaults[name] = None
        elif kind == "default" and (name := self.names.get(self.key)):
            self.keep_text(tag, self.defaults, name)

    def keep_text(self, tag: str, record: dict[str, str | None], name: str) -> None:
        """Listen to text, and to closing tags, only until this element ends."""
        parser, pieces = self.parser, list[str]()

        def end(closed: str) -> None:
            if closed == tag:
                record[name] = "".join(pieces)
                parser.CharacterDataHandler = parser.EndElementHandler = None

        parser.CharacterDataHandler, parser.EndElementHandler = pieces.append, end


def open_graphml(path: Path) -> Network:
    reader, blocks = _Reader(), []
    with open_bytes(path) as stream:
        while True:
            content = stream.read(BATCH_BYTES)
            reader.parser.Parse(content, not content)
            blocks.append([pa.array(reader.ends[side::2], pa.string()) for side in (0, 1)])
            reader.ends.clear()
            if not content:
                break
    if not reader.ids:
        raise InputError(f"{path}: holds no GraphML nodes")
    ends = (pa.concat_arrays(side) for side in zip(*blocks, strict=True))
    return replace(listed_network(str(path), reader.ids, reader.attributes, *ends), has_weights=reader.has_weights)
