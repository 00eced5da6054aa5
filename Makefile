VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
# The compiled spconv, which some tests and benchmarks compare with, has no build for a later one.
PEERS_PYTHON ?= python3.13
# `make setup EXTRAS=dev,triton` adds spconv-triton.
EXTRAS ?= dev
BIN := .venv/bin
# Many tests keep only one core busy, so several files are run at a time, in the order that tests/conftest.py gives.
PYTEST := $(BIN)/pytest --dist loadfile --no-loadscope-reorder --durations 10
READY := .venv/.ready-$(EXTRAS)
PEERS := .venv/peers
INSTALL := $(BIN)/uv pip install --system-certs --quiet --constraints constraints.txt

# $(call need,VARIABLE,VERSION) ends make unless that variable names that Python.
need = $(if $(filter $2.%,$(shell $($1) -V 2>/dev/null)),,\
	$(error $($1) is missing or is not Python $2. Install that, or give its path in $1=))

.PHONY: setup setup-peers demo test test-slow test-all test-peers test-gpu lint extras docs

setup: $(READY)

setup-peers: $(PEERS)/.ready

$(BIN)/uv: constraints.txt .python-version
	$(call need,PYTHON,$(VERSION))
	@# What another Python left is removed by name, because .ci/run fills .venv/tools meanwhile.
	@[ "$$($(BIN)/python -V 2>&1)" = "$$($(PYTHON) -V)" ] || rm -rf $(addprefix .venv/,bin include lib lib64 share)
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt uv
	touch $@

$(READY): $(BIN)/uv pyproject.toml
	$(INSTALL) --python $(BIN)/python --compile-bytecode --editable '.[$(EXTRAS)]'
	@# The text encoder is fetched now, so that the demo and the tests need no network.
	$(BIN)/python -c 'from components.vlm import hub, settings; hub.model_folder(settings.Text.encoder)'
	touch $@

$(PEERS)/.ready: $(BIN)/uv
	$(call need,PEERS_PYTHON,3.13)
	$(PEERS_PYTHON) -m venv --clear --without-pip $(PEERS)
	$(INSTALL) --python $(PEERS)/bin/python torch numpy scipy numba trimesh pytest spconv
	touch $@

demo: setup
	$(BIN)/python -m orchestrator run experiments/sweep.yaml

test: setup
	$(PYTEST) --numprocesses 2 -m 'not slow'

test-slow: setup
	$(PYTEST) --numprocesses 2 -m slow

test-all: setup
	$(PYTEST) --numprocesses 2

# The tests would skip without spconv, so it is imported first.
test-peers: setup-peers
	$(PEERS)/bin/python -c 'import spconv'
	$(PEERS)/bin/pytest -m peers $(shell grep -rl --include '*.py' mark.peers tests)

# With the Python that is given, which needs only torch, numpy, scipy, numba and pytest. Fails if there is no GPU.
test-gpu:
	$(PYTHON) -m pytest -m cuda $(shell grep -l mark.cuda tests/components/*.py)
	$(PYTHON) -m benchmarks gpu_finetune $(shell $(PYTHON) -c 'import spconv_triton' 2>/dev/null && echo gpu_spunet)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Checks that each extra can be installed, without downloading it.
extras: setup
	$(BIN)/uv pip compile --system-certs --quiet --no-annotate --python-platform x86_64-manylinux_2_28 \
		--extra triton --constraints constraints.txt pyproject.toml | grep '^spconv-triton=='

docs: setup
	$(BIN)/python -m orchestrator.experiment.reference > docs/settings.md
