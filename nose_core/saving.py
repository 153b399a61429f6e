"""An `Augment` as a recipe file, whose `[library]` table holds all that a recipe otherwise lacks."""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator

from .base.errors import NoseError, unknown_name_error
from .base.files import write_atomically
from .ops.op import Op
from .ops.registry import all_ops, find_known_ops, find_op
from .plan.findings import SYMMETRIES, Findings
from .plan.schedule import Stage
from .recipe import AugmentSettings, Recipe
from .settings import Settings, Table
from .targets import Role, TargetRules

_BUILT_IN_MODULES = ("nose_core.ops.", "nose_tasks.")
_COMMENT_WIDTH = 110


class SavedFindings(Settings):
    """The `[library.findings]` table: `Findings`, in a form that can be read and edited."""

    images: NonNegativeInt | None = None
    symmetries: tuple[str, ...]
    limits: dict[str, Annotated[float, Field(ge=0, le=1)]]
    lines: tuple[str, ...] = ()

    @classmethod
    def of(cls, findings: Findings) -> Self:
        """Convert what `auto` found out about a training set."""
        return cls.model_validate(findings._asdict() | {"limits": dict(findings.limits)})

    def to_findings(self) -> Findings:
        """Convert the table back to what `auto` found."""
        return Findings(self.images, self.symmetries, tuple(self.limits.items()), self.lines)

    @field_validator("symmetries")
    @classmethod
    def _check_symmetries(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        """Refuse a name that is not of a flip or a turn."""
        for name in names:
            if name not in SYMMETRIES:
                raise unknown_name_error("flip or turn", name, SYMMETRIES)
        return names

    @field_validator("limits")
    @classmethod
    def _check_ops(cls, limits: dict[str, float]) -> dict[str, float]:
        """Refuse a misspelt op, whose limit would be lost."""
        for name in limits:
            find_op(name)
        return limits


class LibrarySettings(Settings):
    """A recipe's `[library]` table: the arguments and the state of an `Augment` that no other table has.

    Attributes:
        steps: The length of training in batches, in place of `train.epochs`.
        steps_per_epoch: The batches in an epoch.
        value_range: The values of black and white.
        classes: The names of the classes.
        classes_were_counted: Whether `augment.num_classes` came from the dataset.
        seed_is_torchs: Whether `seed` came from `torch.manual_seed`, and so may differ among processes.
        own_ops: The ops that the user registered, which must be registered again before loading.
        targets: The rules for targets. Its roles are only those of named keys.
        roles_by_position: The roles of the targets in a tuple. They are apart since TOML's keys are all text.
        findings: What `auto` found, if it has looked at the data.
    """

    steps: PositiveInt | None = None
    steps_per_epoch: PositiveInt | None = None
    value_range: tuple[float, float] | None = None
    classes: tuple[str, ...] | None = None
    classes_were_counted: bool = False
    seed_is_torchs: bool = False
    own_ops: tuple[str, ...] = ()
    targets: TargetRules = TargetRules()
    roles_by_position: dict[int, Role] = Field(default_factory=dict)
    findings: SavedFindings | None = None

    def rules(self, given: Mapping[str, object]) -> TargetRules:
        """Return the saved rules for targets, overridden by the values in `given` that are not None."""
        roles = dict(self.targets.roles)
        roles.update(self.roles_by_position.items())
        saved = dict(self.targets) | {"roles": roles}
        overrides = {key: value for key, value in given.items() if value is not None}
        return TargetRules.checked(saved | overrides, "the options given")

    def with_rules(self, rules: TargetRules) -> Self:
        """Return a copy that holds these rules for targets."""
        by_name = {key: role for key, role in rules.roles.items() if isinstance(key, str)}
        by_position = {key: role for key, role in rules.roles.items() if isinstance(key, int)}
        named_rules = rules.model_copy(update={"roles": by_name})
        return self.model_copy(update={"targets": named_rules, "roles_by_position": by_position})

    def require_own_ops(self, settings: AugmentSettings, source: str) -> None:
        """Refuse to go on without an op of the user's that `settings` name. `source` is the saved file.

        A built-in op of the same name will not do, since it would silently give other batches.
        """
        registered = all_ops()
        for name in _named_ops(settings, settings.stages()):
            if name in self.own_ops and (name not in registered or _is_built_in(registered[name])):
                raise NoseError(
                    f"{source} was saved with your own op {name!r}, and holds no code; "
                    "register that op first, as by importing the module that defines it"
                )


def split_library_table(recipe: Recipe, source: str) -> tuple[Recipe, LibrarySettings]:
    """Return a recipe without its `[library]` table, and that table, checked. `source` is its file's name."""
    library = LibrarySettings.checked(recipe.library, f"{source}: library")
    return recipe.model_copy(update={"library": {}}), library


def save_recipe(path: Path, recipe: Recipe, library: LibrarySettings, stages: Sequence[Stage]) -> None:
    """Write a recipe with its `[library]` table, under a comment that lists the stages which they give."""
    if path.suffix.lower() != ".toml":
        raise NoseError(f"{path}: an Augment is saved as a recipe, so give a name that ends in .toml")
    named = find_known_ops(_named_ops(recipe.augment, stages))
    own_ops = tuple(op.name for op in named if not _is_built_in(op))
    library = library.model_copy(update={"own_ops": own_ops})
    table: Table = library.model_dump(mode="json", exclude_none=True)
    # Whatever was inferred from other data is now settled, except for a count that `data=` may make again.
    inferred = ("augment.num_classes",) if library.classes_were_counted else ()
    text = recipe.model_copy(update={"library": table, "inferred": inferred}).toml()
    write_atomically(path, f"{_header(stages)}\n\n{text}")


def _header(stages: Sequence[Stage]) -> str:
    """Return a TOML comment that says what the file is, and which stages it gave when it was saved."""
    lines = [
        "# A recipe for nose_core.Augment. Of [model] and [train], it uses only `pretrained` and `epochs`.",
        "# When it was saved, its stages were:",
    ]
    for stage in stages:
        printable = "".join(letter if letter.isprintable() else " " for letter in str(stage))
        lines += textwrap.wrap(printable, _COMMENT_WIDTH, initial_indent="# - ", subsequent_indent="#   ")
    return "\n".join(lines)


def _named_ops(settings: AugmentSettings, stages: Sequence[Stage]) -> list[str]:
    """Return, in alphabetical order, the names of the ops that a recipe or any of these stages lists."""
    names = {*settings.ops, *settings.extra_ops}
    for stage in stages:
        names.update(stage.extra_ops, stage.listed_ops)
    return sorted(names)


def _is_built_in(op: Op) -> bool:
    """Return whether the op ships with this package, and was not registered by the user or a plugin."""
    return getattr(op.function, "__module__", "").startswith(_BUILT_IN_MODULES)
