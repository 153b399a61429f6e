"""The formats of text labels and results. `table.py` lists them, and each has a reader in a file here.

A format has either a file for each image, or is a *catalogue*: one file that labels many images, as COCO's
JSON does. `recognise.py` chooses the reader, `reader.py` defines what a reader takes and returns, and
`words.py` holds the labels that it has read.

Nothing here imports PyTorch or Numba, and pydantic only with a JSON reader, so scoring starts at once.
"""
