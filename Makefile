PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test lint bench

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/landlordctl demo

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest --quiet --numprocesses 3

# The slower suites, one folder each in tests/suites: make test-llama
test-%: install
	$(BIN)/pytest tests/suites/$*

bench: install
	$(BIN)/python -m benchmarks

# One module of benchmarks/ each: make bench-commands
bench-%: install
	$(BIN)/python -m benchmarks.$*
