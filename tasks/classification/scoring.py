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


class ClassMetrics(TypedDict):
    """The metrics of one class, as `--json` prints them."""

    images: int
    precision: float
    recall: float
    f1: float


def predictions_from(probabilities: np.ndarray, labels: np.ndarray) -> list[Prediction]:
    """Return a prediction for each row of N×classes probabilities, given the N true labels."""
    likeliest_first = np.argsort(-probabilities, axis=1, kind="stable")
    predicted = likeliest_first[:, 0].tolist()
    confidences = probabilities.max(axis=1).tolist()
    label_ranks = (likeliest_first == labels[:, None]).argmax(axis=1).tolist()
    label_probabilities = probabilities[np.arange(len(labels)), labels].tolist()
    rows = zip(predicted, confidences, label_ranks, label_probabilities, strict=True)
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

    images_per_class = np.bincount(test.labels)
    correct_per_class = np.bincount(test.labels, weights=is_correct)
    has_images = images_per_class > 0
    recalls = correct_per_class[has_images] / images_per_class[has_images]
    metrics["balanced_accuracy"] = float(np.mean(recalls))
    return metrics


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
