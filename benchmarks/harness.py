"""What the benchmark scripts share: Markdown tables, timed processes and a command line."""

import argparse
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd


def show(title: str, table: pd.DataFrame, digits: int = 3) -> None:
    cells = table.map(lambda value: "–" if np.isnan(value) else f"{value:.{digits}f}")
    rows = [["", *table.columns], ["---"] * (1 + table.shape[1]), *cells.itertuples(name=None)]
    print(f"{title}\n", *(f"| {' | '.join(row)} |" for row in rows), "", sep="\n", flush=True)


def run_process(*arguments: object) -> tuple[str, float, float]:
    """The output, seconds and peak GB of a Python process."""
    command = [sys.executable, Path(__file__).with_name("measure.py"), sys.executable, *map(str, arguments)]
    output, cost = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.rsplit("\n", 1)
    seconds, peak = map(float, cost.split())
    return output, seconds, peak


def run_tables(parser: argparse.ArgumentParser, *tables: Callable[[argparse.Namespace], None]) -> None:
    """Make all the tables, or those named by ``--only``."""
    by_name = {table.__name__: table for table in tables}
    parser.formatter_class = argparse.RawTextHelpFormatter
    parser.add_argument("--only", nargs="+", choices=by_name, default=list(by_name))
    args = parser.parse_args()
    for name in args.only:
        by_name[name](args)
