"""The gallery of ops: its page, and a picture of each."""

import numpy as np
from blocks import table
from PIL import Image
from recipe_keys import setting_rows
from scenes import SIDE, Scene, all_scenes, house

from nose_core import Augment, Sample, apply_op
from nose_core.drawing import Tile, sheet
from nose_core.ops.forms import MixOp, SampleMixOp
from nose_core.ops.op import Op
from nose_core.ops.registry import all_ops

MAGNITUDES = (0.3, 0.6, 1)
SEEDS = (1, 2, 3)

CATEGORIES = {
    "transform": ("Random ops", "These are of the category `transform`. Each image draws a few of them."),
    "baseline": ("Baseline ops", "These are of the category `baseline`, and apply to every image."),
    "mix": ("Mixing ops", "These are of the category `mix`. All but `augmix` combine images of a batch."),
    "face": ("Face ops", "These are of the category `face`, and take [aligned faces](face-ops.md) only."),
}

INTRODUCTION = """\
Each picture shows a drawn image, and then the op at three magnitudes. An op that has no magnitude is shown
with three seeds. At magnitude 0 an op changes nothing, and at 1 it reaches the end of its range. If the range
has a ±, the sign is drawn at random.

Add an op with `extra_ops=["NAME"]` or `--add-op NAME`, and set its options in a recipe's table
`[augment.options.NAME]`. `nose ops --task TASK` lists the ops of a task's recipe, and
`nose preview --op NAME` shows one on your own images."""


def page() -> list[str]:
    """Return the page's blocks."""
    blocks = ["# Op gallery", INTRODUCTION]
    for category, (title, note) in CATEGORIES.items():
        blocks += [f"## {title}", note]
        for _, op in sorted(all_ops().items()):
            if op.category == category:
                blocks += _describe(op)
    return blocks


def _describe(op: Op) -> list[str]:
    """Describe an op by its summary, its range, its picture and its options."""
    summary = op.summary
    if op.limit not in (None, 1) or op.signed:
        start = "±" if op.signed else "0 to "
        summary += f" Range: {start}{op.limit:.3g}."
    blocks = [f"### `{op.name}`", summary, f"![What {op.name} does](../images/ops/{op.name}.jpg)"]
    if op.options and (rows := setting_rows(type(op.options))):
        blocks.append(table(("Option", "Default", "Meaning"), rows))
    return blocks


def picture(op: Op) -> Image.Image:
    """Draw an image beside three results of the op."""
    scene = Scene(op.probe(), []) if op.category == "face" else house()
    tiles = [Tile(Sample.of(scene.image), ["original"])]
    for caption, image in _results(op, scene).items():
        tiles.append(Tile(Sample.of(image), [caption]))
    return Image.fromarray(sheet([(op.name, tiles)], tile_size=SIDE))


def _results(op: Op, scene: Scene) -> dict[str, np.ndarray]:
    """Return three results of the op, by their captions."""
    if isinstance(op, MixOp):
        return {f"seed {seed}": _mixed(op, seed) for seed in SEEDS}
    if op.limit is not None:
        return {f"magnitude {value}": _applied(op, scene, value, seed=1) for value in MAGNITUDES}
    return {f"seed {seed}": _applied(op, scene, 1, seed) for seed in SEEDS}


def _applied(op: Op, scene: Scene, magnitude: float, seed: int) -> np.ndarray:
    """Apply an op to one scene."""
    words = np.reshape(scene.words, (-1, 4, 2))
    return apply_op(op.name, scene.image, magnitude, seed, sign=1, polygons=words, resample="bilinear").image


def _mixed(op: Op, seed: int) -> np.ndarray:
    """Mix a batch of all the scenes, and return its first image."""
    scenes = all_scenes()
    settings = {"schedule": [{"name": "main", "ops": {op.name: 1}}], "mean": 0, "std": 1, "seed": seed}
    if isinstance(op, SampleMixOp):
        augment = Augment("textdet", exclude_ops=["east_crop"], **settings)
        targets = [{"polygons": scene.words} for scene in scenes]
    else:
        augment = Augment("classification", num_classes=len(scenes), **settings)
        targets = list(range(len(scenes)))
    inputs, _ = augment([scene.image for scene in scenes], targets, epoch=0, step=0)
    return (inputs[0] * 255).round().byte().permute(1, 2, 0).numpy()
