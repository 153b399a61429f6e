"""The scenes to train and test on, found in folders and zips or generated.

`splits.open_splits` is the way in. It takes these steps:

1. `layout.py` finds the files of each split (a `SplitFiles`): by the folders' names, from catalogues
   (`catalogued.py`), or from lists and data.yaml (`declared.py`).
2. `reading.py` reads their labels, once `pairing.py` has found each image's own label file.
3. `checking.py` decodes the images, and checks that the labels fit them.
4. `splits.py` holds images out, and returns the datasets of `scenes.py` or, without data, `generated.py`.
"""
