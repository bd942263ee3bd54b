"""Write a simulated network with known clusters."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--scenario",
        required=True,
        type=lambda name: name.upper() if len(name) == 1 else name.lower(),
        choices=["A", "B", "C", "planted"],
        help="one of the GETM paper's three, or many clusters with heavy-tailed degrees and word use",
    )
    parser.add_argument("--nodes", type=int, metavar="N", help="default: 900, or 10000 for planted")
    parser.add_argument("--clusters", type=int, metavar="K", help="for planted only (default: 20)")
    parser.add_argument(
        "--degree", type=float, help="mean links a node (default: the paper's up to 900 nodes, else 20)"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="gets nodes.parquet and edges.parquet")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier simulation in DIR")


def run(args: Namespace) -> None:
    import pyarrow.parquet as pq

    from getm_scale import simulate
    from getm_scale.errors import InputError
    from getm_scale.folders import SIMULATED_GRAPH, publishing

    given = {"n_nodes": args.nodes, "n_clusters": args.clusters, "degree": args.degree, "seed": args.seed}
    options = {name: value for name, value in given.items() if value is not None}
    if args.scenario != "planted" and args.clusters is not None:
        raise InputError(f"Scenario {args.scenario} always has 3 clusters: --clusters is for --scenario planted")
    with publishing(args.out, args.overwrite, SIMULATED_GRAPH) as folder:
        if args.scenario == "planted":
            nodes, edges = simulate.planted_tables(**options)
        else:
            nodes, edges = simulate.scenario_tables(args.scenario, **options)
        pq.write_table(nodes, folder / "nodes.parquet")
        pq.write_table(edges, folder / "edges.parquet")
    print(f"Wrote {len(nodes):,} nodes and {len(edges):,} links to {args.out}")
