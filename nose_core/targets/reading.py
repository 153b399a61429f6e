"""`Targets`: a batch's targets as columns, each with its kind."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import torch

from ..base.errors import NoseError
from ..base.sample import Size
from ..data.in_memory import Images
from .columns import (
    LISTS,
    Column,
    Columns,
    Path,
    Value,
    are_dicts,
    columns_of,
    describe_key,
    length_of,
    name_of,
    shape_of,
    with_column,
)
from .kinds import DENSE, OBJECTS, SPATIAL, Kind
from .recognising import recognise
from .rules import TargetRules
from .transfer import device_of, download_column, upload_column

TARGET_POSITION = 1  # in a dataset's item that is a tuple, after its image


@dataclass
class Targets:
    """A batch's targets, as columns with their kinds.

    Attributes:
        given: A dict with a value for each image under each key, a list of dicts, or one bare column.
        columns: The values under each path of keys.
        kinds: How each column follows its image.
        sizes: The images' sizes, before any op.
        rules: What the user said about the targets.
        bare: Whether `given` is one column with no key.
        spatial: The keys of the masks, boxes, keypoints and polygons.
    """

    given: Value
    columns: Columns
    kinds: dict[Path, Kind]
    sizes: Sequence[Size]
    rules: TargetRules
    bare: bool = False

    def __post_init__(self) -> None:
        """Sort the keys by their kind once, since every step of the pipeline asks for some kind."""
        self.spatial: list[Path] = []
        self._devices: dict[Path, torch.device] = {}  # of the columns that were fetched from a GPU
        self._keys_by_kind: dict[Kind, list[Path]] = {}
        for key, kind in self.kinds.items():
            self._keys_by_kind.setdefault(kind, []).append(key)
            if kind in SPATIAL:
                self.spatial.append(key)

    @classmethod
    def of(cls, given: Value, sizes: Sequence[Size], rules: TargetRules, usual: str = "label") -> Self:
        """Work out which of a batch's targets are labels, masks, boxes and so on, and check them.

        Args:
            given: A dict of batched values, a list with a dict for each image, one bare target, or None.
            sizes: The images' sizes.
            rules: The user's options for targets, such as the role of each key.
            usual: The name of a target that comes with no key, such as "label" or "mask".
        """
        if given is None:
            return cls(given, {}, {}, sizes, rules)
        if usual == "label" and type(given) is torch.Tensor and given.ndim <= 2:  # the commonest case
            return cls(given, {(usual,): given}, {(usual,): Kind.LABEL}, sizes, rules, bare=True)
        is_a_list_of_dicts = are_dicts(given)
        if is_a_list_of_dicts and len(given) != len(sizes):
            raise NoseError(f"pass a dict of targets for each of the {len(sizes)} images, not {len(given)}")
        bare = not is_a_list_of_dicts and not isinstance(given, Mapping)
        columns: Columns
        if bare:
            example = given[0] if length_of(given) else None
            columns = {(bare_name(example, usual),): given}
        else:
            columns = columns_of(given, len(sizes))
        targets = cls(given, columns, recognise(columns, sizes, rules, usual), sizes, rules, bare)
        for key in targets.keys(*SPATIAL, Kind.IMAGE, Kind.FIELD):
            targets._require_one_for_each_image(key)
            targets._fill_gaps(key)
        targets._require_one_for_each_object()
        targets._fetch_coordinates()
        return targets

    @classmethod
    def of_images(cls, given: Value, images: Images, rules: TargetRules, usual: str = "label") -> Self:
        """Read a batch's targets as `of` does, but refuse masks or coordinates on an EXIF-rotated image."""
        targets = cls.of(given, images.sizes, rules, usual)
        if images.exif_rotated and targets.spatial:
            raise NoseError(
                "a PIL image has an EXIF rotation, so its masks, boxes or keypoints could refer to the "
                "upright picture or to the stored pixels. Pass ImageOps.exif_transpose(image) for the first, "
                "or np.asarray(image) for the second"
            )
        return targets

    def keys(self, *kinds: Kind) -> list[Path]:
        """Return the keys of the targets of these kinds, such as boxes or masks, in the order of `kinds`."""
        keys = []
        for kind in kinds:
            if kind in self._keys_by_kind:
                keys += self._keys_by_kind[kind]
        return keys

    def fields(self, name: str) -> list[Path]:
        """Return the keys of the per-object values that have this name, such as "area" or "ignore"."""
        return [key for key in self.keys(Kind.FIELD) if name_of(key) == name]

    @property
    def counts(self) -> list[int]:
        """The number of objects in each image."""
        return [length_of(value) or 0 for value in self.columns[self.keys(*OBJECTS)[0]]]

    def originals(self, key: Path) -> list[Value]:
        """Return each image's value at `key`, as the model for the type of its augmented value.

        An empty value may be of any type, so another image's value takes its place, if one is not empty.
        """
        column = self.columns[key]
        example = next((value for value in column if length_of(value)), None)
        return [value if example is None or length_of(value) else example for value in column]

    def select(self, rows: slice) -> Value:
        """Return the targets of only these rows of the batch, in the structure that the user gave."""
        if not isinstance(self.given, Mapping):
            return None if self.given is None else self.given[rows]
        count = len(self.sizes)
        return self.with_columns(
            {key: column[rows] for key, column in self.columns.items() if length_of(column) == count}
        )

    def with_columns(self, changed: Columns) -> Value:
        """Return the targets in the user's structure, with the values at the keys of `changed` replaced."""
        given = self.given
        for key, column in changed.items():
            if key in self._devices:
                column = upload_column(column, self._devices[key])
            given = with_column(given, () if self.bare else key, column)
        return given

    def _fetch_coordinates(self) -> None:
        """Bring the columns that the host computes with to its memory. `with_columns` sends them back."""
        coordinates = self.keys(Kind.BOXES, Kind.KEYPOINTS, Kind.POINTS, Kind.POLYGONS)
        for key in [*coordinates, *self.fields("area"), *self.fields("ignore")]:
            device = device_of(self.columns[key])
            if device is not None:
                self._devices[key] = device
                self.columns[key] = download_column(self.columns[key])

    def _require_one_for_each_image(self, key: Path) -> None:
        """Refuse a target that lacks a value for some image, or whose `canvas_size` is not its image's."""
        column = self.columns[key]
        is_missing = self.kinds[key] in (*DENSE, Kind.IMAGE) and _has_gaps(column)
        if length_of(column) != len(self.sizes) or is_missing:
            raise NoseError(f"{describe_key(key)} must have a value for each of the {len(self.sizes)} images")
        if torch.is_tensor(column):
            return
        for value, size in zip(column, self.sizes, strict=True):
            canvas = getattr(value, "canvas_size", None)
            if canvas is not None and tuple(canvas) != size[::-1]:
                raise NoseError(
                    f"{describe_key(key)} has the canvas_size {canvas}, but its image is {size[::-1]}"
                )

    def _fill_gaps(self, key: Path) -> None:
        """Replace None by an empty list at this key. torchvision's COCO omits keys for "no objects"."""
        if _has_gaps(self.columns[key]):
            self.columns[key] = [[] if value is None else value for value in self.columns[key]]

    def _require_one_for_each_object(self) -> None:
        """Refuse a second set of boxes, and per-object targets whose lengths differ within an image."""
        if not self.keys(*OBJECTS):
            return
        boxes = self.keys(Kind.BOXES)
        if len(boxes) > 1:
            raise NoseError(
                f"{describe_key(boxes[1])} is a second set of boxes; join them, and add a field to part them"
            )
        counts = self.counts
        for key in self.keys(*OBJECTS, Kind.KEYPOINTS, Kind.FIELD):
            for row, value in enumerate(self.columns[key]):
                if length_of(value) != counts[row]:
                    raise NoseError(
                        f"image {row} has {counts[row]} objects, "
                        f"but {length_of(value)} of {describe_key(key)}. "
                        "If it does not belong to the objects, give it another role in Augment's targets="
                    )


def _has_gaps(column: Column) -> bool:
    """Return whether a list of each image's values has None for some image."""
    return isinstance(column, LISTS) and any(value is None for value in column)


def bare_name(example: Value, usual: str) -> str:
    """Name a target that came with no key: "label" for a single value, and otherwise `usual`.

    `example` is one image's value, and `usual` is the target that the recipe is for, such as "mask".
    """
    return usual if shape_of(example) or length_of(example) == 0 else "label"


def key_for_bare_target(target: Value, rules: TargetRules, usual: str) -> str | int | None:
    """Choose a key for the target of an item `(image, target)`; or return None if it is a dict, or None.

    The key is the target's position, if the user's `rules` give that a role. Otherwise it names the recipe's
    `usual` kind of target, such as "mask".
    """
    if isinstance(target, Mapping | None):
        return None
    name = bare_name(target, usual)
    role = rules.role_of((TARGET_POSITION,))
    return name if role in (None, name) else TARGET_POSITION
