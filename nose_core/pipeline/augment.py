"""`Augment`: applies a recipe's staged augmentation to training batches."""

from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..base.devices import process_rank
from ..base.errors import NoseError, unknown
from ..base.rng import Stream, random_bits
from ..base.sample import Sample
from ..data.in_memory import Images, is_one_image
from ..ops.apply import apply_transforms
from ..ops.op import BASELINE
from ..plan import Plan, Plans
from ..plan.sampler import Indices, PlanSampler
from ..plan.schedule import RestartCheck, Stage, Timeline
from ..recipe import LabelledAugmentSettings, Recipe, load_recipe
from ..recipe.pool import build_pool, require_extra_ops_drawn
from ..recipe.tables import Fit
from ..settings import AUTO
from .apply import RowError, apply_plans
from .compose import StageTransform
from .finish import NetworkInput, to_grey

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
        self._samplers: dict[Stage, PlanSampler] = {}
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
    def network_input(self) -> NetworkInput:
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
        plans: Plans | None = None,
    ) -> Any:
        """Augment a batch with `labels`, into normalised inputs and soft targets; by `plans`, if you have
        drawn them. Or augment one image, whose place in the data set is `index`, into a `Sample`."""
        if self._restarts and step is not None:
            self._restarts.see(step)
        if labels is None and index is not None and plans is None:
            [plan] = self.draw([index], epoch=epoch, step=step)
            return self.apply(Sample.of(images, polygons, ignore), plan)
        if labels is None or any(given is not None for given in (polygons, ignore, index)):
            raise NoseError(
                "call augment(images, labels, epoch=..., step=...) for a batch, "
                "or augment(image, polygons=..., epoch=..., index=...) for one image"
            )
        images = Images.of(images)
        plans = self.draw(len(images.batch), epoch=epoch, step=step) if plans is None else plans
        if not isinstance(plans, Plans):  # a list of them has lost the batch's mixing
            raise NoseError(f"plans must be what `draw` returned, not a {type(plans).__name__}")
        return self.finish(self.apply_batch(images, plans, resize=True), labels, plans)

    def draw(self, images: int | Indices, *, epoch: int | None = None, step: int | None = None) -> Plans:
        """The plans of a batch at this point in training. Given its length, they are those of the call on a
        batch. Given its images' indices in the data set, they are those of `index=` and of `nose run`."""
        if isinstance(images, int | np.integer):
            if step is None:
                raise NoseError("pass step=N, the batch's number, or every batch would draw the same ops")
            images = random_bits(self.seed, Stream.ROWS, process_rank(self.rank), step, np.arange(images))
        time = (step if self.epochs is None else epoch) or 0
        return self.sampler(self.timeline.stage(epoch, step)).draw(self.seed, time, images)

    def apply(self, sample: Sample, plan: Plan) -> Sample:
        return apply_transforms(sample, plan.transforms, self.resample)

    def apply_batch(self, images: Any, plans: Sequence[Plan], *, resize: bool = False) -> Tensor:
        """Apply a plan to each image, on its device, into one uint8 tensor. With `resize`, any that are not
        yet at the recipe's size are then brought to it."""
        if not plans and torch.is_tensor(images) and not len(images):
            return images.clone()
        batch, grey = Images.of(images)
        if len(batch) != len(plans):
            raise NoseError(f"pass a plan for each of the {len(batch)} images, not {len(plans)}")
        try:
            results = apply_plans(batch, Plans.of(plans), self.resample)
        except RowError as error:
            row = error.row
            raise RowError(f"image {row} of the batch ({plans[row]}): {error}", row) from error.__cause__
        if resize:
            results = self.network_input.resize(results)
        if isinstance(results, list):
            raise NoseError("the plans leave the images at different sizes; apply them one by one")
        results = to_grey(results) if grey else results
        return results.clone() if results is batch else results

    def finish(self, images: Tensor, labels: Any, plans: Plans) -> tuple[Tensor, Any]:
        """Mix and normalise what `apply_batch` gave. Without labels there are no targets, and no mixing."""
        targets = None if labels is None else self.network_input.targets(labels, len(images), images.device)
        return self.network_input.finish(images, targets, plans.mix)

    def prepare(self, images: Any) -> Tensor:
        """A batch, or one image, for validation or inference: resized and normalised, and no more."""
        single = is_one_image(images)
        batch, grey = Images.of([images] if single else images)
        central = self.network_input.central(batch)
        inputs = self.network_input.normalise(to_grey(central) if grey else central).contiguous()
        return inputs[0] if single else inputs

    def as_transform(self, stage: str, *, baseline: bool = True) -> StageTransform:
        """One stage's ops for each image, to put in torchvision's `Compose`."""
        stages = {each.name: each for each in self.stages}
        if stage not in stages:
            paper = "; schedule='nose' has the paper's stages at any length"
            hint = paper if self.recipe.augment.schedule == AUTO else ""
            raise NoseError(f"{unknown('stage', str(stage), stages)}{hint}")
        categories = tuple(each for each in stages[stage].categories if baseline or each != BASELINE)
        return StageTransform(stages[stage].model_copy(update={"categories": categories}), self._in_stage)

    def as_albumentations(self, stage: str, *, baseline: bool = True, p: float = 1) -> Any:
        """One stage's ops for each image, to put in `A.Compose`. Boxes and keypoints follow."""
        from .albumentations import AlbumentationsStage

        return AlbumentationsStage(self.as_transform(stage, baseline=baseline), p)

    def stage(self, epoch: int | None = None, step: int | None = None) -> Stage:
        """Without `step`, the stage in which the epoch starts."""
        return self.timeline.stage(epoch, step if self.epochs is None else step or 0)

    def sampler(self, stage: Stage) -> PlanSampler:
        return self._samplers.get(stage) or self._samplers.setdefault(stage, PlanSampler(stage, self.ops))

    def _in_stage(self, stage: Stage, sample: Sample, seed: int) -> Sample:
        [plan] = self.sampler(stage).draw(self.seed, process_rank(self.rank), [seed])
        return self.apply(sample, plan)

    def __repr__(self) -> str:
        stages = ", then ".join(map(str, self.stages))
        return f"<Augment of {len(self.ops)} ops, seed {self.seed}: {stages}>"
