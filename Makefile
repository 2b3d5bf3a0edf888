PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
# The tests start hundreds of programs, and each would compile the package again if bytecode were not cached.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-e2e test-fast test-all lint bench

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	scripts/make_venv.sh $(PYTHON)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: image-slim
	$(BIN)/landlordctl demo

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A first build reaches a registry or a Debian mirror, which no test should.
image-%: install
	$(BIN)/python -u scripts/build_image.py $*

# A program of the host, from the Debian package of the same name.
program-%:
	@PATH="$$PATH:/usr/sbin:/sbin" command -v $* >/dev/null || scripts/install_package.sh $* "This suite needs $*"

test: install
	$(MAKE) --no-print-directory --jobs 2 lint image-slim
	$(BIN)/pytest --quiet --numprocesses 3 -m "not e2e"

test-e2e: image-slim
	$(BIN)/pytest --quiet --numprocesses 3 -m e2e

# Each worker would spend seconds importing the files that have no such test.
test-fast: install
	$(BIN)/pytest --quiet --numprocesses 3 --dist worksteal \
		--timeout 60 -m "fast and not docker and not slow and not e2e" \
		$$(grep -rl --include='test_*.py' --exclude-dir=suites pytest.mark.fast tests | xargs grep -L '^pytestmark.*slow')

test-all: install
	$(BIN)/python scripts/run_suites.py

# The slower suites, one folder each in tests/suites: make test-llama
test-%: image-slim
	$(BIN)/pytest tests/suites/$*

test-clients test-environments test-layers test-projects: image-default
test-projects: image-postgresql
test-kubernetes test-systemd: program-mmdebstrap
test-browser: .venv/.browser
test-images: program-mmdebstrap program-debootstrap

# These need no Docker.
test-atif test-images test-jsonschema: test-%: install
	$(BIN)/pytest tests/suites/$*

.venv/.browser: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[browser]'
	touch $@

bench: install
	$(BIN)/python -m benchmarks

# One module of benchmarks/ each: make bench-commands
bench-%: install
	$(BIN)/python -m benchmarks.$*
