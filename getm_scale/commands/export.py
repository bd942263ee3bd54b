"""Export a run: embeddings as Parquet or npy, the network for Gephi, and an xlsx workbook."""

import argparse
from pathlib import Path

from getm_scale.folders import check_destination


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a folder written by fit or communities")
    parser.add_argument(
        "--format",
        action="extend",
        type=lambda text: text.lower().split(","),
        metavar="LIST",
        help="any of parquet,npy,gexf,graphml,xlsx (default: parquet,gexf,xlsx)",
    )
    parser.add_argument("--out", type=Path, metavar="FOLDER", help="new folder for the files (default: RUN/export)")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier export in that folder")
    parser.add_argument("--quiet", action="store_true", help="do not list the files")


def run(args: argparse.Namespace) -> None:
    folder = args.out or args.run / "export"
    check_destination(folder, args.overwrite)

    from getm_scale.estimators.loading import load
    from getm_scale.exports import export

    written = export(load(args.run), folder, args.format, overwrite=args.overwrite)
    if not args.quiet:
        print(*written, sep="\n")
