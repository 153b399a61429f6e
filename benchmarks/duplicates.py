"""How many resized or recompressed copies the duplicate check finds, and how many test images it removes.

python benchmarks/duplicates.py DATA [PICTURE.png]

The copies are made by Pillow from up to 300 training images of each dataset. The picture shows each removed
test image beside the training image that it was taken for.
"""

import io
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from nose_core.base.files import Encoded, File, Source
from nose_core.data.checker import check_images
from nose_core.data.duplicates import NO_MATCH, SIGNATURE, find_duplicates
from nose_core.data.image_files import images_in
from nose_core.data.images import Reader
from nose_core.data.settings import DEFAULTS

CLASSIFICATION = "cifar signs flowers steel scenes leaves mri bloodcells sketches caltech25 imagewoof"
SPLITS = {
    **{name: (f"{name}/train", f"{name}/test") for name in [*CLASSIFICATION.split(), "icdar2003"]},
    "icdar2015": ("icdar2015/ch4_training_images", "icdar2015/ch4_test_images"),
    "lfw": ("faces-train", "lfw"),
    "cfp": ("faces-train", "cfp"),
}
MOST_COPIED = 300
RANDOM = np.random.default_rng(0)


def resized(picture: Image.Image, method: Image.Resampling = Image.Resampling.BICUBIC) -> Image.Image:
    scale = 2 ** RANDOM.uniform(-1, 1)
    return picture.resize((round(picture.width * scale), round(picture.height * scale)), method)


def saved(picture: Image.Image, quality: int | None = None) -> bytes:
    stream = io.BytesIO()
    if quality:
        picture.save(stream, "JPEG", quality=quality)
    else:
        picture.save(stream, "BMP")
    return stream.getvalue()


COPIERS: dict[str, Callable[[Image.Image], bytes]] = {
    "Resized by 0.5 to 2": lambda picture: saved(resized(picture)),
    "JPEG at 60": lambda picture: saved(picture, 60),
    "Resized, and JPEG at 60 to 95": lambda picture: saved(resized(picture), int(RANDOM.integers(60, 96))),
    "Resized by nearest neighbour": lambda picture: saved(resized(picture, Image.Resampling.NEAREST)),
}


def signatures(files: list[File] | list[Source]) -> np.ndarray:
    return check_images(files, Reader(True, DEFAULTS), []).signatures


def share_found(originals: list[File], copy: Callable[[Image.Image], bytes], known: np.ndarray) -> float:
    copies: list[Source] = [
        Encoded(str(file), copy(Image.open(file.path).convert("RGB"))) for file in originals
    ]
    return float(np.mean(find_duplicates(signatures(copies), known) != NO_MATCH))


def draw_pairs(pairs: list[tuple[File, File]], out: Path) -> None:
    sheet = Image.new("RGB", (6 * 270, -(-len(pairs) // 6) * 138), "white")
    for number, pair in enumerate(pairs):
        for side, file in enumerate(pair):
            tile = Image.open(file.path).convert("RGB").resize((128, 128))
            sheet.paste(tile, (number % 6 * 270 + side * 128, number // 6 * 138))
    sheet.save(out)


def print_search_times() -> None:
    for count in (10_000, 100_000, 1_000_000):
        hashes = np.frombuffer(RANDOM.bytes(2 * count * SIGNATURE.itemsize), SIGNATURE)
        start = time.perf_counter()
        find_duplicates(hashes[:count], hashes[count:])
        print(f"{count:,} random hashes against as many: {time.perf_counter() - start:.2f} s")


def main(data: Path, picture: Path | None) -> None:
    print(f"| | {' | '.join(COPIERS)} | Test images removed |\n|{'---|' * (len(COPIERS) + 2)}")
    pairs = []
    for name, folders in SPLITS.items():
        train, test = (images_in(data / folder) for folder in folders)
        known = signatures(train)
        originals = [train[row] for row in RANDOM.permutation(len(train))[:MOST_COPIED]]
        shares = [f"{100 * share_found(originals, copy, known):.1f}" for copy in COPIERS.values()]
        matches = find_duplicates(signatures(test), known)
        removed = np.flatnonzero(matches != NO_MATCH)
        pairs += [(test[row], train[matches[row]]) for row in removed]
        print(f"| `{name}` | {' | '.join(shares)} | {len(removed)} of {len(test):,} |", flush=True)
    if picture and pairs:
        draw_pairs(pairs, picture)
    print_search_times()


main(Path(sys.argv[1]), Path(sys.argv[2]) if len(sys.argv) > 2 else None)
