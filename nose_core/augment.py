"""`Augment`: applies a recipe's staged augmentation to training batches."""

import warnings
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self, Unpack, overload

import numpy as np
import torch
from numpy.typing import ArrayLike
from PIL import Image
from torch import Tensor

from .base.console import logger
from .base.devices import process_rank
from .base.errors import NoseError, RowError
from .base.rng import Stream, random_bits
from .base.sample import Sample, describe, is_rgb, size_of
from .data.data_sets import Data, class_count, class_names
from .data.in_memory import ImageBatch, ImageLike, is_one_image
from .data.pixels import Range
from .integrations.stage_clock import StageClock
from .integrations.torchvision import StageTransform
from .ops.forms import MixOp
from .ops.op import BASELINE
from .pipeline.building import build_pipeline
from .pipeline.examples import ExampleReader
from .pipeline.finish import NetworkInput, Partners
from .pipeline.restore import restore_predictions
from .pipeline.samples import apply_and_mix, apply_to_sample
from .pipeline.tta import Model, average_over_views
from .pipeline.views import RepeatedCalls, join_views
from .plan import Plan, Plans
from .plan.findings import MIRROR, any_stage_flips
from .plan.sampler import Indices, PlanSampler
from .plan.schedule import Stage
from .plan.stage_table import StageRow, stage_rows
from .plan.timeline import RestartCheck, Timeline
from .probing import analyse_examples
from .recipe import LabelledAugmentSettings, Recipe, load_recipe
from .recipe.augment_table import Fit
from .recipe.pool import (
    build_pool,
    find_stage,
    ops_for_stage,
    require_extra_ops_drawn,
    without_baseline,
)
from .saving import LibrarySettings, SavedFindings, save_recipe, split_library_table
from .settings import AUTO
from .targets import BoxFormat, TargetRules, Value
from .types import Classes, Draw, ImageT, Labels, Originals, Roles, TargetDict, When, WorkerOptions

if TYPE_CHECKING:
    from .integrations.albumentations import AlbumentationsStage

_MANUAL_SEEDS = 2**53  # PyTorch starts at a random seed of 64 bits, with which no resume would repeat a run
_EPOCHS_IF_UNKNOWN = 30  # for `auto`: a middling run, whose stages are never far from the best
_SHORT_RUN_NOTICE = (
    "This run is short, so `auto` uses no ops except flips. Other ops would slow the learning "
    "of a network trained from scratch. If you are fine-tuning, pass pretrained=True."
)


class Augment:
    """Augment training batches in stages, strongly at first and hardly at all at the end.

    What is drawn depends only on the seed and the place in training, so all copies agree.

    Args:
        recipe: A recipe's name or TOML path, such as "classification", "segmentation", "detection",
            "keypoints" or "textdet"; or a file that `save` wrote. The other arguments override it.
        epochs: The length of training. By default, the recipe's.
        steps: The length of training in batches, in place of `epochs`.
        steps_per_epoch: The batches in an epoch. It is needed with fewer epochs than stages.
        data: The training set. The default schedule looks at it once, to find which ops are safe.
        pretrained: Whether the model is being fine-tuned, which allows stronger ops, even in a short run.
        rank: This process's number, which keeps its draws apart. By default, from `torch.distributed`.
        seed: The seed of every draw. By default, the recipe's, or what `torch.manual_seed` was given.
        schedule: A schedule's name, or a list of stages. A stage with "ops" is a fixed pipeline.
        num_classes: The width of the soft labels. By default, the number that `data` lists.
        size: The size of the results: a side, or (height, width).
        fit: "whole" stretches an image to `size`, "crop" takes its centre, and "pad" letterboxes it. "patch"
            trains on random parts of it at its own scale.
        mean: What normalising subtracts, from 0 to 1: one value, or one for each channel.
        std: What normalising divides by, in the same form.
        flip: Whether to mirror. By default, only if a look at `data` finds no classes confused by it.
        extra_ops: Ops to add to the recipe's.
        exclude_ops: Ops to leave out.
        value_range: The values of black and white, for images that are not uint8.
        targets: The role of each key that is not well known, such as `{"depth": "map", "gps": "keep"}`.
        box_format: The format of boxes, in and out: "xyxy" (the default), "xywh" or "cxcywh".
        normalized_boxes: Whether boxes are shares of the image's width and height. By default, not.
        ignore_index: The value of a mask where a warp uncovers it. By default, the border is reflected.
        mirror_pairs: The keypoints that swap in a mirror. Keypoints are never mirrored without it.
        min_visibility: The share of an object that must still show for it to be kept. By default, 0.25.
        min_side: The shortest side, in pixels, of a box that is kept. By default, 1.
        pass_through: Keys with the role "keep".

    Attributes:
        recipe: The recipe, with these arguments applied.
        ops: The ops that its stages may draw from.
        findings: What the look at `data` found, in words as `findings.lines`; or None.
        classes: The names of the classes, if `data` lists them; or None.

    Raises:
        NoseError: If the recipe or an argument cannot be used.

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
        data: Data | None = None,
        pretrained: bool | None = None,
        rank: int | None = None,
        seed: int | None = None,
        schedule: str | Sequence[Stage | Mapping[str, object]] | None = None,
        num_classes: int | None = None,
        size: int | Sequence[int] | None = None,
        fit: Fit | None = None,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        flip: bool | None = None,
        extra_ops: Sequence[str] | None = None,
        exclude_ops: Sequence[str] | None = None,
        value_range: Range | None = None,
        targets: Roles | None = None,
        box_format: BoxFormat | None = None,
        normalized_boxes: bool | None = None,
        ignore_index: int | None = None,
        mirror_pairs: Sequence[Sequence[int]] | None = None,
        min_visibility: float | None = None,
        min_side: float | None = None,
        pass_through: Sequence[str] | None = None,
    ) -> None:
        # Load the recipe: the named set of augmentation settings, which the other arguments override.
        torch_seed = torch.initial_seed() if torch.initial_seed() < _MANUAL_SEEDS else 0
        is_named = not isinstance(recipe, Recipe)
        source = str(recipe) if is_named else "the recipe"
        loaded = recipe if isinstance(recipe, Recipe) else load_recipe(recipe, seed=torch_seed)
        base, saved = split_library_table(loaded, source)  # the second is what `save` adds to a recipe
        has_torchs_seed = saved.seed_is_torchs if loaded.library else is_named and base.seed == torch_seed
        self._seed_is_torchs = seed is None and has_torchs_seed

        # How masks, boxes and keypoints are read, and how they follow their images.
        given_rules = {
            "roles": targets,
            "box_format": box_format,
            "normalized_boxes": normalized_boxes,
            "ignore_index": ignore_index,
            "mirror_pairs": mirror_pairs,
            "min_visibility": min_visibility,
            "min_side": min_side,
            "pass_through": pass_through,
        }
        rules = saved.rules(given_rules)
        value_range = saved.value_range if value_range is None else value_range
        if value_range is not None and not (len(value_range) == 2 and value_range[0] < value_range[1]):
            raise NoseError(f"value_range must be (black, white), the lower first, not {value_range}")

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
        self.recipe = base.with_ops(extra_ops or (), exclude_ops or ()).changed(overrides)
        saved.require_own_ops(self.recipe.augment, source)
        self._flip_as_given = getattr(self.recipe.augment, "flip", None)
        self.recipe = _without_unpaired_flips(self.recipe, rules)
        self.seed = self.recipe.seed
        self.ops = build_pool(self.recipe.augment)
        if epochs is None and steps is None:
            steps = saved.steps
            epochs = None if steps else self.recipe.train.epochs
        self.epochs = epochs
        self.steps = steps
        self.steps_per_epoch = steps_per_epoch or saved.steps_per_epoch
        self.rank = rank
        self.findings = saved.findings.to_findings() if saved.findings else None
        self.classes: Sequence[str] | None = saved.classes or _classes_of_a_run(self.recipe)
        counted = saved.classes_were_counted and "augment.num_classes" in self.recipe.inferred
        self._pipeline = build_pipeline(
            self.recipe.augment, self.ops, rules, value_range, classes_were_counted=counted
        )
        self._has_analysed_copy = False
        self._notices_given: set[str] = set()  # shared with every copy, so that none repeats one
        self._timeline: Timeline | None = None
        self._samplers: dict[Stage, PlanSampler] = {}
        self._restarts = RestartCheck(steps, self.steps_per_epoch) if steps else None
        self._repeats = RepeatedCalls()

        if data is not None:  # the training set shows which ops are safe, and may list its classes
            self._analyse(data)
            self._count_classes(data)
            self.classes = class_names(data) or self.classes
        if flip and MIRROR not in self.recipe.augment.left_out() and not any_stage_flips(self.stages):
            _warn("flip=True mirrors nothing, as every stage leaves it out; try schedule='auto'")
        if extra_ops or schedule or is_named:  # a run checks its own recipe, once, as it starts
            require_extra_ops_drawn(self.stages, self.recipe.augment)
        self._say_if_short()

    # A batch, which gives (inputs, targets). The method's own docstring follows the overloads.
    @overload
    def __call__(
        self, images: ImageBatch, labels: None = None, **draw: Unpack[Draw]
    ) -> tuple[Tensor, None]: ...
    @overload
    def __call__(self, images: ImageBatch, labels: Labels, **draw: Unpack[Draw]) -> tuple[Tensor, Tensor]: ...
    @overload
    def __call__(
        self, images: ImageBatch, labels: Mapping[str, object], **draw: Unpack[Draw]
    ) -> tuple[Tensor, TargetDict]: ...
    @overload
    def __call__(
        self, images: ImageBatch, labels: Sequence[Mapping[str, object]], **draw: Unpack[Draw]
    ) -> tuple[Tensor, list[TargetDict]]: ...
    @overload
    def __call__(
        self,
        images: ImageBatch,
        labels: object = None,
        *,
        return_mix: Literal[False] = False,
        **draw: Unpack[Draw],
    ) -> tuple[Tensor, Value]: ...
    # A batch, with the partners that its images were mixed with.
    @overload
    def __call__(
        self, images: ImageBatch, labels: object = None, *, return_mix: Literal[True], **draw: Unpack[Draw]
    ) -> tuple[Tensor, Value, Partners]: ...
    # Several views of a batch.
    @overload
    def __call__(
        self, images: ImageBatch, labels: object = None, *, views: int, **when: Unpack[When]
    ) -> tuple[list[Tensor], Value]: ...
    @overload
    def __call__(
        self,
        images: ImageBatch,
        labels: object = None,
        *,
        views: int,
        return_mix: Literal[True],
        **when: Unpack[When],
    ) -> tuple[list[Tensor], Value, list[Partners]]: ...
    # One image.
    @overload
    def __call__(
        self,
        images: np.ndarray,
        labels: None = None,
        *,
        index: int,
        polygons: ArrayLike | None = None,
        ignore: ArrayLike | None = None,
        view: int | None = None,
        **when: Unpack[When],
    ) -> Sample: ...
    @overload
    def __call__(
        self,
        images: ImageT,
        labels: Mapping[str, object] | ImageLike | Sequence[object] | int | float,
        *,
        index: int,
        view: int | None = None,
        **when: Unpack[When],
    ) -> tuple[ImageT, Value]: ...

    def __call__(
        self,
        images: ImageBatch | ImageLike,
        labels: object = None,
        *,
        epoch: int | None = None,
        step: int | None = None,
        view: int | None = None,
        views: int | None = None,
        plans: Plans | None = None,
        return_mix: bool = False,
        index: int | None = None,
        polygons: ArrayLike | None = None,
        ignore: ArrayLike | None = None,
    ) -> Sample | tuple[Value, ...]:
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
            self._restarts.record_step(step)
        has_polygons = polygons is not None or ignore is not None
        if index is not None and return_mix:
            raise NoseError("return_mix needs a batch: one image, given with index=, is never mixed")
        if index is not None and plans is None and views is None and (labels is None or not has_polygons):
            own_plans = self.draw([index], epoch=epoch, step=step, view=view or 0)
            if labels is not None:
                return self._pipeline.apply_to_one(images, labels, own_plans)
            sample = _as_sample(images, polygons, ignore)
            return apply_to_sample(sample, own_plans, self._pipeline.resample, trims=self._pipeline.trims)
        if index is not None or has_polygons:
            raise NoseError(
                "call augment(images, targets, epoch=..., step=...) for a batch, "
                "or augment(image, polygons=..., epoch=..., index=...) for one image"
            )
        _check_views(view, views, plans)

        batch = self._pipeline.read_images(images)
        if views is not None:
            results = []
            for number in range(views):
                own_plans = self.draw(len(batch.batch), epoch=epoch, step=step, view=number)
                results.append(self._pipeline.begin(batch, labels, own_plans, return_mix=return_mix).finish())
            return join_views(results)
        if plans is None:
            if view is None:
                view = self._repeats.view(images, (epoch, step), labelled=labels is not None)
            plans = self.draw(len(batch.batch), epoch=epoch, step=step, view=view)
        return self._pipeline.begin(batch, labels, plans, return_mix=return_mix).finish()

    @overload
    def prepare(self, images: ImageBatch | ImageLike, targets: None = None) -> Tensor: ...
    @overload
    def prepare(
        self,
        images: ImageBatch | ImageLike,
        targets: Labels | Mapping[str, object] | Sequence[object] | int | float,
    ) -> tuple[Tensor, Value]: ...

    def prepare(
        self, images: ImageBatch | ImageLike, targets: object = None
    ) -> Tensor | tuple[Tensor, Value]:
        """Resize and normalise images for validation or inference, and do no more.

        With the fit "patch" they keep their own scale, and are padded to the largest, or to `size`.

        Args:
            images: A batch, or one image.
            targets: Their labels, masks, boxes or keypoints, if any.

        Returns:
            The inputs; or, given `targets`, the inputs and those targets, resized alike.
        """
        if is_one_image(images):
            batch = self._pipeline.read_images([images])
            inputs, resized = self._pipeline.prepare(batch, None if targets is None else [targets])
            return inputs[0] if targets is None else (inputs[0], resized[0])
        inputs, resized = self._pipeline.prepare(self._pipeline.read_images(images), targets)
        return inputs if targets is None else (inputs, resized)

    def tta(self, model: Model, inputs: Tensor) -> Tensor:
        """Average a model's outputs over the flips and turns that the last stage trains with.

        This is test-time augmentation. It runs the model up to eight times, and just once if there are none.

        Args:
            model: A network in eval mode, or any function of a batch. It returns N×classes logits, or with
                the recipe "segmentation" N×classes×H×W.
            inputs: A batch from `prepare`, on the model's device.

        Returns:
            The mean of the outputs. Maps are first turned back.

        Raises:
            NoseError: If the recipe is for boxes, keypoints or text, or the model returns anything else.
        """
        settings = self.recipe.augment
        if not isinstance(settings, LabelledAugmentSettings) or settings.targets not in ("label", "mask"):
            raise NoseError("tta averages logits or per-class maps, so is for classification or segmentation")
        if self._has_analysed_copy and not self.findings:
            raise NoseError("only a Loader's copy of this Augment has seen the data; call loader.augment.tta")
        symmetries = settings.symmetries_drawn(self.stages[-1])
        return average_over_views(model, inputs, symmetries, gives_maps=settings.targets == "mask")

    def restore(self, predictions: object, originals: Originals, *, roles: Roles | None = None) -> Value:
        """Map a model's predictions on what `prepare` gave back to the original images.

        Args:
            predictions: Boxes, keypoints, polygons, masks or per-class logits, in any structure that targets
                may have. Scores and labels pass through.
            originals: The images that were prepared together, or each one's (height, width). For one
                image alone, that image or its size.
            roles: The role of each key that is not well known, such as `{"pred_boxes": "boxes"}`.

        Returns:
            The predictions in the originals' coordinates, and masks at the originals' sizes.
        """
        pipeline = self._pipeline
        rules = pipeline.rules
        if roles:
            rules = TargetRules.checked(dict(rules) | {"roles": rules.roles | dict(roles)}, "restore")
        return restore_predictions(
            predictions, originals, pipeline.network_input, rules, pipeline.usual_target
        )

    def preview(
        self,
        images: ImageBatch | ImageLike,
        targets: object = None,
        count: int = 6,
        *,
        classes: Classes | None = None,
    ) -> Image.Image:
        """Draw some images as they are and in each stage, with their targets.

        Args:
            images: A batch, or one image.
            targets: Their labels, masks, boxes, keypoints or polygons, if any.
            count: How many of the images to draw.
            classes: The classes' names, as a list or by number. By default, those that `data` lists.

        Returns:
            A picture with a row for each stage, which a notebook shows.
        """
        from .pipeline.preview import draw_stages

        if count < 1:
            raise NoseError(f"count must be at least 1, not {count}")
        if is_one_image(images):
            return self.preview([images], None if targets is None else [targets], classes=classes)  # type: ignore[list-item]
        samplers = [self._sampler(stage) for stage in self.stages]
        names = self.classes if classes is None else classes
        picture = draw_stages(
            self._pipeline, samplers, images, targets, seed=self.seed, count=count, classes=names
        )
        return Image.fromarray(picture)

    @property
    def stages(self) -> tuple[Stage, ...]:
        """The stages of training, in order. Each is a stretch of the run, with the ops that it draws."""
        return self.recipe.augment.stages(
            self._length_in_epochs(), pretrained=self.recipe.model.pretrained, findings=self.findings
        )

    @property
    def timeline(self) -> Timeline:
        """The stages of training, laid out over its epochs or steps. Print it to see them."""
        # It is laid out on first use, since a `Loader`'s copy may yet be given the steps in an epoch.
        if self._timeline is None:
            self._timeline = Timeline(
                self.stages, epochs=self.epochs, steps=self.steps, steps_per_epoch=self.steps_per_epoch
            )
        return self._timeline

    @timeline.setter
    def timeline(self, timeline: Timeline) -> None:
        """Replace the layout of the stages over training."""
        self._timeline = timeline

    def stage(self, epoch: int | None = None, step: int | None = None) -> Stage:
        """Find the stage at a point in training.

        Args:
            epoch: The epoch, from 0.
            step: The batch's number. By default, the epoch's first.

        Returns:
            The stage.
        """
        if self.steps is None and step is None:
            step = 0
        return self.timeline.stage(epoch, step)

    def draw(
        self, images: int | Indices, *, epoch: int | None = None, step: int | None = None, view: int = 0
    ) -> Plans:
        """Draw a batch's plans: each image's ops, with everything that is random about them.

        Args:
            images: The number of images, which gives the plans that calling this object on a batch uses.
                Or the images' indices in the dataset, which gives those that `index=` and `nose run` use.
            epoch: The epoch, from 0.
            step: The batch's number.
            view: The number of an independent view of the same batch.

        Returns:
            A printable `Plan` for each image, and as `plans.mix` how the batch is then mixed.
        """
        if isinstance(images, int | np.integer):
            if step is None:
                raise NoseError("pass step=N, the batch's number, or every batch would draw the same ops")
            # Random numbers stand in for the images' indices, which seed their plans.
            images = random_bits(self.seed, Stream.ROWS, process_rank(self.rank), step, np.arange(images))
        if view:
            images = random_bits(Stream.VIEWS, view, images)
        time = epoch if self.steps is None else step
        return self._sampler(self.timeline.stage(epoch, step)).draw(self.seed, time or 0, images)

    def apply(self, sample: Sample, plan: Plan) -> Sample:
        """Apply a drawn plan to one image with polygons.

        Args:
            sample: The image and its polygons, from `Sample.of`.
            plan: The ops for this image: one of the plans that `draw` returned.

        Returns:
            The new sample, with the same polygons in the same order.
        """
        _require_samples([sample])
        if not isinstance(plan, Plan):
            raise NoseError(f"pass one image's plan, such as plans[0], not {describe(plan)}")
        return apply_to_sample(sample, Plans.of([plan]), self._pipeline.resample, trims=self._pipeline.trims)

    def each(
        self, samples: Sequence[Sample], plans: Plans, names: Sequence[str] | None = None
    ) -> list[Sample]:
        """Augment each sample by its plan of ops, then mix parts among the samples if the plans say so.

        Args:
            samples: The images with their polygons, of any sizes.
            plans: What `draw` returned for them.
            names: What an error calls each sample, such as its file.

        Returns:
            The new samples. Each has the polygons of whatever shows in it.
        """
        if not isinstance(plans, Plans) or len(plans) != len(samples):
            raise NoseError(f"plans must be what `draw` returned for these {len(samples)} samples")
        _require_samples(samples)
        if not samples:
            return []
        try:
            results = apply_and_mix(samples, plans, self._pipeline.resample, trims=self._pipeline.trims)
        except RowError as error:
            name = names[error.row] if names else f"sample {error.row}"
            raise NoseError(f"{name} ({plans[error.row]}): {error.cause}") from error.__cause__
        return [Sample(result.image, result.polygons, result.ignore) for result in results]

    def apply_batch(self, images: ImageBatch, plans: Sequence[Plan], *, resize: bool = False) -> Tensor:
        """Augment each image by its plan of ops, on its device, without mixing or normalising.

        Args:
            images: An N×C×H×W tensor, or a list of images.
            plans: What `draw` returned for them, or a list of plans.
            resize: Whether to resize the results to the recipe's size, if no crop has done so.

        Returns:
            A new N×C×H×W tensor, of the images' type.
        """
        if not plans and torch.is_tensor(images) and not len(images):
            return images.clone()
        batch = self._pipeline.read_images(images)
        no_targets = self._pipeline.read_targets(None, batch)
        results = self._pipeline.apply(batch, no_targets, Plans.of(plans), resize=resize).images
        if results is batch.batch:
            results = results.clone()
        return batch.to_original_dtype(results)

    @overload
    def finish(self, images: Tensor, labels: None, plans: Plans) -> tuple[Tensor, None]: ...
    @overload
    def finish(self, images: Tensor, labels: Labels, plans: Plans) -> tuple[Tensor, Tensor]: ...

    def finish(self, images: Tensor, labels: Labels | None, plans: Plans) -> tuple[Tensor, Tensor | None]:
        """Mix and normalise the uint8 images that `apply_batch` gave.

        Args:
            images: The augmented N×C×H×W batch.
            labels: Its class numbers or soft labels. With None, nothing is mixed.
            plans: What `draw` returned for the batch, which says how to mix it, such as by Mixup.

        Returns:
            The inputs, and the soft targets.
        """
        network_input = self._pipeline.network_input
        if labels is None:
            return network_input.finish(images), None
        mix = plans.mix
        mixing = None
        if mix and isinstance(mix.op, MixOp):
            mixing = mix.op.choose(mix, size_of(images), len(images))
        return network_input.finish(images, mixing), self._pipeline.mix_labels(labels, images, mixing)

    def as_transform(self, stage: str | None = None, *, baseline: bool = True) -> StageTransform:
        """Make a transform for torchvision's `Compose`. Call its `set_epoch` before each epoch.

        Args:
            stage: The name of one stage to stay in. By default, the transform follows the schedule.
            baseline: If False, the crop, the flip and Cutout are left to your other transforms.

        Returns:
            A transform that neither mixes nor normalises. tv_tensors follow the image.
        """
        if stage is None:
            stages = self.stages
            clock = StageClock(
                stages, epochs=self.epochs, steps=self.steps, steps_per_epoch=self.steps_per_epoch
            )
        else:
            stages = (find_stage(stage, self.stages, self.recipe.augment),)
            clock = None

        ops = {each: ops_for_stage(each, self.ops, self.recipe.augment) for each in stages}
        pipeline = self._pipeline
        if not baseline:
            ops = {each: without_baseline(ops[each]) for each in stages}
            pipeline = replace(pipeline, required_ops=without_baseline(pipeline.required_ops))
        samplers = [PlanSampler(each, ops[each]) for each in stages]
        return StageTransform(samplers, clock, pipeline, self.seed, self.rank)

    def as_albumentations(
        self, stage: str | None = None, *, baseline: bool = True, p: float = 1
    ) -> "AlbumentationsStage":
        """Make a transform for `albumentations.Compose`. Call its `set_epoch` before each epoch.

        Args:
            stage: The name of one stage to stay in. By default, the transform follows the schedule.
            baseline: If False, the crop, the flip and Cutout are left to your other transforms.
            p: The probability that the transform is applied.

        Returns:
            A transform that neither mixes nor normalises. Masks, boxes and keypoints follow the image.
        """
        from .integrations.albumentations import AlbumentationsStage

        return AlbumentationsStage(self.as_transform(stage, baseline=baseline), p)

    def with_length(self, *, epochs: int | None = None, steps: int | None = None) -> Self:
        """Copy this augmentation for training of another length.

        Args:
            epochs: The length in epochs.
            steps: The length in batches, in place of `epochs`.

        Returns:
            The copy.
        """
        own = copy(self)
        own.epochs = epochs
        own.steps = steps
        own._timeline = None
        return own

    def save(self, path: str | Path) -> None:
        """Write a recipe file from which `Augment(path)` gives the same batches.

        It holds every argument but `rank`, and what `auto` found in place of `data`. It holds no code, so
        ops of your own must be registered before it is loaded.

        Args:
            path: The file, whose name ends in ".toml".
        """
        if self._has_analysed_copy and not self.findings:
            _warn("only a Loader's copy of this Augment has looked at the data; save loader.augment")
        state = {
            "steps": self.steps,
            "steps_per_epoch": self.steps_per_epoch,
            "value_range": self._pipeline.value_range,
            "classes": self.classes,
            "classes_were_counted": self._pipeline.classes_were_counted,
            "seed_is_torchs": self._seed_is_torchs,
            "findings": SavedFindings.of(self.findings) if self.findings else None,
        }
        library = LibrarySettings.checked(state, "the options given").with_rules(self._pipeline.rules)
        changes: dict[str, object] = {"train.epochs": self.epochs}
        if isinstance(self.recipe.augment, LabelledAugmentSettings):
            # Keypoints that lack pairs today may be given them when the file is loaded.
            changes["augment.flip"] = AUTO if self._flip_as_given is None else self._flip_as_given
        save_recipe(Path(path), self.recipe.changed(changes), library, self.stages)

    def __repr__(self) -> str:
        stages = ", then ".join(map(str, self.stages))
        return f"<Augment of {len(self.ops)} ops, seed {self.seed}: {stages}>"

    # `Loader` makes its own copy with these three methods.

    def _with_data_analysis(self, data: Data, **workers: Unpack[WorkerOptions]) -> Self:
        """Return a copy that has found which ops are safe on the data; or `self`, if it has already."""
        if self.findings:
            return self
        own = self.with_length(epochs=self.epochs, steps=self.steps)
        own._analyse(data, **workers)
        self._has_analysed_copy = own.findings is not None
        return own

    def _with_class_count(self, data: Data) -> Self:
        """Return a copy with the names and number of the classes that the dataset lists, unless known."""
        own = copy(self)
        own.classes = self.classes or class_names(data)
        if not getattr(self.recipe.augment, "num_classes", None):
            own._count_classes(data)
        return own

    def _for_process(self, steps_per_epoch: int | None, rank: int) -> Self:
        """Return a copy that knows the steps in an epoch and the process's rank."""
        own = copy(self)
        own.rank = rank
        if steps_per_epoch and steps_per_epoch != self.steps_per_epoch:
            own.steps_per_epoch = steps_per_epoch
            own._timeline = None
        return own

    def _say_if_short(self) -> None:
        """Tell the user, once, if training is so short that `auto` only flips."""
        if _SHORT_RUN_NOTICE in self._notices_given or self.recipe.augment.schedule != AUTO:
            return
        if _has_only_baseline_ops(self.stages):
            self._notices_given.add(_SHORT_RUN_NOTICE)
            logger.info(_SHORT_RUN_NOTICE)

    def _analyse(self, data: Data, **workers: Unpack[WorkerOptions]) -> None:
        """Find which ops are safe on the data, as `self.findings`, if the schedule depends on that.

        It reads a sample of the dataset, with a `DataLoader` that takes the options in `workers`.
        """
        # Forget a schedule that an earlier run inferred from its own data.
        self.recipe = self.recipe.with_inferred_reset(among=["augment.schedule"])
        settings = self.recipe.augment
        if not isinstance(settings, LabelledAugmentSettings) or not settings.looks_at_data:
            return
        pipeline = self._pipeline
        reader = ExampleReader(
            data, pipeline.rules, settings.targets, pipeline.value_range, patch_size=settings.patch_size
        )
        examples = reader.examples(self._length_in_epochs() or 1, settings.size, **workers)
        self.findings = analyse_examples(examples, settings)
        logger.info("\n".join(self.findings.lines))

    def _count_classes(self, data: Data) -> None:
        """Take the number of classes from the dataset, if it lists them and the user gave none."""
        classes = class_count(data) if self.recipe.augment.targets == "label" else None
        if not classes:
            return
        self.recipe = self.recipe.with_inferred_reset(among=["augment.num_classes"])
        if "augment.num_classes" in self.recipe.auto_keys():
            self.recipe = self.recipe.with_auto_values({"augment.num_classes": classes})
            network_input = NetworkInput(self.recipe.augment, padding=self._pipeline.network_input.padding)
            self._pipeline = replace(self._pipeline, network_input=network_input, classes_were_counted=True)

    def _length_in_epochs(self) -> float | None:
        """Return the length of training in epochs. It is a guess if only the number of steps is known."""
        if self.steps is None:
            return self.epochs
        return self.steps / self.steps_per_epoch if self.steps_per_epoch else _EPOCHS_IF_UNKNOWN

    def _stage_table(self) -> list[StageRow]:
        """Describe what each stage of the timeline applies, for a run's log and its report."""
        samplers = [self._sampler(stage) for stage in self.timeline.stages]
        return stage_rows(self.timeline, samplers, self.recipe.augment.extra_ops)

    def _sampler(self, stage: Stage) -> PlanSampler:
        """Return the cached sampler that draws each image's random ops in this stage of training."""
        sampler = self._samplers.get(stage)
        if sampler is None:
            sampler = PlanSampler(stage, ops_for_stage(stage, self.ops, self.recipe.augment))
            self._samplers[stage] = sampler
        return sampler


def _without_unpaired_flips(recipe: Recipe, rules: TargetRules) -> Recipe:
    """Turn the flip off in a recipe for keypoints, unless `rules` say which points swap in a mirror.

    A flip that a fixed pipeline lists stays, so that the first batch refuses it.
    """
    settings = recipe.augment
    if settings.targets != "keypoints" or rules.mirror_pairs is not None or MIRROR in settings.listed_ops():
        return recipe
    if getattr(settings, "flip", None):
        warnings.warn("flip=True mirrors nothing until mirror_pairs says which points swap", stacklevel=3)
    return recipe.changed({"augment.flip": False})


def _has_only_baseline_ops(stages: Sequence[Stage]) -> bool:
    """Return whether none of the stages draws random ops or mixes images."""
    return all(stage.categories == (BASELINE,) for stage in stages)


def _classes_of_a_run(recipe: Recipe) -> Sequence[str] | None:
    """Return the names of the classes, if the recipe is that of a run which recorded them."""
    return getattr(getattr(recipe, "data", None), "classes", None)


def _as_sample(image: object, polygons: ArrayLike | None, ignore: ArrayLike | None) -> Sample:
    """Check that an image is an 8-bit RGB array, and bundle it with its polygons and don't-care flags."""
    if not isinstance(image, np.ndarray) or not is_rgb(image):
        raise NoseError(
            f"the image must be an H×W×3 uint8 RGB NumPy array, not {describe(image)}; "
            "for any other kind of image, pass its targets too, if only {}"
        )
    return Sample.of(image, polygons, ignore)


def _require_samples(samples: Sequence[object]) -> None:
    """Refuse anything but `Sample`s."""
    for sample in samples:
        if not isinstance(sample, Sample):
            raise NoseError(f"pass Sample.of(image, polygons), not {describe(sample)}")


def _check_views(view: int | None, views: int | None, plans: object) -> None:
    """Refuse arguments of `Augment.__call__` that are invalid, or that contradict each other.

    Args:
        view: The number of one independently augmented view of the batch.
        views: How many such views to return.
        plans: The ops to apply, if the user has already drawn them with `draw`.
    """
    if plans is not None and not isinstance(plans, Plans):  # a list of them has lost the batch's mixing
        raise NoseError(f"plans must be what `draw` returned, not a {type(plans).__name__}")
    if views is not None and (views < 1 or view is not None or plans is not None):
        raise NoseError("views must be at least 1, and goes with neither view nor plans")


def _warn(message: str) -> None:
    """Warn the code that called the constructor or a method of `Augment`."""
    warnings.warn(message, stacklevel=3)
