PYTHON ?= python3
BIN := .venv/bin
HARNESS := $(BIN)/python -m tests.cluster.harness run --
LOCK = $(BIN)/uv pip compile pyproject.toml --quiet --universal --python-version 3.10 --no-annotate \
	--custom-compile-command 'make lock' $(UPGRADE)

# Without bytecode, every process that a test or a benchmark starts would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE
export AWS_EC2_METADATA_DISABLED := true
export NO_GCE_CHECK := true
export PULUMI_SKIP_UPDATE_CHECK := true

.PHONY: run setup lint test cluster-tools test-cluster test-aws bench picture docs lock

# Train the stack's run on this machine.
run: setup
	$(BIN)/tfeks run

# .venv, with the tfeks command. Pulumi uses the same one.
setup: .venv/.installed

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	for example in examples/*/train.py; do $(BIN)/mypy $$example || exit 1; done
	$(BIN)/lint-imports

test: lint
	$(BIN)/python -m tests.environments default tensorflow-newest jax keras-on-jax default-with-jax mpich openmpi
	$(BIN)/pytest --numprocesses=2 -m 'not (pytorch or root or engine or cluster)'

# Needs Linux, root, micromamba and Go. The cluster has no route out, so environments are installed first.
cluster-tools: .venv/.installed-dev
	$(BIN)/python -m tests.cluster.harness install
	$(BIN)/python -m tests.environments torch

test-cluster: cluster-tools
	$(BIN)/python -m tests.environments default
	$(BIN)/pytest --numprocesses=2 --dist=loadgroup tests/engine
	$(HARNESS) $(BIN)/pytest --numprocesses=4 --dist=loadgroup tests/cluster
	$(BIN)/pytest --numprocesses=2 -m 'pytorch or root'

# Spends money in your AWS account, after asking. `make test-aws OPTIONS=--help` lists its options.
test-aws: .venv/.installed-dev
	$(BIN)/python -m tests.aws $(OPTIONS)

# `python -m benchmarks NAME` runs one. The second command needs what test-cluster needs.
bench: .venv/.installed-dev
	$(BIN)/python -m benchmarks local keras
	$(HARNESS) $(BIN)/python -m benchmarks cluster

# docs/status.svg, from a real sweep.
picture: .venv/.installed-dev
	$(BIN)/python -m benchmarks.picture

docs: setup
	$(BIN)/python -m tfeks.config.reference docs/reference/configuration.md
	$(BIN)/python -m tfeks.cli.reference > docs/reference/commands.md

# Follows pyproject.toml and keeps the other pins. `make lock UPGRADE=--upgrade` takes the newest releases.
lock: | $(BIN)/uv
	$(LOCK) --extra test --output-file requirements.txt
	$(LOCK) --extra dev --constraints requirements.txt --output-file requirements-dev.txt

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 10) and "tfeks needs Python 3.10 or later: make PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/.installed: pyproject.toml requirements.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraints requirements.txt --editable .
	@touch $@

.venv/.installed-dev: pyproject.toml requirements-dev.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraints requirements-dev.txt --editable '.[dev]'
	@touch $@ .venv/.installed
