"""A classifier's part of a report: its most confident mistakes, per-class metrics and confusion matrix."""

from collections.abc import Mapping, Sequence

import numpy as np

from nose_core.data.labelled import LabelledImages
from nose_core.task.review import Gallery, Heatmap, Picture, Review, Section, Table

from .scoring import ClassMetrics, Prediction, metrics_if_balanced, overall_metrics, per_class_metrics

_MAX_MISTAKES_SHOWN = 24
_MAX_CLASSES_IN_TABLE = 50
_MAX_CLASSES_IN_MATRIX = 20
_PICTURE_WIDTH = 180


def build_review(test: LabelledImages, predictions: Sequence[Prediction]) -> Review:
    """Return the report's sections on a classifier's test, and a table of every image for results.csv."""
    sections = [
        _mistakes_section(test, predictions),
        _per_class_section(test, predictions),
        _confusion_section(test, predictions),
    ]
    figures = {}
    if_balanced = metrics_if_balanced(test, predictions)
    if if_balanced:
        sections.insert(0, _balance_section(overall_metrics(test, predictions), if_balanced))
        figures["metrics_if_balanced"] = if_balanced
    return Review(sections, _results_table(test, predictions), figures)


def class_table(by_class: Mapping[str, ClassMetrics]) -> Table:
    """Return a table with a row of metrics for each class."""
    rows = [
        (name, metrics["images"], metrics["precision"], metrics["recall"], metrics["f1"])
        for name, metrics in by_class.items()
    ]
    return Table(("class", "images", "precision", "recall", "f1"), rows)


def _results_table(test: LabelledImages, predictions: Sequence[Prediction]) -> Table:
    """Return a table with a row for each test image."""
    header = ("file", "label", "predicted", "correct", "confidence", "label_probability")
    rows = []
    for index, label in enumerate(test.labels.tolist()):
        prediction = predictions[index]
        row = (
            test.name(index),
            test.classes[label],
            test.classes[prediction.predicted],
            int(prediction.predicted == label),
            prediction.confidence,
            prediction.label_probability,
        )
        rows.append(row)
    return Table(header, rows)


def _balance_section(by_default: Mapping[str, float], if_balanced: Mapping[str, float]) -> Section:
    """Return a table of the metrics with and without --balanced."""
    rows = [
        ("by default", by_default["accuracy"], by_default["balanced_accuracy"]),
        ("with --balanced", if_balanced["accuracy"], if_balanced["balanced_accuracy"]),
    ]
    note = (
        "By default, predictions follow how common each class was in training. With --balanced, nose eval "
        "and nose predict treat all classes as equally common, which finds more of the rare ones."
    )
    return Section("Unbalanced classes", note, Table(("predictions", "accuracy", "balanced accuracy"), rows))


def _mistakes_section(test: LabelledImages, predictions: Sequence[Prediction]) -> Section:
    """Return a gallery of the misclassified images about which the classifier was most confident."""
    wrong = [index for index, prediction in enumerate(predictions) if prediction.label_rank > 0]
    if not wrong:
        return Section("Mistakes", f"None, in {len(test):,} images.")

    wrong.sort(key=lambda index: -predictions[index].confidence)
    pictures = [_mistake_picture(test, index, predictions[index]) for index in wrong[:_MAX_MISTAKES_SHOWN]]
    note = (
        f"{len(wrong):,} of {len(test):,} images, the most confident first. Wrong labels often show up here."
    )
    return Section("Mistakes", note, Gallery(pictures, width=_PICTURE_WIDTH))


def _mistake_picture(test: LabelledImages, index: int, prediction: Prediction) -> Picture:
    """Return a misclassified test image, captioned with its label, the prediction and its file's path."""
    relative_path = test.name(index).removeprefix(test.place).lstrip("/\\")
    caption = [
        f"labelled {test.classes[test.labels[index]]}",
        f"taken for {test.classes[prediction.predicted]}, {prediction.confidence:.0%}",
        relative_path,
    ]
    return Picture(test.image(index), caption)


def _per_class_section(test: LabelledImages, predictions: Sequence[Prediction]) -> Section:
    """Return a table of the classes with the lowest F1."""
    by_class = per_class_metrics(test, predictions)
    worst_first = sorted(by_class, key=lambda name: by_class[name]["f1"])
    shown = {name: by_class[name] for name in worst_first[:_MAX_CLASSES_IN_TABLE]}
    note = "The lowest F1 first."
    if len(shown) < len(by_class):
        note += f" These are {len(shown)} of {len(by_class):,}."
    return Section("By class", note, class_table(shown))


def _confusion_section(test: LabelledImages, predictions: Sequence[Prediction]) -> Section:
    """Return the confusion matrix of the classes that are involved in the most mistakes."""
    num_classes = len(test.classes)
    predicted = np.array([prediction.predicted for prediction in predictions])
    is_wrong = predicted != test.labels
    confused_classes = np.concatenate([test.labels[is_wrong], predicted[is_wrong]])
    mistakes_per_class = np.bincount(confused_classes, minlength=num_classes)
    most_confused_first = np.argsort(-mistakes_per_class, kind="stable")
    shown = np.sort(most_confused_first[:_MAX_CLASSES_IN_MATRIX])

    # The rows keep every column for now, so that each is shaded by its share of all that class's images.
    counts = np.array(
        [np.bincount(predicted[test.labels == label], minlength=num_classes) for label in shown]
    )
    shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    names = [test.classes[label] for label in shown]

    note = "Test images by true class (rows) and predicted class (columns)"
    if len(shown) < num_classes:
        note += f", for the {len(shown)} classes in the most mistakes"
    return Section("Confusion", f"{note}.", Heatmap(names, counts[:, shown], shares[:, shown]))
