"""Verification sets: InsightFace's .bin files, LFW's and CFP's own layouts, and plain lists of pairs."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from nose_core.base.console import logger
from nose_core.base.errors import NoseError, raise_problems, some_of
from nose_core.base.files import MAX_FILE_BYTES, Encoded, File, Source, fold, list_files
from nose_core.base.packed import PackedList
from nose_core.base.pickles import PICKLE_FAULTS, load_plain_pickle
from nose_core.data.checker import Checked, check_images
from nose_core.data.groups import PERSON, GroupColumn, linked_numbers, person_key
from nose_core.data.planner import Samples, SplitPlanner, too_many_leaks, without_leaks
from nose_core.data.settings import ImageSettings
from nose_core.data.splits import shared_depth

from ..verification import FOLDS, require_scorable, squared_distances
from .aligned import AlignedReader, read_aligned
from .pair_lists import Pair, read_cfp, read_list

_BIN_NAMES = {"lfw": "lfw", "agedb_30": "agedb", "cfp_fp": "cfp"}
_DEEPEST_NESTING = 3  # of an image below its person's folder


@dataclass(frozen=True)
class Pairs:
    name: str
    images: PackedList[Source]  # each once, however many pairs it is in
    rows: np.ndarray  # N×2 positions in `images`
    same: np.ndarray

    @classmethod
    def of(cls, name: str, place: object, pairs: Iterable[Pair]) -> Self:
        positions: dict[Source, int] = {}
        listed = list(pairs)
        rows = [[positions.setdefault(image, len(positions)) for image in pair[:2]] for pair in listed]
        same = np.array([pair[2] for pair in listed], bool)
        require_scorable(same, str(place))
        return cls(name, PackedList(positions), np.array(rows), same)

    def distances(self, embeddings: np.ndarray) -> np.ndarray:
        return squared_distances(*embeddings[self.rows.T])

    def only(self, kept: np.ndarray) -> Self:
        """These pairs, and no image that is in none of them."""
        used, rows = np.unique(self.rows[kept], return_inverse=True)
        images = PackedList(self.images[row] for row in used.tolist())
        return replace(self, images=images, rows=rows.reshape(-1, 2), same=self.same[kept])

    def balanced(self) -> Self:
        """Folds are cut in order, so pairs that are sorted by kind are first spread evenly."""
        if len(self.same) < 10 * FOLDS or all(
            0 < part.mean() < 1 for part in np.array_split(self.same, FOLDS)
        ):
            return self
        places = np.where(
            self.same, self.same.cumsum() / self.same.sum(), (~self.same).cumsum() / (~self.same).sum()
        )
        order = places.argsort(kind="stable")
        return replace(self, rows=self.rows[order], same=self.same[order])

    def check(self, settings: ImageSettings) -> Checked:
        problems: list[str] = []
        read = AlignedReader(settings.for_pixels())
        read(self.images[0])  # one message, not thousands, if none is aligned
        checked = check_images(self.images, read, problems)
        raise_problems(problems)
        return checked

    def digest(self, checked: Checked, settings: ImageSettings) -> bytes:
        digest = hashlib.sha256(self.rows.tobytes() + self.same.tobytes())
        if settings.legacy:  # such a run digested the pixels
            for image in self.images:
                digest.update(read_aligned(image, settings).data)
        else:
            digest.update(checked.file_digests.data)
        return digest.digest()

    def people(self) -> tuple[GroupColumn, ...]:
        """Return the names that may be each image's person: those of its folders, from the nearest up.

        A .bin has none. CFP numbers its people, and another dataset's numbers mean other people.
        """
        files = [image for image in self.images if isinstance(image, File)]
        if len(files) < len(self.images) or self.name == "cfp":
            return ()
        paths = [file.place.absolute().parts[:-1] for file in files]
        wrappers = shared_depth(paths)
        padding = [""] * _DEEPEST_NESTING
        folders = [[*map(person_key, reversed(path[wrappers:])), *padding] for path in paths]
        columns = [[own[up] for own in folders] for up in range(_DEEPEST_NESTING)]
        if self.name == "lfw":  # whose files are called Name_0001.jpg, and may lie in one folder
            columns.append([person_key(file.place.stem.rpartition("_")[0]) for file in files])
        return tuple(GroupColumn.of(PERSON, names) for names in columns)

    def scorable(self, checked: Checked, planner: SplitPlanner, train: Samples | None = None) -> Self:
        """Return the pairs that hold no face, and no person, that was trained on."""
        identities = linked_numbers(len(self.images), self.rows[self.same])
        test = Samples(
            self.name, checked.signatures, lambda row: str(self.images[row]), self.people(), identities
        )
        leaks = planner.find_leaks(test, train)
        if not leaks:
            return self
        kept = np.isin(self.rows, list(leaks)).sum(axis=1) == 0
        if kept.sum() < FOLDS or len(set(self.same[kept])) < 2:
            raise too_many_leaks(test, leaks)
        without_leaks(test, leaks)
        logger.info(f"That leaves {kept.sum():,} of {self.name}'s {len(kept):,} pairs.")
        return self.only(kept)


def open_pairs(path: Path, wanted: str | None = None) -> Pairs:
    """The set that `path` is or holds. Where it holds several, `wanted` chooses by name."""
    source = File(path) if path.is_file() and path.suffix.lower() != ".zip" else _find_set(path, wanted)
    if source.place.suffix.lower() == ".bin":
        return Pairs.of(_name(source), source, _from_bin(source))
    if fold(source.place.name) == "pair_list_f.txt":
        return Pairs.of("cfp", path, read_cfp(source))
    name, listed = read_list(source)
    return Pairs.of(name, source, listed)


def _name(file: File) -> str:
    stem = fold(file.place.stem)
    return {"pair_list_f": "cfp", "pairs": "lfw", **_BIN_NAMES}.get(stem, file.place.stem)


def _find_set(folder: Path, wanted: str | None) -> File:
    found = [
        file
        for file in list_files(folder)
        if fold(file.place.name) in ("pairs.txt", "pairs.csv", "pair_list_f.txt")
        or file.place.suffix.lower() == ".bin"
    ]
    if any(fold(file.place.name) == "pairs.txt" for file in found):
        found = [file for file in found if fold(file.place.name) != "pairs.csv"]
    chosen = found if len(found) == 1 else [file for file in found if _name(file) == wanted]
    if len(chosen) == 1:
        return chosen[0]
    if found:
        raise NoseError(
            f"{folder}: holds {some_of([file.place.name for file in found], 9)}; name one of them"
        )
    raise NoseError(
        f"{folder}: holds no .bin, pairs.txt or Protocol/Pair_list_F.txt; for a list of pairs, name its file"
    )


def _from_bin(file: File) -> Iterator[Pair]:
    content = file.read()
    try:
        images, same = load_plain_pickle(content)
        if len(images) != 2 * len(same) or not all(flag in (0, 1) for flag in same):
            raise ValueError(f"{len(images)} images for {len(same)} flags, which must each be true or false")
        # A pickle can name the same bytes many times.
        if sum(memoryview(image).nbytes for image in images) > 4 * MAX_FILE_BYTES:
            raise ValueError(f"its images add up to over the limit of {4 * MAX_FILE_BYTES >> 30} GiB")
        known: dict[bytes, Encoded] = {}
        sources = [
            known.setdefault(encoded, Encoded(f"{file}, image {number}", encoded))
            for number, encoded in enumerate(memoryview(image).tobytes() for image in images)
        ]
    except PICKLE_FAULTS as error:
        raise NoseError(f"{file}: damaged, or not a verification set: {error}") from None
    return zip(sources[::2], sources[1::2], map(bool, same), strict=True)
