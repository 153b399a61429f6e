"""Filling the templates, with their pictures inside them. Users' text is always escaped."""

import base64
import io
from typing import TYPE_CHECKING, Any

import numpy as np
from jinja2 import Environment, PackageLoader

from ..data.images import encode_image
from ..drawing.sheets import scaled

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def render(template: str, **values: Any) -> str:
    pages = Environment(loader=PackageLoader("nose_core.reporting"), autoescape=True)
    pages.filters |= {"image_url": _image_url, "kind": lambda value: type(value).__name__}
    return pages.get_template(template).render(values)


def figure_url(figure: "Figure") -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=130)
    return _data_url("png", png.getvalue())


def _image_url(image: np.ndarray, longest_side: int | None = None) -> str:
    image = scaled(image, longest_side) if longest_side else image
    return _data_url("jpeg", encode_image(image, ".jpg"))


def _data_url(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
