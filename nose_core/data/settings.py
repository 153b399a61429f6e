"""The settings that every task's [data] table shares."""

import json
from typing import Literal

from pydantic import field_validator

from ..settings import Settings

TOP_BITS = "top-bits"


class ImageSettings(Settings):
    # The values that become black and white in an image of more than 8 bits, or of signed ones.
    range: tuple[float, float] | Literal["top-bits"] | None = None
    drop_alpha: bool | None = None  # take the colours under transparent pixels as they are stored
    keep_copies: bool | None = None  # score test images that are also training images

    def for_pixels(self) -> "ImageSettings":
        """Only those that decide how an image is read."""
        return ImageSettings(range=self.range, drop_alpha=self.drop_alpha or None)

    def metadata(self) -> dict[str, str]:
        """What the user of an exported network needs, to read images as it was trained on them."""
        return {"range": json.dumps(self.range)} if self.range else {}

    @field_validator("range")
    @classmethod
    def _rise(cls, given: tuple[float, float] | str | None) -> tuple[float, float] | str | None:
        if isinstance(given, tuple) and given[0] >= given[1]:
            raise ValueError("must be [black, white], with black the lower")
        return given


DEFAULTS = ImageSettings()
