PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIN := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --generate-hashes \
	--no-header --no-annotate

.PHONY: serve test lint integration bench docs cases openapi pins

serve: $(VENV)/.installed
	$(BIN)/normtrace serve

test: $(VENV)/.installed-test
	$(BIN)/pytest

lint: $(VENV)/.installed-test $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Needs the programs that .ci/run installs.
integration: $(VENV)/.installed-integration
	$(BIN)/pytest -m integration

# Needs wrk.
bench: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks

# The API reference, from the docstrings, in build/reference.
docs: $(VENV)/.installed-docs
	$(BIN)/mkdocs build --quiet --config-file docs/reference/mkdocs.yml

# The reference answers, from mpmath. It takes some minutes.
cases: $(VENV)/.installed-test
	$(BIN)/python tests/solver/oracle.py > tests/solver/cases.new
	mv tests/solver/cases.new tests/solver/cases.json

openapi: $(VENV)/.installed
	$(BIN)/python openapi/generate.py

# The versions that the image installs.
pins: $(VENV)/.installed-pins
	$(PIN) pyproject.toml --output-file docker/requirements.txt
	echo hatchling | $(PIN) - --output-file docker/build-requirements.txt

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
