"""`Review`: a trained model's results and mistakes, as a report or `nose eval` shows them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import numpy as np

Cell = str | int | float


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]


class Heatmap(NamedTuple):
    """A square table of counts. The report sets it as text, so that names in any script can be read."""

    names: Sequence[str]  # of its rows, and of its columns
    counts: np.ndarray
    shades: np.ndarray  # from 0 to 1


class Picture(NamedTuple):
    image: np.ndarray  # RGB
    caption: Sequence[str]  # lines


class Gallery(NamedTuple):
    pictures: Sequence[Picture]
    width: int  # of each on the page, in pixels


class Section(NamedTuple):
    title: str
    note: str
    content: Table | Heatmap | Gallery | np.ndarray | None = None  # an array is an RGB picture


class Review(NamedTuple):
    sections: Sequence[Section]
    results: Table | None = None  # a row for each test sample, for results.csv
    figures: Mapping[str, Any] = {}  # more for summary.json


def as_review(illustration: Review | tuple[str, np.ndarray]) -> Review:
    """Return what `Job.illustrate` gave as a `Review`."""
    if isinstance(illustration, Review):
        return illustration
    caption, picture = illustration
    return Review([Section("Results", caption, picture)])
