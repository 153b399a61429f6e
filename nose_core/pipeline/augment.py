"""`Augment`: applies a recipe's staged augmentation to training batches."""

import warnings
from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..base.console import logger
from ..base.devices import process_rank
from ..base.errors import NoseError, unknown
from ..base.rng import Stream, random_bits
from ..base.sample import Sample, describe, is_rgb
from ..data.data_sets import class_count
from ..data.in_memory import Images, is_one_image
from ..data.pixels import Range
from ..ops.apply import apply_transforms
from ..ops.forms import MixOp
from ..ops.op import BASELINE
from ..plan import Plan, Plans
from ..plan.findings import Findings, ever_mirror
from ..plan.sampler import Indices, PlanSampler
from ..plan.schedule import RestartCheck, Stage, Timeline
from ..primitives.mix import Mixing
from ..probing import look_at
from ..recipe import LabelledAugmentSettings, Recipe, load_recipe
from ..recipe.pool import build_pool, require_extra_ops_drawn, with_ops_of
from ..recipe.tables import Fit
from ..settings import AUTO
from .batch import Applied, Partners, Unfinished, mixing_of
from .compose import StageTransform
from .examples import ExampleReader
from .finish import NetworkInput
from .one_image import apply_to_one
from .samples import augment_samples
from .targets import BoxFormat, Kind, Role, TargetRules, Targets, soft_labels
from .views import RepeatedCalls, joined_views

_MANUAL_SEEDS = 2**53  # PyTorch starts at a random seed of 64 bits, with which no resume would repeat a run
_EPOCHS_IF_UNKNOWN = 30  # for `auto`: a middling run, whose stages are never far from the best


class Augment:
    """Augment training batches in stages, strongly at first and hardly at all at the end.

    What is drawn depends only on the seed and the place in training, so all copies agree.

    Args:
        recipe: A recipe's name or TOML path, such as "classification", "segmentation", "detection" or
            "keypoints". The arguments from `seed` to `exclude_ops` override it.
        epochs: The length of training. By default, the recipe's.
        steps: The length of training in batches, in place of `epochs`.
        steps_per_epoch: The batches in an epoch. It is needed with fewer epochs than stages.
        data: The training set. The default schedule looks at it once, to find which ops are safe.
        pretrained: Whether the model is being fine-tuned, which allows stronger ops.
        rank: This process's number, which keeps its draws apart. By default, from `torch.distributed`.
        seed: The seed of every draw. By default, the recipe's, or what `torch.manual_seed` was given.
        schedule: A schedule's name, or a list of stages.
        num_classes: The width of the soft labels. By default, the number that `data` lists.
        size: The size of the results: a side, or (height, width).
        fit: "whole" stretches an image to `size`, and "crop" takes its centre.
        mean: What normalising subtracts, from 0 to 1: one value, or one for each channel.
        std: What normalising divides by, in the same form.
        flip: Whether to mirror. By default, only if `data` shows that to be safe.
        extra_ops: Ops to add to the recipe's.
        exclude_ops: Ops to leave out.
        value_range: The values of black and white, for images that are not uint8.
        targets: The role of each key that is not well known, such as `{"depth": "map", "gps": "keep"}`.
        box_format: The format of boxes, in and out: "xyxy", "xywh" or "cxcywh".
        normalized_boxes: Whether boxes are shares of the image's width and height.
        ignore_index: The value of a mask where a warp uncovers it. By default, the border is reflected.
        mirror_pairs: The keypoints that swap in a mirror. Keypoints are never mirrored without it.
        min_visibility: The share of an object that must still show for it to be kept.
        min_side: The shortest side, in pixels, of a box that is kept.
        pass_through: Keys with the role "keep".

    Examples:
        >>> augment = Augment("classification", epochs=200, num_classes=10)
        >>> images = torch.zeros(8, 3, 32, 32, dtype=torch.uint8)
        >>> inputs, targets = augment(images, torch.arange(8), epoch=0, step=0)
        >>> targets.shape
        torch.Size([8, 10])
    """

    def __init__(
        self,
        recipe: str | Path | Recipe,
        *,
        epochs: int | None = None,
        steps: int | None = None,
        steps_per_epoch: int | None = None,
        data: Any = None,
        pretrained: bool | None = None,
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
        value_range: Range | None = None,
        targets: Mapping[str | int, Role] | None = None,
        box_format: BoxFormat = "xyxy",
        normalized_boxes: bool = False,
        ignore_index: int | None = None,
        mirror_pairs: Sequence[Sequence[int]] | None = None,
        min_visibility: float = 0.25,
        min_side: float = 1,
        pass_through: Sequence[str] = (),
    ) -> None:
        torchs_seed = torch.initial_seed() if torch.initial_seed() < _MANUAL_SEEDS else 0
        given = recipe if isinstance(recipe, Recipe) else load_recipe(recipe, seed=torchs_seed)
        self.follows_torch = seed is None and given is not recipe and given.seed == torchs_seed
        rules = {
            "roles": targets or {},
            "box_format": box_format,
            "normalized_boxes": normalized_boxes,
            "ignore_index": ignore_index,
            "mirror_pairs": mirror_pairs,
            "min_visibility": min_visibility,
            "min_side": min_side,
            "pass_through": pass_through,
        }
        self.rules, self.value_range = TargetRules.checked(rules, "the options given"), value_range
        if value_range is not None and not (len(value_range) == 2 and value_range[0] < value_range[1]):
            raise NoseError(f"value_range must be (black, white), the lower first, not {value_range}")
        if given.augment.targets == "keypoints" and mirror_pairs is None:
            if flip:
                warnings.warn(
                    "flip=True mirrors nothing until mirror_pairs says which points swap", stacklevel=2
                )
            flip = False
        overrides = {
            "seed": seed,
            "model.pretrained": pretrained,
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
        self._asked_for = [op for op in self.ops if op.name in self.recipe.augment.extra_ops]
        if epochs is None and steps is None:
            epochs = self.recipe.train.epochs
        self.epochs, self.steps, self.steps_per_epoch, self.rank = epochs, steps, steps_per_epoch, rank
        self._samplers: dict[Stage, PlanSampler] = {}
        self._restarts = RestartCheck(steps, steps_per_epoch) if steps else None
        self._repeats = RepeatedCalls()
        self.findings: Findings | None = None
        if data is not None:
            self._analyse(data)
            self._count_classes(data)
        if flip and not ever_mirror(self.stages):
            warnings.warn(
                "flip=True mirrors nothing, as every stage leaves it out; try schedule='auto'", stacklevel=2
            )
        if extra_ops or schedule or given is not recipe:  # a run checks its own recipe, once, as it starts
            require_extra_ops_drawn(self.stages, self.recipe.augment)

    def with_data_analysis(self, data: Any, **workers: Any) -> "Augment":
        """Return a copy that has looked at the data, unless this one has. `workers` are `DataLoader`'s."""
        if self.findings:
            return self
        own = self.with_length(epochs=self.epochs, steps=self.steps)
        own._analyse(data, **workers)
        return own

    def with_class_count(self, data: Any) -> "Augment":
        """Return a copy that has the number of classes that the dataset lists, unless one is known."""
        if getattr(self.recipe.augment, "num_classes", None):
            return self
        own = self.with_length(epochs=self.epochs, steps=self.steps)
        vars(own).pop("network_input", None)
        own._count_classes(data)
        return own

    def _count_classes(self, data: Any) -> None:
        if self.recipe.augment.targets == "label" and (classes := class_count(data)):
            self.recipe = self.recipe.reopened(among=["augment.num_classes"])
            self.recipe = self.recipe.filled({"augment.num_classes": classes})

    def _analyse(self, data: Any, **workers: Any) -> None:
        self.recipe = self.recipe.reopened(among=["augment.schedule"])  # a run chose it for its own data
        settings = self.recipe.augment
        if isinstance(settings, LabelledAugmentSettings) and settings.looks_at_data:
            reader = ExampleReader(data, self.rules, settings.targets, self.value_range)
            self.findings = look_at(reader.examples(self._epochs() or 1, settings.size, **workers), settings)
            logger.info("\n".join(self.findings.lines))

    def for_loader(self, steps_per_epoch: int | None, rank: int) -> "Augment":
        """Return a copy that knows the steps in an epoch and the process's rank."""
        own = self.with_length(epochs=self.epochs, steps=self.steps)
        own.steps_per_epoch, own.rank = steps_per_epoch or self.steps_per_epoch, rank
        return own

    def with_length(self, *, epochs: int | None = None, steps: int | None = None) -> "Augment":
        """Return a copy for training of this length."""
        own = copy(self)
        vars(own).pop("timeline", None)
        own.epochs, own.steps = epochs, steps
        return own

    @property
    def stages(self) -> tuple[Stage, ...]:
        return self.recipe.augment.stages(self._epochs(), self.recipe.model.pretrained, self.findings)

    def _epochs(self) -> float | None:
        if self.steps is None:
            return self.epochs
        return self.steps / self.steps_per_epoch if self.steps_per_epoch else _EPOCHS_IF_UNKNOWN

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
        view: int | None = None,
        views: int | None = None,
        plans: Plans | None = None,
        return_mix: bool = False,
        index: int | None = None,
        polygons: Any = None,
        ignore: Any = None,
    ) -> Any:
        """Augment a batch into normalised inputs, and make its targets follow.

        Args:
            images: An N×C×H×W tensor, or a list of tensors, arrays or PIL images. With `index`, one image.
            labels: Class numbers, any other targets, or None.
            epoch: The epoch, from 0, which chooses the stage.
            step: The batch's number. If training is counted in steps, it counts from the start of training.
            view: The number of an independent view of the same batch.
            views: How many independent views to return.
            plans: What `draw` returned, to apply in place of a new draw.
            return_mix: Whether to return each image's partner in mixing, and that partner's weight.
            index: The image's index in the dataset, to augment one image without mixing or normalising it.
            polygons: With `index`, the image's N×P×2 polygons.
            ignore: With `polygons`, a flag for each one that does not count.

        Returns:
            `(inputs, targets)`, and then the `Partners` with `return_mix`. With `views`, each of those is a
            list. With `index`, `(image, targets)` if `labels` were given, and otherwise a `Sample`.

        Raises:
            NoseError: If the images, the targets or the arguments cannot be used as they are.
        """
        if self._restarts and step is not None:
            self._restarts.see(step)
        if return_mix and index is not None:
            raise NoseError("return_mix needs a batch: one image, given with index=, is never mixed")
        one_kind_of_target = labels is None or (polygons is None and ignore is None)
        if index is not None and plans is None and views is None and one_kind_of_target:
            plans = self.draw([index], epoch=epoch, step=step, view=view or 0)
            if labels is None and not is_rgb(images):
                raise NoseError(
                    f"the image must be an H×W×3 uint8 RGB NumPy array, not {describe(images)}; "
                    "for any other kind of image, pass its targets too, if only {}"
                )
            if labels is None:
                return self.apply(Sample.of(images, polygons, ignore), plans[0])
            return self.apply_to_one(images, labels, plans)
        if any(given is not None for given in (polygons, ignore, index)):
            raise NoseError(
                "call augment(images, targets, epoch=..., step=...) for a batch, "
                "or augment(image, polygons=..., epoch=..., index=...) for one image"
            )
        if plans is not None and not isinstance(plans, Plans):  # a list of them has lost the batch's mixing
            raise NoseError(f"plans must be what `draw` returned, not a {type(plans).__name__}")
        if views is not None and (views < 1 or view is not None or plans is not None):
            raise NoseError("views must be at least 1, and goes with neither view nor plans")
        batch = Images.of(images, self.value_range)
        if view is None and views is None and plans is None:
            view = self._repeats.view(images, (epoch, step), labelled=labels is not None)
        results = []
        for number in range(views) if views else [view or 0]:
            own = self.draw(len(batch.batch), epoch=epoch, step=step, view=number) if plans is None else plans
            results.append(self.begin(batch, labels, own, return_mix=return_mix).finish())
        return joined_views(results) if views else results[0]

    def draw(
        self, images: int | Indices, *, epoch: int | None = None, step: int | None = None, view: int = 0
    ) -> Plans:
        """The plans of a batch at this point in training. Given its length, they are those of the call on a
        batch. Given its images' indices in the data set, they are those of `index=` and of `nose run`."""
        if isinstance(images, int | np.integer):
            if step is None:
                raise NoseError("pass step=N, the batch's number, or every batch would draw the same ops")
            images = random_bits(self.seed, Stream.ROWS, process_rank(self.rank), step, np.arange(images))
        images = random_bits(Stream.VIEWS, view, images) if view else images
        time = (step if self.epochs is None else epoch) or 0
        return self.sampler(self.timeline.stage(epoch, step)).draw(self.seed, time, images)

    def begin(
        self, images: Images, targets: Any, plans: Plans, *, return_mix: bool = False, soft: bool = True
    ) -> Unfinished:
        """Apply the ops and move the targets; defer mixing and normalising the images.

        Without `soft`, labels stay as they are.
        """
        network_input, columns = self.network_input, self.read(targets, images)
        applied = Applied.of(
            images, columns, plans, self.resample, self.rules, self._asked_for, network_input
        )
        labels = columns.keys(Kind.LABEL)
        # Mixing needs something that tells the loss of it.
        mixing = applied.mixing() if return_mix or (soft if labels else columns.spatial) else None
        changed = applied.followed(mixing) | applied.aligned_inputs(network_input, mixing)
        if soft:
            changed |= {key: self._mixed(columns.columns[key], applied.images, mixing) for key in labels}
        partners = Partners.of(mixing, applied.images, self._most_partners()) if return_mix else None
        return Unfinished(applied.images, mixing, columns.with_columns(changed), partners, network_input)

    def read(self, targets: Any, images: Images) -> Targets:
        return Targets.of_images(targets, images, self.rules, self.recipe.augment.targets)

    def apply(self, sample: Sample, plan: Plan) -> Sample:
        return apply_transforms(sample, plan.transforms, self.resample)

    def each(
        self, samples: Sequence[Sample], plans: Plans, names: Sequence[str] | None = None
    ) -> list[Sample]:
        """Apply a plan to each sample, and mix them if the plans say so. Errors use the `names`."""
        return augment_samples(samples, plans, self.resample, names)

    def apply_to_one(self, image: Any, targets: Any, plans: Plans) -> tuple[Any, Any]:
        bare = self.recipe.augment.targets
        return apply_to_one(
            image, targets, plans, self.resample, self.rules, self._asked_for, self.value_range, bare
        )

    def apply_batch(self, images: Any, plans: Sequence[Plan], *, resize: bool = False) -> Tensor:
        """Apply a plan to each image, on its device, into one tensor of the images' type. With `resize`, any
        that are not yet at the recipe's size are then brought to it."""
        if not plans and torch.is_tensor(images) and not len(images):
            return images.clone()
        batch, resizing = Images.of(images, self.value_range), self.network_input if resize else None
        nothing, plans = self.read(None, batch), Plans.of(plans)
        results = Applied.of(
            batch, nothing, plans, self.resample, self.rules, self._asked_for, resizing
        ).images
        return batch.as_given(results.clone() if results is batch.batch else results)

    def finish(self, images: Tensor, labels: Any, plans: Plans) -> tuple[Tensor, Any]:
        """Mix and normalise the uint8 images that `apply_batch` gave. Without labels nothing is mixed."""
        mixing = None if labels is None else mixing_of(plans, images)
        targets = None if labels is None else self._mixed(labels, images, mixing)
        return self.network_input.finish(images, mixing), targets

    def prepare(self, images: Any, targets: Any = None) -> Any:
        """Resize and normalise images for validation or inference, and do no more.

        Args:
            images: A batch, or one image.
            targets: Their labels, masks, boxes or keypoints, if any.

        Returns:
            The inputs; or, given `targets`, the inputs and those targets, resized alike.
        """
        single = is_one_image(images)
        batch = Images.of([images] if single else images, self.value_range)
        columns = self.read([targets] if single and targets is not None else targets, batch)
        applied = Applied.for_testing(batch, columns, self.rules, self.network_input)
        inputs = self.network_input.in_floats(applied.images)
        followed = columns.with_columns(applied.followed() | applied.aligned_inputs(self.network_input))
        if targets is None:
            return inputs[0] if single else inputs
        return (inputs[0], followed[0]) if single else (inputs, followed)

    def preview(self, images: Any, targets: Any = None, count: int = 6) -> Image.Image:
        """Draw the first `count` images of a batch, as they are and in each stage, with their targets."""
        from .batch_preview import batch_sheet

        return Image.fromarray(batch_sheet(self, images, targets, count))

    def as_transform(self, stage: str, *, baseline: bool = True) -> StageTransform:
        """Return one stage as a transform for torchvision's `Compose`. Its tv_tensors follow."""
        stages = {each.name: each for each in self.stages}
        if stage not in stages:
            has_paper = (
                self.recipe.augment.schedule == AUTO and "nose" in self.recipe.augment.named_schedules()
            )
            hint = "; schedule='nose' has the paper's stages at any length" * has_paper
            raise NoseError(f"{unknown('stage', str(stage), stages)}{hint}")
        categories = tuple(each for each in stages[stage].categories if baseline or each != BASELINE)
        return StageTransform(stages[stage].model_copy(update={"categories": categories}), self._in_stage)

    def as_albumentations(self, stage: str, *, baseline: bool = True, p: float = 1) -> Any:
        """Return one stage as a transform for `A.Compose`. Masks, boxes and keypoints follow."""
        from .albumentations import AlbumentationsStage

        # Its own BboxParams say the format, and it hands us corners.
        own = copy(self)
        own.rules = self.rules.model_copy(update={"box_format": "xyxy", "normalized_boxes": False})
        transform = own.as_transform(stage, baseline=baseline)
        return AlbumentationsStage(transform, p, bool(self.rules.mirror_pairs))

    def stage(self, epoch: int | None = None, step: int | None = None) -> Stage:
        """Return the stage at this point in training. Without `step`, it is that of the epoch's start."""
        return self.timeline.stage(epoch, step if self.epochs is None else step or 0)

    def sampler(self, stage: Stage) -> PlanSampler:
        if not (sampler := self._samplers.get(stage)):
            ops = with_ops_of(stage, self.ops, self.recipe.augment)
            sampler = self._samplers[stage] = PlanSampler(stage, ops)
        return sampler

    def _in_stage(self, stage: Stage, image: Any, targets: Any, seed: int) -> tuple[Any, Any]:
        return self.apply_to_one(
            image, targets, self.sampler(stage).draw(self.seed, process_rank(self.rank), [seed])
        )

    def _mixed(self, labels: Any, images: Tensor, mixing: Mixing | None) -> Tensor:
        soft = soft_labels(labels, len(images), self.network_input.settings.num_classes, images.device)
        return mixing.labels(soft) if mixing else soft

    def _most_partners(self) -> int:
        return 3 if any(isinstance(op, MixOp) and op.effect == "tile" for op in self.ops) else 1

    def __repr__(self) -> str:
        stages = ", then ".join(map(str, self.stages))
        return f"<Augment of {len(self.ops)} ops, seed {self.seed}: {stages}>"
