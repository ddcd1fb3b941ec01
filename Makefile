PYTHON ?= python3
BIN := .venv/bin
NAME ?= $(basename $(notdir $(wildcard benchmarks/bench_*.py)))

.PHONY: run test test-models test-engine bench

run: .venv/installed
	$(BIN)/dse run f1tenth_sizing

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	@$(MAKE) --no-print-directory -j2 test-models test-engine

# Two halves side by side. Every test that starts Ray belongs in the second.
MODEL_TESTS := tests/analysis tests/evaluators tests/search

test-models:
	$(BIN)/pytest -q -p no:cacheprovider $(MODEL_TESTS)

test-engine:
	$(BIN)/pytest -q $(MODEL_TESTS:%=--ignore=%)

bench: .venv/installed
	@for name in $(NAME:bench_%=%); do $(BIN)/python -m benchmarks.bench_$$name || exit; done

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]" >&2
	@touch $@
