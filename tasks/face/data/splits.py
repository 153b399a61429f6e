"""Opening the faces that a run trains on, and the pairs that it is tested on."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nose_core.base.errors import NoseError, raise_problems
from nose_core.base.files import Encoded, File
from nose_core.base.rng import Stream, permutation
from nose_core.data.class_folders import Folder, class_key, read_tree
from nose_core.data.class_splits import find_splits, train_and_test
from nose_core.data.groups import PERSON, GroupColumn, person_key
from nose_core.data.hold_out import classes_in_order
from nose_core.data.images import encode_image
from nose_core.data.labelled import LabelledImages
from nose_core.data.left_out import leave_out
from nose_core.data.planner import SplitPlanner, too_many_leaks_error, without_leaks
from nose_core.data.ranges import with_range
from nose_core.data.record import NO_RECORD, TrainingRecord
from nose_core.data.splits import TRAIN, names_only_a_split, split_named

from ..recipe import DataSettings
from ..verification import FOLDS
from .aligned import read_classes
from .pair_lists import Pair
from .pairs import Pairs, open_pairs
from .records import Records, open_records

_MAX_TEST_PEOPLE = 200
_MAX_TEST_FACES_PER_PERSON = 15
_MIN_TEST_FACES = FOLDS // 2  # each face gives two pairs, and each fold needs one
# A dataset's name is its key in metrics.jsonl, whose lines already have these.
_RESERVED_NAMES = ("epoch", "stage", "loss", "learning_rate", "seconds")


@dataclass(frozen=True)
class Splits:
    """A run's training faces, and its verification datasets by name."""

    train: LabelledImages
    tests: dict[str, Pairs]
    description: str
    digest: str
    settings: DataSettings  # with the pixel range that suits the images


def open_splits(
    settings: DataSettings, data: Path, val: Sequence[Path], earlier: TrainingRecord = NO_RECORD
) -> Splits:
    """Open the training faces, and pairs of faces to test on that show nobody who is trained on.

    Args:
        settings: The run's [data] settings.
        data: A folder of faces for each person, or a RecordIO (.rec) file.
        val: Datasets of pairs. Without any, pairs are made from the test folder in `data`, or failing that
            from people who are held out of training.
        earlier: The images that the starting weights were trained on, which must not be tested on.
    """
    tests = _open_validation_datasets(val)
    train, test_folder, settings = _open_faces(data, settings)
    planner = SplitPlanner.for_run(settings, earlier)
    digest = hashlib.sha256(train.digest.encode())  # A resumed run notices other data by this hash.
    for pairs in tests.values():
        if pairs.name == "lfw" and not settings.keep_copies:
            train = _drop_people_in_lfw(train, pairs, settings)
    if len(train.classes) < 2:
        raise NoseError(f"{train.place}: has only one person to train on, or none; give each a folder")

    if tests:
        for name, pairs in tests.items():
            checked = pairs.check(settings)
            digest.update(pairs.digest(checked, settings))
            pairs = pairs.drop_leaks(checked, planner, train.samples())
            if settings.balance_folds is not False:
                pairs = pairs.balance_folds()
            tests[name] = pairs
        sizes = [f"{name} ({len(pairs.same):,} pairs)" for name, pairs in tests.items()]
        test_description = f"tested on {', '.join(sizes)}"
    elif test_folder:
        test_faces = _read_people(test_folder, settings)
        digest.update(test_faces.digest.encode())
        people = classes_in_order(test_faces.labels)
        pairs = _make_test_pairs("test", test_faces, people, train, planner)
        tests = {pairs.name: pairs}
        test_description = f"tested on {len(pairs.same):,} pairs from {test_faces.place}"
    else:
        everyone = train
        people = _choose_held_out_people(everyone, settings.hold_out, planner)
        train = _drop_people(everyone, people)
        pairs = _make_test_pairs("held_out", everyone, people, train, planner)
        tests = {pairs.name: pairs}
        test_description = (
            f"there is no --val, so {len(people)} others are held out, for {len(pairs.same):,} pairs"
        )

    train_description = f"{len(train):,} faces of {len(train.classes):,} people from {train.place}"
    return Splits(train, tests, f"{train_description}; {test_description}.", digest.hexdigest(), settings)


def _open_validation_datasets(paths: Sequence[Path]) -> dict[str, Pairs]:
    """Open the datasets of face pairs at these paths, and return them by name.

    One whose name is taken gets its position among the paths added, as in `lfw_3`.
    """
    datasets: dict[str, Pairs] = {}
    for position, path in enumerate(paths, start=1):
        pairs = open_pairs(path)
        name = pairs.name
        if name in datasets or name in _RESERVED_NAMES:
            name = f"{name}_{position}"
        datasets[name] = pairs
    return datasets


def _open_faces(data: Path, settings: DataSettings) -> tuple[LabelledImages, Folder | None, DataSettings]:
    """Return the training faces, any folder of other people to test on, and the updated settings.

    `data` is a RecordIO (.rec) file or folders of people. The settings gain the faces' range of pixel values.
    """
    rec_file = _find_rec_file(data)
    if rec_file is not None:
        faces, settings = _open_and_check_records(rec_file, settings)
        return faces, None, settings

    root = read_tree(data, legacy=settings.legacy).unwrapped()
    train_folder, test_folder = _find_train_and_test_folders(root)
    settings = with_range(settings, train_folder.all_images())
    return _read_people(train_folder, settings), test_folder, settings


def _find_rec_file(data: Path) -> Path | None:
    """Return the RecordIO (.rec) file that `data` is, is the .idx of, or holds as train.rec; or None."""
    if data.suffix in (".rec", ".idx") and data.with_suffix(".rec").is_file():
        return data.with_suffix(".rec")
    inside = data / "train.rec"
    return inside if inside.is_file() else None


def _open_and_check_records(path: Path, settings: DataSettings) -> tuple[LabelledImages, DataSettings]:
    """Open a RecordIO (.rec) file of faces, and decode them all to report any that are bad.

    Returns:
        The faces with their signatures (hashes for finding duplicates), and the settings with the faces'
        range of pixel values filled in.
    """
    faces = open_records(path, settings)
    records = faces.images
    assert isinstance(records, Records) and isinstance(records.settings, DataSettings)
    problems: list[str] = []
    checked = records.check(problems)
    raise_problems(problems)
    return replace(faces, all_signatures=checked.signatures), records.settings


def _find_train_and_test_folders(root: Folder) -> tuple[Folder, Folder | None]:
    """Return the training folder and any test folder, or the root and None if its subfolders are people."""
    # Someone may be called Val or Dev, so there are splits only if one of them is plainly for training.
    for name, child in root.children.items():
        if split_named(name) == TRAIN and (names_only_a_split(name) or child.children):
            people = list(child.unwrapped().children)
            return train_and_test(find_splits(root, people))
    return root, None


def _read_people(folder: Folder, settings: DataSettings) -> LabelledImages:
    """Read the faces in a subfolder for each person, as a dataset whose classes are the people.

    Each face also gets its person's normalised name as its group, so that a test set can be checked for them.
    """
    faces = read_classes(folder.place, folder.by_class(), settings)
    names = np.array([person_key(name) for name in faces.classes], object)
    person_column = GroupColumn(PERSON, names[faces.labels])
    return replace(faces, groups=(person_column,))


def _drop_people_in_lfw(train: LabelledImages, lfw: Pairs, settings: DataSettings) -> LabelledImages:
    """Leave LFW's people out of training, so that all of its pairs count, as in published results."""
    if settings.legacy:  # Runs of the older formats went by the exact names of the images' folders.
        to_key = class_key
        lfw_keys = {class_key(image.full_path.parent.name) for image in lfw.images if isinstance(image, File)}
    else:
        to_key = person_key
        lfw_keys = {name for column in lfw.person_columns() for name in column.names}

    shared = []
    for label, name in enumerate(train.classes):
        # A number does not identify a person across datasets.
        if to_key(name) in lfw_keys and not name.isdecimal():
            shared.append(label)
    leave_out([train.classes[label] for label in shared], "people from training who are also in LFW")
    return _drop_people(train, shared) if shared else train


def _drop_people(faces: LabelledImages, people: list[int]) -> LabelledImages:
    """Return the faces of everyone but the people with these labels, relabelled without gaps."""
    kept_labels = np.setdiff1d(np.arange(len(faces.classes)), people)
    kept = faces.only(np.isin(faces.labels, kept_labels))
    new_labels = np.searchsorted(kept_labels, kept.labels)
    classes = tuple(faces.classes[label] for label in kept_labels)
    return replace(kept, labels=new_labels, classes=classes)


def _choose_held_out_people(faces: LabelledImages, share: float, planner: SplitPlanner) -> list[int]:
    """Return the labels of the people to test on: about this share of them, from 2 to `_MAX_TEST_PEOPLE`."""
    count = round(share * len(faces.classes))
    count = min(max(2, count), _MAX_TEST_PEOPLE)
    return planner.hold_out_classes(faces.samples(), faces.labels, count)


def _make_test_pairs(
    name: str, faces: LabelledImages, people: list[int], train: LabelledImages, planner: SplitPlanner
) -> Pairs:
    """Build a dataset of same-person and different-person pairs, without faces that leak from training.

    Args:
        name: The new dataset's name.
        faces: The faces to choose from, labelled by person.
        people: The labels of the people to use, of whom only the first `_MAX_TEST_PEOPLE` count.
        train: The training faces.
        planner: The finder of leaks: duplicates of training images, and people who were trained on.
    """
    people = people[:_MAX_TEST_PEOPLE]
    faces = faces.only(np.isin(faces.labels, people))
    test = replace(faces.samples(), units=faces.labels)  # If one face leaks, so do all of that person's.
    leaks = planner.find_leaks(test, train.samples())
    clean = without_leaks(test, leaks)

    indices_by_person = []
    for person in people:
        indices = clean[faces.labels[clean] == person]
        if len(indices) > 1:
            shuffled = indices[permutation(len(indices), Stream.HOLD_OUT)]
            indices_by_person.append(shuffled[:_MAX_TEST_FACES_PER_PERSON].tolist())

    num_faces = sum(len(indices) for indices in indices_by_person)
    if len(indices_by_person) < 2 or len(train.classes) < 2 or num_faces < _MIN_TEST_FACES:
        if leaks:
            raise too_many_leaks_error(test, leaks)
        raise NoseError(
            f"{faces.place}: too few people for a training and a validation set; pass pairs as --val"
        )

    images_by_person = []
    for indices in indices_by_person:
        images = [Encoded(faces.name(index), encode_image(faces.image(index), ".png")) for index in indices]
        images_by_person.append(images)
    return Pairs.from_list(name, faces.place, _pair_up(images_by_person))


def _pair_up(images_by_person: list[list[Encoded]]) -> list[Pair]:
    """Pair each face with another of the same person, and with one of someone else."""
    num_people = len(images_by_person)
    pairs = []
    for person, images in enumerate(images_by_person):
        for index, image in enumerate(images):
            pairs.append(Pair(image, images[index - 1], same=True))
            # A person's successive faces meet the other people in turn.
            offset = 1 + index % (num_people - 1)
            other_images = images_by_person[(person + offset) % num_people]
            pairs.append(Pair(image, other_images[index % len(other_images)], same=False))
    return pairs
