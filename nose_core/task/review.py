"""`Review`: a trained model's results and mistakes, as a run's report or `nose eval` shows them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import numpy as np

Cell = str | int | float


class Table(NamedTuple):
    """A table, for a section of the report or for results.csv.

    Attributes:
        header: The name of each column.
        rows: The rows, each with a cell for each column. The report shows floats to three decimals.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]


class Heatmap(NamedTuple):
    """A square table of counts with shaded cells, such as a confusion matrix.

    The report sets it as text and not as a picture, so that names in any script can be read.

    Attributes:
        names: The N names of the rows, which are also those of the columns.
        counts: The N×N numbers to show. A cell of 0 is left blank.
        shades: The N×N shades of the cells, from 0 for white to 1 for the darkest.
    """

    names: Sequence[str]
    counts: np.ndarray
    shades: np.ndarray


class Picture(NamedTuple):
    """One image of a `Gallery`.

    Attributes:
        image: An H×W×3 uint8 RGB array.
        caption: The lines of text under the image.
    """

    image: np.ndarray
    caption: Sequence[str]


class Gallery(NamedTuple):
    """A grid of images with captions.

    Attributes:
        pictures: The images, in order.
        width: The width of each on the page, in pixels.
    """

    pictures: Sequence[Picture]
    width: int


class Section(NamedTuple):
    """One titled part of a report.

    Attributes:
        title: The heading.
        note: A paragraph of plain text under the heading.
        content: What follows the note, if anything. An array is shown as an H×W×3 uint8 RGB picture.
    """

    title: str
    note: str
    content: Table | Heatmap | Gallery | np.ndarray | None = None


class Review(NamedTuple):
    """A trained model's results and mistakes, which `Job.illustrate` returns for the report.

    Attributes:
        sections: The sections of the report, in order.
        results: A table with a row for each test sample, which is written as results.csv.
        figures: More entries for the run's summary.json. Their values must be serialisable as JSON.

    Examples:
        >>> by_class = Table(["class", "accuracy"], [["cat", 0.91], ["dog", 0.87]])
        >>> review = Review([Section("By class", "The accuracy on the validation set.", by_class)])
    """

    sections: Sequence[Section]
    results: Table | None = None
    figures: Mapping[str, object] = {}


def as_review(illustration: Review | tuple[str, np.ndarray]) -> Review:
    """Return the result of `Job.illustrate`, which may be just a caption and a picture, as a `Review`."""
    if isinstance(illustration, Review):
        return illustration
    caption, picture = illustration
    return Review([Section("Results", caption, picture)])
