"""The data that each experiment trains and is scored on, as options of `nose run`.

Settings are chosen on the datasets named `held-out`, which have no image of any test set.
"""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

_CLASSIFICATION_SETS = (
    "cifar",
    "signs",
    "flowers",
    "steel",
    "scenes",
    "leaves",
    "mri",
    "bloodcells",
    "sketches",
    "caltech25",
    "imagewoof",
)
_CFP_TEST_FOLDS = (8, 9, 10)  # Each fold has 50 people of its own.
_HELD_OUT_PAIRS = 3000  # of one person, and as many of two people


class Pair(NamedTuple):
    """Two faces to verify."""

    first: Path
    second: Path
    same_person: bool


def _read_cfp_images(data: Path, pose: str) -> dict[str, Path]:
    """Return CFP's frontal ("F") or profile ("P") images, by their numbers in its protocol."""
    protocol = data / "cfp" / "Protocol"
    images = {}
    for line in (protocol / f"Pair_list_{pose}.txt").read_text().splitlines():
        number, path = line.split()
        images[number] = (protocol / path).resolve()
    return images


def _read_cfp_test_pairs(data: Path) -> list[Pair]:
    """Return the official frontal-to-profile pairs of CFP's test folds."""
    frontals = _read_cfp_images(data, "F")
    profiles = _read_cfp_images(data, "P")
    pairs = []
    for fold in _CFP_TEST_FOLDS:
        folder = data / "cfp" / "Protocol" / "Split" / "FP" / f"{fold:02}"
        for file_name, same_person in (("diff.txt", False), ("same.txt", True)):
            for line in (folder / file_name).read_text().split():
                frontal, profile = line.split(",")
                pairs.append(Pair(frontals[frontal], profiles[profile], same_person))
    return pairs


def _person_in(image: Path) -> str:
    """Return whom a CFP image shows. Its path ends in PERSON/POSE/FILE."""
    return image.parts[-3]


def _cfp_test_people(data: Path) -> set[str]:
    return {_person_in(pair.first) for pair in _read_cfp_test_pairs(data)}


def _cfp_people_not_in_lfw(data: Path) -> set[str]:
    return set((data / "cfp" / "not-in-lfw.txt").read_text().split())


def _prepare_training_faces(data: Path, work: Path) -> Path:
    """Return a copy of faces-train, with the frontal photographs of CFP's people who are in no test set."""
    folder = work / "frontal-faces"
    if not folder.exists():
        shutil.copytree(data / "faces-train", folder)
        for person in _cfp_people_not_in_lfw(data) - _cfp_test_people(data):
            shutil.copytree(data / "cfp" / "Data" / "Images" / person / "frontal", folder / f"cfp{person}")
    return folder


def _write_pairs(file: Path, pairs: list[Pair]) -> None:
    """Write the pairs in random order, since the scorer chooses each tenth's threshold on the others."""
    lines = [f'"{pair.first}" "{pair.second}" {int(pair.same_person)}\n' for pair in pairs]
    order = np.random.default_rng(0).permutation(len(lines))
    file.write_text("".join(lines[index] for index in order))


def _draw_pairs(firsts: list[Path], seconds: list[Path], rng: np.random.Generator) -> list[Pair]:
    """Draw random pairs with an image from each list: those of two people, and then those of one."""
    pairs = []
    for same_person in (False, True):
        for index in rng.integers(len(firsts), size=_HELD_OUT_PAIRS):
            first = firsts[index]
            person = _person_in(first)
            if same_person:
                candidates = [image for image in seconds if _person_in(image) == person and image != first]
            else:
                candidates = [image for image in seconds if _person_in(image) != person]
            second = candidates[rng.integers(len(candidates))]
            pairs.append(Pair(first, second, same_person))
    return pairs


def _faces(data: Path, work: Path) -> list[str]:
    """Train on frontal faces, and test on CFP's test folds and on LFW."""
    pairs_file = work / "profile.txt"
    _write_pairs(pairs_file, _read_cfp_test_pairs(data))
    training_faces = _prepare_training_faces(data, work)
    return ["--data", str(training_faces), "--val", str(pairs_file), "--val", str(data / "lfw")]


def _faces_held_out(data: Path, work: Path) -> list[str]:
    """Train on frontal faces, and test on CFP's people who are neither trained on nor in the test folds."""
    excluded = _cfp_test_people(data) | _cfp_people_not_in_lfw(data)
    frontals = [image for image in _read_cfp_images(data, "F").values() if _person_in(image) not in excluded]
    profiles = [image for image in _read_cfp_images(data, "P").values() if _person_in(image) not in excluded]
    rng = np.random.default_rng(0)
    options = ["--data", str(_prepare_training_faces(data, work))]
    for pose, partners in (("profile", profiles), ("frontal", frontals)):
        pairs_file = work / f"held-out-{pose}.txt"
        _write_pairs(pairs_file, _draw_pairs(frontals, partners, rng))
        options += ["--val", str(pairs_file)]
    return options


def _class_folders(name: str, data: Path, work: Path) -> list[str]:
    """Train on DATA/NAME/train, and test on DATA/NAME/test."""
    return ["--data", f"{data}/{name}"]


def _icdar2003_held_out(data: Path, work: Path) -> list[str]:
    """Test on 30% of the training images, which are held out."""
    return ["--data", f"{data}/icdar2003", "--set", "data.test_on=held-out", "--set", "data.hold_out=0.3"]


def _icdar2015_held_out(data: Path, work: Path) -> list[str]:
    """Test on DATA/icdar2015-held-out: images 251 to 400 of the official training set, with their labels."""
    return ["--data", f"{data}/icdar2015", "--val", f"{data}/icdar2015-held-out"]


# Each function takes the DATA and WORK folders, prepares any files that it needs, and returns the options.
DATASETS: dict[str, Callable[[Path, Path], list[str]]] = {
    **{name: partial(_class_folders, name) for name in _CLASSIFICATION_SETS},
    "icdar2003": lambda data, work: ["--data", f"{data}/icdar2003"],
    "icdar2003-held-out": _icdar2003_held_out,
    "icdar2015": lambda data, work: ["--data", f"{data}/icdar2015"],
    "icdar2015-whole": lambda data, work: ["--data", f"{data}/icdar2015-whole"],
    "icdar2015-held-out": _icdar2015_held_out,
    "faces": _faces,
    "faces-held-out": _faces_held_out,
}
