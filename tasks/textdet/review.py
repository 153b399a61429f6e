"""The report on a detector's results: missed words and false boxes, and recall by the words' height."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from nose_core.base.sample import Sample
from nose_core.drawing.sheets import GREEN, GREY, outline
from nose_core.task.review import Gallery, Picture, Review, Section, Table

from .boxes import IcdarProtocol, Outcome
from .icdar.scoring import Matches, match_boxes
from .scales import limit_longest_side, word_heights

_MAX_PICTURES = 8
_PICTURE_SIDE = 580  # pixels
_HEIGHT_BIN_EDGES = (0, 10, 15, 20, 30, 50, 100, np.inf)  # pixels
_YELLOW = (255, 220, 0)
_MAGENTA = (255, 40, 220)


def review(outcomes: Sequence[Outcome], protocol: IcdarProtocol) -> Review:
    """Match each image's detections to its labels, and return the report's sections and results table."""
    matches = [match_boxes(outcome.labels, outcome.detections, protocol) for outcome in outcomes]
    sections = [_mistakes_section(outcomes, matches), _recall_by_height_section(outcomes, matches)]
    return Review(sections, _results_table(outcomes, matches))


def _results_table(outcomes: Sequence[Outcome], matches: Sequence[Matches]) -> Table:
    """Return a table with a row for each image: its words, those found and missed, and its false boxes."""
    rows = []
    for outcome, image_matches in zip(outcomes, matches, strict=True):
        found = int(image_matches.found.sum())
        missed = int(image_matches.missed.sum())
        false_boxes = int(image_matches.false_positive.sum())
        rows.append((outcome.name, found + missed, found, missed, false_boxes))
    return Table(("file", "words", "found", "missed", "false_boxes"), rows)


def _mistakes_section(outcomes: Sequence[Outcome], matches: Sequence[Matches]) -> Section:
    """Return the report's section that counts missed words and false boxes, and draws the worst images.

    `outcomes` has each image's labels and detections, and `matches` flags which of those matched.
    """
    missed = np.array([image.missed.sum() for image in matches])
    false_boxes = np.array([image.false_positive.sum() for image in matches])
    mistakes = missed + false_boxes

    pictures: list[Picture] = []
    for index in np.argsort(-mistakes, kind="stable"):
        if mistakes[index] == 0 or len(pictures) == _MAX_PICTURES:
            break
        outcome = outcomes[index]
        if outcome.read_image is None:
            continue
        image = _draw_matches(outcome.read_image(), outcome, matches[index])
        caption = [f"{missed[index]} missed, {false_boxes[index]} false", outcome.name]
        pictures.append(Picture(image, caption))

    note = (
        f"{missed.sum():,} missed word(s) and {false_boxes.sum():,} false box(es), "
        f"in {len(outcomes):,} image(s)."
    )
    if pictures:
        note += " These have the most. Yellow: missed. Magenta: false. Green: found. Grey: don't-care."
    return Section("Mistakes", note, Gallery(pictures, _PICTURE_SIDE))


def _draw_matches(image: np.ndarray, outcome: Outcome, matches: Matches) -> np.ndarray:
    """Return the image shrunk for the report, with the labels and detections of `outcome` outlined.

    By `matches`, correct detections are green, false ones magenta, and missed words yellow. Don't-care labels
    are grey.
    """
    picture = limit_longest_side(Sample.of(image), _PICTURE_SIDE).image
    scale = picture.shape[0] / image.shape[0]
    labels = outcome.labels.polygons()
    detections = outcome.detections.polygons()
    layers = (
        (labels[outcome.labels.ignore], GREY),
        (detections[matches.true_positive], GREEN),
        (labels[matches.missed], _YELLOW),
        (detections[matches.false_positive], _MAGENTA),
    )
    for polygons, colour in layers:
        picture = outline(picture, polygons * scale, colour, thinnest=2)
    return picture


def _recall_by_height_section(outcomes: Sequence[Outcome], matches: Sequence[Matches]) -> Section:
    """Return the report's section that gives the recall for each range of word heights.

    `outcomes` has each image's labels, and `matches` flags which of those were found or missed.
    """
    quads = np.concatenate([outcome.labels.quads for outcome in outcomes])
    heights = word_heights(quads).round(2)  # rounding error must not move a word to the bin below
    found = np.concatenate([image.found for image in matches])
    missed = np.concatenate([image.missed for image in matches])
    counted = found | missed

    rows = []
    for low, high in pairwise(_HEIGHT_BIN_EDGES):
        in_bin = counted & (heights >= low) & (heights < high)
        if in_bin.any():
            span = f"{low} to {high}" if high < np.inf else f"{low} or more"
            rows.append((span, int(in_bin.sum()), float(found[in_bin].mean())))
    note = "The shorter side of each word's box, in its image's pixels. --test-size can enlarge them."
    return Section("Recall by word height", note, Table(("height", "words", "recall"), rows))
