"""Telling the folders of splits from the folders of classes. Where that is in doubt, the run stops."""

from collections.abc import Iterable, Sequence
from functools import partial

from ..base.errors import NoseError, join_first_few
from .class_folders import NO_CLASS, Folder, class_key
from .left_out import leave_out
from .splits import TRAIN, names_only_a_split, split_meant_by_val, split_named, split_to_test

_LIST_CLASSES_HINT = "If they really are the classes, list them as data.classes in a recipe"


def train_and_test(splits: dict[str, Folder], val: Folder | None = None) -> tuple[Folder, Folder | None]:
    """Return the folders to train and to test on, and tell the user that the other splits are not used.

    `splits` holds a dataset's folders by split, such as "train". `val`, a folder that the user named, takes
    the place of any test split. The second result is None if there is no labelled split to test on.
    """
    if TRAIN not in splits:
        place = next(iter(splits.values())).place.parent
        raise NoseError(f"{place}: has a {' and a '.join(splits)} split, but nothing to train on")
    train = splits[TRAIN]
    test = val or split_to_test(splits, partial(_is_labelled, classes=list(train.children)))
    for split in splits.values():
        if split is not train and split is not test:
            reason = "image(s) in a split that is unlabelled, or is not the one tested on"
            leave_out(split.all_images(), reason)
    return train, test


def only_test_split(val: Folder, classes: Sequence[str]) -> Folder:
    """Return the folder to test on, from one that the user named as --val, which may hold several splits.

    `classes` are the known class names, which help to tell class folders from splits.
    """
    return split_meant_by_val(find_splits(val, classes), partial(_is_labelled, classes=classes))


def find_splits(root: Folder, classes: Sequence[str]) -> dict[str, Folder]:
    """Return the folder of each split under `root`, by "train", "validation" or "test".

    If `root` holds plain class folders, it is itself the training split. A `NoseError` is raised where a
    folder could be either a split or a class, unless the known class names, `classes`, settle that.
    """
    root = _unwrap_down_to_splits(root)
    if _holds_only_known_classes(root, classes):
        return {TRAIN: root}
    split_folders = _find_split_folders(root)
    if not split_folders:
        _require_class_folders(root)
        return {TRAIN: root}

    splits = {split_named(name): folder.unwrapped() for name, folder in split_folders.items()}
    if len(splits) < len(split_folders):
        raise NoseError(
            f"{root.place}: two of {', '.join(split_folders)} name the same split; rename or move one"
        )
    other_names = [name for name in root.children if name not in split_folders]
    possible_classes = [name for name in other_names if not split_named(name)]
    if len(splits) == 1 and possible_classes:
        [only_name] = split_folders
        raise NoseError(
            f"{root.place}: is {only_name} a split or a class, beside {join_first_few(possible_classes)}? "
            f"If a split, pass it as --data or --val. {_LIST_CLASSES_HINT}"
        )
    if TRAIN in splits and not _holds_only_known_classes(splits[TRAIN], classes):
        _require_class_folders(splits[TRAIN])

    unused = list(root.images)
    for name in other_names:
        unused += root.children[name].all_images()
    leave_out(unused, "image(s) in no labelled split")
    return splits


def _unwrap_down_to_splits(root: Folder) -> Folder:
    """Descend past folders that only wrap one other, but not into one with a split's name, such as train/."""
    while root.is_wrapper():
        [child_name] = root.children
        if split_named(child_name):
            break
        root = root.unwrap_once()
    return root


def _find_split_folders(root: Folder) -> dict[str, Folder]:
    """Return the subfolders that are splits, by the names that they have on disk."""
    # A class may be called "test_tube", but then it holds images and not class folders.
    folders = {name: child for name, child in root.children.items() if split_named(name) and child.children}
    training_names = [name for name in folders if split_named(name) == TRAIN]
    if len(training_names) > 1:  # trainval/ repeats train/
        return {name: child for name, child in folders.items() if class_key(name) != "trainval"}
    return folders


def _class_keys(names: Iterable[str]) -> set[str]:
    """Return the class names normalised for comparing, so that letter case and outer spaces do not count."""
    return {class_key(name) for name in names}


def _holds_only_known_classes(folder: Folder, classes: Sequence[str]) -> bool:
    """Return whether every subfolder of `folder` is named after one of these classes."""
    return _class_keys(folder.children) <= _class_keys(classes)


def _is_labelled(split: Folder, classes: Sequence[str]) -> bool:
    """Return whether a split has class folders: several subfolders, or one that is named in `classes`.

    A published test split often has no labels, and keeps its images in one subfolder such as unknown/.
    """
    if len(split.children) > 1:
        return True
    return bool(_class_keys(split.children) & _class_keys(classes))


def _require_class_folders(root: Folder) -> None:
    """Raise a `NoseError` if the subfolders of `root` are unlikely to be the classes that the user means.

    That is so if one is named as a test or validation split, or if all share several subfolder names, as day/
    and night/ might each hold cat/ and dog/. Either would otherwise train without an error.
    """
    names = list(root.children)
    for name in names:
        if names_only_a_split(name) and split_named(name) != TRAIN:  # "train" may be a vehicle
            raise NoseError(
                f"{root.place / name}: is named as a split, but its images {NO_CLASS}, or move it away. "
                f"{_LIST_CLASSES_HINT}"
            )
    if len(names) < 2:
        return
    subfolder_names = [_class_keys(child.children) for child in root.children.values()]
    in_every_folder = sorted(set.intersection(*subfolder_names))
    if len(in_every_folder) > 1:
        raise NoseError(
            f"{root.place}: {join_first_few(names)} each hold {join_first_few(in_every_folder)}, "
            "so which are the classes? "
            f"Pass the folder that holds them as --data, or arrange them as train/CLASS. {_LIST_CLASSES_HINT}"
        )
