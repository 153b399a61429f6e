"""One stage as a transform in someone else's pipeline, which knows nothing of epochs."""

from typing import TYPE_CHECKING, Any

import torch

from ..base.devices import process_rank
from ..base.errors import NoseError, unknown
from ..base.sample import Sample, describe
from ..data.in_memory import as_array, as_rgb, is_one_image, like
from ..ops.op import BASELINE
from ..plan.sampler import Deck
from ..settings import AUTO

if TYPE_CHECKING:
    from .augment import Augment


class StageTransform:
    """Takes a PIL image, an array or a tensor, and returns the same kind, neither mixed nor normalised."""

    def __init__(self, augment: "Augment", name: str, baseline: bool) -> None:
        stages = {stage.name: stage for stage in augment.stages}
        if name not in stages:
            paper = "; schedule='nose' has the paper's stages at any length" * (
                augment.recipe.augment.schedule == AUTO
            )
            raise NoseError(f"{unknown('stage', str(name), stages)}{paper}")
        categories = tuple(each for each in stages[name].categories if baseline or each != BASELINE)
        self.augment, self.stage = augment, stages[name].model_copy(update={"categories": categories})
        self.deck = Deck(self.stage, augment.ops)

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
        augment, array = self.augment, as_array(image)
        [plan] = self.deck.draw(augment.seed, process_rank(augment.rank), [seed])
        sample = augment.apply(Sample.of(as_rgb(array), polygons), plan)
        return like(image, sample.image, grey=array.shape[2] == 1), sample

    def __repr__(self) -> str:
        return f"<NOSE stage {self.stage}>"
