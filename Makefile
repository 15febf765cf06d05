PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint benchmark accuracy

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/python -m gravibert.train +experiment=quickstart

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy gravibert experiments

benchmark: install
	$(BIN)/python -m experiments.benchmark

accuracy: install
	$(BIN)/python -m experiments.accuracy
