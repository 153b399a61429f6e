"""The settings that every task's [data] table shares."""

import json
from typing import ClassVar, Literal

from pydantic import PositiveInt, field_validator

from ..settings import MigratableSettings

TOP_BITS = "top-bits"  # a `range` that keeps the top 8 of 16 bits


class ImageSettings(MigratableSettings):
    """The settings for reading images, and for keeping leaks out of metrics.

    Attributes:
        range: The values `[black, white]` of high-bit-depth images, or "top-bits" to keep the top 8 of 16
            bits. "auto" measures them on the training set.
        clip: Whether to clip an image that lies far outside `range`. Otherwise it is refused.
        drop_alpha: Whether to ignore transparency, and take the colours as they are stored.
        bands: The bands of a TIFF to read, counting from 1: one for grey, or three for red, green and blue.
        first_page: Whether to read the first page or frame of a file that has several. Otherwise it is
            refused.
        keep_copies: Whether to score test images that leak from training. "auto" does so only for published
            datasets such as CIFAR-10.
    """

    range: tuple[float, float] | Literal["top-bits"] | None = None
    clip: bool | None = None
    drop_alpha: bool | None = None
    bands: tuple[PositiveInt, ...] | None = None
    first_page: bool | None = None
    keep_copies: bool | None = None

    migration_only: ClassVar[tuple[str, ...]] = ("as_in_format",)
    as_in_format: Literal[2] | None = None  # read and split the data as runs of that format did

    @property
    def legacy(self) -> bool:
        """Whether the data is read and split as older releases did, for a run folder of format 1 or 2."""
        return self.as_in_format is not None

    def for_pixels(self) -> "ImageSettings":
        """Return only the settings that decide how an image is read."""
        names = set(ImageSettings.model_fields) - {"keep_copies"}
        return ImageSettings(**{name: getattr(self, name) for name in names})

    def metadata(self) -> dict[str, str]:
        """Return the settings that the user of an exported network needs, to read images as training did.

        They are "range" (the values of black and white) and "bands" (a TIFF's channels), as JSON, if set.
        """
        values = {"range": self.range, "bands": self.bands}
        return {name: json.dumps(value) for name, value in values.items() if value}

    @field_validator("range")
    @classmethod
    def _check_range(cls, given: tuple[float, float] | str | None) -> tuple[float, float] | str | None:
        """Refuse a `range` setting, the pixel values of (black, white), in which black is not the lower."""
        if isinstance(given, tuple) and given[0] >= given[1]:
            raise ValueError("must be [black, white], with black the lower")
        return given

    @field_validator("bands")
    @classmethod
    def _check_bands(cls, given: tuple[int, ...] | None) -> tuple[int, ...] | None:
        """Refuse a `bands` setting, which picks channels of a TIFF, unless it picks one or three."""
        if given is not None and len(given) not in (1, 3):
            raise ValueError("must be one band for grey, or three for red, green and blue")
        return given


DEFAULTS = ImageSettings()
