"""Tests of the report, names, plots and exports."""
