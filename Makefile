PYTHON ?= python3
SEEDS ?= 1
BIN := .venv/bin

.PHONY: install demo test lint benchmark accuracy reproduce-tables dashboard
.PHONY: pretraining-study kill-test slurm-test growth gpu-measurements refusals chirps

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

# SCALE is smoke, compact or paper; by default compact on a CPU and paper on a GPU.
reproduce-tables: install
	$(BIN)/python -m experiments.reproduce $(if $(SCALE),--scale $(SCALE)) --seeds $(SEEDS) $(if $(LAUNCHER),--launcher $(LAUNCHER)) $(OVERRIDES)

dashboard: install
	$(BIN)/python -m experiments.dashboard $(if $(ENTITY),--entity $(ENTITY))

accuracy: install
	$(BIN)/python -m experiments.accuracy

refusals: install
	$(BIN)/python -m experiments.refusals

chirps: install
	$(BIN)/python -m experiments.chirps

pretraining-study: install
	$(BIN)/python -m experiments.pretraining $(OVERRIDES)

# Every figure that needs a GPU: the network's speed, one cell of Table 4, and what all the tables would cost.
gpu-measurements: install
	$(BIN)/python -m experiments.benchmark --compile paper:
	$(BIN)/python -m gravibert.train +experiment=transfer_lv pretrained=null trainer=gpu
	$(BIN)/python -m experiments.reproduce --scale paper --plan trainer=gpu

kill-test: install
	OMP_NUM_THREADS=1 $(BIN)/python -m experiments.kills

slurm-test: install
	experiments/slurm.sh $(BIN)/python

growth: install
	$(BIN)/python -m experiments.growth

# DATA holds the open data: events/, noise/, psd/ and reference/GW150914/.
DATA ?= ../shared/data
FLEX := OMP_NUM_THREADS=1 $(BIN)/python -m experiments.flex
.PHONY: flex-benchmark flex-validation flex-slow events-table network-validation noise-validation checks-validation

flex-benchmark: install
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[benchmark]'
	$(FLEX).gw150914 $(DATA) likelihood seeds nessai
	$(FLEX).tutorial

flex-validation: install
	$(FLEX).limits
	$(FLEX).injections

flex-slow: install
	$(FLEX).gw150914 $(DATA) nine published

events-table: install
	$(FLEX).catalogue $(DATA)

noise-validation: install
	OMP_NUM_THREADS=1 $(BIN)/python -m experiments.events.psd $(DATA)

checks-validation: install
	OMP_NUM_THREADS=1 $(BIN)/python -m experiments.events.verdicts $(DATA)

network-validation: install
	$(BIN)/python -m experiments.network $(DATA)
