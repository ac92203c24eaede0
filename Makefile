PYTHON ?= python3
BIN := .venv/bin
# Tests run in parallel, so each process keeps to one thread.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 POLARS_MAX_THREADS=1

.PHONY: demo test lint docs

demo: .venv/base
	$(BIN)/shiftproof demo --report demo.html

# Compiling first spares each of the tests' many processes from doing so.
test: .venv/dev
	$(BIN)/python -m compileall -q src
	$(ONE_THREAD) $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: .venv/dev
	$(BIN)/zensical build --strict --clean

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev: pyproject.toml requirements-dev.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --requirement requirements-dev.txt --editable ".[torch,dask,onnx]"
	touch $@
