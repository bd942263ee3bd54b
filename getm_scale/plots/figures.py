"""What the figures share."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from getm_scale.results.legend import NO_CLUSTER_COLOUR, NO_CLUSTER_NAME, named_clusters

if TYPE_CHECKING:
    from getm_scale.estimators.base import GraphEstimator

LABEL_LENGTH = 32
MOST_CLUSTERS = 50  # in a legend or along an axis


class NotebookFigure(Figure):
    """A figure that needs no pyplot, and so no display, and that a notebook shows all the same."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def new_figure(width: float, height: float) -> Figure:
    return NotebookFigure((width, height), layout="constrained")


def literal(text: str) -> str:
    """Users' text as a label: on one line, short, and never read as a formula."""
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    short = printable if len(printable) <= LABEL_LENGTH else f"{printable[: LABEL_LENGTH - 1]}…"
    return short.replace("$", r"\$")


def cluster_legend(model: GraphEstimator) -> tuple[list[str], list[str]]:
    """The label and the colour of each cluster, and last those of cluster −1."""
    clusters = named_clusters(model.results_, model.names_)
    labels = [literal(f"{number} {name}") for number, name in enumerate(clusters["name"].to_pylist())]
    return [*labels, NO_CLUSTER_NAME], [*clusters["colour"].to_pylist(), NO_CLUSTER_COLOUR]
