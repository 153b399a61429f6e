"""Text detection: making a training sample beside decoding its JPEG, and finding boxes beside the network.

python benchmarks/speed/text.py DATA [RUN]
"""

import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from nose_core import Augment
from nose_core.base.entry_points import find_task
from nose_core.base.sample import Sample, Size
from nose_core.recipe import load_recipe
from nose_tasks.textdet.data.scenes import Scene
from nose_tasks.textdet.detector import Detector, Level
from nose_tasks.textdet.east.backbones import build_backbone
from nose_tasks.textdet.east.model import East
from nose_tasks.textdet.east.targets import encode
from nose_tasks.textdet.job import TextJob

EPOCHS = 8
TEST_IMAGES = 30


class Stopwatch(defaultdict[str, float]):
    """Total seconds by name."""

    def __init__(self) -> None:
        super().__init__(float)

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self[name] += time.perf_counter() - start


def training_samples(job: TextJob, images: Path) -> str:
    """Each batch is timed by turns with decoding the same files, so that both meet the same machine."""
    augment, seconds = Augment(job.recipe), Stopwatch()
    names = (job.splits.train[index].name for index in range(job.train_size))
    files = [np.fromfile(images / name, np.uint8) for name in names]
    batches = np.array_split(np.arange(job.train_size), job.train_size // job.recipe.train.batch_size)
    for epoch in range(1 + EPOCHS):
        if epoch == 1:
            seconds.clear()  # the first epoch loaded the kernels
        for indices in map(np.ndarray.tolist, batches):
            with seconds.timing("ours"):
                job.batch(indices, augment.draw(indices, epoch=epoch), augment)
            with seconds.timing("decoding"):
                for index in indices:
                    cv2.imdecode(files[index], cv2.IMREAD_COLOR_RGB)
    ours, floor = (1000 * seconds[name] / (EPOCHS * job.train_size) for name in ("ours", "decoding"))
    return f"a training sample: {ours:.2f} ms, {ours / floor:.2f} times decoding its JPEG ({floor:.2f} ms)"


def noisy_truth(scene: Scene, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """As if a network found every word, even the don't-care ones, and misjudged each side by a tenth."""
    quads = scene.labels.quads
    score, geometry, _ = encode(quads, np.zeros(len(quads), bool), Size.of(scene.image), smallest_text=0)
    logits = rng.normal(np.where(score, 4, -4))
    geometry[:4] *= rng.lognormal(0, 0.1, geometry[:4].shape)
    geometry[4] += rng.normal(0, 0.05, score.shape)
    maps = torch.from_numpy(geometry)[None].contiguous(memory_format=torch.channels_last)
    return torch.from_numpy(logits).float()[None], maps


def finding_boxes(job: TextJob, detector: Detector, trained: bool) -> str:
    """An untrained network takes as long as a trained one, but its maps are empty, so others stand in."""
    rng, seconds, boxes = np.random.default_rng(0), Stopwatch(), 0
    detector(job.splits.test[0].image)

    def decoded(scene: Scene, maps: tuple[Tensor, Tensor]) -> int:
        return len(
            detector.decode_pyramid([Level(Sample.of(scene.image), *maps)], Size.of(scene.image)).quads
        )

    decoded(job.splits.test[0], noisy_truth(job.splits.test[0], rng))  # which loads the kernels
    for index in range(TEST_IMAGES):
        scene = job.splits.test[index]
        stand_in = noisy_truth(scene, rng)
        with seconds.timing("network"):
            maps = detector.predict_maps(scene.image)
        with seconds.timing("ours"):
            boxes += decoded(scene, maps if trained else stand_in)
    ours, network = (1000 * seconds[name] / TEST_IMAGES for name in ("ours", "network"))
    return (
        f"{boxes / TEST_IMAGES:.1f} boxes from {'trained' if trained else 'noisy true'} maps: {ours:.2f} ms, "
        f"{ours / network:.2%} of {detector.recipe.model.name} ({network:.0f} ms)"
    )


def untrained(recipe_name: str) -> Detector:
    recipe = load_recipe(recipe_name)
    model = East(build_backbone(recipe.model.name, pretrained=False))
    return Detector(model.to(memory_format=torch.channels_last).eval(), recipe)


def main(data: Path, run: Path | None = None) -> None:
    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    job = find_task("textdet").open(load_recipe("icdar2015"), data / "icdar2015", [])
    print("\nText detection on ICDAR 2015, one thread")
    print(training_samples(job, data / "icdar2015" / "ch4_training_images"))
    for recipe_name in ("textdet", "icdar2015"):
        print(finding_boxes(job, untrained(recipe_name), trained=False))
    if run:
        print(finding_boxes(job, Detector.open(run, "cpu"), trained=True))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
