"""A recogniser's results, to look at: its ROC curves, and its worst pairs of both kinds."""

from collections.abc import Iterator, Mapping
from pathlib import PurePath

import numpy as np

from nose_core.data.settings import ImageSettings
from nose_core.task.review import Cell, Gallery, Picture, Review, Section, Table

from .curves import draw_roc
from .data.aligned import read_aligned
from .data.pairs import Pairs
from .verification import impostors_needed, score_verification

_MOST_PICTURES = 8  # of each kind
_COLUMNS = ("set", "first", "second", "same", "distance", "correct")


def review(tested: Mapping[str, tuple[Pairs, np.ndarray]], settings: ImageSettings, far: float) -> Review:
    """From each set's pairs, with their distances."""
    curves = draw_roc({name: (distances, pairs.same) for name, (pairs, distances) in tested.items()}, far)
    note = f"Over all pairs. The dashed line is a false accept rate of {far:g}, at which tar_at_far is given."
    for name, (pairs, _) in tested.items():
        note += f" {lack}" if (lack := too_few_impostors(name, pairs, far)) else ""
    sections = [Section("ROC", note, curves)]
    rows: list[tuple[Cell, ...]] = []
    for name, (pairs, distances) in tested.items():
        threshold = score_verification(distances, pairs.same)["threshold"]
        sections += _worst_pairs(name, pairs, distances, threshold, settings)
        for images, same, distance in zip(pairs.rows.tolist(), pairs.same, distances.tolist(), strict=True):
            files = (str(pairs.images[row]) for row in images)
            rows.append((name, *files, int(same), distance, int((distance < threshold) == same)))
    return Review(sections, Table(_COLUMNS, rows), {"far": far})


def too_few_impostors(name: str, pairs: Pairs, far: float) -> str:
    """Say why these pairs give no `tar_at_far`, or return "" if they give one."""
    impostors = int((~pairs.same).sum())
    if impostors >= impostors_needed(far):
        return ""
    return (
        f"{name} has no tar_at_far: a false accept rate of {far:g} needs {impostors_needed(far):,} pairs of "
        f"different people, and it has {impostors:,}."
    )


def _worst_pairs(
    name: str, pairs: Pairs, distances: np.ndarray, threshold: float, settings: ImageSettings
) -> Iterator[Section]:
    def picture(pair: int) -> Picture:
        files = [pairs.images[row] for row in pairs.rows[pair].tolist()]
        verdict = "accepted" if distances[pair] < threshold else "rejected"
        names = " and ".join("/".join(PurePath(str(file)).parts[-2:]) for file in files)
        faces = np.hstack([read_aligned(file, settings) for file in files])
        return Picture(faces, [f"{distances[pair]:.2f}, {verdict}", names])

    nearest_first = np.argsort(distances, kind="stable")
    for title, order, same in (
        ("one person, furthest apart", nearest_first[::-1], True),
        ("two people, most alike", nearest_first, False),
    ):
        kind = order[pairs.same[order] == same]
        wrong = int(((distances[kind] < threshold) != same).sum())
        note = (
            f"{wrong:,} of {len(kind):,} such pairs are wrongly {'rejected' if same else 'accepted'}, "
            f"at a threshold of {threshold:.2f} on the squared distance."
        )
        yield Section(f"{name}: {title}", note, Gallery(list(map(picture, kind[:_MOST_PICTURES])), width=280))
