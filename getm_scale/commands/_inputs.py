"""The options that name a command's input, and the call that reads it."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from getm_scale.errors import InputError

if TYPE_CHECKING:
    from getm_scale.graph import Graph

_COLUMN_HELP = {
    "id": "node ids (default: id, or another usual name)",
    "links": "a list, in the nodes table, of the ids that each node links to",
    "source": "one end of each link (default: source, or another usual name)",
    "target": "the other end (default: target)",
    "labels": "known classes, which only add scores",
    "title": "a name to show for each node",
    "time": "a year or date for each node",
}
_WORD_OPTIONS = ("stop_words", "min_df", "max_df", "max_words")


def add_input_arguments(parser: ArgumentParser, *, word_options: bool = True, prepared: bool = True) -> None:
    """Leave out ``word_options`` where a saved model, or the lack of text, settles which words are kept."""
    files = parser.add_argument_group("input")
    files.add_argument("--nodes", metavar="PATH", help="ids and texts: CSV, Parquet, JSON Lines, xlsx, GraphML or npz")
    files.add_argument("--edges", metavar="PATH", help="links: a table with source and target, or a plain edge list")
    if prepared:
        files.add_argument("--graph", type=Path, metavar="FOLDER", help="a graph from prepare, in place of those two")
    files.add_argument("--encoding", metavar="NAME", help="of text files, such as cp1252 or utf-16 (default: utf-8)")

    columns = parser.add_argument_group("columns")
    columns.add_argument(
        "--text",
        metavar="COLUMN",
        action="append",
        help="text; repeat to join several (default: text, or title and abstract)",
    )
    for name, description in _COLUMN_HELP.items():
        columns.add_argument(f"--{name}", metavar="COLUMN", help=description)

    if word_options:
        words = parser.add_argument_group("words")
        words.add_argument(
            "--stop-words", metavar="LIST", help="language codes such as en,de, a file, or none (default: en)"
        )
        words.add_argument(
            "--min-df", metavar="N", type=int, help="drop words in fewer texts (default: 3; less for few texts)"
        )
        words.add_argument(
            "--max-df", metavar="SHARE", type=float, help="drop words in a larger share of texts (default: 0.75)"
        )
        words.add_argument("--max-words", metavar="N", type=int, help="keep the N commonest words (default: 50000)")


def reading_options(args: Namespace) -> dict[str, Any]:
    """The keywords of ``read_graph`` that were given as flags."""
    names = ("encoding", "text", *_COLUMN_HELP, *_WORD_OPTIONS)
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def graph_from_arguments(args: Namespace, **settled: Any) -> Graph:
    """Read the input. ``settled`` holds keywords of ``read_graph`` that a saved model decides."""
    from getm_scale.inputs import open_graph, read_graph

    if not args.graph:
        return read_graph(args.nodes, args.edges, **reading_options(args) | settled)
    for name in [*(name for name in ("nodes", "edges") if getattr(args, name)), *reading_options(args)]:
        raise InputError(f"--graph has been read already: give --{name.replace('_', '-')} to prepare instead")
    return open_graph(args.graph)
