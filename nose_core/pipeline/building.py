"""Making the `Pipeline` that a recipe describes."""

from collections.abc import Sequence

from ..base.errors import NoseError
from ..data.pixels import Range
from ..ops.forms import MixOp
from ..ops.op import Op
from ..recipe import AugmentSettings
from ..recipe.pool import required_ops
from ..targets import TargetRules
from .batch import Pipeline
from .finish import NetworkInput, Padding


def build_pipeline(
    settings: AugmentSettings,
    pool: Sequence[Op],
    rules: TargetRules,
    value_range: Range | None,
    *,
    classes_were_counted: bool,
) -> Pipeline:
    """Make the pipeline that applies ops to batches.

    Args:
        settings: The recipe's `[augment]` table.
        pool: The ops that it names.
        rules: The user's options for targets.
        value_range: The values of black and white, if the user gave them.
        classes_were_counted: Whether the number of classes came from the dataset, and not from the user.
    """
    network_input = NetworkInput(settings, padding=_padding_in_training(settings, rules))
    fit = network_input.settings.fit
    if fit in ("pad", "patch") and network_input.size is None:
        raise NoseError(f"fit={fit!r} needs the size of the results, so pass size=N too")
    required = required_ops(pool, settings)
    has_mosaic = any(isinstance(op, MixOp) and op.effect == "tile" for op in (*pool, *required))
    return Pipeline(
        resample=settings.resample,
        rules=rules,
        required_ops=required,
        value_range=value_range,
        usual_target=settings.targets,
        network_input=network_input,
        most_partners=3 if has_mosaic else 1,
        classes_were_counted=classes_were_counted,
        trims=settings.trims_polygons,
    )


def _padding_in_training(settings: AugmentSettings, rules: TargetRules) -> Padding:
    """Return what fills an image's padding when it comes with the targets that the user has described."""
    has_maps = "map" in rules.roles.values()
    if not has_maps and (settings.targets != "mask" or rules.ignore_index is not None):
        return "black"
    return "reflected" if settings.targets in ("mask", "label") else "stretched"
