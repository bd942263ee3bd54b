"""The ``getm-scale`` command."""

from __future__ import annotations

import argparse
import gc
import importlib
import os
import pkgutil
import sys
from collections.abc import Sequence
from typing import NoReturn

from getm_scale import __version__, commands
from getm_scale.errors import GetmError, InputError
from getm_scale.launch import launched, own_rank


class OneLineParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def build_parser() -> argparse.ArgumentParser:
    parser = OneLineParser(prog="getm-scale", description="Find the clusters and topics of a network with text.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for found in pkgutil.iter_modules(commands.__path__):
        if not found.name.startswith("_"):
            command = importlib.import_module(f"{commands.__name__}.{found.name}")
            subparser = subparsers.add_parser(found.name, help=command.__doc__, description=command.__doc__)
            subparser.set_defaults(command=found.name, handler=command.run, shared=False)
            command.add_arguments(subparser)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(arguments)
    speaker = f"getm-scale, rank {own_rank()}" if own_rank() else "getm-scale"  # of errors, which may be its alone
    try:
        if launched() > 1 and not args.shared:
            raise InputError(f"{args.command} cannot be shared among processes: run it without torchrun")
        args.handler(args)
    except (GetmError, OSError) as error:
        print(f"{speaker}: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"{speaker}: interrupted", file=sys.stderr)
        return 130
    return 0


def run() -> NoReturn:
    """``main`` in a process of its own, which it may tune."""
    # Idle OpenMP threads would spin for milliseconds, which beside another busy process slows a fit tenfold.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    gc.set_threshold(50_000)  # importing torch makes a great many objects, and few are garbage
    sys.exit(main())
