"""Time the kernels on this machine, beside other libraries."""

from __future__ import annotations

import argparse
import json
from dataclasses import asdict
from typing import TYPE_CHECKING

from getm_scale.commands._figures import add_figure_arguments, check_figure_paths
from getm_scale.errors import InputError

if TYPE_CHECKING:
    from getm_scale.csr import Csr


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    graph = parser.add_argument_group("graph")
    graph.add_argument("--edges", metavar="PATH", help="your own links (default: a simulated graph)")
    graph.add_argument("--size", type=_count, default=10_000, metavar="N", help="simulated nodes (default: 10000)")
    graph.add_argument("--degree", type=_count, default=10, help="mean links a simulated node (default: 10)")
    graph.add_argument("--heavy-tailed", action="store_true", help="simulate hubs")

    cases = parser.add_argument_group("what to time")
    cases.add_argument("--widths", type=_count, nargs="+", default=[16, 64, 256], help="default: 16 64 256")
    cases.add_argument("--kernels", nargs="+", metavar="NAME", help="such as sddmm spmm masked_product (default: all)")
    cases.add_argument("--backends", nargs="+", metavar="NAME", help="default: all that run on the device")
    cases.add_argument(
        "--peers",
        nargs="*",
        metavar="NAME",
        help="such as torch-csr embedding-bag dgl torch-sparse best-mix, or no name for none (default: all installed)",
    )
    cases.add_argument("--device", help="torch device, such as cpu or cuda:0 (default: cuda if there is one)")
    cases.add_argument("--bfloat16", action="store_true", help="give our kernels bfloat16 rows; peers keep float32")
    cases.add_argument("--seconds", type=float, default=0.1, help="to spend repeating each timing (default: 0.1)")

    add_figure_arguments(parser, "throughput against width")


def run(args: argparse.Namespace) -> None:
    import torch

    from getm_scale.estimators.base import choose_device
    from getm_scale.profiling import display, peers, survey, workloads
    from getm_scale.progress import logged_stages

    check_figure_paths(args)
    device = choose_device(args.device)
    choices = {
        "kernels": _chosen("--kernels", args.kernels, list(workloads.KERNELS)),
        "backends": _chosen("--backends", args.backends, survey.available_backends(device)),
        "peers": _chosen("--peers", args.peers, [*peers.installed_peers(device), workloads.BEST_MIX]),
    }
    dtype = torch.bfloat16 if args.bfloat16 else torch.float32
    with logged_stages(show_bars=True):
        pattern = _pattern(args).to(device)
        result = survey.survey_kernels(
            pattern, **choices, widths=sorted(set(args.widths)), dtype=dtype, budget=args.seconds
        )
    if args.json:
        args.json.write_text(json.dumps(asdict(result), indent=1) + "\n")
    if args.plot:
        display.plot_survey(result, args.plot)
    print(display.format_survey(result))


def _chosen(flag: str, given: list[str] | None, available: list[str]) -> list[str]:
    for name in given or []:
        if name not in available:
            raise InputError(f"{flag}: {name} is not available here; choose from {', '.join(available)}")
    return available if given is None else list(dict.fromkeys(given))


def _pattern(args: argparse.Namespace) -> Csr:
    if args.edges:
        from getm_scale.inputs import read_graph

        pattern = read_graph(nodes=None, edges=args.edges).links
    else:
        from getm_scale.profiling.graphs import random_links

        pattern = random_links(args.size, args.degree, args.heavy_tailed)
    if pattern.n_entries == 0:
        raise InputError("the graph has no links to time the kernels on")
    return pattern
