"""A classifier's metrics, from its prediction for each test image."""

from collections.abc import Sequence
from typing import NamedTuple, TypedDict

import numpy as np

from nose_core.data.labelled import LabelledImages


class Prediction(NamedTuple):
    """A classifier's result on one labelled image."""

    predicted: int  # the likeliest class
    confidence: float  # the probability of that class
    label_rank: int  # the true class's place among the likeliest; 0 if the prediction is correct
    label_probability: float  # the probability of the true class
    balanced_choice: int | None = None  # what --balanced would predict, if the classes are unbalanced


class ClassMetrics(TypedDict):
    """The metrics of one class, as `--json` prints them."""

    images: int
    precision: float
    recall: float
    f1: float


def predictions_from(
    probabilities: np.ndarray, labels: np.ndarray, prior: np.ndarray | None = None
) -> list[Prediction]:
    """Return a prediction for each row of N×classes probabilities, given the N true labels.

    If the class frequencies that the probabilities follow are given as `prior`, each prediction also says
    which class is likeliest without them.
    """
    likeliest_first = np.argsort(-probabilities, axis=1, kind="stable")
    predicted = likeliest_first[:, 0].tolist()
    confidences = probabilities.max(axis=1).tolist()
    label_ranks = (likeliest_first == labels[:, None]).argmax(axis=1).tolist()
    label_probabilities = probabilities[np.arange(len(labels)), labels].tolist()
    balanced_choices = [None] * len(labels)
    if prior is not None:
        balanced_choices = (probabilities / prior).argmax(axis=1).tolist()
    rows = zip(predicted, confidences, label_ranks, label_probabilities, balanced_choices, strict=True)
    return [Prediction(*row) for row in rows]


def overall_metrics(test: LabelledImages, predictions: Sequence[Prediction]) -> dict[str, float]:
    """Return the accuracy, the top-5 accuracy if there are over five classes, and the balanced accuracy.

    Balanced accuracy is the mean recall of the classes that have test images.
    """
    label_ranks = np.array([prediction.label_rank for prediction in predictions])
    is_correct = label_ranks == 0
    metrics = {"accuracy": float(np.mean(is_correct))}
    if len(test.classes) > 5:
        metrics["top5"] = float(np.mean(label_ranks < 5))
    metrics["balanced_accuracy"] = _mean_recall(test.labels, is_correct)
    return metrics


def metrics_if_balanced(test: LabelledImages, predictions: Sequence[Prediction]) -> dict[str, float] | None:
    """Return the accuracy and the balanced accuracy with --balanced, if the predictions record them."""
    if predictions[0].balanced_choice is None:
        return None
    is_correct = np.array([prediction.balanced_choice for prediction in predictions]) == test.labels
    return {
        "accuracy": float(np.mean(is_correct)),
        "balanced_accuracy": _mean_recall(test.labels, is_correct),
    }


def _mean_recall(labels: np.ndarray, is_correct: np.ndarray) -> float:
    """Return the mean recall of the classes that have images."""
    images_per_class = np.bincount(labels)
    correct_per_class = np.bincount(labels, weights=is_correct)
    has_images = images_per_class > 0
    recalls = correct_per_class[has_images] / images_per_class[has_images]
    return float(np.mean(recalls))


def per_class_metrics(test: LabelledImages, predictions: Sequence[Prediction]) -> dict[str, ClassMetrics]:
    """Return the metrics of each class that has test images or was predicted. A ratio of 0 to 0 is 0."""
    num_classes = len(test.classes)
    predicted = np.array([prediction.predicted for prediction in predictions])
    image_counts = np.bincount(test.labels, minlength=num_classes)
    predicted_counts = np.bincount(predicted, minlength=num_classes)
    correct_counts = np.bincount(predicted[predicted == test.labels], minlength=num_classes)

    by_class = {}
    for label, name in enumerate(test.classes):
        images = int(image_counts[label])
        times_predicted = int(predicted_counts[label])
        correct = int(correct_counts[label])
        if images or times_predicted:
            by_class[name] = ClassMetrics(
                images=images,
                precision=correct / max(1, times_predicted),
                recall=correct / max(1, images),
                f1=2 * correct / (images + times_predicted),
            )
    return by_class
