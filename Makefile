PYTHON ?= python$(shell cat .python-version)
# `make setup EXTRAS=dev,triton` adds spconv-triton.
EXTRAS ?= dev
BIN := .venv/bin
# Many tests keep only one core busy, so several files are run at a time, in the order that tests/conftest.py gives.
PYTEST := $(BIN)/pytest --dist loadfile --no-loadscope-reorder --durations 10
READY := .venv/.ready

.PHONY: setup demo test test-slow test-all test-gpu lint extras docs

setup: $(READY)

$(READY): pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$(EXTRAS)]'
	@# The text encoder is fetched now, so that the demo and the tests need no network.
	$(BIN)/python -c 'from components.vlm import hub, settings; hub.model_folder(settings.Text.encoder)'
	touch $@

demo: setup
	$(BIN)/python -m orchestrator run experiments/sweep.yaml

test: setup
	$(PYTEST) --numprocesses 2 -m 'not slow'

test-slow: setup
	$(PYTEST) --numprocesses 2 -m slow

test-all: setup
	$(PYTEST) --numprocesses 2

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
