"""A classifier's figures, from what it made of each test image."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nose_core.data.labelled import Labelled


class Verdict(NamedTuple):
    predicted: int
    confidence: float
    rank: int  # of the true class, from 0
    probability: float  # of the true class


def verdicts_of(probabilities: np.ndarray, labels: np.ndarray) -> list[Verdict]:
    order = np.argsort(-probabilities, axis=1, kind="stable")
    columns = (
        order[:, 0],
        probabilities.max(axis=1),
        (order == labels[:, None]).argmax(axis=1),
        probabilities[np.arange(len(labels)), labels],
    )
    return list(map(Verdict, *(column.tolist() for column in columns)))


def metrics_of(test: Labelled, verdicts: Sequence[Verdict]) -> dict[str, float]:
    """Balanced accuracy is the mean recall of the classes that have test images."""
    ranks = np.array([verdict.rank for verdict in verdicts])
    images, right = np.bincount(test.labels), np.bincount(test.labels, ranks == 0)
    return {
        "accuracy": float(np.mean(ranks == 0)),
        **({"top5": float(np.mean(ranks < 5))} if len(test.classes) > 5 else {}),
        "balanced_accuracy": float(np.mean(right[images > 0] / images[images > 0])),
    }


def figures_of(test: Labelled, verdicts: Sequence[Verdict]) -> dict[str, Any]:
    """With those of each class that has test images or was predicted. A ratio of nothing is 0."""
    predicted = np.array([verdict.predicted for verdict in verdicts])
    images, claimed, right = (
        np.bincount(numbers, minlength=len(test.classes)).tolist()
        for numbers in (test.labels, predicted, predicted[predicted == test.labels])
    )
    classes = {
        name: {
            "images": images[number],
            "precision": right[number] / max(1, claimed[number]),
            "recall": right[number] / max(1, images[number]),
            "f1": 2 * right[number] / (images[number] + claimed[number]),
        }
        for number, name in enumerate(test.classes)
        if images[number] or claimed[number]
    }
    return {**metrics_of(test, verdicts), "images": len(test), "classes": classes}
