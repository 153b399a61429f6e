"""Ops that change colours and leave everything in its place."""

from ...primitives.colour import (
    AutoContrast,
    Blend,
    Brightness,
    Contrast,
    Equalize,
    Saturation,
    Sharpness,
    Tone,
)
from ..define import colour_op


@colour_op()
def auto_contrast(amount: float) -> AutoContrast:
    """Stretch each channel to span black to white."""
    return AutoContrast()


@colour_op()
def equalize(amount: float) -> Equalize:
    """Flatten each channel's histogram."""
    return Equalize()


@colour_op()
def invert(amount: float) -> Tone:
    """Take the negative."""
    return Tone(invert_from=0)


@colour_op(limit=256)
def solarize(amount: float) -> Tone:
    """Invert this many of the lightest values."""
    return Tone(invert_from=256 - int(amount))


@colour_op(limit=4)
def posterize(amount: float) -> Tone:
    """Drop this many of each value's lowest bits."""
    return Tone(dropped_bits=round(amount))


@colour_op(limit=0.9, signed=True)
def contrast(amount: float) -> Blend:
    """Move away from the mean grey, or towards it."""
    return Contrast(1 + amount)


@colour_op(limit=0.9, signed=True)
def brightness(amount: float) -> Blend:
    """Move away from black, or towards it."""
    return Brightness(1 + amount)


@colour_op(limit=0.9, signed=True)
def color(amount: float) -> Blend:
    """Saturate, or fade towards grey."""
    return Saturation(1 + amount)


@colour_op(limit=0.9, signed=True)
def sharpness(amount: float) -> Blend:
    """Sharpen or soften."""
    return Sharpness(1 + amount)
