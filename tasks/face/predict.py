"""Applying a trained recogniser to aligned faces."""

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
from .verification import l2_normalise

_BATCH_SIZE = 16


def predict(run: Path, inputs: Sequence[Path], out: Path, device: str) -> None:
    """Write the files' names and their embeddings, each of length 1, to `embeddings.npz` in `out`.

    `run` is the folder of a finished training run, and `inputs` are files, folders or zips of aligned faces.
    """
    files = distinct_images(inputs)
    target = out / "embeddings.npz"
    refuse_overwriting(target)
    recogniser = Recogniser.open(run, device)
    read_face = partial(read_aligned, settings=recogniser.settings)

    names: list[str] = []
    batches: list[np.ndarray] = []
    problems: list[str] = []
    for faces_by_file in read_in_batches(files, read_face, _BATCH_SIZE, problems):
        names.extend(str(file) for file in faces_by_file)
        embeddings = recogniser(list(faces_by_file.values()))
        batches.append(l2_normalise(embeddings).astype(np.float32))
    if names:
        buffer = io.BytesIO()
        np.savez(buffer, files=names, embeddings=np.concatenate(batches))
        write_atomically(target, buffer.getvalue())
        logger.info(f"Wrote the embeddings of {len(names):,} face(s) to {target}.")
    raise_problems(problems)


def prepare_for_scoring(pairs: Pairs, embedder: Embedder, model: Path, *, keep_copies: bool) -> Pairs:
    """Return the face pairs to score, without the faces and people that the model was trained on.

    Same-person and different-person pairs are also spread over the cross-validation folds. An ONNX file
    records no training data, so it loses no pairs. Another program's records no range of pixel values
    either, so `embedder.settings` is given the range of these images.

    Args:
        pairs: The verification dataset.
        embedder: The loaded model.
        model: Its run folder or ONNX file.
        keep_copies: Keep even the pairs that leak from training.
    """
    if isinstance(embedder, OnnxRecogniser):
        embedder.settings = with_range(embedder.settings, pairs.images)
    elif not keep_copies:
        checked = pairs.check(embedder.settings)
        planner = planner_for_scoring(model, keep_copies=False)
        pairs = pairs.drop_leaks(checked, planner)
    return pairs.balance_folds()


def pair_distances(embedder: Embedder, pairs: Pairs) -> np.ndarray:
    """Embed each distinct image once, and return the squared distance of each pair."""
    num_images = len(pairs.images)
    batches = []
    for start in track(range(0, num_images, _BATCH_SIZE), "embedding"):
        stop = min(start + _BATCH_SIZE, num_images)
        faces = [read_aligned(pairs.images[index], embedder.settings) for index in range(start, stop)]
        batches.append(embedder.embed_with_mirror(faces))
    return pairs.distances(np.concatenate(batches))
