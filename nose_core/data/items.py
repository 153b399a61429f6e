"""A dataset's items, in the forms that users keep them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from torch import Tensor

from ..base.errors import NoseError
from ..base.sample import Sample, describe
from .in_memory import as_tensor, has_exif_rotation, is_one_image

MODEL_KEY = "pixel_values"  # as Hugging Face's models name their images
_IMAGE_KEYS = ("image", "img", MODEL_KEY, "jpg", "jpeg", "png", "webp")  # the last four are WebDataset's


class Item(NamedTuple):
    """One item of a dataset, taken apart."""

    image: Tensor  # C×H×W
    targets: Any  # one bare target, a dict of them, or None
    others: tuple[object, ...] = ()  # the rest of a longer tuple
    for_a_model: bool = False  # whether its keys are the arguments of a Hugging Face model
    exif_rotated: bool = False  # upright, as its EXIF data asks

    @classmethod
    def of(cls, item: object, number: int) -> "Item":
        """Split a dataset's item, which is a tuple, a dict, a `Sample` or an image, into image and targets.

        `number` is the item's index in the dataset, by which an error names it.
        """
        try:
            parts = _take_apart(item)
        except NoseError as error:
            raise NoseError(f"item {number} of the data set: {error}") from None
        if parts is None:
            keys = f" of {list(item)}" if isinstance(item, Mapping) else ""
            raise NoseError(
                f'item {number} of the data set must be (image, label), a dict with "image", or an image, '
                f"not {describe(item)}{keys}"
            )
        return parts


def _take_apart(item: Any) -> Item | None:
    """Split a dataset's item into its C×H×W image and its targets. Return None if its form is unknown.

    A tuple or list is taken as (image, targets, anything else).
    """
    if isinstance(item, Mapping):
        return _take_dict_apart(item)
    if isinstance(item, Sample):
        return Item(as_tensor(item.image), {"polygons": item.polygons, "ignore": item.ignore})
    if isinstance(item, tuple | list) and item:
        image, *rest = item
        targets = rest[0] if rest else None
        return Item(as_tensor(image), targets, tuple(rest[1:]), exif_rotated=has_exif_rotation(image))
    if is_one_image(item):
        return Item(as_tensor(item), None)
    return None


def _take_dict_apart(item: Mapping[str, Any]) -> Item | None:
    """Split a dataset's dict item into its C×H×W image and its targets. Return None if no key is an image's.

    The targets are the other keys, with WebDataset's "cls" renamed to "label". A lone label is taken out of
    its dict, unless the keys are a Hugging Face model's arguments.
    """
    image_key = next((key for key in _IMAGE_KEYS if key in item), None)
    if image_key is None:
        return None
    for_a_model = image_key == MODEL_KEY
    rest = {"label" if key == "cls" else key: value for key, value in item.items() if key != image_key}
    has_only_a_label = list(rest) == ["label"] and not for_a_model
    targets = rest["label"] if has_only_a_label else rest or None
    image = item[image_key]
    return Item(as_tensor(image), targets, for_a_model=for_a_model, exif_rotated=has_exif_rotation(image))
