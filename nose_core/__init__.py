"""NOSE Augment: strong data augmentation with no policy search, in stages from hard to easy.

Start with one of these:

- `Augment` augments batches, or single images, with their labels, masks, boxes, keypoints and polygons.
- `Loader` is a `DataLoader` that applies an `Augment` in its workers.
- `apply_op` applies one op to one image, and `register_op` adds an op of your own.
- `Stage` describes a stage of a schedule of your own, and `Sample` holds an image with its polygons.
- `register_albumentations` and `AugmentedTrainer` need the extras `albumentations` and `huggingface`.

A mistake in an argument or a file raises `NoseError`. Messages go to `logging.getLogger("nose")`.

Examples:
    >>> import torch
    >>> from nose_core import Augment, Loader
    >>> dataset = [(torch.zeros(3, 32, 32, dtype=torch.uint8), n % 10) for n in range(100)]
    >>> loader = Loader(dataset, Augment("classification", epochs=20, num_classes=10), batch_size=50)
    >>> for epoch in range(20):
    ...     loader.set_epoch(epoch)
    ...     for inputs, targets in loader:
    ...         pass  # train
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .augment import Augment as Augment
    from .base.errors import NoseError as NoseError
    from .base.sample import Sample as Sample
    from .integrations.albumentations import register_albumentations as register_albumentations
    from .integrations.huggingface import AugmentedTrainer as AugmentedTrainer
    from .loader import Loader as Loader
    from .ops.registry import register_op as register_op
    from .pipeline.one_image import apply_op as apply_op
    from .plan.schedule import Stage as Stage

__version__ = "0.3.0"

# `import *` leaves out the two names that need optional packages.
__all__ = ["Augment", "Loader", "NoseError", "Sample", "Stage", "apply_op", "register_op"]

# Each name is imported on first use, so that the command line starts without NumPy, Numba or OpenCV.
_MODULES = {
    "Augment": "augment",
    "AugmentedTrainer": "integrations.huggingface",
    "Loader": "loader",
    "NoseError": "base.errors",
    "Sample": "base.sample",
    "Stage": "plan.schedule",
    "apply_op": "pipeline.one_image",
    "register_albumentations": "integrations.albumentations",
    "register_op": "ops.registry",
}

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".{_MODULES[name]}", __name__), name)


def __dir__() -> list[str]:
    """List the names that are imported on first use too, for `help` and for completion."""
    return sorted({*globals(), *__all__})
