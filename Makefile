PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-slow test-slurm test-notebooks test-wheel faults lint reference bench starter

demo: $(VENV)/.with-test
	$(BIN)/galscale demo demo --overwrite

test: $(VENV)/.with-test
	$(BIN)/pytest -n 2 --dist loadgroup -m "not slow"

test-slow: $(VENV)/.with-test
	$(BIN)/pytest -n 2 --dist loadgroup -m slow

# Needs root, and the packages that .ci/with-slurm names.
test-slurm: $(VENV)/.with-test
	.ci/with-slurm $(BIN)/pytest tests/test_slurm.py

test-notebooks: $(VENV)/.with-test $(VENV)/.with-notebooks
	GALSCALE_TEST_NOTEBOOKS=1 $(BIN)/pytest tests/test_notebooks.py

faults: $(VENV)/.with-test
	$(BIN)/python -m benchmarks.faults

# Runs the demo from a built wheel, away from the checkout, with the dependencies of $(VENV).
test-wheel: $(VENV)/.with-test
	set -e; folder=$$(mktemp -d); trap 'rm -rf "$$folder"' EXIT; \
	$(BIN)/python -m pip install --quiet --no-deps --target "$$folder/site" .; \
	cd "$$folder"; PYTHONPATH=site site/bin/galscale demo out; \
	grep -q "$${folder##*/}/site/galscale" out/halos.zarr/zarr.json; test -s out/summary.png

lint: $(VENV)/.with-test $(VENV)/.with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rewrites docs/commands.md and the tables of docs/stores.md from the code.
reference: $(VENV)/.with-test
	$(BIN)/python docs/reference.py

# BENCH picks rows, as in: make bench BENCH="paint-* --size large"
bench: $(VENV)/.with-bench
	set -f; $(BIN)/python -m benchmarks $(BENCH)

# Remakes the packaged models from synthetic boxes of several resolutions and snapshot spacings.
BOXES := build/starter
starter: $(VENV)/.with-test
	$(BIN)/galscale synth $(BOXES)/1.zarr --overwrite --seed 1 --count 100000 --resolution 4e9
	$(BIN)/galscale synth $(BOXES)/2.zarr --overwrite --seed 2 --count 200000 --resolution 1e10 --snapshots 50
	$(BIN)/galscale synth $(BOXES)/3.zarr --overwrite --seed 3 --count 300000 --resolution 3e10 --snapshots 130
	$(BIN)/galscale synth $(BOXES)/4.zarr --overwrite --seed 4 --count 300000 --resolution 1e11
	$(BIN)/galscale synth $(BOXES)/5.zarr --overwrite --seed 5 --count 200000 --resolution 8e10 --snapshots 30
	$(BIN)/galscale synth $(BOXES)/6.zarr --overwrite --seed 6 --count 200000 --resolution 3e11 --snapshots 64
	$(BIN)/galscale train $(BOXES)/[1-6].zarr --out galscale/data/starter --overwrite \
		--features all --mask-optional --max-haloes 120000
	$(BIN)/galscale train $(BOXES)/[1-6].zarr --out galscale/data/starter-paper --overwrite \
		--features all --mask-optional --max-haloes 120000 --method paper --donors 200

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
