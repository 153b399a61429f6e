"""Finding the images that catalogues list."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from nose_core.errors import NoseError, some_of
from nose_core.files import File, list_files
from nose_core.images import is_image

from ..icdar.catalogues import Listed, read_catalogue
from ..icdar.names import PathIndex
from .split import Split, split_of


class ImageFinder:
    def __init__(self, root: Path, images: Sequence[File]) -> None:
        self.root = root
        self._index = PathIndex((self._relative(image.place), image) for image in images)

    def find(self, listed: Listed, catalogue: File, split: str, problems: list[str]) -> File | None:
        found = self._index.find(listed.name or "", beside=self._relative(catalogue.place.parent))
        if len(found) > 1:  # as with train2017/1.jpg and val2017/1.jpg
            found = self._in_split(found, split) or found
        if len(found) == 1:
            return found[0]
        cause = (
            f"could be {some_of([str(image) for image in found[:3]])}" if found else f"is not in {self.root}"
        )
        problems.append(f"{listed.place}: the image {(listed.name or '')[:200]!r} {cause}")
        return None

    def _in_split(self, images: Iterable[File], split: str) -> list[File]:
        return [image for image in images if split_of(self._relative(image.place).parts[:-1]) == split]

    def _relative(self, place: Path) -> Path:
        return place.relative_to(self.root) if place.is_relative_to(self.root) else Path()


def images_near(catalogue: Path) -> tuple[Path, list[File]]:
    """Those in its folder or, as with annotations/train.json, in the one above."""
    folder = catalogue.parent.resolve()
    for root in (folder, folder.parent):
        if images := list(filter(is_image, list_files(root))):
            return root, images
    raise NoseError(f"{catalogue}: there are no images in its folder, or in the one above")


def by_catalogues(root: Path, images: list[File], catalogues: list[File]) -> dict[str, Split]:
    finder, groups = ImageFinder(root, images), defaultdict(list)
    for file in catalogues:
        groups[split_of([file.place.stem, *reversed(file.place.relative_to(root).parts[:-1])])].append(file)
    splits = {name: _listed_in(files, name, finder, images) for name, files in groups.items()}
    named = {image for name, split in splits.items() if name for image in split.images}
    if "train" in splits and "" in splits and named.issuperset(splits[""].images):
        del splits[""]  # the whole set, from before it was split
    return splits


def _listed_in(catalogues: list[File], name: str, finder: ImageFinder, images: list[File]) -> Split:
    split = Split(some_of([str(file) for file in catalogues]))
    for file in catalogues:
        for listed in read_catalogue(file, split.problems):
            if not listed.name:
                split.problems.append(f"{file}: holds results, which name no images; move it away")
                break
            image = finder.find(listed, file, name, split.problems)
            if image and not (first := split.listed.setdefault(image, listed)).agrees_with(listed):
                split.problems.append(f"{listed.place}: {image} has other boxes at {first.place}; keep one")
    split.images = [image for image in images if image in split.listed]
    if not split.catalogued:
        split.problems.append(f"{split.place}: lists no images")
    return split
