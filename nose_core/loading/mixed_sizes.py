"""Preparing validation images that keep their own sizes, for a user's `collate_fn` to pad."""

import numpy as np
from torch import Tensor

from ..base.devices import Batch
from ..base.errors import blame_row
from ..data.in_memory import Images
from ..pipeline.batch import Pipeline
from ..targets import Kind, Targets, Value
from ..targets.kinds import SPATIAL


def prepare_at_any_sizes(pipeline: Pipeline, images: Images, rows: Value) -> tuple[Batch, Value]:
    """Resize and normalise a batch for validation. With no size, or with patches, each image keeps its own.

    `rows` has a dict of targets for each image. The result is the images, and a new dict for each.
    """
    network_input = pipeline.network_input
    keeps_sizes = network_input.size is None or network_input.settings.fit == "patch"
    if not keeps_sizes or not isinstance(images.batch, list):
        return pipeline.prepare(images, rows)

    rows = _with_empty_objects(pipeline.read_targets(rows, images))
    inputs = []
    results = []
    for row, image in enumerate(images.batch):
        with blame_row(row):
            [own_input], [own_targets] = pipeline.prepare(images._replace(batch=image[None]), [rows[row]])
        inputs.append(own_input)
        results.append(own_targets)
    return inputs, results


def _with_empty_objects(targets: Targets) -> Value:
    """Return a batch's targets with an empty value under each key that an image with no objects lacks.

    Empty masks and keypoints take the type and the shape of another image's, which they cannot know alone.
    """
    columns = {key: targets.columns[key] for key in targets.keys(*SPATIAL, Kind.FIELD)}
    for key in targets.keys(Kind.MASKS, Kind.KEYPOINTS):
        column = []
        for value, model in zip(columns[key], targets.originals(key), strict=True):
            if not len(value):
                value = model[:0] if isinstance(model, Tensor) else np.asarray(model)[:0]
            column.append(value)
        columns[key] = column
    return targets.with_columns(columns)
