"""Finding the same picture after Pillow has resized it or saved it as JPEG."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from nose_core.data import perceptual
from nose_core.data.duplicates import NO_MATCH, find_duplicates, signatures_of

from helpers import noise, scenery


def copied(image, scale=1, quality=None):
    picture = Image.fromarray(image)
    picture = picture.resize((round(picture.width * scale), round(picture.height * scale)))
    if quality:
        stream = io.BytesIO()
        picture.save(stream, "JPEG", quality=quality)
        picture = Image.open(stream)
    return np.asarray(picture)


def originals(queries, known):
    return find_duplicates(signatures_of(queries), signatures_of(known)).tolist()


@given(st.integers(48, 400), st.floats(0.5, 2), st.sampled_from([None, 60, 75, 95]), st.integers(0, 9))
def test_a_duplicate_is_found_and_another_picture_is_not(side, scale, quality, seed):
    known = [scenery(side, side + 16, number) for number in range(10)]
    queries = [copied(known[seed], scale, quality), scenery(side, side + 16, 99)]
    assert originals(queries, known) == [seed, NO_MATCH]


@pytest.mark.parametrize(("scale", "quality"), [(0.5, None), (2, None), (1, 60), (0.7, 75)])
def test_duplicates_of_cifars_tiny_images_are_found(scale, quality, real_data):
    train = np.load(real_data("cifar") / "train.npz")["images"]
    found = originals([copied(image, scale, quality) for image in train[:300]], train)
    assert np.mean(np.equal(found, range(300))) >= 0.95


def test_under_1_percent_of_cifars_own_test_images_are_taken_for_duplicates(real_data):
    train, test = (np.load(real_data("cifar") / f"{name}.npz")["images"] for name in ("train", "test"))
    assert np.mean(np.not_equal(originals(test, train), NO_MATCH)) < 0.01


def test_a_fixed_cameras_images_are_not_duplicates_of_each_other():
    background = scenery(64, 64, 0) // 2
    frames = [background + noise(64, 64, seed) // 16 for seed in range(120)]
    assert set(originals(frames[100:], frames[:100])) == {NO_MATCH}


@pytest.mark.parametrize("count", [4, 24, 200])
def test_images_of_a_class_that_differ_only_by_noise_are_not_duplicates(count):
    images = [noise(32, 32, seed) // 6 for seed in range(count + 12)]
    for number, image in enumerate(images):
        image[:, (slice(16), slice(16, 32))[number % 2]] += 150
    assert set(originals(images[count:], images[:count])) == {NO_MATCH}


def test_an_image_that_was_copied_many_times_is_no_crowd():
    known = [scenery(64, 64, 0)] * 50 + [scenery(64, 64, seed) for seed in range(1, 50)]
    assert originals([copied(known[0], 0.5)], known) == [0]


def test_plain_colours_and_other_tints_match_only_exactly():
    grey = np.full((20, 20, 3), 100, np.uint8)
    pattern = scenery(64, 64, 0) // 2
    known = [grey, pattern]
    assert originals([grey + 1, pattern + np.uint8([40, 0, 0]), grey], known) == [NO_MATCH, NO_MATCH, 0]


def test_the_work_for_each_image_does_not_grow_with_the_dataset(monkeypatch):
    """Even if all are alike, when a search by buckets would compare every pair."""
    hashes = signatures_of([scenery(32, 32, 0)])["perceptual"].repeat(20_000)
    compared = []
    distances = perceptual._distances

    def counting_distances(first, second):
        compared.append(len(first))
        return distances(first, second)

    monkeypatch.setattr(perceptual, "_distances", counting_distances)
    perceptual.find_near_duplicates(hashes, hashes)
    assert 0 < sum(compared) <= 128 * len(hashes)


def test_the_hash_is_the_one_that_run_folders_hold():
    ramp = (np.add.outer(np.arange(32) ** 2 // 8, 3 * np.arange(32) % 40)).astype(np.uint8)
    [found] = signatures_of([np.dstack([ramp] * 3)])["perceptual"]
    assert (hex(found["coarse"][0]), hex(found["fine"][0])) == ("0x868df16d36a4d605", "0x555c04c201d30afd")
