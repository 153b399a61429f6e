"""The primitives that have GPU kernels. Triton takes their opcodes only as `constexpr` constants."""

import triton.language as tl

from ...primitives.chains import Chains
from ...primitives.colour import (
    AutoContrast,
    Brightness,
    ColourMatrix,
    Contrast,
    Equalize,
    Saturation,
    Sharpness,
    Tone,
)
from ...primitives.convolve import Convolve
from ...primitives.erase import Erase
from ...primitives.geometry import Affine, Crop, Perspective
from ...primitives.jpeg import Jpeg
from ...primitives.lookup import Gamma, LookUp
from ...primitives.noise import Noise

AFFINE = tl.constexpr(Affine.opcode)
AUTO_CONTRAST = tl.constexpr(AutoContrast.opcode)
BRIGHTNESS = tl.constexpr(Brightness.opcode)
CHAINS = tl.constexpr(Chains.opcode)
COLOUR_MATRIX = tl.constexpr(ColourMatrix.opcode)
CONTRAST = tl.constexpr(Contrast.opcode)
CONVOLVE = tl.constexpr(Convolve.opcode)
CROP = tl.constexpr(Crop.opcode)
EQUALIZE = tl.constexpr(Equalize.opcode)
ERASE = tl.constexpr(Erase.opcode)
GAMMA = tl.constexpr(Gamma.opcode)
JPEG = tl.constexpr(Jpeg.opcode)
LOOK_UP = tl.constexpr(LookUp.opcode)
NOISE = tl.constexpr(Noise.opcode)
PERSPECTIVE = tl.constexpr(Perspective.opcode)
SATURATION = tl.constexpr(Saturation.opcode)
SHARPNESS = tl.constexpr(Sharpness.opcode)
TONE = tl.constexpr(Tone.opcode)

OPCODES = [
    AFFINE.value,
    AUTO_CONTRAST.value,
    BRIGHTNESS.value,
    CHAINS.value,
    COLOUR_MATRIX.value,
    CONTRAST.value,
    CONVOLVE.value,
    CROP.value,
    EQUALIZE.value,
    ERASE.value,
    GAMMA.value,
    JPEG.value,
    LOOK_UP.value,
    NOISE.value,
    PERSPECTIVE.value,
    SATURATION.value,
    SHARPNESS.value,
    TONE.value,
]
