"""The splits that catalogues list, and their images."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from nose_core.base.errors import NoseError, raise_problems, some_of
from nose_core.base.files import File, list_files
from nose_core.data.images import is_image
from nose_core.data.paths import FileFinder
from nose_core.data.splits import TRAIN, shared_depth, split_of

from ..icdar.catalogues import read_catalogue
from ..icdar.words import Listed
from .split import Split


def with_their_images(
    listed: Sequence[Listed], catalogue: File, split: str, finder: FileFinder, problems: list[str]
) -> list[tuple[File, Listed]]:
    files = finder.find(((each.name or "", each.place) for each in listed), catalogue, problems, split)
    return [(files[each.name], each) for each in listed if each.name in files]


def by_one_catalogue(path: Path, outlines: bool) -> dict[str, Split]:
    """Its images are in its folder or, as with annotations/train.json, under the one above."""
    folder = path.parent.resolve()
    for root in (folder, folder.parent):
        if images := list(filter(is_image, list_files(root))):
            named = {File(folder / path.name): split_of([path.stem, folder.name])}
            splits = _listed_in(named, FileFinder(root, images), outlines)
            return splits if len(splits) > 1 else {"": splits.popitem()[1]}
    raise NoseError(f"{path}: there are no images in its folder, or in the one above")


def by_catalogues(root: Path, images: list[File], catalogues: list[File], outlines: bool) -> dict[str, Split]:
    paths = [file.place.relative_to(root).parts[:-1] for file in catalogues]
    wrappers, named = shared_depth(paths), {}
    for file, folders in zip(catalogues, paths, strict=True):
        own, outer = split_of([file.place.stem]), split_of(folders[wrappers:])
        # Where the file's name and its folder's disagree, it is safer not to train on it.
        named[file] = (own if own != TRAIN else "") or outer or own or split_of(folders)
    splits = _listed_in(named, FileFinder(root, images), outlines)
    in_named = {image for name, split in splits.items() if name for image in split.images}
    if TRAIN in splits and "" in splits:
        raise_problems(splits[""].problems)
        if in_named.issuperset(splits[""].images):
            del splits[""]  # the whole set, from before it was split
    return splits


def _listed_in(catalogues: dict[File, str], finder: FileFinder, outlines: bool) -> dict[str, Split]:
    """Each catalogue comes with the split that its name gives, unless it gives each image's itself."""
    splits, sources = defaultdict[str, Split](lambda: Split("")), defaultdict(list)
    for file, named in catalogues.items():
        problems, parts = list[str](), defaultdict(list)
        images = read_catalogue(file, problems, outlines=outlines)
        if images and not images[0].name:
            images, problems = [], [f"{file}: holds results, which name no images; move it away"]
        for listed in images:
            parts[listed.split or named].append(listed)
        for name, part in (parts or {named: []}).items():
            split = splits[name]
            split.problems += problems
            sources[name].append(str(file))
            for image, listed in with_their_images(part, file, name, finder, split.problems):
                if not (first := split.listed.setdefault(image, listed)).agrees_with(listed):
                    split.problems.append(
                        f"{listed.place}: {image} has other boxes at {first.place}; keep one"
                    )
    order = {image: number for number, image in enumerate(finder.files)}
    for name, split in splits.items():
        split.place = some_of(sources[name])
        split.images = sorted(split.listed, key=lambda image: order.get(image, -1))
        if not split.catalogued:
            split.problems.append(f"{split.place}: lists no images")
    return dict(splits)
