PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --constraint constraints.txt
# Only the modules in use are compiled, by the first process that imports them.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test crashes lint

demo: .venv/.installed
	$(BIN)/lakemark demo

test: .venv/.installed-dev
	$(BIN)/pytest --numprocesses auto --dist loadscope

crashes: .venv/.installed-dev
	LAKEMARK_KILLS=500 $(BIN)/pytest tests/proofs/test_live_writer.py

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[dev]"
	touch $@ .venv/.installed
