"""Schedules: ordered stages as plain data."""

import json
from collections.abc import Mapping
from itertools import groupby
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import (
    BeforeValidator,
    Field,
    PlainSerializer,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from ..ops.op import BASELINE, Op
from ..settings import Settings, Table

_KEYS_OF_A_FIXED_PIPELINE = ("name", "share", "ops", "magnitude", "magnitudes", "options")

Policy = Literal[
    "random", "trivial", "randaugment", "autoaugment-cifar10", "autoaugment-svhn", "autoaugment-imagenet"
]


def _magnitudes_to_pairs(given: object) -> object:
    """Turn a mapping of op names to magnitudes into hashable pairs. Leave anything else for pydantic."""
    return tuple(given.items()) if isinstance(given, Mapping) else given


def _probabilities_to_pairs(given: object) -> object:
    """Turn a mapping of op names to probabilities into hashable pairs, in its order."""
    if isinstance(given, Mapping):
        return tuple(given.items())
    is_pairs_already = isinstance(given, tuple) and all(isinstance(pair, tuple) for pair in given)
    if not is_pairs_already:
        raise ValueError('must give each op its probability, as {"flip": 0.5, "rotate": 0.3} does')
    return given


def _options_to_pairs(given: object) -> object:
    """Turn a mapping of op names to options into (name, JSON) pairs. Leave anything else as it is."""
    if not isinstance(given, Mapping):
        return given
    pairs = []
    for op, options in given.items():
        if not isinstance(options, Mapping):
            raise ValueError("must hold a table of options for each op")
        pairs.append((op, json.dumps(dict(options), sort_keys=True, default=str)))
    return pairs


# Users read and write these three as tables. They are held as tuples of pairs, so that a stage can be hashed.
_Magnitude = Annotated[float, Field(gt=0, le=1)]
_MagnitudesByOp = Annotated[
    tuple[tuple[str, _Magnitude], ...],
    BeforeValidator(_magnitudes_to_pairs),
    PlainSerializer(lambda pairs: dict(pairs)),
]
_ProbabilitiesByOp = Annotated[
    tuple[tuple[str, Annotated[float, Field(ge=0, le=1)]], ...],
    BeforeValidator(_probabilities_to_pairs),
    PlainSerializer(lambda pairs: dict(pairs)),
]
_OptionsByOp = Annotated[
    tuple[tuple[str, str], ...],
    BeforeValidator(_options_to_pairs),
    PlainSerializer(lambda pairs: {op: json.loads(options) for op, options in pairs}),
]


class Stage(Settings):
    """A stretch of training, and the ops that it draws. A schedule is a list of stages.

    Ops of the category "baseline" apply to every image. The stage's other categories form its pool, from
    which each image draws its own ops, with a magnitude and a sign for each.

    A stage with `ops` in place of `categories` is a fixed pipeline. Its only other keys are `name`, `share`,
    `magnitude`, `magnitudes` and `options`.

    Args:
        name: The name that logs, previews and reports show.
        share: Its length, relative to the other stages' shares.
        categories: The categories of op that it uses, such as "baseline", "transform" and "mix".
        ops: The ops of a fixed pipeline in order, each with its probability, such as `{"flip": 0.5}`.
        ops_per_image: How many ops an image draws. The default is 1 for TrivialAugment and AutoAugment.
        probability: The probability that each drawn op is applied.
        magnitude: The highest magnitude of the drawn ops, up to 1.
        mix_probability: The probability that a batch is mixed, if the stage has the category "mix".
        mix_once: Whether an image gets at most one op of the category "mix", such as AugMix.
        policy: "random", or a published policy, which then chooses the pool's ops and their magnitudes.
        exclude_ops: Ops that this stage leaves out.
        extra_ops: Ops that join the recipe's in this stage.
        magnitudes: The highest magnitudes of some ops, in place of `magnitude`, such as `{"rotate": 0.2}`.
            For a crop, it is the share of its usual shift or zoom.
        options: Options by op that override the recipe's, such as `{"east_crop": {"zoom": [0.5, 2]}}`.

    Raises:
        pydantic.ValidationError: If a key is unknown or a value is out of range.

    Examples:
        >>> from nose_core import Augment, Stage
        >>> schedule = [
        ...     Stage(name="hard", share=70, categories=["baseline", "transform"], ops_per_image=3),
        ...     Stage(name="plain", share=30, categories=["baseline"]),
        ... ]
        >>> augment = Augment("cifar10", schedule=schedule, epochs=100)
    """

    name: str
    share: float = Field(default=1, gt=0)
    categories: tuple[str, ...] = ()
    ops: _ProbabilitiesByOp | None = None
    ops_per_image: int = Field(default=2, ge=0, le=16)
    probability: float = Field(default=1, ge=0, le=1)
    magnitude: float = Field(default=1, gt=0, le=1)
    mix_probability: float = Field(default=2 / 3, ge=0, le=1)
    mix_once: bool = True
    policy: Policy = "random"
    exclude_ops: tuple[str, ...] = ()
    extra_ops: tuple[str, ...] = ()
    magnitudes: _MagnitudesByOp = ()
    options: _OptionsByOp = ()

    @model_validator(mode="before")
    @classmethod
    def _default_ops_per_image(cls, table: object) -> object:
        """Default `ops_per_image` to 1 in a stage's raw settings, for TrivialAugment and AutoAugment.

        One draw gives TrivialAugment its one op, and AutoAugment its one pair of ops.
        """
        if not isinstance(table, Mapping):
            return table
        if table.get("policy", "random") in ("random", "randaugment"):
            return table
        return {"ops_per_image": 1, **table}

    @model_validator(mode="before")
    @classmethod
    def _check_kind(cls, table: object) -> object:
        """Refuse a stage's raw settings unless they either have categories or are a fixed pipeline's."""
        if not isinstance(table, Mapping):
            return table
        if table.get("ops") is None:
            if "categories" not in table and table.keys() <= cls.model_fields.keys():
                raise ValueError("a stage needs `categories`, or `ops` for a fixed pipeline")
            return table
        for key in table:
            if key in cls.model_fields and key not in _KEYS_OF_A_FIXED_PIPELINE:
                raise ValueError(
                    f"`{key}` does not go with `ops`, which settles what acts and how often; leave it out"
                )
        return table

    @model_validator(mode="after")
    def _check_fixed_pipeline(self) -> Self:
        """Refuse a fixed pipeline that lists an op twice, or has settings for an op that it does not list."""
        if self.ops is None:
            return self
        listed = dict(self.ops)
        if len(listed) < len(self.ops):
            raise ValueError("`ops` may list each op only once")
        for key, pairs in (("magnitudes", self.magnitudes), ("options", self.options)):
            for name, _ in pairs:
                if name not in listed:
                    raise ValueError(f"`{key}` has {name!r}, which is not in `ops`; add it there")
        return self

    @model_serializer(mode="wrap")
    def _only_keys_of_its_kind(self, serialize: SerializerFunctionWrapHandler) -> Table:
        """Serialise the stage without the keys that its kind refuses, so that it can be read back."""
        table: Table = serialize(self)
        if self.ops is None:
            return {key: value for key, value in table.items() if key != "ops"}
        return {key: value for key, value in table.items() if key in _KEYS_OF_A_FIXED_PIPELINE}

    @property
    def is_fixed(self) -> bool:
        """Whether the stage is a fixed pipeline, which lists its ops and draws from no pool."""
        return self.ops is not None

    @property
    def listed_ops(self) -> dict[str, float]:
        """The probability of each op that a fixed pipeline may apply, in order. Empty for any other stage."""
        return {name: probability for name, probability in self.ops or () if probability > 0}

    def draws(self, op: str, category: str) -> bool:
        """Return whether the stage may apply the op named `op`, which is of this category."""
        if self.is_fixed:
            return op in self.listed_ops
        return category in self.categories and op not in self.exclude_ops

    def highest_magnitude(self, op: Op) -> float:
        """Return the highest magnitude, up to 1, with which this stage draws the op.

        That is the op's own entry in `magnitudes`, or else the stage's `magnitude`, which does not apply to
        baseline ops such as crops and flips.
        """
        default = 1 if op.category == BASELINE else self.magnitude
        return dict(self.magnitudes).get(op.name, default)

    def options_of(self, op: str) -> Table:
        """Return the options that this stage sets for the op of this name, as a dict that may be empty."""
        as_json = dict(self.options).get(op, "{}")
        return json.loads(as_json)

    def __str__(self) -> str:
        """Describe the stage by its name, its categories or ops, and the settings that are not defaults."""
        added_ops = [name for name in self.extra_ops if name not in self.exclude_ops]
        phrases = {
            "policy": f"by the policy {self.policy}",
            "ops_per_image": f"{count_of(self.ops_per_image, 'op')} an image",
            "probability": f"with probability {self.probability:.2g}",
            "magnitude": f"magnitudes up to {self.magnitude:.2g}",
            "mix_probability": f"mixing {self.mix_probability:.0%} of batches",
            "magnitudes": self._describe_magnitudes(),
            "options": self._describe_options(),
            "extra_ops": f"with {', '.join(added_ops)}" if added_ops else "",
            "exclude_ops": f"without {' or '.join(self.exclude_ops)}",
        }
        non_default = self.model_dump(exclude_defaults=True)
        listed = ", ".join(f"{name} {100 * share:.3g}%" for name, share in self.listed_ops.items())
        parts = [listed or " + ".join(self.categories) or "no ops"]
        for field, phrase in phrases.items():
            if field in non_default and phrase:
                parts.append(phrase)
        return f"{self.name} ({', '.join(parts)})"

    def _describe_magnitudes(self) -> str:
        """Describe the ops' own highest magnitudes, as in "shear_x/shear_y up to 0.5, rotate up to 0.2"."""
        phrases = []
        for highest, pairs in groupby(self.magnitudes, key=lambda pair: pair[1]):
            names = "/".join(op for op, _ in pairs)
            phrases.append(f"{names} up to {highest:.2g}")
        return ", ".join(phrases)

    def _describe_options(self) -> str:
        """Describe each option that this stage sets for an op, as in "east_crop zoom [0.5, 2]"."""
        phrases = []
        for op, _ in self.options:
            for key, value in self.options_of(op).items():
                phrases.append(f"{op} {key} {value}")
        return ", ".join(phrases)


class Budget(NamedTuple):
    """The facts about a run from which `auto` chooses how strongly to augment."""

    epochs: float
    images: int | None  # in the training set
    pretrained: bool


def count_of(count: int, noun: str) -> str:
    """Return a phrase such as "1 epoch" or "2 epochs"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
