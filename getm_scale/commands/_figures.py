"""The flags of the commands that measure: figures as JSON, and a plot."""

import argparse
from pathlib import Path

from getm_scale.errors import InputError


def add_figure_arguments(parser: argparse.ArgumentParser, plotted: str) -> None:
    output = parser.add_argument_group("output")
    output.add_argument("--json", type=Path, metavar="FILE", help="also write every figure to FILE")
    output.add_argument("--plot", type=Path, metavar="FILE", help=f"draw {plotted}: .png, .svg or .pdf")


def check_figure_paths(args: argparse.Namespace) -> None:
    for path in filter(None, (args.json, args.plot)):
        if not path.parent.is_dir():
            raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    if args.plot and args.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--plot must end in .png, .svg or .pdf, not {args.plot.name}")
