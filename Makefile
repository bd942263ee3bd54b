PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup test install-check demo

setup: .venv/installed

.venv/runs: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/installed: .venv/runs
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

test: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy getm_scale
	$(BIN)/pytest

install-check:
	PYTHON=$(PYTHON) .ci/install-check

demo: .venv/runs
	$(BIN)/getm-scale simulate --scenario C --out demo/graph --overwrite
	$(BIN)/getm-scale fit --nodes demo/graph/nodes.parquet --edges demo/graph/edges.parquet \
		--clusters 3 --topics 2 --labels label --out demo/run --overwrite
