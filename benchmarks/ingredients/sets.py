"""What each experiment trains on and is scored on, as options of `nose run`.

Settings are chosen on the sets named `held-out`, which have no image of any test set.
"""

import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np

_TEST_FOLDS = (8, 9, 10)  # of CFP, each of which has 50 people of its own
_HELD_OUT_PAIRS = 3000  # of each kind


def _icdar2015_held_out(data: Path, work: Path) -> list[str]:
    """DATA/icdar2015-held-out holds images 251 to 400 of the official training set, with their labels."""
    return ["--data", f"{data}/icdar2015", "--val", f"{data}/icdar2015-held-out"]


def _cfp(data: Path) -> tuple[dict[str, dict[str, Path]], set[str]]:
    """Its images by pose and number, and the people of the test folds."""
    protocol = data / "cfp" / "Protocol"
    images = {
        pose: {
            number: (protocol / path).resolve()
            for number, path in map(str.split, (protocol / f"Pair_list_{pose}.txt").read_text().splitlines())
        }
        for pose in "FP"
    }
    return images, {_person(frontal) for frontal, _, _ in _official_pairs(data, images)}


def _official_pairs(data: Path, images: dict[str, dict[str, Path]]) -> list[tuple[Path, Path, int]]:
    return [
        (images["F"][frontal], images["P"][profile], same)
        for fold in _TEST_FOLDS
        for same, name in enumerate(("diff.txt", "same.txt"))
        for line in (data / "cfp" / "Protocol" / "Split" / "FP" / f"{fold:02}" / name).read_text().split()
        for frontal, profile in [line.split(",")]
    ]


def _person(image: Path) -> str:
    return image.parts[-3]


def _frontal_faces(data: Path, work: Path) -> Path:
    """faces-train, and the frontal photographs of CFP's people who are in neither LFW nor the test folds."""
    if not (folder := work / "frontal-faces").exists():
        shutil.copytree(data / "faces-train", folder)
        for person in set((data / "cfp" / "not-in-lfw.txt").read_text().split()) - _cfp(data)[1]:
            shutil.copytree(data / "cfp" / "Data" / "Images" / person / "frontal", folder / f"cfp{person}")
    return folder


def _listed(file: Path, pairs: list[tuple[Path, Path, int]]) -> list[str]:
    """In random order, as the scorer chooses each tenth's threshold on the others."""
    order = np.random.default_rng(0).permutation(len(pairs))
    file.write_text("".join('"{}" "{}" {}\n'.format(*pairs[index]) for index in order))
    return ["--val", str(file)]


def _faces(data: Path, work: Path) -> list[str]:
    profiles = _listed(work / "profile.txt", _official_pairs(data, _cfp(data)[0]))
    return ["--data", str(_frontal_faces(data, work)), *profiles, "--val", str(data / "lfw")]


def _faces_held_out(data: Path, work: Path) -> list[str]:
    """CFP's other people, who are neither trained on nor in the test folds."""
    (images, tested), rng = _cfp(data), np.random.default_rng(0)
    taken = tested | set((data / "cfp" / "not-in-lfw.txt").read_text().split())
    frontal, profile = ([i for i in images[pose].values() if _person(i) not in taken] for pose in "FP")
    options = ["--data", str(_frontal_faces(data, work))]
    for name, others in (("profile", profile), ("frontal", frontal)):
        pairs = []
        for same in (0, 1):
            for first in map(frontal.__getitem__, rng.integers(len(frontal), size=_HELD_OUT_PAIRS)):
                suited = [i for i in others if i != first and (_person(i) == _person(first)) == same]
                pairs.append((first, suited[rng.integers(len(suited))], same))
        options += _listed(work / f"held-out-{name}.txt", pairs)
    return options


SETS: dict[str, Callable[[Path, Path], list[str]]] = {
    "cifar": lambda data, work: ["--data", f"{data}/cifar"],
    "icdar2003": lambda data, work: ["--data", f"{data}/icdar2003"],
    "icdar2003-held-out": lambda data, work: [
        *("--data", f"{data}/icdar2003"),
        *("--set", "data.test_on=held-out", "--set", "data.hold_out=0.3"),
    ],
    "icdar2015": lambda data, work: ["--data", f"{data}/icdar2015"],
    "icdar2015-held-out": _icdar2015_held_out,
    "faces": _faces,
    "faces-held-out": _faces_held_out,
}
