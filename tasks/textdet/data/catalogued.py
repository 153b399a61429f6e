"""The splits that catalogues list, and their images."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from nose_core.base.errors import NoseError, raise_problems, some_of
from nose_core.base.files import File, list_files
from nose_core.data.image_files import has_image_suffix, image_files
from nose_core.data.paths import FileFinder
from nose_core.data.splits import TRAIN, shared_depth, split_of

from ..formats.reader import Options
from ..formats.recognise import read_catalogue
from ..formats.words import Listed
from .split import Split


def with_their_images(
    listed: Sequence[Listed], catalogue: File, split: str, finder: FileFinder, problems: list[str]
) -> list[tuple[File, Listed]]:
    def with_suffix(name: str) -> str:
        """ArT lists its images without theirs."""
        namesakes = [] if has_image_suffix(name) else finder.with_stem(name)
        return name + namesakes[0].place.suffix if namesakes else name

    paths = [with_suffix(each.name or "") for each in listed]
    places = [each.place for each in listed]
    files = finder.find(zip(paths, places, strict=True), catalogue, problems, split)
    return [(files[path], each) for path, each in zip(paths, listed, strict=True) if path in files]


def by_one_catalogue(path: Path, options: Options) -> dict[str, Split]:
    """Its images are in its folder or, as with annotations/train.json, under the one above."""
    folder = path.parent.resolve()
    for root in (folder, folder.parent):
        if images := image_files(list_files(root), legacy=options.legacy):
            named = {File(folder / path.name): split_of([path.stem, folder.name])}
            splits = _listed_in(named, FileFinder(root, images), options)
            return splits if len(splits) > 1 else {"": splits.popitem()[1]}
    raise NoseError(f"{path}: there are no images in its folder, or in the one above")


def by_catalogues(
    root: Path, images: list[File], catalogues: list[File], options: Options
) -> dict[str, Split]:
    paths = [file.place.relative_to(root).parts[:-1] for file in catalogues]
    wrappers, named = shared_depth(paths), {}
    for file, folders in zip(catalogues, paths, strict=True):
        own, outer = split_of([file.place.stem]), split_of(folders[wrappers:])
        # Where the file's name and its folder's disagree, it is safer not to train on it.
        named[file] = (own if own != TRAIN else "") or outer or own or split_of(folders)
    splits = _listed_in(named, FileFinder(root, images), options)
    in_named = {image for name, split in splits.items() if name for image in split.images}
    if TRAIN in splits and "" in splits:
        raise_problems(splits[""].problems)
        if in_named.issuperset(splits[""].images):
            del splits[""]  # the whole set, from before it was split
    return splits


def _listed_in(catalogues: dict[File, str], finder: FileFinder, options: Options) -> dict[str, Split]:
    """Each catalogue comes with the split that its name gives, unless it gives each image's itself."""
    splits, sources = defaultdict[str, Split](lambda: Split("")), defaultdict(list)
    for file, named in catalogues.items():
        problems, parts = list[str](), defaultdict(list)
        images = read_catalogue(file, options, problems).images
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
