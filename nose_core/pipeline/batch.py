"""`Pipeline`: a batch's way from plans to results. Apply the ops, choose the mixing, and move the targets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import cast

from torch import Tensor

from ..backends.dispatch import to_grey
from ..base.devices import Batch
from ..base.errors import NoseError
from ..base.sample import size_of
from ..data.in_memory import Images, to_type_of
from ..data.pixels import Range
from ..ops.forms import MixOp, SampleMixOp
from ..ops.op import Op
from ..plan import Plans
from ..primitives.mix import Mixing
from ..primitives.primitive import Resample
from ..primitives.trace import Trace
from ..recipe import LabelledAugmentSettings
from ..targets import (
    Borders,
    Columns,
    Kind,
    Pieces,
    TargetRules,
    Targets,
    Value,
    follow,
    objects_as_polygons,
    plan_borders,
    soft_labels,
)
from ..targets.columns import Path, describe_key
from ..targets.labels import as_one_tensor
from ..targets.polygons import Polygons, with_ignore_flags
from .executor import Executor, without_row
from .finish import NetworkInput, Partners, Unfinished
from .samples import mix_polygon_targets
from .suiting import Suitability

_NO_BORDERS = Borders()


@dataclass
class Applied:
    """A batch whose plans have been applied. Its pixels are not yet mixed, nor its targets moved."""

    images: Tensor
    targets: Targets
    trace: Trace | None
    polygons: Polygons | None  # the objects, if an op has replaced them
    borders: Borders
    aligned: dict[Path, Tensor]  # the targets that are images, after the same ops

    def move_targets(
        self, mixing: Mixing | None = None, *, as_tensors: bool = True, for_testing: bool = False
    ) -> Columns:
        """Move the batch's masks, boxes, keypoints and polygons as the ops moved its pixels.

        Args:
            mixing: How the images are then mixed with each other, if they are.
            as_tensors: Whether to return tensors. If not, arrays and PIL images stay what they are.
            for_testing: Whether to keep every object that shows at all, as a metric needs.

        Returns:
            For each target that changed, such as the boxes and their classes, its value for each image.
        """
        if not self.trace:
            return {}
        pieces = Pieces(
            targets=self.targets,
            unmixed=self.trace,
            borders=self.borders,
            mixing=mixing,
            size=size_of(self.images),
            polygons=self.polygons,
            as_tensors=as_tensors,
            for_testing=for_testing,
        )
        return follow(pieces)


@dataclass(frozen=True)
class Pipeline:
    """Applies plans to images and their targets. Every call of `Augment`, and every loader, goes through it.

    Attributes:
        resample: How warps read pixels.
        rules: What the user said about the targets.
        required_ops: The ops that are refused, and not just skipped, if they do not suit a batch.
        value_range: The values of black and white, if the user gave them.
        usual_target: The name of a target that comes with no key.
        network_input: How results are resized and normalised.
        most_partners: The most images that any one is mixed with.
        classes_were_counted: Whether the number of classes came from the dataset, and not from the user.
        trims: Whether a quad that is cut short becomes the part of it that shows, and not don't-care.
    """

    resample: Resample
    rules: TargetRules
    required_ops: Sequence[Op] = ()
    value_range: Range | None = None
    usual_target: str = "label"
    network_input: NetworkInput = field(default_factory=lambda: NetworkInput(LabelledAugmentSettings()))
    most_partners: int = 1
    classes_were_counted: bool = False
    trims: bool = False

    def read_images(self, images: Value) -> Images:
        """Check a batch of images, and convert it to what ops take: uint8 RGB, or floats with white at 1."""
        return Images.of(images, self.value_range)

    def read_targets(self, targets: Value, images: Images) -> Targets:
        """Work out which of a batch's targets are labels, masks, boxes and so on, and check them."""
        read = Targets.of_images(targets, images, self.rules, self.usual_target)
        if self.usual_target == "polygons" and read.keys(Kind.POLYGONS) and not read.fields("ignore"):
            return Targets.of_images(with_ignore_flags(read), images, self.rules, self.usual_target)
        return read

    def apply(self, images: Images, targets: Targets, plans: Plans, *, resize: bool = False) -> Applied:
        """Augment each image by its plan (the ops that were drawn for it), without mixing or normalising.

        With `resize`, the images are then brought to the recipe's size. The targets are not moved yet: the
        result has the new images, and a trace of where their pixels went, for the targets to follow.
        """
        images, aligned = self._read_aligned(images, targets)
        plans = self._only_suitable(plans, images, targets)
        may_read_objects = plans.table.has_numpy_ops and plans.table.is_numpy_op[plans.ids].any()

        def run(batch: Batch, trace: Trace | None) -> tuple[Batch, Polygons | None]:
            """Apply the drawn ops to a batch, and record in `trace`, if given, where its pixels go.

            Returns:
                The new images; and their objects as polygons, if some op may read or replace those.
            """
            polygons = None
            if trace and (may_read_objects or self.trims):
                polygons = objects_as_polygons(targets, trace, trims=self.trims)
            results = Executor(self.resample, trace, polygons).apply(batch, plans)
            if resize:
                results = self.network_input.resize(results, trace)
            if polygons:
                polygons.trim(range(images.length))
            return results, polygons

        return _apply_to_all(run, images, aligned, targets)

    def begin(
        self, images: Images, given: Value, plans: Plans, *, return_mix: bool = False, soft: bool = True
    ) -> Unfinished:
        """Augment a batch and move its targets, but leave mixing and normalising the images for later.

        Args:
            images: The batch.
            given: Its targets as the user gave them, or None.
            plans: The ops that were drawn for each image, and how the batch is mixed.
            return_mix: Whether to report which images each was mixed with, and their weights.
            soft: Whether labels become soft labels, mixed as the images are. If not, they stay as they are.

        Returns:
            The batch, whose `finish` gives the network's inputs and the targets.
        """
        targets = self.read_targets(given, images)
        labels = targets.keys(Kind.LABEL)
        mix = plans.mix if plans.mix_id else None
        # Mix only if the loss will know of it: by the partners, by soft labels, or by moved targets.
        is_told = return_mix or (soft if labels else bool(targets.spatial))
        if mix and not (is_told and Suitability(images, targets).suits_targets(mix.op)):
            mix = None
        if mix and isinstance(mix.op, SampleMixOp):
            if not return_mix:  # an op that pastes objects has no partners' weights to report
                return self._begin_with_mixed_polygons(images, targets, plans)
            mix = None

        applied = self.apply(images.for_a_network(), targets, plans, resize=True)
        results = applied.images
        mixing = cast(MixOp, mix.op).choose(mix, size_of(results), images.length) if mix else None
        columns = applied.move_targets(mixing)
        for key, aligned in applied.aligned.items():
            columns[key] = self.network_input.finish(aligned, mixing)
        if soft:
            for key in labels:
                columns[key] = self.mix_labels(targets.columns[key], results, mixing)
        partners = Partners.of(mixing, results, self.most_partners) if return_mix else None
        return Unfinished(results, mixing, targets.with_columns(columns), partners, self.network_input)

    def mix_labels(self, labels: Value, images: Tensor, mixing: Mixing | None) -> Tensor:
        """Return a batch's labels as soft targets on its device, mixed as its images are."""
        labels = as_one_tensor(labels)
        classes = self.network_input.settings.num_classes
        if self.classes_were_counted and labels.is_floating_point() and labels.shape[1:] != (classes,):
            classes = (
                None  # the dataset lists whole numbers, such as ages, but its items are values to regress
            )
        soft = soft_labels(labels, len(images), classes, images.device)
        return mixing.mix_labels(soft) if mixing else soft

    def prepare(self, images: Images, given: Value) -> tuple[Tensor, Value]:
        """Resize and normalise a batch for validation, and resize its targets alike.

        `given` is the targets as the user gave them. The result is the network's inputs and the new targets.
        """
        targets = self.read_targets(given, images)

        def run(batch: Batch, trace: Trace | None) -> tuple[Batch, None]:
            """Resize a batch for validation, recording that in `trace`. The None says no polygons changed."""
            return self.network_input.central(batch, trace), None

        applied = _apply_to_all(run, *self._read_aligned(images.for_a_network(), targets), targets)
        columns = applied.move_targets(for_testing=True)
        for key, aligned in applied.aligned.items():
            columns[key] = self.network_input.finish(aligned)
        return self.network_input.finish(applied.images), targets.with_columns(columns)

    def apply_to_one(self, image: Value, given: Value, plans: Plans) -> tuple[Value, Value]:
        """Augment one image and its targets, and return them in the types that they came in.

        `given` is the targets: a dict, one bare target, or None. `plans` holds the ops that were drawn for
        this image. Nothing is mixed or normalised.
        """
        images = self.read_images([image])
        targets = self.read_targets(None if given is None else [given], images)
        with without_row():
            applied = self.apply(images, targets, plans)
        columns = applied.move_targets(as_tensors=False)
        for key, aligned in applied.aligned.items():
            [original] = targets.columns[key]
            columns[key] = [_one_like(original, aligned.clone(), images)]
        is_untouched = applied.images is images.batch  # and so may be the caller's own memory
        result = _one_like(image, applied.images.clone() if is_untouched else applied.images, images)
        return result, None if given is None else targets.with_columns(columns)[0]

    def _read_aligned(self, images: Images, targets: Targets) -> tuple[Images, dict[Path, Images]]:
        """Read and check the targets that are second images, aligned with these images.

        Returns:
            The images, and the second images by key. If any is held as floats then all are, since floats skip
            the ops that are for 8 bits, and all must get the same ops.
        """
        # The first images settle the white of whole numbers, but each batch of floats must be checked.
        value_range = self.value_range if images.dtype.is_floating_point else images.value_range
        aligned = {key: _read_second(targets, key, images, value_range) for key in targets.keys(Kind.IMAGE)}
        if aligned and any(each.float_channels for each in (images, *aligned.values())):
            return images.in_floats(), {key: others.in_floats() for key, others in aligned.items()}
        return images, aligned

    def _only_suitable(self, plans: Plans, images: Images, targets: Targets) -> Plans:
        """Return the plans (each image's drawn ops) without ops that do not suit these images or targets.

        An unsuitable op that the user asked for by name raises an error instead.
        """
        if images.length != len(plans):
            raise NoseError(f"pass a plan for each of the {images.length} images, not {len(plans)}")
        if not targets.spatial and not images.float_channels:
            return plans
        suitability = Suitability(images, targets)
        suitability.require(self.required_ops)
        return suitability.only_suitable(plans)

    def _begin_with_mixed_polygons(self, images: Images, targets: Targets, plans: Plans) -> Unfinished:
        """Augment a batch whose mixing op moves polygons, with their pixels, from one image to another.

        `plans` holds each image's drawn ops, and that mixing op. The result has only to be normalised.
        """
        plans = self._only_suitable(plans, images, targets)
        batch, columns = mix_polygon_targets(images.batch, targets, plans, self.resample, trims=self.trims)
        results = _as_one_tensor(batch, grey=images.grey)
        return Unfinished(results, None, targets.with_columns(columns), None, self.network_input)


def _apply_to_all(
    run: Callable[[Batch, Trace | None], tuple[Batch, Polygons | None]],
    images: Images,
    second_images: dict[Path, Images],
    targets: Targets,
) -> Applied:
    """Run the same steps on a batch's images, and on any targets that are second images aligned with them.

    Args:
        run: Takes a batch, and a trace in which to record where its pixels go (or None). It returns the new
            batch, and its objects as polygons (or None).
        images: The batch.
        second_images: The targets that are images, by key.
        targets: All its targets.

    Returns:
        The new images and second images, with the trace along which the other targets can then be moved.
        Where a mask has no ignore index, the blank borders that warps leave are filled with nearby pixels,
        and that filling is returned for the mask to repeat. So are any polygons that an op moved itself.
    """
    trace = Trace.start(targets.sizes) if targets.spatial else None
    batch, polygons = run(images.batch, trace)
    results = _as_one_tensor(batch, grey=images.grey)
    borders = plan_borders(targets, trace, size_of(results)) if trace else _NO_BORDERS

    aligned = {}
    for key, others in second_images.items():
        # Some ops act otherwise where targets follow, so these need a trace too.
        batch, _ = run(others.batch, Trace.start(targets.sizes) if trace else None)
        aligned[key] = _with_borders(_as_one_tensor(batch, grey=others.grey), borders)

    replaced = polygons if polygons and polygons.were_replaced else None
    return Applied(_with_borders(results, borders), targets, trace, replaced, borders, aligned)


def _one_like(original: Value, results: Tensor, images: Images) -> Value:
    """Convert a 1×C×H×W result to the kind of image that `original` is, and to the type that `images` had."""
    return to_type_of(original, images.to_original_dtype(results[0]))


def _read_second(targets: Targets, key: Path, images: Images, value_range: Range | None) -> Images:
    """Read and check the target at `key`, which is a second image aligned with each of `images`.

    `value_range` is its black and white, or None to go by its type.
    """
    try:
        others = Images.of(targets.columns[key], value_range)
    except NoseError as error:
        raise NoseError(f"{describe_key(key)}: {error}") from None
    if others.sizes != images.sizes or others.dtype != images.dtype:
        raise NoseError(
            f"{describe_key(key)} must have the size and the type of the image that it is aligned with"
        )
    return others


def _with_borders(images: Tensor, borders: Borders) -> Tensor:
    """Return the batch with the blank borders that warps left filled in, by the copies in `borders`."""
    if borders.copies:  # then a warp has made a new tensor, which is safe to fill in place
        images = images.contiguous()
        borders.fill(images)
    return images


def _as_one_tensor(results: Batch, *, grey: bool) -> Tensor:
    """Refuse results of mixed sizes, and bring grey images back to one channel."""
    if isinstance(results, list):
        raise NoseError("the plans leave the images at different sizes; apply them one by one")
    return to_grey(results) if grey else results
