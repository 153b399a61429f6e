"""Making a batch's targets follow its pixels, along their `Trace`."""

from typing import Any

from .columns import Path
from .keypoints import lone_keypoints
from .kinds import OBJECTS, Kind
from .masks import semantic_masks
from .objects import Objects
from .pieces import Pieces


def follow(pieces: Pieces) -> dict[Path, Any]:
    """The new columns."""
    targets = pieces.targets
    columns = {key: semantic_masks(pieces, key) for key in targets.keys(Kind.MASK)}
    columns |= {key: lone_keypoints(pieces, key) for key in targets.keys(Kind.POINTS)}
    return columns | Objects(pieces).columns() if targets.keys(*OBJECTS) else columns
