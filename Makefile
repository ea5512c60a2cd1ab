# Every target installs what it needs into .venv.
PYTHON ?= python3
MINUTES ?= 70
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint models

demo: .venv/core-installed
	$(BIN)/hitweave demo

test: .venv/all-installed
	$(BIN)/python -m pytest

lint: .venv/all-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The shipped weights are replaced only once training has finished.
SAMPLES := $(if $(HITWEAVE_TEST_DATA),displaced_low displaced_high bbbar_low)
DATA := $(SAMPLES:%=--data $(HITWEAVE_TEST_DATA)/belle2/geant4/%-hits.parquet) --events 0:400
models: .venv/all-installed
	mkdir -p build
	$(BIN)/hitweave train weave -d belle2 $(DATA) --minutes $(MINUTES) -o build/weave
	cp build/weave/card.json build/weave/*.onnx src/hitweave/models/weave/

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	$(BIN)/python -m compileall -q src
	touch $@

.venv/all-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[train,generate,bench,dev]'
	$(BIN)/python -m compileall -q src
	touch $@ .venv/core-installed
