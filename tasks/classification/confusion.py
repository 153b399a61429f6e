"""The report's confusion matrix: which classes are taken for which."""

from collections.abc import Sequence

import numpy as np

from nose_core.task import Heatmap

_MOST_SHOWN = 20


def confusion_matrix(truth: np.ndarray, predicted: np.ndarray, classes: Sequence[str]) -> tuple[str, Heatmap]:
    wrong = truth != predicted
    mistakes = np.bincount(np.concatenate([truth[wrong], predicted[wrong]]), minlength=len(classes))
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:_MOST_SHOWN])
    counts = np.array([np.bincount(predicted[truth == row], minlength=len(classes)) for row in shown])
    shares = (counts / counts.sum(axis=1, keepdims=True).clip(1))[:, shown]
    which = f", for the {len(shown)} classes in the most mistakes" if len(shown) < len(classes) else ""
    caption = f"Test images by true class (rows) and predicted class (columns){which}."
    return caption, Heatmap([classes[number] for number in shown], counts[:, shown], shares)
