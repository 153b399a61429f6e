"""NOSE Augment: strong data augmentation with no policy search."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .base.errors import NoseError as NoseError
    from .base.sample import Sample as Sample
    from .loading.huggingface import AugmentedTrainer as AugmentedTrainer
    from .loading.loader import Loader as Loader
    from .ops.registry import register_op as register_op
    from .pipeline.albumentations import register_albumentations as register_albumentations
    from .pipeline.augment import Augment as Augment
    from .pipeline.one_image import apply_op as apply_op
    from .plan.schedule import Stage as Stage

# Imported on first use, so that the command line starts without NumPy, Numba or OpenCV.
_HOMES = {
    "Augment": "pipeline.augment",
    "apply_op": "pipeline.one_image",
    "Loader": "loading.loader",
    "NoseError": "base.errors",
    "register_op": "ops.registry",
    "Sample": "base.sample",
    "Stage": "plan.schedule",
}
__all__ = list(_HOMES)
# `import *` leaves these out, as they need optional packages.
_HOMES["AugmentedTrainer"] = "loading.huggingface"
_HOMES["register_albumentations"] = "pipeline.albumentations"


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)
