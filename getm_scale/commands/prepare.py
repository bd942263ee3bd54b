"""Read a network once, into a folder that fit, communities and predict open at once with --graph."""

import argparse
from pathlib import Path

from getm_scale.commands._inputs import add_input_arguments, reading_options
from getm_scale.commands._runs import add_output_arguments
from getm_scale.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser, prepared=False)
    parser.add_argument("--words-of", type=Path, metavar="RUN", help="count the words of this run, for predict")
    add_output_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from getm_scale.inputs import prepare_graph
    from getm_scale.progress import logged_stages
    from getm_scale.results.summary import describe_input

    options = reading_options(args)
    if args.words_of:
        from getm_scale.estimators.getm import GETM

        model = GETM.load(args.words_of, results=False)
        for name in model.facts_["text_options"].keys() & options.keys():
            raise InputError(f"--words-of settles which words are kept: leave out --{name.replace('_', '-')}")
        options |= model.reading_options()
    with logged_stages(not args.quiet):
        graph = prepare_graph(args.out, args.nodes, args.edges, overwrite=args.overwrite, **options)
    if not args.quiet:
        sizes = {"nodes": graph.n_nodes, "links": graph.n_links, "words": graph.n_words}
        print(*describe_input({**sizes, "input": graph.summary, "columns": graph.columns}), sep="\n")
