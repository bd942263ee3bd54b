"""Find the clusters and topics of a network with text, with GETM."""

import argparse

from getm_scale.commands._runs import add_run_arguments, fit_and_publish, options_from
from getm_scale.options.getm import GetmOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_arguments(parser, GetmOptions)
    parser.add_argument("--profile", action="store_true", help="print time and memory by stage, and write trace.json")


def run(args: argparse.Namespace) -> None:
    from getm_scale.estimators.getm import GETM

    fit_and_publish(args, GETM(**options_from(args, GetmOptions)), profile=args.profile)
