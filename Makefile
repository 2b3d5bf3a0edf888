PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test test-fast lint bench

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

# A first build reaches a registry or a Debian mirror, which no test should.
image-%: install
	$(BIN)/python scripts/build_image.py $*

test: lint image-slim
	$(BIN)/pytest --quiet --numprocesses 3

test-fast: install
	$(BIN)/pytest --quiet --numprocesses 2 -m "fast and not docker"

# The slower suites, one folder each in tests/suites: make test-llama
test-%: image-slim
	$(BIN)/pytest tests/suites/$*

test-clients test-projects: image-default
test-projects: image-postgresql

bench: install
	$(BIN)/python -m benchmarks

# One module of benchmarks/ each: make bench-commands
bench-%: install
	$(BIN)/python -m benchmarks.$*
