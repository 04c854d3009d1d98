PYTHON ?= python3
BIN := .venv/bin

.PHONY: test lint demo-live

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

test: .venv/.installed
	$(BIN)/pytest --quiet --numprocesses 2

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo-live: .venv/.installed
	$(BIN)/python -m examples.live_demo
