"""The rule that `auto` follows: try each op on the examples, and keep what does not confuse their classes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ..backends.dispatch import run_program
from ..base.rng import Stream, random_bits
from ..base.sample import Size
from ..ops.forms import SeededOp
from ..ops.op import Op, Params, Transform
from ..ops.table import TransformTable
from ..plan.findings import MIRROR, QUARTER_TURN, VERTICAL_FLIP, Findings
from ..primitives.geometry import Crop
from ..primitives.program import Program
from ..recipe import AugmentSettings
from ..recipe.pool import build_pool
from . import probe
from .evidence import Confusion, Evidence
from .examples import SIDE, Examples, balanced_sample, distinct_indices
from .probe import Probe, ProbeInputs
from .sentences import ClassPair, Limit, describe_limits, describe_symmetries, describe_unchecked, look_alike

_LOWER_MAGNITUDES = (0.5, 0.25)  # tried in turn, if an op is not safe at 1
# Flipped or turned images that are picked out more often than this are unlike those that a model will meet.
_MAX_DETECTION_RATE = 0.68
_THUMBNAIL_SIZE = Size(SIDE, SIDE)
_PROBE_SIZE = Size(probe.SIDE, probe.SIDE)

_APPLY_SYMMETRY: dict[str, Callable[[Tensor], Tensor]] = {
    MIRROR: lambda images: images.flip(-1),
    VERTICAL_FLIP: lambda images: images.flip(-2),
    QUARTER_TURN: lambda images: images.rot90(1, (-2, -1)),
}


@contextmanager
def _float32_on_cpu() -> Iterator[None]:
    """Compute in float32 on the CPU, without gradients, whatever defaults the user's program has set."""
    previous_dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.no_grad(), torch.autocast("cpu", enabled=False), torch.device("cpu"):
            yield
    finally:
        torch.set_default_dtype(previous_dtype)


@_float32_on_cpu()
def analyse_examples(examples: Examples, settings: AugmentSettings) -> Findings:
    """Find which augmentations keep a dataset's labels right, by trying each on a quick linear classifier.

    Ops that the user has added, left out or reconfigured are not tried.

    Args:
        examples: A sample of the training set, as labelled thumbnails of images or of the objects in them.
        settings: The augmentation settings, which name the flips, turns and other ops to try.

    Returns:
        The findings: the safe flips and turns, the highest safe magnitude of each op that needs a limit, and
            the same as sentences for the user.
    """
    are_objects = examples.places is not None
    if are_objects and len(np.unique(examples.labels)) == 1:
        line = "The objects have only one class, which a mirror cannot change."
        return Findings(examples.set_size, symmetries=(MIRROR,), lines=(line,))
    distinct = distinct_indices(examples)
    sample = balanced_sample(examples.labels[distinct])
    chosen = distinct[sample]
    if len(np.unique(examples.labels[chosen])) < 2:
        return _default_findings("Too few of the labels can be used to judge by", examples, settings)
    tester = _OpTester(examples, chosen)
    if not tester.evidence.tells_classes_apart():
        return _default_findings("A quick look cannot tell the classes apart", examples, settings)

    objections = tester.test_symmetries(settings)
    symmetries = tuple(name for name, objection in objections.items() if objection is None)
    limits = tester.find_limits(settings)
    noun = "objects" if are_objects else "images"
    lines = [f"Looked at {len(chosen):,} {noun}."]
    lines += describe_symmetries(objections)
    if symmetries:
        class_count = len(examples.classes or np.unique(examples.labels))
        lines += describe_unchecked(tester.indistinct_pairs(), class_count - tester.class_count)
    lines += describe_limits(limits)
    return Findings(
        examples.set_size,
        symmetries=symmetries,
        limits=tuple((name, limit.magnitude) for name, limit in limits.items()),
        lines=tuple(lines),
    )


class _OpTester:
    """A probe on the `chosen` examples, with which ops are tried on them one at a time."""

    def __init__(self, examples: Examples, chosen: np.ndarray) -> None:
        """Set up a probe, which is a quick linear classifier, on which augmentations can then be tried.

        `examples` are labelled thumbnails from the training set, and `chosen` the indices of those to use.
        """
        # The probe needs the classes that are present to be numbered without gaps.
        classes, labels = np.unique(examples.labels[chosen], return_inverse=True)
        if examples.classes:
            self._class_names = [str(examples.classes[number]) for number in classes]
        else:
            self._class_names = [str(number) for number in classes]
        self.class_count = len(classes)
        self._inputs_are_square = examples.square
        self._thumbnails = torch.from_numpy(examples.images[chosen]).permute(0, 3, 1, 2)

        position_maps = np.zeros((len(chosen), 0, 0))
        if examples.places is not None:
            position_maps = examples.places[chosen]
        do_nothing = Program.blank(len(chosen), 1, _THUMBNAIL_SIZE)
        images = self._augment_and_shrink(do_nothing)
        self._originals = ProbeInputs(images, torch.from_numpy(position_maps).float())
        self._probe = Probe(self._originals, torch.from_numpy(labels))
        self.evidence = Evidence(self._probe)

    def test_symmetries(self, settings: AugmentSettings) -> dict[str, str | None]:
        """Try the flips and the quarter turn on sample images, to see whether they keep the labels right.

        The tests stop at the first that is unsafe or left out, since the later ones would compose into it.
        One that the user has asked for is not tried.

        Returns:
            By the name of each op that was tried, the reason why it is unsafe, or None if it is safe.
        """
        objections = {}
        for name in settings.symmetries:
            if name in settings.left_out():
                break
            if name == QUARTER_TURN and not self._inputs_are_square:
                break
            if name in settings.user_set_ops():
                continue
            objections[name] = self._find_objection(name)
            if objections[name] is not None:
                break
        return objections

    def find_limits(self, settings: AugmentSettings) -> dict[str, Limit]:
        """Try the augmentations that `auto` may weaken on sample images, except any that the user set.

        Returns:
            By the name of each op that confuses two classes at full magnitude: its highest safe magnitude,
                and the classes that it confuses above that.
        """
        extra_ops = settings.probed_extra_ops()
        names_to_try = {*settings.probed_ops, *extra_ops} - settings.user_set_ops()
        settings = settings.model_copy(update={"ops": (*settings.ops, *extra_ops)})
        if getattr(settings, "fit", None) in ("pad", "patch"):
            # The thumbnails have no padding, and are not at the images' own scale.
            settings = settings.model_copy(update={"fit": "whole"})
        limits = {}
        for op in build_pool(settings):
            if op.name not in names_to_try:
                continue
            limit = self._find_limit(op)
            if limit is not None:
                limits[op.name] = limit
        return limits

    def indistinct_pairs(self) -> list[ClassPair]:
        """Name the pairs of classes that the probe cannot tell apart, the most alike first."""
        return [self._names_of(pair) for pair in self.evidence.indistinct_pairs()]

    def _find_objection(self, symmetry: str) -> str | None:
        """Return why the named flip or turn is unsafe for this dataset, in words, or None if it is safe.

        It is applied to the sample images, and judged by the scores of a quick classifier, the probe.
        """
        apply = _APPLY_SYMMETRY[symmetry]
        augmented = ProbeInputs(apply(self._originals.images), apply(self._originals.position_maps))
        features = self._probe.features(augmented)
        original_scores, augmented_scores = self._probe.scores(features)

        confusion = self.evidence.find_confusion(augmented_scores)
        if confusion is not None:
            return f"it {look_alike(self._names_of(confusion))}"
        if symmetry != MIRROR and self._probe.detection_rate(features) > _MAX_DETECTION_RATE:
            return "such images look unlike yours, in their content or their lighting"
        trained_scores = (original_scores + augmented_scores) / 2
        swap = self.evidence.find_swap(trained_scores, self._originals.images, augmented.images)
        if swap is not None:
            return f"it {look_alike(self._names_of(swap))}"
        if self.evidence.is_worse(original_scores):
            return "it makes the classes harder to tell apart"
        return None

    def _find_limit(self, op: Op) -> Limit | None:
        """Lower an augmentation op's magnitude, from 1, until a quick classifier confuses no classes.

        Returns:
            That magnitude, or 0 if none is safe, with the classes that are confused above it. None if the op
                is safe at full magnitude.
        """
        confusion = self._find_confusion(op, magnitude=1)
        if confusion is None:
            return None
        has_magnitude = op.limit is not None or isinstance(op, SeededOp)
        lower_magnitudes = _LOWER_MAGNITUDES if has_magnitude else ()
        for magnitude in lower_magnitudes:
            remaining_confusion = self._find_confusion(op, magnitude)
            if remaining_confusion is None:
                return Limit(magnitude, self._names_of(confusion))
            confusion = remaining_confusion
        return Limit(0, self._names_of(confusion))

    def _find_confusion(self, op: Op, magnitude: float) -> Confusion | None:
        """Apply the op to sample images at this magnitude, and return two classes that it confuses, if any.

        The judge is the probe: a quick classifier, fitted to both the original and the augmented images.
        """
        program = _trial_program(op, magnitude, count=len(self._thumbnails))
        augmented = self._originals._replace(images=self._augment_and_shrink(program))
        _, augmented_scores = self._probe.scores(self._probe.features(augmented))
        return self.evidence.find_confusion(augmented_scores)

    def _augment_and_shrink(self, program: Program) -> Tensor:
        """Augment the sample thumbnails, and return them as N×3×H×W uint8 at the classifier's input size.

        `program` holds the pixel operations to apply to each thumbnail.
        """
        resize = Crop(0, 0, SIDE, SIDE, _PROBE_SIZE)
        shrink = Program.of(resize, _THUMBNAIL_SIZE, "bilinear", len(self._thumbnails))
        return run_program(self._thumbnails, program.then(shrink))

    def _names_of(self, confusion: Confusion) -> ClassPair:
        """Name the class that is mistaken, and the class that it is taken for."""
        return self._class_names[confusion.actual], self._class_names[confusion.predicted]


def _trial_program(op: Op, magnitude: float, count: int) -> Program:
    """Return a program, which is the pixel operations for a batch, that applies one op to `count` thumbnails.

    Each thumbnail gets a repeatable random sign, and a strength of half to all of `magnitude`, which runs
    from 0 to 1.
    """
    seeds = random_bits(Stream.PROBE, np.arange(count))
    if op.limit is None and isinstance(op, SeededOp):
        # This is a crop, which draws its own amount. Here its result must stay a thumbnail.
        params = Params(np.full(count, float(magnitude)), seeds)
        crop = op.choose(params, _THUMBNAIL_SIZE)
        crop = replace(crop, size=_THUMBNAIL_SIZE)  # type: ignore[type-var]
        return Program.of(crop, _THUMBNAIL_SIZE, "bilinear", count)

    levels = (magnitude / 2, magnitude * 3 / 4, magnitude)
    transforms = [Transform(op, level, sign, seed=0) for level in levels for sign in (-1, 1)]
    ids = 1 + (seeds % len(transforms)).astype(int)  # each thumbnail's transform, counted from 1
    return TransformTable(transforms).program(ids[:, None], seeds[:, None], _THUMBNAIL_SIZE, "bilinear")


def _default_findings(cause: str, examples: Examples, settings: AugmentSettings) -> Findings:
    """Return the augmentation limits that are safe on any data, for when a dataset's sample gave no evidence.

    The result has a sentence for the user, which starts with `cause`. `examples` gives the dataset's size.
    """
    line = f"{cause}, so only what is safe on any data is drawn."
    if MIRROR not in settings.user_set_ops():
        line += " No mirroring, unless you ask for `flip`."
    return Findings(examples.set_size, lines=(line,))
