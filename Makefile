PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest -n auto --maxprocesses=4 --dist=worksteal

.PHONY: run test slow thorough lint oracle manual benchmark benchmark-tests

run: $(VENV)/.installed
	$(BIN)/python -m experiments.onehot --preset=quick

test: $(VENV)/.installed
	$(PYTEST) -m "not (slow or manual or oracle or thorough or benchmarks)"

lint: $(VENV)/.dev $(VENV)/.benchmark
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

oracle: $(VENV)/.benchmark
	$(PYTEST) -m oracle

slow: $(VENV)/.installed
	$(PYTEST) -m "slow and not thorough"

thorough: $(VENV)/.benchmark
	$(PYTEST) -m thorough

manual: $(VENV)/.dev
	$(PYTEST) -m manual

benchmark-tests: $(VENV)/.benchmark
	$(PYTEST) -m benchmarks

benchmark: $(VENV)/.benchmark
	$(BIN)/python -m benchmarks.speed

# pip would compile the bytecode on one core, and compileall uses them all.
$(VENV)/.installed: setup.cfg pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"emjax needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --no-compile --editable '.[test]'
	-$(BIN)/python -m compileall -qq -j0 $(VENV)/lib
	touch $@

$(VENV)/.dev $(VENV)/.benchmark: $(VENV)/.%: $(VENV)/.installed
	$(BIN)/pip install --quiet --no-compile --editable '.[$*]'
	touch $@
