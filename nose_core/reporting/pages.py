"""Rendering the HTML templates, with their pictures embedded. Users' text is always escaped."""

import base64
import io
from typing import TYPE_CHECKING

import numpy as np
from jinja2 import Environment, PackageLoader

from ..data.images import encode_image
from ..drawing.sheets import resize_for_display

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def render(template: str, **values: object) -> str:
    """Return the HTML of a file in `templates/`, filled in with these values."""
    environment = Environment(loader=PackageLoader("nose_core.reporting"), autoescape=True)
    environment.filters["image_url"] = _image_url
    environment.filters["type_name"] = lambda value: type(value).__name__
    return environment.get_template(template).render(values)


def figure_url(figure: "Figure") -> str:
    """Return a Matplotlib figure as a PNG data URL."""
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=130)
    return _data_url("png", png.getvalue())


def _image_url(image: np.ndarray, longest_side: int | None = None) -> str:
    """Return an RGB image as a JPEG data URL, resized if `longest_side` is given."""
    if longest_side:
        image = resize_for_display(image, longest_side)
    return _data_url("jpeg", encode_image(image, ".jpg"))


def _data_url(image_format: str, content: bytes) -> str:
    """Return an encoded image as a data URL, for embedding in HTML. The format is "png" or "jpeg"."""
    return f"data:image/{image_format};base64,{base64.b64encode(content).decode()}"
