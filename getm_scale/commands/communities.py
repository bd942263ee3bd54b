"""Find overlapping or hierarchical communities from the links alone, with vGraph."""

import argparse

from getm_scale.commands._runs import add_run_arguments, fit_and_publish, options_from
from getm_scale.options.vgraph import VGraphOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_arguments(parser, VGraphOptions)


def run(args: argparse.Namespace) -> None:
    from getm_scale.estimators.vgraph import VGraph

    fit_and_publish(args, VGraph(**options_from(args, VGraphOptions)))
