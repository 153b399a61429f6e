"""Making a batch's targets follow its pixels, along their `Trace`."""

from ..base.sample import Size
from ..primitives.trace import Trace
from .borders import Borders
from .columns import Columns
from .derived import derived_columns
from .keypoints import lone_keypoints
from .kinds import DENSE, OBJECTS, Kind
from .masks import dense_target, needs_borders
from .objects import Objects, moved_boxes
from .pieces import Pieces
from .reading import Targets


def plan_borders(targets: Targets, trace: Trace, size: Size) -> Borders:
    """Choose the pixels that will fill the blank borders which warps left in a batch.

    Nothing is filled unless a mask or a map has no ignore index to mark blanks with. `trace` records how each
    image was moved, and `size` is that of the results.
    """
    dense = targets.keys(*DENSE)
    if not any(needs_borders(targets, key) for key in dense):
        return Borders()
    only_dense = len(targets.spatial) == len(dense)
    return Borders.of(trace, targets.sizes, size, None if only_dense else moved_boxes(targets, trace))


def follow(pieces: Pieces) -> Columns:
    """Move a batch's masks, boxes, keypoints and polygons as its pixels were moved and mixed.

    `pieces` has the targets, and where each image's pixels went. The result has, for the key of each target
    that changed, its new value for each image.
    """
    targets = pieces.targets
    columns = {key: dense_target(pieces, key) for key in targets.keys(*DENSE)}
    for key in targets.keys(Kind.POINTS):
        columns[key] = lone_keypoints(pieces, key)
    if targets.keys(*OBJECTS):
        columns |= Objects(pieces).columns()
    return columns | derived_columns(pieces, columns)
