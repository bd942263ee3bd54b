"""The curves that a run recorded, ready for any plotting library."""

from __future__ import annotations

from dataclasses import dataclass

import pyarrow.compute as pc

from getm_scale.results.record import Results

TRAINING_TERMS = {
    "graph": "Graph loss",
    "text": "Text loss",
    "mixture": "Mixture loss",
    "loss": "Training loss",
    "ari": "ARI against the labels",
    "moved": "Share of nodes that changed cluster",
}


@dataclass
class Curve:
    title: str
    x_title: str
    x: list[int]
    y: list[float]
    chosen: int | None = None  # the x that the run took


def run_curves(results: Results) -> list[Curve]:
    return [*selection_curves(results), *training_curves(results).values()]


def training_curves(results: Results) -> dict[str, Curve]:
    history, curves = results.metrics.get("history", []), {}
    for key, title in TRAINING_TERMS.items():
        if records := [record for record in history if key in record]:
            curves[key] = Curve(
                title, "epoch", [record["epoch"] for record in records], [record[key] for record in records]
            )
    return curves


def selection_curves(results: Results) -> list[Curve]:
    """The curves that chose K, and the negative ELBO by K and by T, as far as the run has them."""
    chosen, sources = results.metrics, []
    if "k_curve" in results.tables:
        sources.append(("Criterion that chose K", results.tables["k_curve"], "clusters", "criterion"))
        sources.append(("Joint log-likelihood J behind it", results.tables["k_curve"], "clusters", "j"))
    if "elbo_curves" in results.tables:
        for varied, fixed in (("clusters", "topics"), ("topics", "clusters")):
            table = results.tables["elbo_curves"].filter(pc.field(fixed) == chosen[fixed])
            sources.append((f"Negative ELBO with {chosen[fixed]} {fixed}", table, varied, "negative_elbo"))
    ordered = [(title, table.sort_by(x), x, y) for title, table, x, y in sources if len(table)]
    return [Curve(title, x, table[x].to_pylist(), table[y].to_pylist(), chosen[x]) for title, table, x, y in ordered]
