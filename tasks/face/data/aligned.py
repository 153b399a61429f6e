"""Reading faces that must already be aligned."""

from pathlib import Path

import numpy as np

from nose_core.base.errors import NoseError, raise_problems
from nose_core.base.files import File, Source
from nose_core.data.images import Reader
from nose_core.data.labelled import Labelled
from nose_core.data.settings import DEFAULTS, ImageSettings

from ..recipe import SIDE


class AlignedReader(Reader):
    """Never resizes: a photograph squeezed to this size would give metrics that look real, and are not."""

    def __init__(self, settings: ImageSettings) -> None:
        super().__init__(True, settings)

    def stored(self, file: Source) -> tuple[np.ndarray, int]:
        image, orientation = super().stored(file)
        if image.shape[:2] != (SIDE, SIDE):
            raise NoseError(
                f"{file}: is {image.shape[1]}×{image.shape[0]}, not an aligned {SIDE}×{SIDE} face; "
                "make those with `nose face align PHOTOS --out ALIGNED`"
            )
        return image, orientation


def read_aligned(file: Source, settings: ImageSettings = DEFAULTS) -> np.ndarray:
    return AlignedReader(settings)(file)


def read_classes(place: Path, by_class: dict[str, list[File]], settings: ImageSettings) -> Labelled:
    read = AlignedReader(settings.for_pixels())
    read(next(iter(by_class.values()))[0])  # one message, not thousands, if none is aligned
    problems: list[str] = []
    faces = Labelled.of_files(str(place), by_class, read, problems)
    raise_problems(problems)
    return faces
