"""The formats of text labels and results. `table.py` lists them, and each has a reader in a file here.

Nothing here imports PyTorch or Numba, and pydantic only with a JSON reader, so scoring starts at once.
"""
