"""Verification datasets: InsightFace's .bin files, LFW's and CFP's own layouts, and plain lists of pairs."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from nose_core.base.console import logger
from nose_core.base.errors import NoseError, join_first_few, raise_problems
from nose_core.base.files import MAX_FILE_BYTES, Encoded, File, Source, list_files, normalise_name
from nose_core.base.packed import PackedList
from nose_core.base.pickles import PICKLE_ERRORS, load_plain_pickle
from nose_core.data.checker import Checked, check_images
from nose_core.data.groups import PERSON, GroupColumn, connected_components, person_key
from nose_core.data.planner import Samples, SplitPlanner, too_many_leaks_error, without_leaks
from nose_core.data.settings import ImageSettings
from nose_core.data.splits import shared_depth

from ..verification import FOLDS, is_scorable, require_scorable, squared_distances
from .aligned import AlignedReader, read_aligned
from .pair_lists import Pair, read_cfp, read_list

_CFP_LIST = "pair_list_f.txt"
_LIST_NAMES = ("pairs.txt", "pairs.csv", _CFP_LIST)
_DATASETS_BY_STEM = {"lfw": "lfw", "pairs": "lfw", "agedb_30": "agedb", "cfp_fp": "cfp", "pair_list_f": "cfp"}
_MAX_PERSON_DEPTH = 3  # how many levels above an image its person's folder may be
_MIN_PAIRS_TO_BALANCE = 10 * FOLDS
_MAX_BIN_IMAGE_BYTES = 4 * MAX_FILE_BYTES


@dataclass(frozen=True)
class Pairs:
    """A verification dataset: N pairs of faces, each of one person (genuine) or of two (impostors)."""

    name: str
    images: PackedList[Source]  # each image once, however many pairs it is in
    rows: np.ndarray  # N×2 indices into `images`
    same: np.ndarray  # N flags, true for a genuine pair

    @classmethod
    def from_list(cls, name: str, place: str, pairs: Sequence[Pair]) -> Self:
        """Build a dataset of face pairs that stores each image once, with two indices for each pair.

        If the pairs are too few to score, or all of one kind, raise an error that names `place`, their path.
        """
        image_indices: dict[Source, int] = {}
        rows = []
        for pair in pairs:
            first = image_indices.setdefault(pair.first, len(image_indices))
            second = image_indices.setdefault(pair.second, len(image_indices))
            rows.append((first, second))
        same = np.array([pair.same for pair in pairs], bool)
        require_scorable(same, place)
        return cls(name, PackedList(image_indices.keys()), np.array(rows), same)

    def files_of(self, index: int) -> tuple[Source, Source]:
        """Return the two images of one pair."""
        first, second = self.rows[index].tolist()
        return self.images[first], self.images[second]

    def distances(self, embeddings: np.ndarray) -> np.ndarray:
        """Return each pair's squared distance, given an embedding for each of `images`."""
        return squared_distances(embeddings[self.rows[:, 0]], embeddings[self.rows[:, 1]])

    def select(self, kept: np.ndarray) -> Self:
        """Return the pairs that the mask `kept` selects, with only the images that they use."""
        used, rows = np.unique(self.rows[kept], return_inverse=True)
        images = PackedList(self.images[index] for index in used.tolist())
        return replace(self, images=images, rows=rows.reshape(-1, 2), same=self.same[kept])

    def balance_folds(self) -> Self:
        """Return the pairs with genuine (one person) and impostor (two people) ones interleaved, if need be.

        Cross-validation cuts its folds in order, so pairs that are sorted by kind would leave a fold with
        only one kind. If no fold lacks a kind, or the pairs are few, their order is kept.
        """
        if len(self.same) < _MIN_PAIRS_TO_BALANCE:
            return self
        folds = np.array_split(self.same, FOLDS)
        if all(flags.any() and not flags.all() for flags in folds):
            return self
        # Sorting by how far each pair is through its own kind interleaves the two kinds.
        different = ~self.same
        genuine_progress = self.same.cumsum() / self.same.sum()
        impostor_progress = different.cumsum() / different.sum()
        order = np.where(self.same, genuine_progress, impostor_progress).argsort(kind="stable")
        return replace(self, rows=self.rows[order], same=self.same[order])

    def check(self, settings: ImageSettings) -> Checked:
        """Decode every image, and report all that are unreadable or not aligned.

        Returns:
            The images' hashes and sizes, for finding duplicates and noticing changes.
        """
        read = AlignedReader(settings.for_pixels())
        # Try one file first, so that an unaligned dataset gives one message and not thousands.
        read(self.images[0])

        problems: list[str] = []
        checked = check_images(self.images, read, problems)
        raise_problems(problems)
        return checked

    def digest(self, checked: Checked, settings: ImageSettings) -> bytes:
        """Return a digest of the pairs and their images, by which a resumed run notices a change.

        `checked` is the result of `check`, which holds each image file's SHA-256.
        """
        digest = hashlib.sha256(self.rows.tobytes() + self.same.tobytes())
        if settings.legacy:  # Runs of the older formats digested the pixels.
            for image in self.images:
                digest.update(read_aligned(image, settings).data)
        else:
            digest.update(checked.file_digests.data)
        return digest.digest()

    def person_columns(self) -> tuple[GroupColumn, ...]:
        """Return the names that may be each image's person, for finding people who were also trained on.

        Each column has a name for every image: that of its folder, then of the folder above, and so on. There
        are no columns for a .bin, whose images have no paths, or for CFP, which only numbers its people.
        """
        files = [image for image in self.images if isinstance(image, File)]
        if len(files) < len(self.images) or self.name == "cfp":
            return ()
        parents = [file.full_path.absolute().parts[:-1] for file in files]
        # The folders that hold every image name nobody.
        common_depth = shared_depth(parents)
        own_folders = [parts[common_depth:] for parts in parents]

        columns = []
        for level in range(1, _MAX_PERSON_DEPTH + 1):
            names = [person_key(folders[-level]) if level <= len(folders) else "" for folders in own_folders]
            columns.append(GroupColumn.of(PERSON, names))
        if self.name == "lfw":
            # LFW's files are called Name_0001.jpg, and may all lie in one folder.
            names = [person_key(file.full_path.stem.rpartition("_")[0]) for file in files]
            columns.append(GroupColumn.of(PERSON, names))
        return tuple(columns)

    def drop_leaks(self, checked: Checked, planner: SplitPlanner, train: Samples | None = None) -> Self:
        """Return the pairs that hold no face, and no person, that was trained on.

        Args:
            checked: The result of `check`, with each image's signature: its hashes, for finding duplicates.
            planner: The finder of leaks, which also knows what any earlier run was trained on.
            train: This run's training images, if any.
        """
        # Images that genuine pairs link together show one person.
        identities = connected_components(len(self.images), self.rows[self.same])
        test = Samples(
            self.name,
            checked.signatures,
            name=lambda index: str(self.images[index]),
            groups=self.person_columns(),
            units=identities,
        )
        leaks = planner.find_leaks(test, train)
        if not leaks:
            return self
        leaked = np.isin(self.rows, list(leaks))
        kept = ~(leaked[:, 0] | leaked[:, 1])
        if not is_scorable(self.same[kept]):
            raise too_many_leaks_error(test, leaks)
        without_leaks(test, leaks)  # This lists the leaking images as left out.
        logger.info(f"That leaves {kept.sum():,} of {self.name}'s {len(kept):,} pairs.")
        return self.select(kept)


def open_pairs(path: Path, wanted: str | None = None) -> Pairs:
    """Open the dataset that `path` is or holds. If it holds several, `wanted` chooses one by name."""
    if path.is_file() and path.suffix.lower() != ".zip":
        source = File(path)
    else:
        source = _find_pairs_file(path, wanted)

    if _is_bin(source):
        return Pairs.from_list(_dataset_name(source), str(source), _read_bin(source))
    if normalise_name(source.full_path.name) == _CFP_LIST:
        return Pairs.from_list("cfp", str(path), read_cfp(source))
    name, pairs = read_list(source)
    return Pairs.from_list(name, str(source), pairs)


def _is_bin(file: File) -> bool:
    """Return whether the file is a .bin, which is InsightFace's format for a dataset of face pairs."""
    return file.full_path.suffix.lower() == ".bin"


def _dataset_name(file: File) -> str:
    """Return "lfw", "agedb" or "cfp" if the file is named as that dataset's is, or else the file's stem."""
    stem = file.full_path.stem
    return _DATASETS_BY_STEM.get(normalise_name(stem), stem)


def _find_pairs_file(folder: Path, wanted: str | None) -> File:
    """Return the only .bin or list of pairs in a folder or zip, or the one for the dataset `wanted`."""
    found = [
        file
        for file in list_files(folder)
        if normalise_name(file.full_path.name) in _LIST_NAMES or _is_bin(file)
    ]
    if not found:
        raise NoseError(
            f"{folder}: holds no .bin, pairs.txt or Protocol/Pair_list_F.txt; "
            "for a list of pairs, name its file"
        )
    if any(normalise_name(file.full_path.name) == "pairs.txt" for file in found):
        found = [file for file in found if normalise_name(file.full_path.name) != "pairs.csv"]
    if len(found) == 1:
        return found[0]

    matches = [file for file in found if _dataset_name(file) == wanted]
    if len(matches) == 1:
        return matches[0]
    names = [file.full_path.name for file in found]
    raise NoseError(f"{folder}: holds {join_first_few(names, 9)}; name one of them")


def _read_bin(file: File) -> list[Pair]:
    """Read the face pairs in InsightFace's pickle: 2N encoded images, and N flags for "the same person"."""
    content = file.read()
    try:
        images, flags = load_plain_pickle(content)
        if len(images) != 2 * len(flags) or not all(flag in (0, 1) for flag in flags):
            raise ValueError(f"{len(images)} images for {len(flags)} flags, which must each be true or false")
        # A small pickle can name the same bytes many times.
        if sum(memoryview(image).nbytes for image in images) > _MAX_BIN_IMAGE_BYTES:
            raise ValueError(f"its images add up to over the limit of {_MAX_BIN_IMAGE_BYTES >> 30} GiB")
        # Images with the same bytes share one source, so that they are embedded once.
        distinct: dict[bytes, Encoded] = {}
        sources = []
        for index, image in enumerate(images):
            encoded = memoryview(image).tobytes()
            if encoded not in distinct:
                distinct[encoded] = Encoded(f"{file}, image {index}", encoded)
            sources.append(distinct[encoded])
    except PICKLE_ERRORS as error:
        raise NoseError(f"{file}: damaged, or not a verification set: {error}") from None
    return [Pair(sources[2 * index], sources[2 * index + 1], bool(flag)) for index, flag in enumerate(flags)]
