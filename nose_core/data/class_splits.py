"""Telling the folders of splits from the folders of classes. Where that is in doubt, the run stops."""

from collections.abc import Sequence
from functools import partial

from ..base.errors import NoseError, some_of
from .class_folders import NO_CLASS, Folder, class_key
from .left_out import leave_out
from .splits import TRAIN, names_only_a_split, split_meant_by_val, split_named, split_to_test

_IF_CLASSES = "If they really are the classes, list them as data.classes in a recipe"


def train_and_test(splits: dict[str, Folder], val: Folder | None = None) -> tuple[Folder, Folder | None]:
    """The folders that a run uses. `val` takes the place of any test split."""
    if TRAIN not in splits:
        place = next(iter(splits.values())).place.parent
        raise NoseError(f"{place}: has a {' and a '.join(splits)} split, but nothing to train on")
    train = splits[TRAIN]
    test = val or split_to_test(splits, partial(_is_labelled, classes=list(train.children)))
    for unused in splits.values():
        if unused is not train and unused is not test:
            leave_out(
                unused.all_images(), "image(s) in a split that is unlabelled, or is not the one tested on"
            )
    return train, test


def only_test_split(val: Folder, classes: Sequence[str]) -> Folder:
    return split_meant_by_val(find_splits(val, classes), partial(_is_labelled, classes=classes))


def find_splits(root: Folder, classes: Sequence[str]) -> dict[str, Folder]:
    """By the splits' names; plain class folders count as the training split.

    Folders named in `classes` are never in doubt.
    """
    while (
        len(root.children) == 1
        and not split_named(*root.children)
        and (inner := root.unwrapped(1)) is not root
    ):
        root = inner
    if _all_known(root, classes):
        return {TRAIN: root}
    # A class may be called "test_tube", but then it holds images and not class folders.
    named = {name: child for name, child in root.children.items() if split_named(name) and child.children}
    if sum(split_named(name) == TRAIN for name in named) > 1:  # trainval/ repeats train/
        named = {name: child for name, child in named.items() if class_key(name) != "trainval"}
    if not named:
        _require_classes(root)
        return {TRAIN: root}

    splits = {split_named(name): child.unwrapped() for name, child in named.items()}
    if len(splits) < len(named):
        raise NoseError(f"{root.place}: two of {', '.join(named)} name the same split; rename or move one")
    others = {name: child for name, child in root.children.items() if name not in named}
    if len(splits) == 1 and (strangers := [name for name in others if not split_named(name)]):
        raise NoseError(
            f"{root.place}: is {next(iter(named))} a split or a class, beside {some_of(strangers)}? "
            f"If a split, pass it as --data or --val. {_IF_CLASSES}"
        )
    if TRAIN in splits and not _all_known(splits[TRAIN], classes):
        _require_classes(splits[TRAIN])
    unused = [file for other in others.values() for file in other.all_images()]
    leave_out([*root.images, *unused], "image(s) in no labelled split")
    return splits


def _all_known(folder: Folder, classes: Sequence[str]) -> bool:
    return {*map(class_key, folder.children)} <= {*map(class_key, classes)}


def _is_labelled(split: Folder, classes: Sequence[str]) -> bool:
    """A published test split is often one folder such as unknown/."""
    return len(split.children) > 1 or bool({*map(class_key, split.children)} & {*map(class_key, classes)})


def _require_classes(root: Folder) -> None:
    """Refuse folders that would train without error, but are not what the user means by classes."""
    names = list(root.children)
    for name in names:
        if names_only_a_split(name) and split_named(name) != TRAIN:  # "train" may be a vehicle
            raise NoseError(
                f"{root.place / name}: is named as a split, but its images {NO_CLASS}, or move it away. "
                + _IF_CLASSES
            )
    inner = [{*map(class_key, child.children)} for child in root.children.values()]
    if len(inner) > 1 and len(shared := sorted(set.intersection(*inner))) > 1:
        raise NoseError(
            f"{root.place}: {some_of(names)} each hold {some_of(shared)}, so which are the classes? "
            f"Pass the folder that holds them as --data, or arrange them as train/CLASS. {_IF_CLASSES}"
        )
