"""Simulated networks with known clusters, as graphs or as tables of nodes (id, text, label) and edges."""

from getm_scale.simulate.planted_graphs import planted, planted_tables
from getm_scale.simulate.scenarios import scenario, scenario_tables

__all__ = ["planted", "planted_tables", "scenario", "scenario_tables"]
