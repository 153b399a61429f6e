"""Measure how many resized or recompressed duplicates the check finds, and how many test images it removes.

python benchmarks/duplicates.py DATA [PICTURE.png]

Pillow makes the duplicates from up to 300 training images of each dataset. The picture shows each removed
test image beside the training image that it matched.
"""

import io
import math
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from nose_core.base.files import Encoded, File, Source
from nose_core.data.checker import check_images
from nose_core.data.duplicates import NO_MATCH, SIGNATURE, find_duplicates
from nose_core.data.image_files import images_in
from nose_core.data.images import Reader
from nose_core.data.settings import DEFAULTS

# Takes an image, and returns the file of a duplicate.
Duplicator = Callable[[Image.Image], bytes]

DATASETS_WITH_TRAIN_AND_TEST = (
    "cifar",
    "signs",
    "flowers",
    "steel",
    "scenes",
    "leaves",
    "mri",
    "bloodcells",
    "sketches",
    "caltech25",
    "imagewoof",
    "icdar2003",
)
# Each dataset's training folder and test folder.
SPLITS = {
    **{name: (f"{name}/train", f"{name}/test") for name in DATASETS_WITH_TRAIN_AND_TEST},
    "icdar2015": ("icdar2015/ch4_training_images", "icdar2015/ch4_test_images"),
    "lfw": ("faces-train", "lfw"),
    "cfp": ("faces-train", "cfp"),
}
MAX_ORIGINALS = 300
RNG = np.random.default_rng(0)


def resize_randomly(image: Image.Image, method: Image.Resampling = Image.Resampling.BICUBIC) -> Image.Image:
    """Resize an image by a random factor from 0.5 to 2."""
    scale = 2 ** RNG.uniform(-1, 1)
    return image.resize((round(image.width * scale), round(image.height * scale)), method)


def encode_bmp(image: Image.Image) -> bytes:
    stream = io.BytesIO()
    image.save(stream, "BMP")
    return stream.getvalue()


def encode_jpeg(image: Image.Image, quality: int) -> bytes:
    stream = io.BytesIO()
    image.save(stream, "JPEG", quality=quality)
    return stream.getvalue()


def resize_and_recompress(image: Image.Image) -> bytes:
    resized = resize_randomly(image)
    return encode_jpeg(resized, quality=int(RNG.integers(60, 96)))


DUPLICATORS: dict[str, Duplicator] = {
    "Resized by 0.5 to 2": lambda image: encode_bmp(resize_randomly(image)),
    "JPEG at 60": lambda image: encode_jpeg(image, quality=60),
    "Resized, and JPEG at 60 to 95": resize_and_recompress,
    "Resized by nearest neighbour": lambda image: encode_bmp(
        resize_randomly(image, Image.Resampling.NEAREST)
    ),
}


def compute_signatures(files: Sequence[Source]) -> np.ndarray:
    """Return the hashes by which the check compares these images."""
    reader = Reader(upright=True, settings=DEFAULTS)
    return check_images(files, reader, problems=[]).signatures


def measure_recall(originals: list[File], duplicate: Duplicator, train_signatures: np.ndarray) -> float:
    """Make a duplicate of each original, and return the fraction of them that match a training image."""
    duplicates = []
    for file in originals:
        image = Image.open(file.path).convert("RGB")
        duplicates.append(Encoded(str(file), duplicate(image)))
    matches = find_duplicates(compute_signatures(duplicates), train_signatures)
    return float(np.mean(matches != NO_MATCH))


def draw_pairs(pairs: list[tuple[File, File]], out: Path) -> None:
    """Save a contact sheet with the two images of each pair side by side."""
    columns = 6
    tile_side = 128
    cell_width = 2 * tile_side + 14
    cell_height = tile_side + 10
    rows = math.ceil(len(pairs) / columns)
    sheet = Image.new("RGB", (columns * cell_width, rows * cell_height), "white")
    for index, pair in enumerate(pairs):
        row, column = divmod(index, columns)
        for position, file in enumerate(pair):
            tile = Image.open(file.path).convert("RGB").resize((tile_side, tile_side))
            sheet.paste(tile, (column * cell_width + position * tile_side, row * cell_height))
    sheet.save(out)


def print_search_times() -> None:
    """Time the search alone, on growing numbers of random hashes."""
    for count in (10_000, 100_000, 1_000_000):
        hashes = np.frombuffer(RNG.bytes(2 * count * SIGNATURE.itemsize), SIGNATURE)
        start = time.perf_counter()
        find_duplicates(hashes[:count], hashes[count:])
        print(f"{count:,} random hashes against as many: {time.perf_counter() - start:.2f} s")


def main(data: Path, picture: Path | None) -> None:
    print(f"| | {' | '.join(DUPLICATORS)} | Test images removed |")
    print("|" + "---|" * (len(DUPLICATORS) + 2))
    removed_pairs = []
    for name, (train_folder, test_folder) in SPLITS.items():
        train = images_in(data / train_folder)
        test = images_in(data / test_folder)
        train_signatures = compute_signatures(train)

        originals = [train[row] for row in RNG.permutation(len(train))[:MAX_ORIGINALS]]
        recalls = [
            measure_recall(originals, duplicate, train_signatures) for duplicate in DUPLICATORS.values()
        ]
        recall_cells = " | ".join(f"{100 * recall:.1f}" for recall in recalls)

        matches = find_duplicates(compute_signatures(test), train_signatures)
        removed = np.flatnonzero(matches != NO_MATCH)
        removed_pairs += [(test[row], train[matches[row]]) for row in removed]
        print(f"| `{name}` | {recall_cells} | {len(removed)} of {len(test):,} |", flush=True)
    if picture and removed_pairs:
        draw_pairs(removed_pairs, picture)
    print_search_times()


if __name__ == "__main__":
    main(data=Path(sys.argv[1]), picture=Path(sys.argv[2]) if len(sys.argv) > 2 else None)
