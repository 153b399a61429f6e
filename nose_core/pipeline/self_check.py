"""For `nose check`: whether this machine's device gives the reference's pixels, and how fast."""

import time
from collections.abc import Callable, Iterator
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
from .apply import sizes_of
from .finish import NetworkInput

_SIZE = Size(75, 53)  # no multiple of any kernel's stride
_DRAWN = (0.3, 1), (0.3, -1), (1, 1), (1, -1)  # magnitudes and signs
_FLOAT_ROUNDING = 1e-5


def comparisons(device: torch.device) -> Iterator[tuple[str, Callable[[], bool]]]:
    """By name, each tells whether the device agrees with the references, as the CPU runs them."""
    for op in all_ops().values():
        if isinstance(op, PrimitiveOp):
            yield op.name, partial(_agrees, op, device)
    yield "mixed sizes", lambda: _mixed_sizes_agree(device)
    yield "mixing and normalising", lambda: _finish_agrees(device)


def _agrees(op: Op, device: torch.device) -> bool:
    transforms = (Transform(op, magnitude, sign, seed) for seed, (magnitude, sign) in enumerate(_DRAWN))
    plans, images = Plans.of([Plan("", (transform,)) for transform in transforms]), _noise(len(_DRAWN), _SIZE)
    return all(
        torch.equal(run_program(images.to(device), program).cpu(), program.run_reference(images))
        for program in (plans.program(_SIZE, "nearest"), plans.program(_SIZE, "bilinear"))
    )


def _mixed_sizes_agree(device: torch.device) -> bool:
    images = [_noise(1, Size(40 * n, 170 - 30 * n))[0] for n in range(1, 5)]
    width, height = sizes = sizes_of(images)
    program = Program.of(Crop(width // 5, height // 7, width // 2, height // 2, _SIZE), sizes, "bilinear", 4)
    expected = [program.part(slice(n, n + 1)).run_reference(image[None]) for n, image in enumerate(images)]
    return torch.equal(
        run_program([image.to(device) for image in images], program).cpu(), torch.cat(expected)
    )


def _finish_agrees(device: torch.device) -> bool:
    images, network_input = _noise(4, _SIZE), NetworkInput(LabelledAugmentSettings())
    mixing = Mixing.of("blend", [Mix(0.3, (5, 7, 60, 40))], _SIZE, len(images), seed=0)
    results = network_input.finish(images.to(device), mixing).cpu()
    return torch.allclose(results, mixing.apply(network_input.in_floats(images)), atol=_FLOAT_ROUNDING)


def images_a_second(device: torch.device, side: int, batch_size: int, seconds: float) -> float:
    """With two of the paper's ops each, and normalising."""
    images, steps = _noise(batch_size, Size(side, side)).to(device), count()
    sampler = PlanSampler(Stage(name="", categories=(TRANSFORM,)), list(map(find_op, PAPER_OPS)))
    network_input = NetworkInput(LabelledAugmentSettings())
    for _ in range(2):  # the first round compiles, and works out each op for this size
        done, began = 0, time.perf_counter()
        while not done or time.perf_counter() - began < seconds / 2:
            plans = sampler.draw(0, next(steps), np.arange(batch_size))
            inputs = network_input.finish(run_program(images, plans.program(size_of(images), "nearest")))
            done += batch_size
        inputs[0, 0, 0, 0].item()  # which waits for the device
    return done / (time.perf_counter() - began)


def _noise(count: int, size: Size) -> Tensor:
    """Short of black and white, so that every op has something to change."""
    return torch.from_numpy(np.random.default_rng(0).integers(20, 220, (count, 3, *size[::-1]), np.uint8))
