"""A data set's items, in the forms that users keep them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from torch import Tensor

from ..base.errors import NoseError
from ..base.sample import describe
from .in_memory import as_tensor, is_one_image, is_turned

MODEL_KEY = "pixel_values"  # as Hugging Face's models name their images
_IMAGE_KEYS = ("image", "img", MODEL_KEY, "jpg", "jpeg", "png", "webp")  # the last are WebDataset's


class Item(NamedTuple):
    image: Tensor
    targets: Any  # one bare target, a dict of them, or None
    others: tuple[Any, ...] = ()  # the rest of a longer tuple
    for_a_model: bool = False
    turned: bool = False  # upright, as its EXIF data asks

    @classmethod
    def of(cls, item: Any, number: int) -> "Item":
        try:
            if isinstance(item, Mapping) and (key := next(filter(item.__contains__, _IMAGE_KEYS), None)):
                rest = {
                    "label" if name == "cls" else name: value for name, value in item.items() if name != key
                }
                targets = rest["label"] if [*rest] == ["label"] and key != MODEL_KEY else rest or None
                return cls(
                    as_tensor(item[key]), targets, for_a_model=key == MODEL_KEY, turned=is_turned(item[key])
                )
            if isinstance(item, tuple | list) and item:
                targets = item[1] if len(item) > 1 else None
                return cls(as_tensor(item[0]), targets, tuple(item[2:]), turned=is_turned(item[0]))
            if is_one_image(item):
                return cls(as_tensor(item), None)
        except NoseError as error:
            raise NoseError(f"item {number} of the data set: {error}") from None
        keys = f" of {list(item)}" if isinstance(item, Mapping) else ""
        raise NoseError(
            f'item {number} of the data set must be (image, label), a dict with "image", or an image, '
            f"not {describe(item)}{keys}"
        )
