"""For `nose check`: whether this machine's device gives the reference's pixels, and how fast."""

import time
from collections.abc import Callable
from functools import partial
from itertools import count

import numpy as np
import torch
from torch import Tensor

from ..backends.dispatch import run_program
from ..base.sample import Size, size_of
from ..ops.forms import PrimitiveOp
from ..ops.op import PAPER_OPS, TRANSFORM, Op, Transform
from ..ops.registry import all_ops, find_op
from ..plan import Plan, Plans
from ..plan.sampler import PlanSampler
from ..plan.schedule import Stage
from ..primitives.geometry import Crop
from ..primitives.mix import Mix, Mixing
from ..primitives.program import Program
from ..recipe import LabelledAugmentSettings
from .executor import sizes_of
from .finish import NetworkInput

_IMAGE_SIZE = Size(75, 53)  # Neither side is a multiple of any kernel's stride.
_MAGNITUDES_AND_SIGNS = ((0.3, 1), (0.3, -1), (1, 1), (1, -1))
_FLOAT_TOLERANCE = 1e-5


def reference_comparisons(device: torch.device) -> dict[str, Callable[[], bool]]:
    """Return, by name, tests of whether this device gives the same pixels as plain PyTorch on the CPU."""
    comparisons: dict[str, Callable[[], bool]] = {}
    for op in all_ops().values():
        if isinstance(op, PrimitiveOp):
            comparisons[op.name] = partial(_op_matches, op, device)
    comparisons["mixed sizes"] = partial(_mixed_sizes_match, device)
    comparisons["mixing and normalising"] = partial(_mixing_and_normalising_match, device)
    return comparisons


def _op_matches(op: Op, device: torch.device) -> bool:
    """Return whether an op gives exactly the same pixels on the device as in plain PyTorch on the CPU.

    It is tried at several magnitudes, in both directions, and with both kinds of resampling.
    """
    transforms = [
        Transform(op, magnitude, sign, seed) for seed, (magnitude, sign) in enumerate(_MAGNITUDES_AND_SIGNS)
    ]
    plans = Plans.of([Plan("", (transform,)) for transform in transforms])
    images = _noise_images(len(transforms), _IMAGE_SIZE)
    for program in (plans.program(_IMAGE_SIZE, "nearest"), plans.program(_IMAGE_SIZE, "bilinear")):
        results = run_program(images.to(device), program).cpu()
        if not torch.equal(results, program.run_reference(images)):
            return False
    return True


def _mixed_sizes_match(device: torch.device) -> bool:
    """Return whether the device crops images of mixed sizes exactly as plain PyTorch does on the CPU."""
    image_sizes = (Size(40, 140), Size(80, 110), Size(120, 80), Size(160, 50))
    images = [_noise_images(1, size)[0] for size in image_sizes]
    sizes = sizes_of(images)
    widths, heights = sizes
    crop = Crop(widths // 5, heights // 7, widths // 2, heights // 2, _IMAGE_SIZE)
    program = Program.of(crop, sizes, "bilinear", len(images))
    expected = []
    for row, image in enumerate(images):
        row_program = program.part(slice(row, row + 1))
        expected.append(row_program.run_reference(image[None]))
    results = run_program([image.to(device) for image in images], program).cpu()
    return torch.equal(results, torch.cat(expected))


def _mixing_and_normalising_match(device: torch.device) -> bool:
    """Return whether the device blends and normalises a batch as plain PyTorch does, but for rounding."""
    images = _noise_images(4, _IMAGE_SIZE)
    network_input = NetworkInput(LabelledAugmentSettings())
    mix = Mix(opacity=0.3, box=(5, 7, 60, 40))
    mixing = Mixing.of("blend", [mix], _IMAGE_SIZE, len(images), seed=0)
    results = network_input.finish(images.to(device), mixing).cpu()
    expected = mixing.apply(network_input.normalise(images))
    return torch.allclose(results, expected, atol=_FLOAT_TOLERANCE)


def measure_images_per_second(device: torch.device, side: int, batch_size: int, seconds: float) -> float:
    """Measure how many side×side images a second the device augments and normalises.

    Each image gets two random ops of the NOSE paper's. The test takes about `seconds` in all.
    """
    images = _noise_images(batch_size, Size(side, side)).to(device)
    paper_ops = [find_op(name) for name in PAPER_OPS]
    sampler = PlanSampler(Stage(name="", categories=(TRANSFORM,)), paper_ops)
    network_input = NetworkInput(LabelledAugmentSettings())
    steps = count()

    def augment_batch() -> Tensor:
        """Draw new random ops for the test images, apply them, and return the normalised batch."""
        plans = sampler.draw(0, next(steps), np.arange(batch_size))
        program = plans.program(size_of(images), "nearest")
        return network_input.finish(run_program(images, program))

    # The first half is a warm-up, which compiles the kernels and prepares each op for this size.
    _batches_per_second(augment_batch, seconds / 2)
    return batch_size * _batches_per_second(augment_batch, seconds / 2)


def _batches_per_second(make_batch: Callable[[], Tensor], seconds: float) -> float:
    """Make batches for about this many seconds, and at least one, and return their rate."""
    started_at = time.perf_counter()
    batch = make_batch()
    batch_count = 1
    while time.perf_counter() - started_at < seconds:
        batch = make_batch()
        batch_count += 1
    batch[0, 0, 0, 0].item()  # Reading a value waits for the device to finish.
    return batch_count / (time.perf_counter() - started_at)


def _noise_images(image_count: int, size: Size) -> Tensor:
    """Return N×3×H×W uint8 noise. It stops short of black and white, so that every op can change it."""
    shape = (image_count, 3, size.height, size.width)
    return torch.from_numpy(np.random.default_rng(0).integers(20, 220, shape, np.uint8))
