"""Check the sparse engine against the dense reference, then time both as the graph grows."""

import argparse
import json
import re

from getm_scale.commands._figures import add_figure_arguments, check_figure_paths

USUAL_WORDS = 1_433
USUAL_SIZES = ["1000", "2708", "2708x25955", "8000", "50000"]
CHECKED_SIZE = (500, 600)


def _size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)(?:x(\d+))?", text)
    if not match or min(size := (int(match[1]), int(match[2] or USUAL_WORDS))) < 50:
        raise argparse.ArgumentTypeError(f"{text!r} is not NODES or NODESxWORDS, each at least 50")
    return size


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", choices=("paper", "default"), default="paper", help="default: paper")
    parser.add_argument(
        "--sizes",
        type=_size,
        nargs="+",
        default=[_size(size) for size in USUAL_SIZES],
        metavar="NODES[xWORDS]",
        help=f"simulated graphs to time (default: {' '.join(USUAL_SIZES)}, with {USUAL_WORDS} words unless stated)",
    )
    parser.add_argument("--seconds", type=float, default=1, help="to spend repeating each timing (default: 1)")
    parser.add_argument("--device", help="torch device, such as cpu or cuda:0 (default: cuda if there is one)")
    add_figure_arguments(parser, "time and memory against size")


def run(args: argparse.Namespace) -> None:
    import torch

    from getm_scale.estimators.base import choose_device
    from getm_scale.profiling import scaling
    from getm_scale.profiling.comparison import differences
    from getm_scale.progress import logged_stages, stage

    check_figure_paths(args)
    device = choose_device(args.device)
    graph = scaling.citation_like(*CHECKED_SIZE).to(device)
    gaps = {
        name: differences(graph, args.model, scaling.N_CLUSTERS, getattr(torch, name))
        for name in ("float64", "float32")
    }
    print(f"Largest relative difference, on {graph.n_nodes} nodes")
    for name, found in gaps.items():
        print(f"  {name}: " + ", ".join(f"{what} {gap:.1e}" for what, gap in found.items()))
    records = []
    with logged_stages(show_bars=True), stage("timing", total=len(args.sizes)) as bar:
        for size in args.sizes:
            records.append(scaling.measure_size(scaling.citation_like(*size).to(device), args.model, args.seconds))
            bar.update()
    print(f"\nAn epoch in full batch, float32, on {device}\n{scaling.format_sizes(records)}")
    if args.json:
        args.json.write_text(json.dumps({"model": args.model, "differences": gaps, "sizes": records}, indent=1) + "\n")
    if args.plot:
        scaling.plot_sizes(records, args.plot)
