"""What `auto` tells the user about its look at the data: what it found, and what it could not check."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..plan.findings import MIRROR, QUARTER_TURN, VERTICAL_FLIP

ClassPair = tuple[str, str]  # the names of two classes

_SYMMETRY_NAMES = {
    MIRROR: "mirroring",
    VERTICAL_FLIP: "flipping upside down",
    QUARTER_TURN: "turning sideways",
}


class Limit(NamedTuple):
    """The highest magnitude at which an op confused no classes, which is 0 if there is none."""

    magnitude: float
    confused: ClassPair  # by a higher magnitude


def look_alike(classes: ClassPair) -> str:
    """Return what an op does to two classes, as in "makes `6` look like `9`"."""
    mistaken, taken_for = classes
    return f"makes `{mistaken}` look like `{taken_for}`"


def describe_symmetries(objections: Mapping[str, str | None]) -> list[str]:
    """Return a sentence for each flip or turn that is left out, and one for those that are drawn.

    `objections` holds, by the name of each that was tried, the reason to leave it out, or None.
    """
    lines = []
    for name, objection in objections.items():
        if objection is not None:
            lines.append(f"No {_SYMMETRY_NAMES[name]}: {objection}.")
    drawn = [_SYMMETRY_NAMES[name] for name, objection in objections.items() if objection is None]
    if drawn:
        lines.append(f"Training uses {' and '.join(drawn)}, as no classes were seen to be confused.")
    return lines


def describe_unchecked(indistinct_pairs: Sequence[ClassPair], unsampled_count: int) -> list[str]:
    """Return a sentence on the classes for which flips and turns could not be checked, if there are any.

    Args:
        indistinct_pairs: The pairs of classes that the probe cannot tell apart, the most alike first.
        unsampled_count: The number of classes that it did not see.
    """
    phrases = []
    if indistinct_pairs:
        first, second = indistinct_pairs[0]
        phrase = f"`{first}` and `{second}`"
        if len(indistinct_pairs) > 1:
            phrase = f"{len(indistinct_pairs):,} pairs of classes, such as {phrase}"
        phrases.append(f"{phrase}, which a quick look cannot tell apart")
    if unsampled_count:
        noun = "class" if unsampled_count == 1 else "classes"
        phrases.append(f"{unsampled_count:,} {noun} outside the sample")
    if not phrases:
        return []
    unchecked = ", nor for ".join(phrases)
    advice = "If a mirror changes them, pass --no-flip, or flip=False in Python."
    return [f"That could not be checked for {unchecked}. {advice}"]


def describe_limits(limits: Mapping[str, Limit]) -> list[str]:
    """Return a sentence for the ops that are left out, and one for those that are weakened.

    `limits` is by op name. Each sentence names the confused classes for its first op only.
    """
    lines = []
    left_out = [name for name, limit in limits.items() if limit.magnitude == 0]
    if left_out:
        first = left_out[0]
        lines.append(f"No {', '.join(left_out)}: {first} {look_alike(limits[first].confused)}.")
    weakened = [name for name, limit in limits.items() if limit.magnitude > 0]
    if weakened:
        first = weakened[0]
        listed = ", ".join(f"{name} {limits[name].magnitude}" for name in weakened)
        lines.append(f"Held to a magnitude of: {listed}. More {first} {look_alike(limits[first].confused)}.")
    return lines
