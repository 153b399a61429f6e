"""The rule that `auto` follows: try each op on the examples, and keep what does not blur their classes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import product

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
from .examples import SIDE, Examples, balanced_sample
from .probe import Probe, Views

_MAGNITUDES = (1, 0.5, 0.25)  # tried in turn
_MOST_TOLD = 0.68  # of turned images that may be picked out, in a set that has no way up
_SIZE, _SHRUNK = Size(SIDE, SIDE), Size(probe.SIDE, probe.SIDE)
_SYMMETRIES: dict[str, tuple[str, Callable[[Tensor], Tensor]]] = {
    MIRROR: ("mirroring", lambda images: images.flip(-1)),
    VERTICAL_FLIP: ("flipping upside down", lambda images: images.flip(-2)),
    QUARTER_TURN: ("turning sideways", lambda images: images.rot90(1, (-2, -1))),
}


@contextmanager
def _in_plain_floats() -> Iterator[None]:
    """Whatever the user's program has made PyTorch's defaults."""
    usual = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.no_grad(), torch.autocast("cpu", enabled=False), torch.device("cpu"):
            yield
    finally:
        torch.set_default_dtype(usual)


@_in_plain_floats()
def look_at(examples: Examples, settings: AugmentSettings) -> Findings:
    """Ops that the user has settled are not tried."""
    chosen, of_objects = balanced_sample(examples.labels), examples.places is not None
    if of_objects and len(np.unique(examples.labels)) == 1:
        return Findings(
            examples.set_size, (MIRROR,), lines=("Safe: mirroring, as the objects have one class.",)
        )
    if len(np.unique(examples.labels[chosen])) < 2:
        return _unknown("Too few of the labels can be used to judge by", examples, settings)
    trials = _Trials(examples, chosen)
    if not trials.evidence.tells_classes_apart():
        return _unknown("A quick look cannot tell the classes apart", examples, settings)
    objections, open_ops = dict(trials.symmetries(settings)), {*settings.probed_ops} - settings.users_own()
    limits = {
        op.name: limit for op in build_pool(settings) if op.name in open_ops and (limit := trials.limit(op))
    }
    looked_at = f"Looked at {len(chosen):,} {'objects' if of_objects else 'images'}."
    return Findings(
        examples.set_size,
        tuple(name for name, objection in objections.items() if not objection),
        tuple((name, highest) for name, (highest, _) in limits.items()),
        (looked_at, *_of_symmetries(objections), *_of_limits(limits)),
    )


class _Trials:
    def __init__(self, examples: Examples, chosen: np.ndarray) -> None:
        numbers, labels = np.unique(examples.labels[chosen], return_inverse=True)
        self.names = [str(examples.classes[number] if examples.classes else number) for number in numbers]
        self.square = examples.square
        self.images = torch.from_numpy(examples.images[chosen]).permute(0, 3, 1, 2)
        places = np.zeros((len(chosen), 0, 0)) if examples.places is None else examples.places[chosen]
        unchanged = self._shrunk(Program.blank(len(chosen), 1, _SIZE))
        self.originals = Views(unchanged, torch.from_numpy(places).float())
        self.probe = Probe(self.originals, torch.from_numpy(labels))
        self.evidence = Evidence(self.probe)

    def symmetries(self, settings: AugmentSettings) -> Iterator[tuple[str, str | None]]:
        """Each with what speaks against it, up to the first that fails: together they make one another."""
        for name in settings.symmetries:
            if name in settings.left_out() or (name == QUARTER_TURN and not self.square):
                return
            if name not in settings.users_own():
                yield name, (objection := self._against(name))
                if objection:
                    return

    def limit(self, op: Op) -> tuple[float, str] | None:
        """The highest magnitude that is safe, and what a higher one does; or None if all are."""
        cause, is_graded = None, op.limit is not None or isinstance(op, SeededOp)
        for magnitude in _MAGNITUDES if is_graded else (1,):
            copies = self.originals._replace(images=self._shrunk(_program(op, magnitude, len(self.images))))
            if not (confusion := self.evidence.confusion(self.probe.scores(self.probe.features(copies))[1])):
                return (magnitude, cause) if cause else None
            cause = self._turning(confusion)
        return 0, str(cause)

    def _against(self, symmetry: str) -> str | None:
        copies = self.probe.features(Views(*map(_SYMMETRIES[symmetry][1], self.originals)))
        of_originals, of_copies = self.probe.scores(copies)
        if confusion := self.evidence.confusion(of_copies):
            return f"it turns {self._turning(confusion)}"
        if symmetry != MIRROR and self.probe.tells_from_originals(copies) > _MOST_TOLD:
            return "the images have a usual way up"
        return "it makes the classes harder to tell apart" if self.evidence.harms(of_originals) else None

    def _shrunk(self, program: Program) -> Tensor:
        shrinking = Program.of(Crop(0, 0, SIDE, SIDE, _SHRUNK), _SIZE, "bilinear", len(self.images))
        return run_program(self.images, program.then(shrinking))

    def _turning(self, confusion: Confusion) -> str:
        return f"`{self.names[confusion.of]}` into `{self.names[confusion.into]}`"


def _program(op: Op, magnitude: float, count: int) -> Program:
    """The op on each thumbnail, at from half of this magnitude to all of it."""
    seeds = random_bits(Stream.PROBE, np.arange(count))
    if op.limit is None and isinstance(op, SeededOp):  # a crop, whose result here stays a thumbnail
        crop = op.choose(Params(np.full(count, float(magnitude)), seeds), _SIZE)
        return Program.of(replace(crop, size=_SIZE), _SIZE, "bilinear", count)  # type: ignore[type-var]
    amounts = product((magnitude / 2, magnitude * 3 / 4, magnitude), (-1, 1))
    table = TransformTable(Transform(op, amount, sign, seed=0) for amount, sign in amounts)
    ids = 1 + (seeds % len(table.transforms)).astype(int)
    return table.program(ids[:, None], seeds[:, None], _SIZE, "bilinear")


def _unknown(cause: str, examples: Examples, settings: AugmentSettings) -> Findings:
    mirroring = "" if MIRROR in settings.users_own() else " No mirroring, unless you ask for `flip`."
    return Findings(
        examples.set_size, lines=(f"{cause}, so only what is safe on any data is drawn.{mirroring}",)
    )


def _of_symmetries(objections: dict[str, str | None]) -> Iterator[str]:
    if held := [_SYMMETRIES[name][0] for name, objection in objections.items() if not objection]:
        yield f"Safe: {', '.join(held)}."
    for name, objection in objections.items():
        if objection:
            yield f"No {_SYMMETRIES[name][0]}: {objection}."


def _of_limits(limits: dict[str, tuple[float, str]]) -> Iterator[str]:
    """A line for the ops that are left out and one for those held back, each with its first op's cause."""
    if left_out := [name for name, (highest, _) in limits.items() if not highest]:
        yield f"No {', '.join(left_out)}: {left_out[0]} turns {limits[left_out[0]][1]}."
    if held := [name for name in limits if name not in left_out]:
        listed = ", ".join(f"{name} {limits[name][0]}" for name in held)
        yield f"Safe up to a magnitude of: {listed}. More {held[0]} turns {limits[held[0]][1]}."
