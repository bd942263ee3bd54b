"""Writing files and folders so that a reader never meets half of one, and nobody else's file is lost."""

from __future__ import annotations

import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from getm_scale.errors import InputError

MANIFEST = ".getm-scale.json"  # lists the files that we wrote into a folder
# What only its like may overwrite, by the file that marks it: a slip in --out must not cost a model or its input.
RUN, PREPARED_GRAPH, SIMULATED_GRAPH = "model/model.json", "graph.json", "edges.parquet"
_KINDS = {RUN: "a fitted model", PREPARED_GRAPH: "a prepared graph", SIMULATED_GRAPH: "a simulated graph"}


def our_files(folder: Path) -> set[str]:
    return set(json.loads((folder / MANIFEST).read_text())) if (folder / MANIFEST).exists() else set()


def check_destination(folder: Path, overwrite: bool, kind: str | None = None) -> None:
    """Refuse, before any long work, a folder that ``publishing`` would refuse."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file: name a folder for the results")
    if not overwrite and folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} already exists: name another folder, or replace it with --overwrite")
    for marker in our_files(folder) & _KINDS.keys() - {kind}:
        raise InputError(f"{folder} holds {_KINDS[marker]}, which this would remove: name another folder")


@contextmanager
def publishing(folder: Path | str, overwrite: bool = False, kind: str | None = None) -> Iterator[Path]:
    """Yield an empty folder to fill. It becomes ``folder`` only if the block ends without an error."""
    folder = Path(folder).expanduser()
    check_destination(folder, overwrite, kind)
    # An existing folder may be a mount point, so stage inside it: files cannot be renamed across file systems.
    staging = (folder if folder.exists() else folder.parent) / f".partial-{uuid.uuid4().hex}"
    staging.mkdir(parents=True)
    try:
        yield staging
        written = sorted(path.relative_to(staging).as_posix() for path in staging.rglob("*") if path.is_file())
        (staging / MANIFEST).write_text(json.dumps(written))
        if staging.parent == folder:
            _replace_our_files(folder, staging, written)
        else:
            staging.rename(folder)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _replace_our_files(folder: Path, staging: Path, written: list[str]) -> None:
    listed = our_files(folder)
    for name in written:
        if name not in listed and (folder / name).exists():
            raise InputError(
                f"{folder / name} was not written by getm-scale, and is kept: move it, or name another folder"
            )
    # Old files go first, so that two runs are never mixed. Walking the folder keeps removal inside it.
    for path in list(folder.rglob("*")):
        if path.relative_to(folder).as_posix() in listed:
            path.unlink()
            if path.parent != folder:
                with suppress(OSError):  # not yet empty
                    path.parent.rmdir()
    for name in [MANIFEST, *written]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (staging / name).replace(folder / name)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write. That file takes the place of ``path`` only if the block ends without an error."""
    partial = path.with_name(f".partial-{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
