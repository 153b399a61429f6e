"""timm's networks by name, with errors that a user can act on."""

import logging
import re
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, Any

from ..base.console import logger
from ..base.errors import NoseError, first_line, unknown_name_error

if TYPE_CHECKING:
    from timm.models import PretrainedCfg

_HUB_PREFIX = "hf-hub:"
# A repository on the Hugging Face Hub: OWNER/MODEL, perhaps with timm's prefix and with @REVISION.
_HUB_NAME = re.compile(r"(?:hf[-_]hub:)?(?P<owner>[\w.-]+)/(?P<model>[\w.@-]+)")


def timm_config(name: str, own_models: Iterable[str]) -> "PretrainedCfg":
    """Return what timm knows of a model's pretrained weights and its input.

    Args:
        name: The name of one of timm's models, or a repository on the Hugging Face Hub.
        own_models: The names of the task's own models, to suggest if `name` is unknown.

    Raises:
        NoseError: If there is no such model.
    """
    import timm

    name = _to_timm_name(name)
    if name.startswith(_HUB_PREFIX):
        return _config_from_hub(name.removeprefix(_HUB_PREFIX))
    if not _is_built_into_timm(name):
        raise unknown_name_error("model", name, [*own_models, *timm.list_models()])
    try:
        return timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    except RuntimeError as error:  # The architecture is known, but the tag after the dot is not.
        architecture = name.split(".")[0]
        raise unknown_name_error("model", name, timm.list_pretrained(f"{architecture}.*")) from error


def create_timm_model(name: str, *, pretrained: bool, **options: Any) -> Any:
    """Build one of timm's models.

    Args:
        name: The name of one of timm's models, or a repository on the Hugging Face Hub.
        pretrained: True to load its published weights, which are downloaded unless they are cached.
        **options: More arguments for `timm.create_model`.

    Returns:
        An `nn.Module`. Its other attributes, such as `feature_info`, depend on the model and the options.

    Raises:
        NoseError: If the pretrained weights cannot be loaded.
    """
    import timm

    if not pretrained:
        return timm.create_model(_to_timm_name(name), **options)
    logger.info(f"Starting from {name}'s pretrained weights, downloaded from huggingface.co unless cached.")
    # timm would warn that the classifier's weights go unused, which is as we intend.
    logging.getLogger("timm.models._builder").setLevel(logging.ERROR)
    try:
        return timm.create_model(_to_timm_name(name), pretrained=True, **options)
    except Exception as error:  # The Hub's client raises many kinds.
        cause = first_line(error)
        raise NoseError(
            f"cannot get pretrained weights for {name}; pass --no-pretrained to do without ({cause})"
        ) from error


def refuse_pretrained(name: str, *, pretrained: bool | None) -> None:
    """Refuse --pretrained for one of a task's own models, which have no published weights."""
    if pretrained:
        raise NoseError(
            f"{name} has no pretrained weights; pass --no-pretrained or --from, or name a timm model"
        )


def _to_timm_name(name: str) -> str:
    """Return the name as `timm.create_model` takes it, with its prefix if it is a repository on the Hub."""
    match = _HUB_NAME.fullmatch(name)
    if not match:
        return name
    owner, model = match.group("owner", "model")
    if owner == "timm" and "@" not in model and _is_built_into_timm(model):
        return model  # Under its plain name, the model can be built offline.
    return f"{_HUB_PREFIX}{owner}/{model}"


def _is_built_into_timm(name: str) -> bool:
    """Return whether timm has an architecture of this name, which may have a tag but no repository."""
    import timm

    is_plain_name = re.fullmatch(r"[\w.-]+", name) is not None
    return is_plain_name and timm.is_model(name)


@cache
def _config_from_hub(repository: str) -> "PretrainedCfg":
    """Download a model's configuration from the Hugging Face Hub, keeping the fields that timm knows."""
    import timm

    logger.info(f"Reading the configuration of {repository} from huggingface.co.")
    try:
        config = timm.models.load_model_config_from_hf(repository)[0]
    except Exception as error:  # The Hub's client raises many kinds.
        raise NoseError(
            f"cannot get the timm model {repository} from huggingface.co: {first_line(error)}"
        ) from error
    known_fields = timm.models.PretrainedCfg.__dataclass_fields__
    return timm.models.PretrainedCfg(**{key: value for key, value in config.items() if key in known_fields})
