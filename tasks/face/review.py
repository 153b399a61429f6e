"""A recogniser's results for the reports: its ROC curves, and its worst genuine and impostor pairs."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from nose_core.base.files import Source
from nose_core.data.settings import ImageSettings
from nose_core.drawing.fonts import choose_font
from nose_core.drawing.sheets import figure_pixels
from nose_core.task.review import Cell, Gallery, Picture, Review, Section, Table

from .data.aligned import read_aligned
from .data.pairs import Pairs
from .verification import has_enough_impostors, impostors_needed, roc_curve, score_verification

_PAIRS_PER_GALLERY = 8
_PICTURE_WIDTH = 280
_COLUMNS = ("set", "first", "second", "same", "distance", "correct")


class PairResults(NamedTuple):
    """One verification dataset, with the squared distance that a recogniser gave each of its pairs."""

    name: str
    pairs: Pairs
    distances: np.ndarray


def build_review(results: Sequence[PairResults], settings: ImageSettings, far: float) -> Review:
    """Return the datasets' ROC curves, galleries of their worst pairs, and a table of every pair.

    Args:
        results: Each dataset's face pairs, with their distances.
        settings: How to read the images for the galleries.
        far: The false accept rate to mark on the curves.
    """
    sections = [_roc_section(results, far)]
    rows: list[Sequence[Cell]] = []
    for result in results:
        threshold = score_verification(result.distances, result.pairs.same)["threshold"]
        sections.append(_worst_pairs_section(result, threshold, settings, genuine=True))
        sections.append(_worst_pairs_section(result, threshold, settings, genuine=False))
        rows.extend(_table_rows(result, threshold))
    return Review(sections, Table(_COLUMNS, rows), {"far": far})


def explain_missing_tar(name: str, pairs: Pairs, far: float) -> str | None:
    """Return why a dataset's pairs give no true accept rate at the false accept rate `far`, or else None."""
    if has_enough_impostors(pairs.same, far):
        return None
    num_impostors = np.count_nonzero(~pairs.same)
    return (
        f"{name} has no tar_at_far: a false accept rate of {far:g} needs {impostors_needed(far):,} pairs of "
        f"different people, and it has {num_impostors:,}."
    )


def draw_roc(results: Sequence[PairResults], far: float) -> np.ndarray:
    """Return an RGB picture of each dataset's ROC curve, with a dashed line at the false accept rate."""
    figure = Figure(figsize=(7.5, 5.5), dpi=120, layout="constrained")
    axes = figure.subplots()
    lines = []
    labels = []
    for name, pairs, distances in results:
        false_accept_rates, true_accept_rates = roc_curve(distances, pairs.same)
        [line] = axes.plot(false_accept_rates, true_accept_rates)
        lines.append(line)
        labels.append(f"{name} ({len(pairs.same):,} pairs)")
    axes.axvline(far, color="grey", linestyle="--", linewidth=1)
    axes.set(
        xscale="log",
        xlim=(min(1e-4, far / 2), 1),
        ylim=(0, 1.01),
        xlabel="false accept rate",
        ylabel="true accept rate",
    )
    axes.grid(alpha=0.3)

    # A dataset's name may be in any script, and may hold dollar signs.
    legend = axes.legend(lines, labels, loc="lower right")
    for text in legend.get_texts():
        label, font = choose_font(text.get_text())
        text.set(text=label, fontproperties=font, parse_math=False)
    return figure_pixels(figure)


def _roc_section(results: Sequence[PairResults], far: float) -> Section:
    """Return the report's section with the ROC curves, on which the false accept rate `far` is marked."""
    note = f"Over all pairs. The dashed line is a false accept rate of {far:g}, at which tar_at_far is given."
    for result in results:
        explanation = explain_missing_tar(result.name, result.pairs, far)
        if explanation:
            note += f" {explanation}"
    return Section("ROC", note, draw_roc(results, far))


def _table_rows(result: PairResults, threshold: float) -> list[Sequence[Cell]]:
    """Return a row for each pair: its dataset, files, true flag, distance, and whether it is judged right.

    A pair is accepted as one person if its distance is below `threshold`.
    """
    rows: list[Sequence[Cell]] = []
    for index, distance in enumerate(result.distances.tolist()):
        first, second = result.pairs.files_of(index)
        same = result.pairs.same[index]
        accepted = distance < threshold
        rows.append((result.name, str(first), str(second), int(same), distance, int(accepted == same)))
    return rows


def _worst_pairs_section(
    result: PairResults, threshold: float, settings: ImageSettings, *, genuine: bool
) -> Section:
    """Return a gallery of the genuine pairs that are furthest apart, or of the closest impostor pairs.

    Args:
        result: A dataset's face pairs, with their squared distances.
        threshold: The distance below which a pair is accepted as one person.
        settings: How to read the images.
        genuine: True for the pairs of one person, and False for the impostor pairs, of two people.
    """
    nearest_first = np.argsort(result.distances, kind="stable")
    if genuine:
        title = "one person, furthest apart"
        mistake = "rejected"
        worst_first = nearest_first[::-1]
    else:
        title = "two people, most alike"
        mistake = "accepted"
        worst_first = nearest_first
    indices = worst_first[result.pairs.same[worst_first] == genuine]

    accepted = result.distances[indices] < threshold
    num_wrong = np.count_nonzero(accepted != genuine)
    note = (
        f"{num_wrong:,} of {len(indices):,} such pairs are wrongly {mistake}, "
        f"at a threshold of {threshold:.2f} on the squared distance."
    )
    pictures = [_pair_picture(result, index, threshold, settings) for index in indices[:_PAIRS_PER_GALLERY]]
    return Section(f"{result.name}: {title}", note, Gallery(pictures, width=_PICTURE_WIDTH))


def _pair_picture(result: PairResults, index: int, threshold: float, settings: ImageSettings) -> Picture:
    """Return a pair's faces side by side, captioned with their distance, the verdict and their names."""
    first, second = result.pairs.files_of(index)
    faces = np.hstack([read_aligned(first, settings), read_aligned(second, settings)])
    distance = result.distances[index]
    verdict = "accepted" if distance < threshold else "rejected"
    names = f"{_folder_and_name(first)} and {_folder_and_name(second)}"
    return Picture(faces, [f"{distance:.2f}, {verdict}", names])


def _folder_and_name(file: Source) -> str:
    """Return the last two parts of the file's path, such as `Ann_Lee/0001.jpg`."""
    return "/".join(PurePath(str(file)).parts[-2:])
