"""The primitives that have kernels, and their opcodes as Triton's constants."""

import triton.language as tl

from ...primitives import jpeg, noise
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
from ...primitives.lookup import Gamma, LookUp

OPCODES = [kind.opcode for kind in (Affine, Crop, Erase, Chains, Tone, AutoContrast, Equalize)]
OPCODES += [kind.opcode for kind in (Brightness, Contrast, Saturation, Sharpness, LookUp, Convolve)]
OPCODES += [kind.opcode for kind in (Perspective, Gamma, ColourMatrix, noise.Noise, jpeg.Jpeg)]
AFFINE, CROP, ERASE, CHAINS, TONE, AUTO_CONTRAST, EQUALIZE = map(tl.constexpr, OPCODES[:7])
BRIGHTNESS, CONTRAST, SATURATION, SHARPNESS, LOOK_UP, CONVOLVE = map(tl.constexpr, OPCODES[7:13])
PERSPECTIVE, GAMMA, COLOUR_MATRIX, NOISE, JPEG = map(tl.constexpr, OPCODES[13:])
