"""Reading faces that must already be aligned."""

from pathlib import Path

import numpy as np

from nose_core.base.errors import NoseError, raise_problems
from nose_core.base.files import File, Source
from nose_core.data.images import Reader
from nose_core.data.labelled import LabelledImages
from nose_core.data.settings import DEFAULTS, ImageSettings

from ..recipe import FACE_SIZE


class AlignedReader(Reader):
    """A reader that refuses any image that is not 112×112.

    It never resizes: a photograph squeezed to this size would give metrics that look real, and are not.
    """

    def __init__(self, settings: ImageSettings) -> None:
        super().__init__(upright=True, settings=settings)

    def read_stored(self, file: Source) -> tuple[np.ndarray, int]:
        """Return an image's pixels as stored and its EXIF orientation, and refuse it unless it is 112×112."""
        image, orientation = super().read_stored(file)
        height, width = image.shape[:2]
        if height != FACE_SIZE or width != FACE_SIZE:
            raise NoseError(
                f"{file}: is {width}×{height}, not an aligned {FACE_SIZE}×{FACE_SIZE} face; "
                "make those with `nose face align PHOTOS --out ALIGNED`"
            )
        return image, orientation


def read_aligned(file: Source, settings: ImageSettings = DEFAULTS) -> np.ndarray:
    """Return an aligned face as a 112×112×3 uint8 RGB array, and refuse an image of any other size."""
    return AlignedReader(settings)(file)


def read_classes(place: Path, by_class: dict[str, list[File]], settings: ImageSettings) -> LabelledImages:
    """Read each class's aligned faces as a dataset, and report every bad file at once.

    `by_class` lists the files of each class name, and `place` is the dataset's path, for messages.
    """
    read = AlignedReader(settings.for_pixels())
    # Try one file first, so that an unaligned dataset gives one message and not thousands.
    first_class = next(iter(by_class.values()))
    read(first_class[0])

    problems: list[str] = []
    faces = LabelledImages.of_files(str(place), by_class, read, problems)
    raise_problems(problems)
    return faces
