"""Text detection: making a training sample beside decoding its JPEG, and finding boxes beside the network.

python benchmarks/speed/text.py DATA [RUN]
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import torch
from timing import Stopwatch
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

TIMED_EPOCHS = 8
TEST_IMAGES = 30

# What EAST outputs for one image: the score logits, and the geometry.
Maps = tuple[Tensor, Tensor]


def measure_training_samples(job: TextJob, image_folder: Path) -> None:
    """Time each batch by turns with decoding its files, so that both meet an equally busy machine."""
    augment = Augment(job.recipe)
    names = [job.splits.train[index].name for index in range(job.train_size)]
    jpegs = [np.fromfile(image_folder / name, np.uint8) for name in names]
    steps = job.train_size // job.recipe.train.batch_size
    batches = [indices.tolist() for indices in np.array_split(np.arange(job.train_size), steps)]

    stopwatch = Stopwatch()
    for epoch in range(1 + TIMED_EPOCHS):
        if epoch == 1:
            stopwatch.seconds.clear()  # The first epoch loaded the kernels.
        for indices in batches:
            with stopwatch.section("ours"):
                job.batch(indices, augment.draw(indices, epoch=epoch), augment)
            with stopwatch.section("decoding"):
                for index in indices:
                    cv2.imdecode(jpegs[index], cv2.IMREAD_COLOR_RGB)

    samples = TIMED_EPOCHS * job.train_size
    ours = 1000 * stopwatch.seconds["ours"] / samples
    decoding = 1000 * stopwatch.seconds["decoding"] / samples
    print(
        f"a training sample: {ours:.2f} ms, {ours / decoding:.2f} times decoding its JPEG ({decoding:.2f} ms)"
    )


def simulate_maps(scene: Scene, rng: np.random.Generator) -> Maps:
    """Imitate a network that finds every word, even don't-care ones, and misjudges each side by a tenth."""
    quads = scene.labels.quads
    ignore = np.zeros(len(quads), bool)
    score, geometry, _ = encode(quads, ignore, Size.of(scene.image), smallest_text=0)
    logits = rng.normal(np.where(score, 4, -4))
    geometry[:4] *= rng.lognormal(0, 0.1, geometry[:4].shape)  # the distances to the four sides
    geometry[4] += rng.normal(0, 0.05, score.shape)  # the angle
    geometry_batch = torch.from_numpy(geometry)[None].contiguous(memory_format=torch.channels_last)
    return torch.from_numpy(logits).float()[None], geometry_batch


def count_boxes(detector: Detector, scene: Scene, maps: Maps) -> int:
    """Decode a scene's maps, and return the number of boxes found."""
    logits, geometry = maps
    level = Level(Sample.of(scene.image), logits, geometry)
    return len(detector.decode_pyramid([level], Size.of(scene.image)).quads)


def measure_box_decoding(job: TextJob, detector: Detector, *, trained: bool) -> None:
    """Time turning maps into boxes, beside the network that makes the maps.

    An untrained network takes as long as a trained one, but its maps are empty, so simulated ones stand in.
    """
    rng = np.random.default_rng(0)
    # Warm up the network, and load the kernels.
    first_scene = job.splits.test[0]
    detector(first_scene.image)
    count_boxes(detector, first_scene, simulate_maps(first_scene, rng))

    stopwatch = Stopwatch()
    boxes = 0
    for index in range(TEST_IMAGES):
        scene = job.splits.test[index]
        simulated = simulate_maps(scene, rng)
        with stopwatch.section("network"):
            predicted = detector.predict_maps(scene.image)
        with stopwatch.section("ours"):
            boxes += count_boxes(detector, scene, predicted if trained else simulated)

    ours = 1000 * stopwatch.seconds["ours"] / TEST_IMAGES
    network = 1000 * stopwatch.seconds["network"] / TEST_IMAGES
    source = "trained" if trained else "noisy true"
    print(
        f"{boxes / TEST_IMAGES:.1f} boxes from {source} maps: {ours:.2f} ms, "
        f"{ours / network:.2%} of {detector.recipe.model.name} ({network:.0f} ms)"
    )


def build_untrained_detector(recipe_name: str) -> Detector:
    recipe = load_recipe(recipe_name)
    model = East(build_backbone(recipe.model.name, pretrained=False))
    return Detector(model.to(memory_format=torch.channels_last).eval(), recipe)


def main(data: Path, run: Path | None = None) -> None:
    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    job = find_task("textdet").open(load_recipe("icdar2015"), data / "icdar2015", [])
    print("\nText detection on ICDAR 2015, one thread")
    measure_training_samples(job, data / "icdar2015" / "ch4_training_images")
    for recipe_name in ("textdet", "icdar2015"):
        measure_box_decoding(job, build_untrained_detector(recipe_name), trained=False)
    if run:
        measure_box_decoding(job, Detector.open(run, "cpu"), trained=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
