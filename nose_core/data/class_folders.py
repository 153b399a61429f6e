"""Images in a folder for each class."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from ..base.console import printable
from ..base.errors import NoseError
from ..base.files import File, is_hidden, list_files, normalise_name
from .image_files import image_files
from .left_out import leave_out

NO_CLASS = "have no class; put each class in a folder of its own"

_LOOSE_IMAGES = "image(s) in no class folder"
_MAX_ZIP_MEMBERS_COMPARED = 20


@dataclass
class Folder:
    """The images in a folder or zip, as a tree."""

    place: Path
    excluded: Path | None  # a folder that the tree leaves out
    images: list[File] = field(default_factory=list)  # directly in this folder
    children: dict[str, "Folder"] = field(default_factory=dict)  # the subfolders that hold images, by name

    def all_images(self) -> list[File]:
        """Return the images in this folder and in all below it."""
        images = list(self.images)
        for child in self.children.values():
            images += child.all_images()
        return images

    def unwrapped(self) -> "Folder":
        """Descend past wrappers, such as a zip's top folder, and return the first folder that is not one.

        A wrapper has just one subfolder, which has subfolders of its own.
        """
        folder = self
        while folder.is_wrapper():
            folder = folder.unwrap_once()
        return folder

    def is_wrapper(self) -> bool:
        """Return whether this folder has just one subfolder, and that has subfolders of its own."""
        if len(self.children) != 1:
            return False
        [child] = self.children.values()
        return bool(child.children)

    def unwrap_once(self) -> "Folder":
        """Return the only subfolder, and tell the user that any images beside it are not used."""
        leave_out(self.images, _LOOSE_IMAGES)
        [child] = self.children.values()
        return child

    def by_class(self) -> dict[str, list[File]]:
        """Return the image files of each class by its name, taking each subfolder as a class.

        Images count however deeply they are nested. The classes are sorted, as torchvision numbers them. The
        user is told of loose images and empty subfolders, which are not used.
        """
        if not self.children:
            raise NoseError(f"{self.place}: its images {NO_CLASS}")
        self._check_class_names()
        leave_out(self.images, _LOOSE_IMAGES)
        leave_out(self._subfolders_without_images(), "folder(s) that hold no image")
        return {name: self.children[name].all_images() for name in sorted(self.children)}

    def _check_class_names(self) -> None:
        """Refuse a subfolder's name that cannot be printed, and two that differ as "Cat" and "cat" do."""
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

    def _subfolders_without_images(self) -> list[Path]:
        """Return the subfolders on disk that hold no image, except hidden ones and the excluded one."""
        if not self.place.is_dir():  # it is in a zip
            return []
        empty = []
        for path in sorted(self.place.iterdir()):
            if path.name in self.children or is_hidden(path.name):
                continue
            if path.is_dir() and path.resolve() != self.excluded:
                empty.append(path)
        return empty


def class_key(name: str) -> str:
    """Normalise a class's name for comparing."""
    return normalise_name(name).strip()


def read_tree(data: Path, excluded: Path | None = None, *, legacy: bool = False) -> Folder:
    """List the images in a folder or zip as a tree of `Folder`s, without those in the subfolder `excluded`.

    With `legacy`, images are recognised by a shorter list of suffixes, so that an older run finds the same
    files.
    """
    files = image_files(list_files(data), legacy=legacy)
    files = _drop_unpacked_zips(files)
    if excluded is not None:
        excluded = excluded.resolve()
        if data.resolve() in excluded.parents:
            excluded_as_listed = data / excluded.relative_to(data.resolve())
            files = [file for file in files if not file.full_path.is_relative_to(excluded_as_listed)]
    if not files:
        raise NoseError(f"{data}: holds no images; put them in a folder for each class")

    root = Folder(data, excluded)
    for file in files:
        folder = root
        for name in file.full_path.parts[len(data.parts) : -1]:
            key = _without_zip_suffix(name)
            if key not in folder.children:
                folder.children[key] = Folder(folder.place / name, excluded)
            folder = folder.children[key]
        folder.images.append(file)
    return root


def _without_zip_suffix(name: str) -> str:
    """Drop a final ".zip", in any letter case, so that a zip is named as its unpacked folder would be."""
    return name[: -len(".zip")] if name.lower().endswith(".zip") else name


def _drop_unpacked_zips(files: list[File]) -> list[File]:
    """Return the image files, without the members of any zip whose images are also there unpacked.

    Such a zip is a download left beside its contents, and would become one more class with every image.
    """
    members_by_zip = defaultdict(list)
    for file in files:
        if file.member:
            members_by_zip[file.path].append(file)
    if not members_by_zip:
        return files

    loose_files = defaultdict(list)
    for file in files:
        if not file.member:
            loose_files[_folder_and_name(file)].append(file)
    unpacked = {path for path, members in members_by_zip.items() if _is_unpacked(members, loose_files)}
    leave_out(sorted(unpacked), "zip(s) whose images are also there unpacked")
    return [file for file in files if file.path not in unpacked]


def _is_unpacked(members: list[File], loose_files: dict[tuple[str, ...], list[File]]) -> bool:
    """Return whether most of a sample of a zip's members also exist outside it, with the same bytes.

    Not all of them need to, since images may have been deleted after unpacking. `loose_files` holds the files
    that are in no zip, by their folder's name and their own.
    """
    step = 1 + len(members) // _MAX_ZIP_MEMBERS_COMPARED
    sample = members[::step]
    found = 0
    for member in sample:
        namesakes = loose_files.get(_folder_and_name(member), [])
        if any(namesake.read() == member.read() for namesake in namesakes):
            found += 1
    return found > len(sample) / 2


def _folder_and_name(file: File) -> tuple[str, ...]:
    """Return the last two parts of a file's path, such as ("cat", "1.jpg")."""
    return file.full_path.parts[-2:]
