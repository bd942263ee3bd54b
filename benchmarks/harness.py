"""What the benchmark scripts share: Markdown tables, timed processes and a command line."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np
import pandas as pd


def show(title: str, table: pd.DataFrame, digits: int = 3) -> None:
    cells = table.map(lambda value: "–" if np.isnan(value) else f"{value:.{digits}f}")
    rows = [["", *table.columns], ["---"] * (1 + table.shape[1]), *cells.itertuples(name=None)]
    print(f"{title}\n", *(f"| {' | '.join(row)} |" for row in rows), "", sep="\n", flush=True)


def run_process(*arguments: object) -> tuple[str, float, float]:
    """The output, seconds and peak GB of a Python process."""
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"the process ended with status {status}")
    return output, time.perf_counter() - started, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def run_tables(parser: argparse.ArgumentParser, *tables: Callable[[argparse.Namespace], None]) -> None:
    """Make all the tables, or those named by ``--only``."""
    by_name = {table.__name__: table for table in tables}
    parser.formatter_class = argparse.RawTextHelpFormatter
    parser.add_argument("--only", nargs="+", choices=by_name, default=list(by_name))
    args = parser.parse_args()
    for name in args.only:
        by_name[name](args)
