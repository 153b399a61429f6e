"""Ops that change colours and leave everything in its place."""

import math

import numpy as np

from ...base.sample import Size
from ...primitives.colour import (
    AutoContrast,
    Blend,
    Brightness,
    ColourMatrix,
    Contrast,
    Equalize,
    Saturation,
    Sharpness,
    Tone,
)
from ...primitives.lookup import Gamma
from ..define import fixed_op


@fixed_op()
def auto_contrast(amount: float, size: Size) -> AutoContrast:
    """Stretch each channel to span black to white."""
    return AutoContrast()


@fixed_op()
def equalize(amount: float, size: Size) -> Equalize:
    """Flatten each channel's histogram."""
    return Equalize()


@fixed_op()
def invert(amount: float, size: Size) -> Tone:
    """Take the negative."""
    return Tone(invert_from=0)


@fixed_op(limit=256)
def solarize(amount: float, size: Size) -> Tone:
    """Invert this many of the lightest values.

    `amount` counts grey levels, from 0 to 256.
    """
    return Tone(invert_from=256 - int(amount))


@fixed_op(limit=4)
def posterize(amount: float, size: Size) -> Tone:
    """Drop this many of each value's lowest bits."""
    return Tone(dropped_bits=round(amount))


@fixed_op(limit=0.9, signed=True)
def contrast(amount: float, size: Size) -> Blend:
    """Move away from the mean grey, or towards it.

    Each value's distance from that grey is multiplied by 1 + `amount`.
    """
    return Contrast(1 + amount)


@fixed_op(limit=0.9, signed=True)
def brightness(amount: float, size: Size) -> Blend:
    """Move away from black, or towards it.

    Each value is multiplied by 1 + `amount`.
    """
    return Brightness(1 + amount)


@fixed_op(limit=0.9, signed=True)
def color(amount: float, size: Size) -> Blend:
    """Saturate, or fade towards grey."""
    return Saturation(1 + amount)


@fixed_op(limit=0.9, signed=True)
def sharpness(amount: float, size: Size) -> Blend:
    """Sharpen or soften."""
    return Sharpness(1 + amount)


@fixed_op(limit=45, signed=True)
def hue(degrees: float, size: Size) -> ColourMatrix:
    """Turn colours about the grey axis, by degrees from red towards green."""
    cos = math.cos(math.radians(degrees))
    sin = math.sin(math.radians(degrees))
    # This is Rodrigues' formula for a rotation about the unit vector (1, 1, 1) / √3.
    cross_product = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)
    return ColourMatrix(cos * np.eye(3) + (1 - cos) / 3 + sin * cross_product)


@fixed_op(limit=1, signed=True)
def gamma(amount: float, size: Size) -> Gamma:
    """Darken or lighten the middle tones, by a gamma of 2 to this power."""
    return Gamma.of(2**amount)


@fixed_op()
def grayscale(amount: float, size: Size) -> Blend:
    """Take all the colour out."""
    return Saturation(0)
