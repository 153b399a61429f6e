"""What `auto` finds in sets whose right answer is known from how they were drawn."""

import random
from functools import cache

import cv2
import numpy as np
import pytest
import torch
from cues import generate
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import IterableDataset, Subset
from torchvision.datasets import ImageFolder

from nose_core import Augment, Loader, NoseError
from nose_core.probing import balanced_sample, reading_budget

from helpers import noise

SYMMETRIES = {"flip", "vertical_flip", "quarter_turn"}


@cache
def items(cue, count=160):
    return list(zip(*generate(cue, count), strict=True))


def drawn(augment):
    """Each op's highest magnitude, over all stages."""
    highest = {}
    for _, start, _ in augment.timeline.spans():
        for plan in augment.draw(range(600), epoch=int(start)):
            for each in plan.transforms:
                highest[each.op.name] = max(each.magnitude, highest.get(each.op.name, 0))
    return highest


def looking_at(data, recipe="classification", **options):
    return Augment(recipe, epochs=100, data=data, **options)


class Listed:
    """As torchvision's sets are."""

    classes = ("left", "right")

    def __init__(self, pairs):
        self.pairs, self.targets, self.reads = pairs, [int(label) for _, label in pairs], []

    def __len__(self):
        return len(self.pairs)

    def __getitem__(self, number):
        self.reads.append(number)
        random.random(), np.random.rand(), torch.rand(1)
        return self.pairs[number]


@pytest.mark.parametrize(("cue", "held"), [("mirror", set()), ("half_turn", {"flip"}), ("hue", SYMMETRIES)])
def test_only_the_symmetries_that_hold_are_drawn(cue, held):
    assert drawn(looking_at(items(cue))).keys() & SYMMETRIES == held


def test_it_names_the_classes_that_a_mirror_swaps_and_counts_them(capsys):
    augment = looking_at(Subset(Listed(items("mirror")), range(150)))
    said = capsys.readouterr().err
    assert "No mirroring" in said and "`left`" in said and "`right`" in said
    assert augment(torch.zeros(2, 3, 8, 8).byte(), torch.tensor([0, 0]), epoch=99, step=0)[1].shape == (2, 2)


def test_repeated_images_count_once():
    once = looking_at(items("hue", 60)).findings
    repeated = looking_at(items("hue", 60) * 8).findings
    assert repeated.symmetries == once.symmetries and "Looked at 60 images." in repeated.lines


def test_ops_that_would_erase_the_cue_are_held_back():
    free, marked = (
        drawn(looking_at(data, pretrained=True)) for data in (items("hue"), items("edge_mark", 300))
    )
    assert all(marked.get(name, 0) < free[name] for name in ("translate_x", "translate_y"))
    assert marked["brightness"] == free["brightness"]
    assert "equalize" in free and "equalize" not in drawn(looking_at(items("brightness")))


def test_quarter_turns_need_a_square():
    assert drawn(looking_at(items("hue", 60), size=(32, 48))).keys() & SYMMETRIES <= {"flip", "vertical_flip"}


def test_a_users_own_settings_win():
    augment = looking_at(items("mirror", 60), flip=True, extra_ops=["invert", "vertical_flip"])
    assert {"flip", "invert", "vertical_flip"} <= drawn(augment).keys()
    assert "flip" not in drawn(looking_at(items("hue", 60), flip=False))
    assert "vertical_flip" not in drawn(looking_at(items("hue", 60), exclude_ops=["vertical_flip"]))
    assert "flip" in drawn(looking_at(items("mirror", 60), schedule="nose"))
    assert drawn(Augment("classification", epochs=30, extra_ops=["rotate"]))["rotate"] == 0.5
    with pytest.warns(UserWarning, match="mirrors nothing"):
        Augment("classification", schedule=Augment("classification", epochs=9).stages, flip=True)


@pytest.mark.parametrize("recipe", ["classification", "segmentation", "detection"])
def test_with_no_data_it_mirrors_only_when_asked(recipe):
    assert not drawn(Augment(recipe, epochs=300)).keys() & {
        *SYMMETRIES,
        "invert",
        "solarize",
        "equalize",
        "hue",
    }
    assert "flip" in drawn(Augment(recipe, epochs=300, flip=True))


@pytest.mark.parametrize(
    "data",
    [
        [(noise(16, 16, seed), seed % 2) for seed in range(80)],
        [(np.zeros((16, 16, 3), np.uint8), number % 2) for number in range(20)],
        [(noise(), 0)] * 20,
        [(noise(), 0), (noise(), 1)],
        [noise()] * 20,
        [],
    ],
    ids=["noise", "black", "one class", "two images", "no labels", "empty"],
)
def test_without_evidence_it_is_as_careful_as_with_no_data(data):
    assert drawn(looking_at(data)).keys() == drawn(Augment("classification", epochs=100)).keys()


@pytest.mark.parametrize(
    "relabel",
    [lambda label, n: (2 * label - 1) * (1 + n / 100), lambda label, _: np.array([label, 1 - label, 1.0])],
    ids=["a steering angle", "flags"],
)
def test_other_labels_can_forbid_a_mirror_too(relabel):
    data = [(image, relabel(label, n)) for n, (image, label) in enumerate(items("mirror"))]
    assert "No mirroring: it makes" in "".join(looking_at(data).findings.lines)


def test_deep_images_are_looked_at_too():
    data = [(image[..., :1].astype(np.uint16) * 257, label) for image, label in items("half_turn")]
    assert looking_at(data).findings.symmetries == ("flip",)


def pair_of_discs(seed, by_side):
    """Two discs, whose classes go by their side of the image, or by their colour."""
    rng, (rows, columns) = np.random.default_rng(seed), np.mgrid[:32, :48]
    image, mask, boxes = noise(32, 48, seed) // 4, np.zeros((32, 48), np.uint8), []
    labels = [1, 2] if by_side else rng.permutation([1, 2]).tolist()
    for x, y, label in zip(rng.integers((8, 33), (16, 41)), rng.integers(8, 25, 2), labels, strict=True):
        disc = np.hypot(columns + 0.5 - x, rows + 0.5 - y) < 6
        image[disc], mask[disc] = (200, 200 if by_side else 100 * label, 0), label
        boxes.append([x - 6, y - 6, x + 6, y + 6])
    return image, {"segmentation": mask, "detection": {"boxes": np.array(boxes), "labels": np.array(labels)}}


@pytest.mark.parametrize("recipe", ["segmentation", "detection"])
@pytest.mark.parametrize("by_side", [True, False])
def test_objects_are_mirrored_unless_their_side_is_their_class(recipe, by_side):
    data = [(image, targets[recipe]) for image, targets in (pair_of_discs(n, by_side) for n in range(40))]
    assert ("flip" in drawn(looking_at(data, recipe))) != by_side


def test_a_loader_looks_for_itself_and_leaves_the_augment_and_the_random_numbers_alone():
    augment, data = Augment("classification", epochs=100, num_classes=2), Listed(items("half_turn", 80))
    states = random.getstate(), np.random.get_state()[1].copy(), torch.get_rng_state()
    loader = Loader(data, augment)
    assert random.getstate() == states[0] and (np.random.get_state()[1] == states[1]).all()
    assert torch.equal(torch.get_rng_state(), states[2]) and "flip" not in drawn(augment)
    assert "flip" in drawn(loader.augment)
    in_workers = Loader(unread := Listed(data.pairs), augment, num_workers=1)
    assert in_workers.augment.stages == loader.augment.stages and not unread.reads
    Loader(unread, loader.augment), Loader(unread, augment, train=False)
    assert not unread.reads


def test_a_stream_is_read_only_if_it_is_given_as_data():
    class Stream(IterableDataset):
        def __iter__(self):
            return iter(items("half_turn", 80))

    assert Loader(Stream(), Augment("classification", epochs=9)).augment.findings is None
    assert looking_at(Stream()).findings.symmetries == ("flip",)


def test_a_large_set_is_sampled():
    data = Listed([(noise(4, 4), number % 1000) for number in range(50_000)])
    looking_at(data, exclude_ops=["crop"])
    assert len(data.reads) <= 1205
    assert reading_budget(24e6, set_size=2000, epochs=2) == 160  # 4% of what training reads


@given(st.lists(st.integers(0, 12), max_size=300), st.integers(20, 200))
def test_a_balanced_sample_is_bounded_and_has_enough_of_each_class(labels, most):
    chosen = balanced_sample(labels := np.array(labels, int), most)
    counts = np.bincount(labels[chosen])
    assert len(set(chosen)) == len(chosen) <= most and (counts[counts > 0] >= 5).all()


@pytest.mark.parametrize(
    ("data", "cause"), [("pets", "must be the training set"), ([3] * 9, "of the data set")]
)
def test_what_is_no_data_set_is_refused(data, cause):
    with pytest.raises(NoseError, match=cause):
        looking_at(data)


def test_boxes_whose_classes_go_by_an_unknown_name_are_no_evidence():
    def symmetries(key):
        data = [(image, {"boxes": [[2, 2, 30, 30]], key: [label]}) for image, label in items("mirror", 80)]
        return looking_at(data, "detection", targets={"kind": "per_object"}).findings.symmetries

    assert [symmetries(key) for key in ("category_id", "kind", "iscrowd")] == [(), (), ("flip",)]


def test_a_stream_that_goes_class_by_class_is_no_evidence_and_an_iterator_is_not_used_up():
    class Sorted(IterableDataset):
        def __iter__(self):
            return (pair for label in (0, 1) for pair in items("hue", 20)[label::2] * 70)

    assert looking_at(Sorted()).findings.symmetries == ()
    with pytest.raises(NoseError, match="must be the training set"):
        looking_at(iter(items("hue", 20)))


def test_missing_labels_and_pytorchs_defaults_change_nothing():
    data = [
        (image, np.nan if n < 9 else label + n / 1000) for n, (image, label) in enumerate(items("mirror"))
    ]
    torch.set_default_dtype(torch.float64)
    try:
        with torch.autocast("cpu"):
            assert "No mirroring: it makes" in "".join(looking_at(data).findings.lines)
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_file_that_a_set_opens_on_first_use_is_not_left_open():
    class Lazy(Listed):
        file, classes = None, np.array(["a", "b"])

        def __getitem__(self, number):
            self.file = "open"
            return super().__getitem__(number)

    looking_at(Subset(data := Lazy(items("hue", 8)), range(8)))
    assert data.reads and data.file is None


def test_looking_never_writes_to_the_dataset():
    class Watched(dict):
        def clear(self):
            raise AssertionError("the dataset's attributes were cleared")

    data = Listed(items("hue", 8))
    data.__dict__ = attributes = Watched(vars(data))
    looking_at(data)
    assert data.reads and vars(data) is attributes


def test_a_loader_keeps_to_its_sampler_and_goes_on_if_it_cannot_look():
    data, augment = Listed(items("hue", 20)), Augment("classification", epochs=9, num_classes=2)
    Loader(data, augment, sampler=range(12, 20))
    assert min(data.reads) >= 12
    with pytest.warns(UserWarning, match="cannot look at the data"):
        assert len(next(iter(Loader([*data.pairs, None], augment, batch_sampler=[[0, 1]])))[0]) == 2


def arrow(seed, *, points_left):
    image = noise(32, 32, seed) // 4
    rng = np.random.default_rng(seed)
    corners = np.array([[6, 6], [26, 16], [6, 26]]) + rng.integers(-2, 3, (3, 2))
    cv2.fillPoly(image, [corners.astype(np.int32)], rng.integers(120, 256, 3).tolist())
    return image[:, ::-1].copy() if points_left else image


@pytest.mark.parametrize("are_mirrors", [True, False])
def test_two_rare_classes_among_common_ones_forbid_the_mirror_if_it_swaps_them(are_mirrors):
    arrows = [(arrow(n, points_left=n % 2), 2 + (n % 2 if are_mirrors else n // 6)) for n in range(12)]
    findings = looking_at(items("hue") + arrows).findings
    assert ("flip" not in findings.symmetries) == are_mirrors
    expected = "it makes `2` look like `3`" if are_mirrors else "could not be checked for `2` and `3`"
    assert expected in " ".join(findings.lines)


def test_it_says_which_classes_it_did_not_look_at():
    assert "could not be checked" not in " ".join(looking_at(items("hue")).findings.lines)
    lines = looking_at([*items("hue"), (noise(32, 32), 2)]).findings.lines
    assert "could not be checked for 1 class outside the sample" in " ".join(lines)


def test_eight_images_of_each_traffic_sign_show_that_a_mirror_swaps_them(real_data):
    signs = ImageFolder(real_data("signs") / "train")
    few = [index for label in range(43) for index in np.flatnonzero(np.array(signs.targets) == label)[:8]]
    assert looking_at(Subset(signs, few)).findings.symmetries == ()


@pytest.mark.parametrize("recipe", ["segmentation", "detection", "keypoints"])
def test_a_very_short_run_of_a_new_network_only_flips(recipe):
    options = {"flip": True, "mirror_pairs": []}
    assert drawn(Augment(recipe, epochs=10, **options)).keys() <= {"flip", "resize"}
    assert 0 < drawn(Augment(recipe, epochs=10, extra_ops=["noise"], **options))["noise"] <= 0.5
    assert "scale_jitter" in drawn(Augment(recipe, epochs=10, pretrained=True, **options))
    assert "scale_jitter" in drawn(Augment(recipe, epochs=15, **options))


@pytest.mark.parametrize(
    ("recipe", "options", "is_told"),
    [
        ("segmentation", {}, True),
        ("segmentation", {"pretrained": True}, False),
        ("segmentation", {"schedule": "baseline"}, False),
        ("classification", {}, False),
    ],
)
def test_the_user_is_told_when_a_run_is_too_short_for_any_op_but_flips(recipe, options, is_told, capsys):
    Augment(recipe, epochs=10, **options)
    assert ("pass pretrained=True" in capsys.readouterr().err) == is_told


@pytest.mark.parametrize(
    ("make", "times"),
    [
        (lambda: Augment("segmentation", epochs=10), 1),
        (lambda: Augment("segmentation", steps=20), 1),
        (lambda: Augment("segmentation", steps=200), 0),
        (lambda: Augment("segmentation", epochs=50).with_length(epochs=3), 1),
    ],
    ids=["epochs", "few steps", "many steps", "shortened"],
)
def test_the_user_is_told_once_of_a_short_run_whose_length_only_the_loader_knows(make, times, capsys):
    dataset = [(noise(16, 16, n), np.zeros((16, 16), np.uint8)) for n in range(8)]
    augment = make()
    Loader(dataset, augment, batch_size=4)
    Loader(dataset, augment, batch_size=4)
    assert capsys.readouterr().err.count("pass pretrained=True") == times
