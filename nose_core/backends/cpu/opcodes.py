"""The primitives that have CPU kernels. Numba takes their opcodes only as module-level constants."""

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

AFFINE = Affine.opcode
AUTO_CONTRAST = AutoContrast.opcode
BRIGHTNESS = Brightness.opcode
CHAINS = Chains.opcode
COLOUR_MATRIX = ColourMatrix.opcode
CONTRAST = Contrast.opcode
CONVOLVE = Convolve.opcode
CROP = Crop.opcode
EQUALIZE = Equalize.opcode
ERASE = Erase.opcode
GAMMA = Gamma.opcode
JPEG = Jpeg.opcode
LOOK_UP = LookUp.opcode
NOISE = Noise.opcode
PERSPECTIVE = Perspective.opcode
SATURATION = Saturation.opcode
SHARPNESS = Sharpness.opcode
TONE = Tone.opcode

OPCODES = [
    AFFINE,
    AUTO_CONTRAST,
    BRIGHTNESS,
    CHAINS,
    COLOUR_MATRIX,
    CONTRAST,
    CONVOLVE,
    CROP,
    EQUALIZE,
    ERASE,
    GAMMA,
    JPEG,
    LOOK_UP,
    NOISE,
    PERSPECTIVE,
    SATURATION,
    SHARPNESS,
    TONE,
]
