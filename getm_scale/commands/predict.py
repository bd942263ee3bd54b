"""Place the nodes of any graph in the clusters of a fitted run."""

import argparse
import sys
from pathlib import Path

from getm_scale.commands._inputs import add_input_arguments, graph_from_arguments
from getm_scale.commands._runs import add_output_arguments
from getm_scale.folders import check_destination, publishing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run, or its model folder")
    add_input_arguments(parser, word_options=False)
    add_output_arguments(parser)
    parser.add_argument("--device", help="torch device (default: cuda if there is one)")


def run(args: argparse.Namespace) -> None:
    from getm_scale.estimators.getm import GETM
    from getm_scale.estimators.loading import load
    from getm_scale.progress import logged_stages
    from getm_scale.results.summary import summarise

    check_destination(args.out, args.overwrite)
    model = load(args.run, results=False, device=args.device)
    model.check_can_place()
    assert isinstance(model, GETM)
    with logged_stages(not args.quiet):
        results = model.place(graph_from_arguments(args, **model.reading_options()))
    with publishing(args.out, args.overwrite) as folder:
        results.write_assignments(folder)
    if not args.quiet:
        print(summarise(results))
        print(f"The clusters are in {args.out / 'assignments.csv'}", file=sys.stderr)
