PYTHON ?= python3
VENV := .venv
BIN = $(VENV)/bin
PYTEST = $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

.PHONY: install demo test test-slow test-oldest gpu-report lint

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -e ".[dev]" $(PINS)
	$(BIN)/python -m pip install --no-deps "insightface>=2.1"
	touch $@

demo: install
	$(BIN)/nose run --task textdet

test: install
	$(PYTEST) -m "not slow"

test-slow: install
	$(PYTEST) -m slow --dist load

# In an environment of its own, with every dependency at the lowest version that pyproject.toml allows.
test-oldest:
	grep -oE '[a-z-]+>=[0-9.]+' pyproject.toml | sed 's/>=/==/' > .oldest.txt
	$(MAKE) test VENV=.venv-oldest PINS="--constraint .oldest.txt"

gpu-report: install
	$(BIN)/python -m pip install --quiet "kornia>=0.8"
	$(BIN)/python benchmarks/gpu_report.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
