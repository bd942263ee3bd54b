"""Choosing the formats, and writing them into one new folder."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from getm_scale.errors import InputError
from getm_scale.estimators.base import GraphEstimator
from getm_scale.exports.arrays import write_npy, write_parquet
from getm_scale.exports.networks import write_gexf, write_graphml
from getm_scale.exports.workbook import write_workbook
from getm_scale.folders import publishing
from getm_scale.progress import stage

WRITERS = {
    "parquet": write_parquet,
    "npy": write_npy,
    "gexf": write_gexf,
    "graphml": write_graphml,
    "xlsx": write_workbook,
}
DEFAULT_FORMATS = ("parquet", "gexf", "xlsx")


def export(
    model: GraphEstimator, folder: Path | str, formats: Iterable[str] | str | None = None, *, overwrite: bool = False
) -> list[Path]:
    """Write a fitted or loaded estimator's results in each format, and return the files."""
    folder = Path(folder).expanduser()
    chosen = dict.fromkeys([formats] if isinstance(formats, str) else formats or DEFAULT_FORMATS)
    for name in chosen.keys() - WRITERS.keys():
        raise InputError(f"there is no format {name!r}: choose from {', '.join(WRITERS)}")
    with publishing(folder, overwrite) as staging:
        for name in chosen:
            with stage(name):
                WRITERS[name](model, staging)
        return sorted(folder / path.name for path in staging.iterdir())
