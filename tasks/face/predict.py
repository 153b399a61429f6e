"""Applying a trained run to aligned faces."""

import io
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from nose_core.base.console import logger, track
from nose_core.base.errors import raise_problems
from nose_core.base.files import refuse_overwriting, write_atomically
from nose_core.data.ranges import with_range
from nose_core.run_folder.trained import distinct_images, read_in_batches
from nose_core.run_folder.trained_on import planner_for_scoring

from .data.aligned import read_aligned
from .data.pairs import Pairs
from .recogniser import Embedder, OnnxRecogniser, Recogniser
from .verification import unit_length

_BATCH = 16


def predict(run: Path, inputs: Sequence[Path], out: Path, device: str) -> None:
    """Write the files' names and their embeddings, each of length 1, as NumPy arrays."""
    files, target = distinct_images(inputs), out / "embeddings.npz"
    refuse_overwriting(target)
    recogniser = Recogniser.open(run, device)

    names, embeddings, problems = list[str](), [], list[str]()
    for batch in read_in_batches(
        files, partial(read_aligned, settings=recogniser.settings), _BATCH, problems
    ):
        names += map(str, batch)
        embeddings.append(unit_length(recogniser([*batch.values()])).astype(np.float32))
    if names:
        np.savez(content := io.BytesIO(), files=names, embeddings=np.concatenate(embeddings))
        write_atomically(target, content.getvalue())
        logger.info(f"Wrote the embeddings of {len(names):,} face(s) to {target}.")
    raise_problems(problems)


def fit_to_score(pairs: Pairs, embedder: Embedder, model: Path, keep_copies: bool) -> Pairs:
    """Drop the faces and people that a run was trained on, and make folds that hold both kinds."""
    if isinstance(embedder, OnnxRecogniser):  # which knows no range, unless it is our own export
        embedder.settings = with_range(embedder.settings, pairs.images)
    elif not keep_copies:
        pairs = pairs.scorable(pairs.check(embedder.settings), planner_for_scoring(model, keep_copies=False))
    return pairs.balanced()


def pair_distances(embedder: Embedder, pairs: Pairs) -> np.ndarray:
    rows = range(len(pairs.images))
    embeddings = [
        embedder.with_mirror(
            [read_aligned(pairs.images[row], embedder.settings) for row in rows[start : start + _BATCH]]
        )
        for start in track(rows[::_BATCH], "embedding")
    ]
    return pairs.distances(np.concatenate(embeddings))
