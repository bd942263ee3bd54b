"""The flags and steps shared by the commands that fit a model and write a run."""

from __future__ import annotations

import argparse
import sys
from contextlib import nullcontext, suppress
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from getm_scale.commands._inputs import add_input_arguments, graph_from_arguments
from getm_scale.errors import InputError
from getm_scale.folders import RUN, check_destination, publishing
from getm_scale.launch import TIMEOUT_SECONDS, own_rank
from getm_scale.options.base import Options

if TYPE_CHECKING:
    from getm_scale.estimators.base import GraphEstimator


def add_options(parser: argparse.ArgumentParser, options: type[Options]) -> None:
    """A flag for each declared option, the model's own first."""
    group = parser.add_argument_group("model")
    for declared in sorted(fields(options), key=lambda declared: hasattr(Options, declared.name)):
        if rule := declared.metadata:
            flag = rule["flag"] or declared.name.replace("_", "-")
            if rule["parse"] is bool:
                details: dict[str, Any] = {"action": "store_true", "help": rule["help"]}
            else:
                details = {
                    "type": rule["parse"],
                    "choices": rule["choices"],
                    "metavar": None if rule["choices"] else flag.rpartition("-")[2].upper(),
                    "help": rule["help"] + ("" if declared.default is None else " (default: %(default)s)"),
                }
            group.add_argument(f"--{flag}", dest=declared.name, default=declared.default, **details)


def options_from(args: argparse.Namespace, options: type[Options]) -> dict[str, Any]:
    chosen = {declared.name: getattr(args, declared.name) for declared in fields(options) if declared.metadata}
    return {**chosen, "verbose": not args.quiet and own_rank() == 0}


def add_output_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="FOLDER", help="new folder for the results")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results in that folder")
    parser.add_argument("--quiet", action="store_true", help="print neither progress nor a summary")


def add_run_arguments(parser: argparse.ArgumentParser, options: type[Options]) -> None:
    add_input_arguments(parser)
    add_options(parser, options)
    add_output_arguments(parser)
    parser.add_argument("--resume", action="store_true", help="go on from the checkpoint of an unfinished run")
    parser.add_argument(
        "--checkpoint-seconds", type=float, default=30, metavar="S", help="time between checkpoints (default: 30)"
    )
    parser.add_argument(
        "--scratch", type=Path, metavar="FOLDER", help="disk for tables when memory is short (default: beside --out)"
    )
    parser.add_argument(
        "--timeout",
        type=float,
        default=TIMEOUT_SECONDS,
        metavar="S",
        help="under torchrun, the longest wait for another process (default: %(default)s)",
    )
    parser.set_defaults(shared=True)


def fit_and_publish(args: argparse.Namespace, estimator: GraphEstimator, profile: bool = False) -> None:
    """Read the input, fit, write the run and print its summary."""
    import torch

    from getm_scale import ranks, scratch
    from getm_scale.progress import logged_stages, stage
    from getm_scale.report import REPORT_FILE, write_report
    from getm_scale.results.summary import describe_stages, summarise

    estimator.check_options()
    if args.scratch and not (args.scratch.is_dir() and scratch.disk_folder(args.scratch)):
        raise InputError(f"--scratch {args.scratch} must be an existing folder on a disk, not in memory")
    checkpoints, is_first = Path(f"{args.out.resolve()}.checkpoint"), own_rank() == 0
    if is_first:
        _make_way(args, checkpoints)
    with logged_stages(estimator.verbose) as log:
        with (
            ranks.joined(args.timeout),
            torch.profiler.profile() if profile and is_first else nullcontext() as profiler,
        ):
            graph = graph_from_arguments(args)
            if estimator.kind == "vgraph" and not (graph.n_links or args.edges):
                raise InputError("communities are found from links, and there are none: give --edges")
            estimator.fit(
                graph,
                checkpoints=checkpoints,
                checkpoint_seconds=args.checkpoint_seconds,
                scratch_folder=args.scratch or args.out,
            )
            del graph  # its counts would add to the peak of writing
        if not is_first:
            return
        with stage("writing"), publishing(args.out, args.overwrite, RUN) as folder:
            estimator.write(folder)
            write_report(estimator, folder / REPORT_FILE, args.out.resolve().name)
            if profiler:
                profiler.export_chrome_trace(str(folder / "trace.json"))
    _remove_checkpoints(checkpoints)
    if estimator.verbose:
        print(summarise(estimator.results_, getattr(estimator, "branching", ())))
        print(f"Results are in {args.out}: open {args.out / REPORT_FILE}", file=sys.stderr)
    if profile:
        print(describe_stages(log))


def _make_way(args: argparse.Namespace, checkpoints: Path) -> None:
    from getm_scale.training.checkpoints import checkpoint_files

    check_destination(args.out, args.overwrite, RUN)
    if checkpoint_files(checkpoints) and not args.resume:
        if not args.overwrite:
            raise InputError(f"{checkpoints} holds an unfinished run: go on with --resume, or drop it with --overwrite")
        _remove_checkpoints(checkpoints)


def _remove_checkpoints(folder: Path) -> None:
    from getm_scale.training.checkpoints import checkpoint_files

    for path in checkpoint_files(folder):
        path.unlink()
    with suppress(OSError):  # absent, or it holds somebody else's files
        folder.rmdir()
