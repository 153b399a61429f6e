"""One stage as a transform in someone else's pipeline, which knows nothing of epochs."""

from collections.abc import Callable
from typing import Any

import torch

from ..base.errors import NoseError
from ..base.sample import Sample, describe
from ..data.in_memory import as_array, as_rgb, is_one_image, like
from ..plan.schedule import Stage


class StageTransform:
    """Takes a PIL image, an array or a tensor, and returns the same kind, neither mixed nor normalised."""

    def __init__(self, stage: Stage, augment_one: Callable[[Stage, Sample, int], Sample]) -> None:
        self.stage, self._augment_one = stage, augment_one

    def __call__(self, image: Any, *labels: Any) -> Any:
        """It draws from PyTorch's generator, as torchvision's transforms do. Class labels pass through."""
        if not is_one_image(image) or any(getattr(label, "ndim", 0) > 1 for label in labels):
            raise NoseError(
                f"pass one image, and at most its class, not {', '.join(map(describe, (image, *labels)))}; "
                "for boxes, use augment.as_albumentations(...) or augment(image, polygons=...)"
            )
        result, _ = self.apply(image, None, int(torch.randint(2**62, ())))
        return (result, *labels) if labels else result

    def apply(self, image: Any, polygons: Any, seed: int) -> tuple[Any, Sample]:
        array = as_array(image)
        sample = self._augment_one(self.stage, Sample.of(as_rgb(array), polygons), seed)
        return like(image, sample.image, grey=array.shape[2] == 1), sample

    def __repr__(self) -> str:
        return f"<NOSE stage {self.stage}>"
