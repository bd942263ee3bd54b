"""Write a run's report.html again, with any new names for its clusters and topics."""

import argparse
import sys
from pathlib import Path


def number_and_name(text: str) -> tuple[int, str]:
    number, sign, name = text.partition("=")
    if not sign or not number.strip().isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a number and a name, such as 3=Birds")
    return int(number), name


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a folder written by fit or communities")
    for kind in ("cluster", "topic"):
        parser.add_argument(
            f"--{kind}",
            type=number_and_name,
            action="extend",
            nargs="+",
            default=[],
            metavar="N=NAME",
            help=f"name {kind} N, in the report and in exports; N= names it by its words again",
        )
    parser.add_argument("--quiet", action="store_true", help="print nothing")


def run(args: argparse.Namespace) -> None:
    from getm_scale.estimators.loading import load
    from getm_scale.report import REPORT_FILE, update_run

    update_run(load(args.run).set_names(clusters=dict(args.cluster), topics=dict(args.topic)), args.run)
    if not args.quiet:
        print(f"The report is {args.run / REPORT_FILE}", file=sys.stderr)
