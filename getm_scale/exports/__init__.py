"""A run's results in the formats of other tools. See docs/report.md."""

from getm_scale.exports.exporting import export

__all__ = ["export"]
