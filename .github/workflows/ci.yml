name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "0 5 * * 1" # weekly, to notice new releases of Numba and torch

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  lint-and-docs:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make lint docs

  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install -e ".[dev]"
      - run: python -m pip install --no-deps "insightface>=2.1"
      - run: python -m pytest -n auto --maxprocesses 4 --dist loadfile -m "not slow"

  newest-numba-and-torch:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install -e ".[dev]"
      - run: python -m pip install --no-deps "insightface>=2.1"
      # This goes past the bound on Numba in pyproject.toml, to show whether it can be raised.
      - run: python -m pip install --upgrade numba torch torchvision
      - run: python -m pytest -n auto --maxprocesses 4 --dist loadfile -m "not slow"
