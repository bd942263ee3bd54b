"""Filling the page's template, and putting the page in its place."""

from __future__ import annotations

import json
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2

from getm_scale.errors import InputError
from getm_scale.folders import MANIFEST, our_files, replacing
from getm_scale.report.content import gather
from getm_scale.results.legend import NAMES_FILE

if TYPE_CHECKING:
    from getm_scale.estimators.base import GraphEstimator

REPORT_FILE = "report.html"
SIGNATURE = b'<meta name="generator" content="getm-scale">'
MAP_NODES = 10_000
MOST_BYTES = 9_500_000


def render_report(model: GraphEstimator, title: str = "") -> str:
    """The page of a fitted or loaded estimator."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("getm_scale.report", "page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    environment.filters |= {"count": "{:,}".format, "percent": _percent}
    template, folder = environment.get_template("report.html"), files("getm_scale.report") / "page"
    assets = {
        "style": (folder / "report.css").read_text("utf-8"),
        # The script that plotly.offline.get_plotlyjs returns, without the time that its module takes to import.
        "plotly": (files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8"),
        "script": "".join((folder / f"{name}.js").read_text("utf-8") for name in ("common", "map", "charts")),
    }
    map_nodes = MAP_NODES
    while True:
        page = template.render(title=title, assets=assets, **gather(model, map_nodes))
        if len(page.encode()) <= MOST_BYTES or map_nodes < MAP_NODES // 8:
            return page
        map_nodes //= 2  # long texts in a script of several bytes a letter


def write_report(model: GraphEstimator, path: Path | str, title: str = "") -> None:
    """Write the page to a file, in place of an earlier report but of no other file."""
    path = Path(path).expanduser()
    if path.exists():
        with path.open("rb") as file:
            if SIGNATURE not in file.read(200):
                raise InputError(f"{path} was not written by getm-scale, and is kept: move it")
    page = render_report(model, title)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        partial.write_bytes(page.encode())


def update_run(model: GraphEstimator, run: Path | str) -> None:
    """Bring the report and the names in the folder of the model's run up to date."""
    run = Path(run).expanduser()
    if not model.results_.are_in(run):
        raise InputError(f"{run} holds another fit: save this one to a folder of its own")
    write_report(model, run / REPORT_FILE, run.resolve().name)
    with replacing(run / NAMES_FILE) as partial:
        model.names_.write(partial)
    listed = our_files(run)
    with replacing(run / MANIFEST) as partial:
        partial.write_text(json.dumps(sorted({*listed, REPORT_FILE, NAMES_FILE})))


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 else f"{share:.1%}"
