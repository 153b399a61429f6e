"""A classifier's results, to look at: its surest mistakes, its figures by class, and what it confuses."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nose_core.data.labelled import Labelled
from nose_core.task.review import Gallery, Heatmap, Picture, Review, Section, Table

from .scoring import Verdict, figures_of

_MOST_PICTURES, _MOST_IN_THE_MATRIX, _MOST_IN_THE_TABLE = 24, 20, 50
_COLUMNS = ("file", "label", "predicted", "correct", "confidence", "label_probability")


def review(test: Labelled, verdicts: Sequence[Verdict]) -> Review:
    predicted, names = np.array([verdict.predicted for verdict in verdicts]), test.classes
    rows = [
        (test.name(index), names[label], names[guess], int(guess == label), confidence, probability)
        for index, (label, (guess, confidence, _, probability)) in enumerate(
            zip(test.labels.tolist(), verdicts, strict=True)
        )
    ]
    sections = _surest_mistakes(test, verdicts), _by_class(test, verdicts), _confusion(test, predicted)
    return Review(sections, Table(_COLUMNS, rows))


def class_table(figures: dict[str, Any]) -> Table:
    rows = [(name, *each.values()) for name, each in figures["classes"].items()]
    return Table(("class", "images", "precision", "recall", "f1"), rows)


def _surest_mistakes(test: Labelled, verdicts: Sequence[Verdict]) -> Section:
    wrong = [index for index, verdict in enumerate(verdicts) if verdict.rank]
    if not wrong:
        return Section("Mistakes", f"None, in {len(test):,} images.")

    def picture(index: int) -> Picture:
        guess, confidence, *_ = verdicts[index]
        lines = (
            f"labelled {test.classes[test.labels[index]]}",
            f"taken for {test.classes[guess]}, {confidence:.0%}",
        )
        return Picture(test.image(index), [*lines, test.name(index).removeprefix(test.place).lstrip("/\\")])

    shown = sorted(wrong, key=lambda index: -verdicts[index].confidence)[:_MOST_PICTURES]
    note = (
        f"{len(wrong):,} of {len(test):,} images, the most confident first. Wrong labels often show up here."
    )
    return Section("Mistakes", note, Gallery(list(map(picture, shown)), width=180))


def _by_class(test: Labelled, verdicts: Sequence[Verdict]) -> Section:
    header, rows = class_table(figures_of(test, verdicts))
    worst = sorted(rows, key=lambda row: row[-1])[:_MOST_IN_THE_TABLE]
    cut = f" These are {len(worst)} of {len(rows):,}." if len(worst) < len(rows) else ""
    return Section("By class", f"The lowest F1 first.{cut}", Table(header, worst))


def _confusion(test: Labelled, predicted: np.ndarray) -> Section:
    truth, classes = test.labels, test.classes
    wrong = truth != predicted
    mistakes = np.bincount(np.concatenate([truth[wrong], predicted[wrong]]), minlength=len(classes))
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:_MOST_IN_THE_MATRIX])
    counts = np.array([np.bincount(predicted[truth == row], minlength=len(classes)) for row in shown])
    shares = (counts / counts.sum(axis=1, keepdims=True).clip(1))[:, shown]
    which = f", for the {len(shown)} classes in the most mistakes" if len(shown) < len(classes) else ""
    note = f"Test images by true class (rows) and predicted class (columns){which}."
    return Section(
        "Confusion", note, Heatmap([classes[number] for number in shown], counts[:, shown], shares)
    )
