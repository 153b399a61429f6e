"""Finding the images that catalogues list."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from nose_core.errors import NoseError, raise_problems, some_of
from nose_core.files import File, list_files
from nose_core.images import is_image

from ..icdar.catalogues import Listed, read_catalogue
from ..icdar.names import PathIndex, parts_of
from .split import Split, shared_depth, split_of


class ImageFinder:
    def __init__(self, root: Path, images: Sequence[File]) -> None:
        self.root, self.images = root, images
        self._index = PathIndex((self._relative(image.place), image) for image in images)

    def find(
        self, listed: Sequence[Listed], catalogue: File, split: str, problems: list[str]
    ) -> list[tuple[File, Listed]]:
        beside = self._relative(catalogue.place.parent)
        matches = [
            self._narrowed(self._index.find(each.name or "", beside), beside, split) for each in listed
        ]
        has_own_folder = bool(split) and any(self._split(found[0]) == split for found in matches if found)
        pairs = []
        for each, found in zip(listed, matches, strict=True):
            name = each.name or ""
            if has_own_folder:  # then a namesake in another split's does not stand in for a missing image
                found = [f for f in found if self._split(f) in (split, "", split_of(parts_of(name)[:-1]))]
            if len(found) == 1:
                pairs.append((found[0], each))
            else:
                cause = f"could be {found[0]} or {found[1]}" if found else f"is not in {self.root}"
                problems.append(f"{each.place}: the image {name[:200]!r} {cause}")
        return pairs

    def _narrowed(self, found: list[File], beside: Path, split: str) -> list[File]:
        """To those nearest the catalogue, and then to those of its split, as with train2017/ and val2017/."""
        if len(found) < 2:
            return found
        ranks = [
            (shared_depth([self._relative(image.place).parts, beside.parts]), self._split(image) == split)
            for image in found
        ]
        best = max(ranks)
        return [image for image, rank in zip(found, ranks, strict=True) if rank == best]

    def _split(self, image: File) -> str:
        return split_of(self._relative(image.place).parts[-2::-1])

    def _relative(self, place: Path) -> Path:
        return place.relative_to(self.root) if place.is_relative_to(self.root) else Path()


def by_one_catalogue(path: Path) -> Split:
    """Its images are in its folder or, as with annotations/train.json, under the one above."""
    folder = path.parent.resolve()
    for root in (folder, folder.parent):
        if images := list(filter(is_image, list_files(root))):
            name = split_of([path.stem, folder.name])
            return _listed_in([File(folder / path.name)], name, ImageFinder(root, images))
    raise NoseError(f"{path}: there are no images in its folder, or in the one above")


def by_catalogues(root: Path, images: list[File], catalogues: list[File]) -> dict[str, Split]:
    finder, groups = ImageFinder(root, images), defaultdict(list)
    paths = [file.place.relative_to(root).parts[:-1] for file in catalogues]
    wrappers = shared_depth(paths)
    for file, folders in zip(catalogues, paths, strict=True):
        own, outer = split_of([file.place.stem]), split_of(folders[wrappers:])
        # Where the file's name and its folder's disagree, it is safer not to train on it.
        groups[(own if own != "train" else "") or outer or own or split_of(folders)].append(file)
    splits = {name: _listed_in(files, name, finder) for name, files in groups.items()}
    named = {image for name, split in splits.items() if name for image in split.images}
    if "train" in splits and "" in splits:
        raise_problems(splits[""].problems)
        if named.issuperset(splits[""].images):
            del splits[""]  # the whole set, from before it was split
    return splits


def _listed_in(catalogues: list[File], name: str, finder: ImageFinder) -> Split:
    split = Split(some_of([str(file) for file in catalogues]))
    for file in catalogues:
        images = read_catalogue(file, split.problems)
        if images and not images[0].name:
            split.problems.append(f"{file}: holds results, which name no images; move it away")
            continue
        for image, listed in finder.find(images, file, name, split.problems):
            if not (first := split.listed.setdefault(image, listed)).agrees_with(listed):
                split.problems.append(f"{listed.place}: {image} has other boxes at {first.place}; keep one")
    split.images = [image for image in finder.images if image in split.listed]
    if not split.catalogued:
        split.problems.append(f"{split.place}: lists no images")
    return split
