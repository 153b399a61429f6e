"""The engine's public face: a recipe's schedule and ops, laid over one training run."""

from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..base.errors import NoseError
from ..base.rng import Stream, random_bits
from ..base.sample import Sample, describe
from ..ops.apply import apply_steps
from ..ops.op import Step
from ..plan import Plan, Plans
from ..plan.sampler import Deck, Samples
from ..plan.schedule import RestartCheck, Stage, Timeline
from ..recipe import Recipe, load_recipe
from ..recipe.pool import build_pool, require_extra_ops_drawn
from ..recipe.tables import Fit, LabelledAugmentSettings

if TYPE_CHECKING:
    from torch import Tensor

    from .compose import StageTransform
    from .finish import NetworkInput

_EPOCHS_IF_UNKNOWN = 30  # for `auto`: a middling run, whose stages are never far from the best


class Augment:
    """Staged augmentation. No result depends on earlier calls, so every copy in every worker agrees.

    `recipe` is a name or a TOML path, and the keywords from `seed` on override it; `extra_ops` and
    `exclude_ops` add to its own. Give the length of training as `epochs` or as `steps`.
    """

    def __init__(
        self,
        recipe: str | Path | Recipe,
        *,
        epochs: int | None = None,
        steps: int | None = None,
        steps_per_epoch: int | None = None,
        rank: int | None = None,
        seed: int | None = None,
        schedule: str | Sequence[Stage | Mapping[str, Any]] | None = None,
        num_classes: int | None = None,
        size: int | Sequence[int] | None = None,
        fit: Fit | None = None,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        flip: bool | None = None,
        extra_ops: Sequence[str] | None = None,
        exclude_ops: Sequence[str] | None = None,
    ) -> None:
        given = recipe if isinstance(recipe, Recipe) else load_recipe(recipe)
        overrides = {
            "seed": seed,
            "augment.schedule": schedule,
            "augment.num_classes": num_classes,
            "augment.size": size,
            "augment.fit": fit,
            "augment.mean": mean,
            "augment.std": std,
            "augment.flip": flip,
        }
        self.recipe = given.changed(overrides).with_ops(extra_ops or (), exclude_ops or ())
        self.seed, self.resample = self.recipe.seed, self.recipe.augment.resample
        self.ops = build_pool(self.recipe.augment)
        if epochs is None and steps is None:
            epochs = self.recipe.train.epochs
        self.epochs, self.steps, self.steps_per_epoch, self.rank = epochs, steps, steps_per_epoch, rank
        self._decks: dict[Stage, Deck] = {}
        self._restarts = RestartCheck(steps, steps_per_epoch) if steps else None
        if extra_ops or given is not recipe:  # a run checks its own recipe, once, as it starts
            require_extra_ops_drawn(self.stages, self.recipe.augment)

    def for_loader(self, steps_per_epoch: int, rank: int) -> "Augment":
        """A copy that knows what only its loader does."""
        own = copy(self)
        vars(own).pop("timeline", None)
        own.steps_per_epoch, own.rank = steps_per_epoch, rank
        return own

    @property
    def stages(self) -> tuple[Stage, ...]:
        epochs: float | None = self.epochs
        if self.steps is not None:
            epochs = self.steps / self.steps_per_epoch if self.steps_per_epoch else _EPOCHS_IF_UNKNOWN
        return self.recipe.augment.stages(epochs)

    @cached_property
    def timeline(self) -> Timeline:
        """Laid out on first use, since a `Loader`'s copy may yet be given the steps in an epoch."""
        return Timeline(
            self.stages, epochs=self.epochs, steps=self.steps, steps_per_epoch=self.steps_per_epoch
        )

    @cached_property
    def network_input(self) -> "NetworkInput":
        from .finish import NetworkInput

        if not isinstance(self.recipe.augment, LabelledAugmentSettings):
            raise NoseError(
                f"a {self.recipe.task} recipe augments one image at a time: "
                "call augment(image, polygons=..., epoch=..., index=...)"
            )
        return NetworkInput(self.recipe.augment)

    def __call__(
        self,
        images: Any,
        labels: Any = None,
        *,
        epoch: int | None = None,
        step: int | None = None,
        polygons: Any = None,
        ignore: Any = None,
        index: int | None = None,
    ) -> Any:
        """Augment a batch with `labels`, into normalised inputs and soft targets. Or augment one image,
        whose place in the data set is `index`, into a `Sample`."""
        if self._restarts and step is not None:
            self._restarts.see(step)
        if labels is None and index is not None:
            [plan] = self.draw([index], epoch=epoch, step=step)
            return self.apply(Sample.of(images, polygons, ignore), plan)
        if labels is None or any(given is not None for given in (polygons, ignore, index)):
            raise NoseError(
                "call augment(images, labels, epoch=..., step=...) for a batch, "
                "or augment(image, polygons=..., epoch=..., index=...) for one image"
            )
        return self.network_input.finish(*self.unfinished(images, labels, epoch, step))

    def unfinished(
        self, images: Any, labels: Any, epoch: int | None, step: int | None
    ) -> tuple["Tensor", "Tensor", Step | None]:
        """A batch that has had all but mixing and normalising: its uint8 images, its targets, and its mix."""
        if step is None:
            raise NoseError("pass step=N, the batch's number, or every batch would draw the same ops")

        from ..base.devices import process_rank
        from ..data.in_memory import Images
        from .apply import RowError, apply_plans

        (batch, grey), network_input = Images.of(images), self.network_input
        count, device = len(batch), (batch[0] if isinstance(batch, list) else batch).device
        targets = network_input.targets(labels, count, device)
        samples = random_bits(self.seed, Stream.ROWS, process_rank(self.rank), step, np.arange(count))
        plans = self.draw(samples, epoch=epoch, step=step)
        try:
            batch = apply_plans(batch, plans, self.resample)
        except RowError as error:
            row = error.row
            raise RowError(f"image {row} of the batch ({plans[row]}): {error}", row) from error.__cause__
        return network_input.stack(batch, grey), targets, self.draw_mix(samples, epoch=epoch, step=step)

    def prepare(self, images: Any) -> "Tensor":
        """A batch, or one image, as the trained network should see it: sized and normalised, and no more."""
        from ..data.in_memory import Images, is_one_image

        single = is_one_image(images)
        central = self.network_input.central(*Images.of([images] if single else images))
        inputs = self.network_input.normalise(central).contiguous()
        return inputs[0] if single else inputs

    def as_transform(self, stage: str, *, baseline: bool = True) -> "StageTransform":
        """One stage's ops for each image, to put in torchvision's `Compose`."""
        from .compose import StageTransform

        return StageTransform(self, stage, baseline)

    def as_albumentations(self, stage: str, *, baseline: bool = True, p: float = 1) -> Any:
        """One stage's ops for each image, to put in `A.Compose`. Boxes and keypoints follow."""
        from .albumentations import AlbumentationsStage

        return AlbumentationsStage(self.as_transform(stage, baseline=baseline), p)

    def stage(self, epoch: int | None = None, step: int | None = None) -> Stage:
        """Without `step`, the stage in which the epoch starts."""
        return self.timeline.stage(epoch, step if self.epochs is None else step or 0)

    def draw(self, samples: Samples, *, epoch: int | None = None, step: int | None = None) -> Plans:
        """What will happen to each of these samples at this point in training."""
        return self._deck(epoch, step).draw(self.seed, self._moment(epoch, step), samples)

    def draw_mix(self, samples: Samples, *, epoch: int | None = None, step: int | None = None) -> Step | None:
        """What will then mix them, if they are a batch."""
        return self._deck(epoch, step).draw_mix(self.seed, self._moment(epoch, step), samples)

    def apply(self, sample: Sample, plan: Plan) -> Sample:
        return apply_steps(sample, plan.steps, self.resample)

    def apply_batch(self, images: "Tensor", plans: Sequence[Plan]) -> "Tensor":
        """Apply a plan to each of N×3×H×W uint8 images, on their device."""
        import torch

        from .apply import apply_plans

        if not torch.is_tensor(images) or (images.dtype, images.shape[:-2]) != (torch.uint8, (len(plans), 3)):
            raise NoseError(f"pass a {len(plans)}×3×H×W uint8 tensor, not {describe(images)}")
        results = apply_plans(images, Plans.of(plans), self.resample) if plans else images
        if isinstance(results, list):
            raise NoseError("the plans leave the images at different sizes; apply them one by one")
        return results.clone() if results is images else results

    def _deck(self, epoch: int | None, step: int | None) -> Deck:
        stage = self.timeline.stage(epoch, step)
        return self._decks.get(stage) or self._decks.setdefault(stage, Deck(stage, self.ops))

    def _moment(self, epoch: int | None, step: int | None) -> int:
        return (step if self.epochs is None else epoch) or 0

    def __repr__(self) -> str:
        stages = ", then ".join(map(str, self.stages))
        return f"<Augment of {len(self.ops)} ops, seed {self.seed}: {stages}>"
