PYTHON ?= python3
VENV := .venv
BIN = $(VENV)/bin
PYTEST = $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile
# pyproject.toml keeps to MkDocs 1, so the theme's notice about version 2 does not apply.
MKDOCS = NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs

.PHONY: install demo test test-slow test-oldest gpu-report lint docs serve-docs reference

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

docs: install
	$(BIN)/python docs/generate --check
	$(MKDOCS) build

serve-docs: install
	$(MKDOCS) serve

reference: install
	$(BIN)/python docs/generate
