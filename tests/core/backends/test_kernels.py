"""Every back end's kernels against the primitives' PyTorch references."""

import os
import subprocess
import sys
from dataclasses import dataclass
from functools import reduce
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from nose_core.backends import dispatch
from nose_core.backends.cpu.lanes import LANES
from nose_core.base.sample import Size
from nose_core.primitives.chains import Chains
from nose_core.primitives.colour import (
    AutoContrast,
    Brightness,
    ColourMatrix,
    Contrast,
    Equalize,
    Saturation,
    Sharpness,
    Tone,
)
from nose_core.primitives.convolve import Convolve
from nose_core.primitives.erase import Erase
from nose_core.primitives.geometry import Affine, Crop, Perspective, matrix
from nose_core.primitives.jpeg import Jpeg
from nose_core.primitives.lookup import Gamma, LookUp
from nose_core.primitives.noise import Noise
from nose_core.primitives.primitive import PRIMITIVES, Primitive
from nose_core.primitives.program import Program

from helpers import needs_gpu, uneven

ROWS = 4
interpreted = pytest.mark.skipif("TRITON_INTERPRET" not in os.environ, reason="it is run on the GPU instead")


@dataclass(frozen=True)
class Shift(Primitive):
    """A primitive with a table, and with no kernel in any back end."""

    amounts: np.ndarray

    def table(self):
        return self.amounts

    @classmethod
    def reference(cls, images, arguments):
        amounts = torch.tensor(arguments.from_tables(0, 3), device=images.device)
        return (images + amounts[..., None, None]) % 256


class Halve(Primitive):
    """A primitive that resizes, with no kernel in any back end."""

    def output_size(self, size):
        return Size(-(-size.width // 2), size.height)

    @classmethod
    def reference(cls, images, arguments):
        return images[..., ::2]


def erase(rng, size, count):
    (left, top), (right, bottom) = np.sort(rng.integers(0, size.column() + 1, (2, 2, count)), axis=0)
    return Erase(left, top, right, bottom, tuple(rng.integers(0, 256, 3)))


def crop(rng, size, count):
    corner = rng.integers(-5, size.column(), (2, count))
    return Crop(*corner, *rng.integers(1, 60, (2, count)), Size(*rng.integers(1, 40, 2).tolist()))


def affine(rng, size, count):
    """Return an identity, a flip or a translation. Half are exact, to try the kernels' shortcuts."""
    exact = [np.eye(3), matrix(-1, 0, size.width, 0, 1, 0), matrix(1, 0, 3, 0, 1, -2)]
    perturbation = rng.normal(0, [[0.3, 0.3, 4], [0.3, 0.3, 4], [0, 0, 0]])
    is_perturbed = rng.integers(2)
    source = exact[rng.integers(3)]
    return Affine(source + perturbation if is_perturbed else source)


def chains(rng, size, count):
    links = rng.choice([kind for kind in RANDOM if kind not in (Crop, Chains, Halve)], 3)
    return Chains(program_of(links, rng, size, 3 * count), rng.dirichlet([1] * 4, count))


def convolve(rng, size, count):
    sides = rng.choice([1, 3, 5], 2)
    shape = tuple(sides) if rng.integers(2) else (count, *sides)
    weights = rng.normal(1 / sides.prod(), 0.2, shape)
    return Convolve(weights * (rng.random(weights.shape) < 0.8))


def perspective(rng, size, count):
    spread = [[0.2, 0.2, 4], [0.2, 0.2, 4], [0.01, 0.01, 0]]
    return Perspective(np.eye(3) + rng.normal(0, spread, (count, 3, 3)))


def look_up(rng, size, count):
    shapes = [(count, 3, 256), (3, 256), (256,)]
    return LookUp(rng.integers(0, 256, shapes[rng.integers(3)]))


def blend(kind):
    return lambda rng, *_: kind(rng.uniform(0, 2))


# How to make each primitive at random, for `count` images of a size.
RANDOM = {
    Affine: affine,
    Crop: crop,
    Erase: erase,
    Chains: chains,
    Tone: lambda rng, _, count: Tone(rng.integers(257), rng.integers(8), rng.integers(-40, 40, (3, count))),
    AutoContrast: lambda *_: AutoContrast(),
    Equalize: lambda *_: Equalize(),
    **{kind: blend(kind) for kind in (Brightness, Contrast, Saturation, Sharpness)},
    LookUp: look_up,
    Convolve: convolve,
    Perspective: perspective,
    Gamma: lambda rng, *_: Gamma.of(rng.uniform(0.5, 2)),
    ColourMatrix: lambda rng, *_: ColourMatrix(rng.normal(1 / 3, 0.5, (3, 3))),
    Noise: lambda rng, _, count: Noise(
        rng.uniform(0, 60, count), rng.integers(2**64, size=count, dtype="u8")
    ),
    Jpeg: lambda rng, *_: Jpeg(rng.integers(1, 101)),
    Shift: lambda rng, *_: Shift(rng.integers(0, 256, 3)),
    Halve: lambda *_: Halve(),
}


def program_of(kinds, rng, size, count):
    """Return a random program with a slot for each kind. Some rows skip each slot that does not resize."""
    slots = []
    for kind in kinds:
        slot = Program.of(RANDOM[kind](rng, size, count), size, rng.choice(["nearest", "bilinear"]), count)
        slots.append(slot if kind in (Crop, Halve) else slot.keep_only(rng.random((count, 1)) < 0.8))
        size = slot.sizes[-1]
    return reduce(Program.then, slots)


def triton():
    pytest.importorskip("triton", minversion="3.2")
    from nose_core.backends import gpu

    return dispatch.BackEnd("Triton", gpu.run, gpu.OPCODES)


def assert_matches_the_reference(back_end, device, kinds, size, seed, count=ROWS):
    program = program_of(kinds, np.random.default_rng(seed), size, count)
    images = uneven(count, size.height, size.width)
    expected = program.run_reference(images)
    assert torch.equal(dispatch.run_with(back_end, images.to(device), program).cpu(), expected)
    assert torch.equal(program.run_reference(images.to(device)).cpu(), expected)


@pytest.mark.parametrize("back_end", [lambda: dispatch.CPU, triton], ids=["Numba", "Triton"])
def test_every_kernel_is_tried_here(back_end):
    assert {PRIMITIVES[opcode] for opcode in back_end().opcodes} <= RANDOM.keys()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@settings(max_examples=400)
@given(
    st.lists(st.sampled_from(list(RANDOM)), min_size=1, max_size=5),
    st.builds(Size, st.integers(1, 70), st.integers(1, 40)),
    st.integers(0, 9999),
)
def test_the_kernels_give_the_references_pixels(device, kinds, size, seed):
    assert_matches_the_reference(dispatch.CPU if device == "cpu" else triton(), device, kinds, size, seed)
    # Kernels that failed to compile would have been replaced by the references, and so pass.
    assert dispatch.back_end_on(torch.device("cpu")) is dispatch.CPU


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from([kind for kind in RANDOM if kind is not Halve]), min_size=1, max_size=4),
    st.builds(Size, st.integers(1, 70), st.integers(1, 40)),
    st.sampled_from([1, 2, 3, 6]),
    st.sampled_from([(0, 1), (0, 0.01), (-0.5, 1.5)]),
    st.integers(0, 9999),
)
def test_the_kernels_give_the_references_floats(kinds, size, channels, value_range, seed):
    rng = np.random.default_rng(seed)
    program = program_of(kinds, rng, size, ROWS)
    values = rng.uniform(*value_range, (ROWS, size.height, size.width, channels)).astype(np.float32)
    images = torch.from_numpy(values).permute(0, 3, 1, 2)
    if seed % 2:
        images = images.contiguous()

    results = dispatch.run_with(dispatch.CPU, images, program)

    # Gamma is steep near 0, where it magnifies the rounding of the steps before it.
    tolerance = 2e-3 if Gamma in kinds[1:] or Chains in kinds else 1e-5
    torch.testing.assert_close(results, program.run_reference(images), atol=tolerance, rtol=0)
    assert dispatch.back_end_on(torch.device("cpu")) is dispatch.CPU


@interpreted
@pytest.mark.parametrize("kind", RANDOM, ids=lambda kind: kind.__name__)
def test_the_triton_kernel_matches_the_references_in_its_interpreter(kind):
    for seed in range(3):
        assert_matches_the_reference(triton(), "cpu", [Shift, kind, Erase], Size(37, 30), seed, count=2)


@pytest.mark.parametrize(
    ("back_end", "device"),
    [
        (lambda: dispatch.CPU, "cpu"),
        pytest.param(triton, "cpu", marks=interpreted),
        pytest.param(triton, "cuda", marks=needs_gpu),
    ],
)
def test_mixed_sizes_and_layouts_take_one_call(back_end, device):
    images = [uneven(1, 30, 9)[0], uneven(2, 12, 45)[1].contiguous(), uneven(1, 40, 50)[0, :, ::2, 3:]]
    sizes = Size(np.array([9, 45, 47]), np.array([30, 12, 20]))
    size = Size(19, 11)
    rng = np.random.default_rng(0)
    left, top = rng.integers(1, 9, (2, 3))
    width, height = rng.integers(5, 40, (2, 3))
    crops = Program.of(Crop(left, top, width, height, size), sizes, "bilinear", 3)
    program = crops.then(program_of([Affine, Chains], rng, size, 3))
    while program.unsupported(back_end().opcodes):
        program = crops.then(program_of([Affine, Chains], rng, size, 3))
    run = Mock(wraps=back_end().run)
    expected = [program.part(slice(n, n + 1)).run_reference(image[None]) for n, image in enumerate(images)]
    results = dispatch.run_with(back_end()._replace(run=run), [image.to(device) for image in images], program)
    assert torch.equal(results.cpu(), torch.cat(expected))
    assert run.call_count == 1


@pytest.mark.slow
@pytest.mark.skipif(LANES == 8, reason="these are this processor's own")
def test_the_kernels_for_narrower_vectors_match_the_references(tmp_path):
    avx2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", __file__, "-k", "give_the_references"]
    subprocess.run(command, env=os.environ | avx2, check=True)


def test_only_what_has_no_kernel_goes_to_the_reference(monkeypatch):
    program = program_of([Equalize, Shift, Tone, Halve, Erase], np.random.default_rng(0), Size(9, 9), ROWS)
    for kind in (Equalize, Tone, Erase):
        monkeypatch.delattr(kind, "reference")
    assert dispatch.run_program(uneven(ROWS, 9, 9), program).shape == (ROWS, 3, 9, 5)


@pytest.mark.parametrize("nested", [False, True])
def test_an_unknown_opcode_is_refused(nested):
    program = Program.blank(3, 3, Size(4, 4))
    program.opcodes[1, 2] = 99
    if nested:
        program = Program.of(Chains(program, np.full((1, 4), 0.25)), Size(4, 4), "nearest")
    with pytest.raises(ValueError, match="no primitive has the opcode 99"):
        dispatch.run_program(uneven(len(program.opcodes), 4, 4), program)


def test_a_triton_kernel_that_is_wrong_or_cannot_be_built_is_not_used(monkeypatch):
    triton()
    if "TRITON_INTERPRET" in os.environ or torch.cuda.is_available():
        assert dispatch._load_and_check_triton(
            torch.device("cpu" if "TRITON_INTERPRET" in os.environ else "cuda")
        )
    for broken, fault in ((lambda images, _: images, "other pixels"), (lambda *_: 1 / 0, "ZeroDivision")):
        monkeypatch.setattr("nose_core.backends.gpu.run", broken)
        with pytest.warns(UserWarning, match=fault):
            assert not dispatch._load_and_check_triton(torch.device("cpu"))
