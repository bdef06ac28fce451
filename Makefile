PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-windows lint bench

demo: .venv/installed
	$(BIN)/nearnet demo

test: .venv/installed-dev
	$(BIN)/pytest -q -n auto --maxprocesses 4

# Dask's LocalCluster never finishes starting under Wine 8.
test-windows: .venv/installed
	$(BIN)/pip install -q uv
	PATH="$(CURDIR)/$(BIN):$$PATH" scripts/test-on-wine.sh -q --ignore tests/cluster

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks $(SUITES)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
