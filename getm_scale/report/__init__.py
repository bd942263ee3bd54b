"""The explorer page of a run: one HTML file that works offline. See docs/report.md."""

from getm_scale.report.writing import REPORT_FILE, render_report, update_run, write_report

__all__ = ["REPORT_FILE", "render_report", "update_run", "write_report"]
