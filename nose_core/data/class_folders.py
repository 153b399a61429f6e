"""Images in a folder for each class."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from ..base.console import printable
from ..base.errors import NoseError
from ..base.files import File, fold, is_hidden, list_files
from .image_files import image_files
from .left_out import leave_out

NO_CLASS = "have no class; put each class in a folder of its own"


@dataclass
class Folder:
    """The images in a folder or zip, as a tree."""

    place: Path
    apart: Path | None  # a folder that the tree leaves out
    images: list[File] = field(default_factory=list)
    children: dict[str, "Folder"] = field(default_factory=dict)

    def all_images(self) -> list[File]:
        return [*self.images, *(file for child in self.children.values() for file in child.all_images())]

    def unwrapped(self, levels: int = 99) -> "Folder":
        """Past folders that hold only another, as zips often have."""
        only = next(iter(self.children.values()), self)
        if not levels or len(self.children) != 1 or not only.children:
            return self
        leave_out(self.images, "image(s) in no class folder")
        return only.unwrapped(levels - 1)

    def by_class(self) -> dict[str, list[File]]:
        """Each subfolder is a class, whatever is nested in it. Sorted as torchvision numbers them."""
        if not self.children:
            raise NoseError(f"{self.place}: its images {NO_CLASS}")
        spellings = defaultdict(list)
        for name in self.children:
            if printable(name) != name:
                raise NoseError(
                    f"{self.place / name}: this name is not plain text in UTF-8; rename the folder"
                )
            spellings[class_key(name)].append(name)
        for names in spellings.values():
            if len(names) > 1:
                raise NoseError(
                    f"{self.place}: are {names[0]!r} and {names[1]!r} one class? Merge them, or rename one"
                )
        leave_out(self.images, "image(s) in no class folder")
        if self.place.is_dir():
            folders = (
                path.name
                for path in sorted(self.place.iterdir())
                if path.is_dir() and path.resolve() != self.apart
            )
            empty = [name for name in folders if name not in self.children and not is_hidden(name)]
            leave_out([self.place / name for name in empty], "folder(s) that hold no image")
        return {name: self.children[name].all_images() for name in sorted(self.children)}


def class_key(name: str) -> str:
    return fold(name).strip()


def read_tree(data: Path, apart: Path | None = None, *, legacy: bool = False) -> Folder:
    root = Folder(data, apart and apart.resolve())
    files = _without_unpacked_zips(image_files(list_files(data), legacy=legacy))
    if root.apart and data.resolve() in root.apart.parents:
        skipped = data / root.apart.relative_to(data.resolve())
        files = [file for file in files if not file.place.is_relative_to(skipped)]
    for file in files:
        folder = root
        for name in file.place.parts[len(data.parts) : -1]:
            key = name[:-4] if name.lower().endswith(".zip") else name
            if key not in folder.children:
                folder.children[key] = Folder(folder.place / name, root.apart)
            folder = folder.children[key]
        folder.images.append(file)
    if not root.images and not root.children:
        raise NoseError(f"{data}: holds no images; put them in a folder for each class")
    return root


def _without_unpacked_zips(files: list[File]) -> list[File]:
    """Drop a download that was left beside its contents, or it would be one more class with every image."""
    zips = defaultdict(list)
    for file in files:
        if file.member:
            zips[file.path].append(file)
    if not zips:
        return files
    loose = defaultdict(list)
    for file in files:
        if not file.member:
            loose[file.place.parts[-2:]].append(file)

    def is_unpacked(members: list[File]) -> bool:
        """Allow for images that were deleted after unpacking."""
        sample = members[:: 1 + len(members) // 20]
        twins = (loose[file.place.parts[-2:]] for file in sample)
        there = [
            any(twin.read() == file.read() for twin in own) for file, own in zip(sample, twins, strict=True)
        ]
        return 2 * sum(there) > len(sample)

    unpacked = {path for path, members in zips.items() if is_unpacked(members)}
    leave_out(sorted(unpacked), "zip(s) whose images are also there unpacked")
    return [file for file in files if file.path not in unpacked]
