"""A detector's results, to look at: missed words and false boxes, and recall by the words' height."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nose_core.base.sample import Sample
from nose_core.drawing.sheets import GREEN, GREY, outline
from nose_core.task.review import Gallery, Picture, Review, Section, Table

from .boxes import Protocol
from .east.rbox import fit_rectangles
from .icdar import Detections, Labels
from .icdar.scoring import Matches, match_boxes
from .scales import at_working_size

_MOST_PICTURES, _WIDTH = 8, 580
_HEIGHTS = (0, 10, 15, 20, 30, 50, 100, np.inf)
_YELLOW, _MAGENTA = (255, 220, 0), (255, 40, 220)
_COLUMNS = ("file", "words", "found", "missed", "false_boxes")


class Outcome(NamedTuple):
    """Of one image."""

    name: str
    labels: Labels
    detections: Detections
    image: Callable[[], np.ndarray] | None  # read only if it is shown


def review(outcomes: Sequence[Outcome], protocol: Protocol) -> Review:
    matches = [match_boxes(each.labels, each.detections, protocol) for each in outcomes]
    counts = [(int(each.found.sum()), int(each.missed.sum()), int(each.false.sum())) for each in matches]
    rows = [
        (each.name, found + missed, found, missed, false)
        for each, (found, missed, false) in zip(outcomes, counts, strict=True)
    ]
    return Review([_mistakes(outcomes, matches), _by_height(outcomes, matches)], Table(_COLUMNS, rows))


def _mistakes(outcomes: Sequence[Outcome], matches: Sequence[Matches]) -> Section:
    missed, false = np.array([(each.missed.sum(), each.false.sum()) for each in matches]).T
    note = (
        f"{missed.sum():,} missed word(s) and {false.sum():,} false box(es), in {len(outcomes):,} image(s)."
    )
    pictures: list[Picture] = []
    for number in np.argsort(-(missed + false), kind="stable"):
        outcome, counts = outcomes[number], f"{missed[number]} missed, {false[number]} false"
        if outcome.image and missed[number] + false[number] and len(pictures) < _MOST_PICTURES:
            pictures.append(
                Picture(_drawn(outcome.image(), outcome, matches[number]), [counts, outcome.name])
            )
    key = " These have the most. Yellow: missed. Magenta: false. Green: found. Grey: don't-care."
    return Section("Mistakes", note + key * bool(pictures), Gallery(pictures, _WIDTH))


def _drawn(image: np.ndarray, outcome: Outcome, matches: Matches) -> np.ndarray:
    shown = at_working_size(Sample.of(image), _WIDTH).image
    labels, boxes, scale = outcome.labels.polygons(), outcome.detections.polygons(), len(shown) / len(image)
    for polygons, colour in (
        (labels[outcome.labels.ignore], GREY),
        (boxes[matches.right], GREEN),
        (labels[matches.missed], _YELLOW),
        (boxes[matches.false], _MAGENTA),
    ):
        shown = outline(shown, polygons * scale, colour, thinnest=2)
    return shown


def _by_height(outcomes: Sequence[Outcome], matches: Sequence[Matches]) -> Section:
    heights = (
        fit_rectangles(np.concatenate([each.labels.quads for each in outcomes])).sizes.min(axis=1).round(2)
    )
    found, missed = (
        np.concatenate([getattr(each, kind) for each in matches]) for kind in ("found", "missed")
    )
    rows = []
    for low, high in pairwise(_HEIGHTS):
        among = (found | missed) & (heights >= low) & (heights < high)
        if among.any():
            span = f"{low} to {high}" if high < np.inf else f"{low} or more"
            rows.append((span, int(among.sum()), float(found[among].mean())))
    note = "The shorter side of each word's box, in its image's pixels. --test-size can enlarge them."
    return Section("Recall by word height", note, Table(("height", "words", "recall"), rows))
