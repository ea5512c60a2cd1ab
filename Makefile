# Every target installs what it needs into .venv.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install $(PIP_OPTIONS) --quiet --constraint constraints.txt --editable

.DELETE_ON_ERROR:
.PHONY: demo test lint docs wheel-check lowest-check models model-weave
.PHONY: model-bat model-cat model-trackml model-weave-cld model-weave-clic model-flow

demo: .venv/core-installed
	$(BIN)/hitweave demo

# A file's tests stay in one process, so its fixtures are made once.
test: .venv/all-installed
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses=2 --dist=loadfile

lint: .venv/all-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/all-installed
	$(BIN)/mkdocs build --strict

wheel-check:
	PYTHON=$(PYTHON) .ci/wheel

lowest-check: build/figures-lowest.json build/figures-usual.json
	$(BIN)/python .ci/figures.py compare $^

SOURCES := pyproject.toml $(shell find src .ci -type f -not -name '*.pyc')
build/figures-usual.json: .venv/all-installed $(SOURCES)
	mkdir -p build
	$(BIN)/python .ci/figures.py save $@

build/figures-lowest.json: $(SOURCES)
	mkdir -p build
	PYTHON=$(PYTHON) .ci/lowest $@

REDVID := encdec enccla encreg unet

# Shipped weights are replaced only once their training has finished.
models: model-weave model-bat model-cat model-trackml model-weave-cld model-weave-clic model-flow
models: $(REDVID:%=model-%)

SHIPPED := src/hitweave/models
SAMPLES := $(if $(HITWEAVE_TEST_DATA),displaced_low displaced_high bbbar_low)
DATA := $(SAMPLES:%=--data $(HITWEAVE_TEST_DATA)/belle2/geant4/%-hits.parquet) --events 0:400
model-weave: .venv/all-installed
	$(BIN)/hitweave train weave -d belle2 $(DATA) --minutes 55 -o build/first/weave
	$(BIN)/hitweave train ranker --from build/first/weave -d belle2 $(DATA) --minutes 28 --seed 1 -o build/weave
	cp build/weave/* $(SHIPPED)/weave/

# Both build on the shipped weave, and cat starts from the shipped bat.
DISPLACED := $(subst --data $(HITWEAVE_TEST_DATA)/belle2/geant4/bbbar_low-hits.parquet,,$(DATA))
model-bat: OPTIONS := --minutes 15
model-cat: OPTIONS := --from bat --seed 1 --minutes 4
model-bat model-cat: model-%: .venv/all-installed
	$(BIN)/hitweave train $* -d belle2 $(DISPLACED) $(OPTIONS) -o build/$*
	cp build/$*/* $(SHIPPED)/$*/

model-trackml: .venv/all-installed
	test -d build/pileup200 || $(BIN)/hitweave pileup --mean 200 --events 10 --seed 100 -o build/pileup200
	$(BIN)/hitweave train weave -d trackml --data build/pileup200 --minutes 8 -o build/weave-trackml
	cp build/weave-trackml/* $(SHIPPED)/weave-trackml/

model-weave-cld: .venv/all-installed
	mkdir -p build
	test -f build/cld-mixture.parquet || $(BIN)/hitweave simulate -d cld --generator mixture --vary --events 1500 --seed 100 -o build/cld-mixture.parquet
	$(BIN)/hitweave train weave -d cld --data build/cld-mixture.parquet --minutes 7 -o build/weave-cld
	cp build/weave-cld/* $(SHIPPED)/weave-cld/

model-weave-clic: .venv/all-installed
	$(BIN)/hitweave train weave -d clic --minutes 7 -o build/weave-clic
	cp build/weave-clic/* $(SHIPPED)/weave-clic/

# Each run goes on from the last with new events, and the last two also learn from Geant4's.
QUARKS := $(if $(HITWEAVE_TEST_DATA),-d cld --data $(HITWEAVE_TEST_DATA)/cld/qq-train-hits.parquet --events 0:750 --simulate)
model-flow: .venv/all-installed
	$(BIN)/hitweave train flow --minutes 35 -o build/first/flow
	$(BIN)/hitweave train flow --from build/first/flow --seed 1 --minutes 20 -o build/second/flow
	$(BIN)/hitweave train flow $(QUARKS) --from build/second/flow --seed 3 --minutes 20 -o build/flow
	$(BIN)/hitweave train flow-set $(QUARKS) --from build/flow --seed 4 --steps 500 -o build/flow-set
	cp -r build/flow build/flow-set $(SHIPPED)/

model-encdec: MINUTES := 6
model-enccla model-encreg: MINUTES := 10
model-unet: MINUTES := 12
$(REDVID:%=model-%): model-%: .venv/all-installed
	$(BIN)/hitweave train $* -d redvid --minutes $(MINUTES) -o build/$*
	cp build/$*/* $(SHIPPED)/$*/

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	$(BIN)/python -m compileall -q src
	touch $@

.venv/all-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]'
	$(BIN)/python -m compileall -q src
	touch $@ .venv/core-installed
