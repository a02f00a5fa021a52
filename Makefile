# Every target sets up what it needs in .venv. Only Python, make and a C compiler are assumed.
PYTHON ?= python3
BIN := .venv/bin
NATIVE := $(shell find hbfast -name '*.pyx' -o -name '*.pxi' -o -name '*.pxd' -o -name '*.h') setup.py pyproject.toml
# DATA is a folder of .npz sets. Overrides of OpenBLAS's own choice of kernels would handicap the peers.
BENCH := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE HBFAST_DATA="$(DATA)" $(BIN)/python

.PHONY: demo test lint bench bench-accuracy bench-large check-dist check-arm sanitize clean

demo: .venv/built
	$(BIN)/hbfast demo

# Many tests start an interpreter, which should not compile the package afresh.
test: .venv/has-test
	env -u PYTHONDONTWRITEBYTECODE $(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/has-bench
	$(BENCH) -m pytest -qs --timeout 0 --benchmark-quiet --benchmark-autosave benches/test_kernels.py
	$(BENCH) -m pytest -qs --timeout 0 --benchmark-quiet --benchmark-autosave benches/test_fits.py benches/test_points.py
	$(BENCH) -m pytest -qs --timeout 0 --benchmark-quiet --benchmark-autosave benches/test_layers.py
	$(BENCH) -m benches.layers
	$(BENCH) -m benches.frontier
	$(BENCH) -m benches.terrain
	$(BENCH) -m benches.batches
	$(BENCH) -m benches.cores
	$(BENCH) -m benches.splines
	$(BENCH) -m benches.surrogates

bench-accuracy: .venv/has-bench
	$(BENCH) -m benches.raw_tables
	$(BENCH) -m benches.defaults
	$(BENCH) -m benches.accuracy $(DATA)

bench-large: .venv/has-test
	$(BENCH) -m benches.large
	$(BENCH) -m benches.files

check-dist:
	PYTHON="$(PYTHON)" bash .ci/check-dist

check-arm sanitize: .venv/has-test
	bash .ci/$@

clean:
	rm -rf .venv build dist *.egg-info
	find hbfast -name '*.so' -delete

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/built: $(NATIVE) | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[plot]'
	touch $@

.venv/has-%: $(NATIVE) | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[$*]'
	touch $@ .venv/built
