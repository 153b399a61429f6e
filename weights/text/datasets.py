"""The datasets of the shipped detectors: a public training split, less some held out, and generated text."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nose_core.base.console import track
from nose_core.base.files import File, write_atomically
from nose_core.base.sample import Sample
from nose_core.data.images import encode_image, read_image
from nose_tasks.textdet.boxes import DONT_CARE, Labels
from nose_tasks.textdet.icdar import read_labels
from nose_tasks.textdet.scales import limit_longest_side

from .pages import generate_page
from .signs import add_signs

_ICDAR_TRAINING = range(1, 901)
_ICDAR_HELD_OUT = range(901, 1001)
_PHOTOGRAPHS_WITH_SIGNS = 250

_SROIE_TRAINING = range(360)
_SROIE_HELD_OUT = range(360, 400)  # Receipts 400 to 625 are the test set.
_GENERATED_PAGES = 120
_LONGEST_SIDE = 1280  # at which a run would train on the receipts, so shrinking them once saves time


class Example(NamedTuple):
    """A labelled image, and where it goes in the dataset."""

    split: str
    name: str
    image: np.ndarray
    labels: Labels


def scene_examples(icdar: Path) -> Iterator[Example]:
    """Yield ICDAR 2015's training images, and some of them again with generated signs.

    `icdar` holds them as PaddleOCR gives them out: `icdar_c4_train_imgs` and `train_icdar2015_label.txt`.
    """
    labels = read_labels(icdar / "train_icdar2015_label.txt").images
    rng = np.random.default_rng(0)
    with_signs = rng.choice(_ICDAR_TRAINING, _PHOTOGRAPHS_WITH_SIGNS, replace=False)
    for number in track([*_ICDAR_TRAINING, *_ICDAR_HELD_OUT], "writing the dataset"):
        name = f"img_{number}"
        image = read_image(File(icdar / "icdar_c4_train_imgs" / f"{name}.jpg"), upright=False)
        yield Example("train" if number in _ICDAR_TRAINING else "val", name, image, labels[name])
        if number in with_signs:
            yield Example("train", f"generated_{number}", *add_signs(image, labels[name], rng))


def document_examples(sroie: Path) -> Iterator[Example]:
    """Yield SROIE's first 400 receipts, and generated pages. `sroie` has the folders `img` and `box`."""
    labels = read_labels(sroie / "box").images
    for number in track([*_SROIE_TRAINING, *_SROIE_HELD_OUT], "writing the receipts"):
        name = f"{number:03}"
        image = read_image(File(sroie / "img" / f"{name}.jpg"), upright=False)
        sample = limit_longest_side(Sample(image, labels[name].quads, labels[name].ignore), _LONGEST_SIDE)
        split = "train" if number in _SROIE_TRAINING else "val"
        yield Example(split, name, sample.image, Labels(sample.polygons, sample.ignore))
    rng = np.random.default_rng(0)
    for number in track(range(_GENERATED_PAGES), "generating pages"):
        yield Example("train", f"generated_{number}", *generate_page(rng))


def write_example(example: Example, folder: Path) -> None:
    """Write an image into its split's folder, with its labels beside it in ICDAR 2015's format."""
    split_folder = folder / example.split
    split_folder.mkdir(parents=True, exist_ok=True)
    lines = []
    for quad, is_ignored in zip(example.labels.quads, example.labels.ignore, strict=True):
        coordinates = ",".join(f"{value:.1f}" for value in quad.ravel())
        lines.append(f"{coordinates},{DONT_CARE if is_ignored else 'text'}\n")
    write_atomically(split_folder / f"gt_{example.name}.txt", "".join(lines))
    write_atomically(split_folder / f"{example.name}.jpg", encode_image(example.image, ".jpg"))
