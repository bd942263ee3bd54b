"""Score a run against labels, links and texts, and print the scores as JSON."""

import argparse
import json
from pathlib import Path

from getm_scale.commands._inputs import add_input_arguments, graph_from_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="without --nodes and --edges, its own scores are printed")
    add_input_arguments(parser, word_options=False)
    parser.add_argument(
        "--held-out", action="store_true", help="fit again to score hidden links (AUC) and words (perplexity)"
    )


def run(args: argparse.Namespace) -> None:
    from getm_scale.errors import InputError
    from getm_scale.estimators.evaluation import evaluate
    from getm_scale.estimators.getm import GETM
    from getm_scale.estimators.loading import load

    model, graph = load(args.run), None
    if args.nodes or args.edges or args.graph:
        settled = {"text": [], "preferred_columns": model.metrics_["columns"]}  # the other scores need no words
        graph = graph_from_arguments(
            args, **model.reading_options() if args.held_out and isinstance(model, GETM) else settled
        )
    elif args.labels or args.held_out:
        raise InputError("--labels and --held-out need the graph: give --nodes and --edges")
    print(json.dumps(evaluate(model, graph, held_out=args.held_out), indent=1))
