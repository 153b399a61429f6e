"""timm's networks by name, with errors that a user can act on."""

import logging
import re
from collections.abc import Iterable
from functools import cache
from typing import Any

from ..base.console import logger
from ..base.errors import NoseError, unknown

_ON_THE_HUB = re.compile(r"(?:hf[-_]hub:)?([\w.-]+/[\w.@-]+)")


def timm_config(name: str, ours: Iterable[str]) -> Any:
    """What timm knows of the model's weights and input. `ours` are the other names that the task takes."""
    import timm

    name = _as_timm_takes_it(name)
    if name.startswith("hf-hub:"):
        return _config_from_the_hub(name.removeprefix("hf-hub:"))
    if not _is_built_in(name):
        raise unknown("model", name, [*ours, *timm.list_models()])
    try:
        return timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    except RuntimeError as error:  # an unknown tag after the dot
        raise unknown("model", name, timm.list_pretrained(f"{name.split('.')[0]}.*")) from error


def create_timm_model(name: str, pretrained: bool, **options: Any) -> Any:
    import timm

    if not pretrained:
        return timm.create_model(_as_timm_takes_it(name), **options)
    logger.info(f"Starting from {name}'s pretrained weights, downloaded from huggingface.co unless cached.")
    # timm would warn that the classifier's weights go unused, which is as we intend.
    logging.getLogger("timm.models._builder").setLevel(logging.ERROR)
    try:
        return timm.create_model(_as_timm_takes_it(name), pretrained=True, **options)
    except Exception as error:  # the hub's client has many kinds
        raise NoseError(
            f"cannot get pretrained weights for {name}; pass --no-pretrained to do without ({_cause(error)})"
        ) from error


def refuse_pretrained(name: str, pretrained: bool | None) -> None:
    if pretrained:
        raise NoseError(
            f"{name} has no pretrained weights; pass --no-pretrained or --from, or name a timm model"
        )


def _as_timm_takes_it(name: str) -> str:
    """A repository of timm's own goes by its plain name, which needs no network to build."""
    if not (found := _ON_THE_HUB.fullmatch(name)):
        return name
    owner, model = found[1].split("/")
    return model if owner == "timm" and "@" not in model and _is_built_in(model) else f"hf-hub:{found[1]}"


def _is_built_in(name: str) -> bool:
    import timm

    return bool(re.fullmatch(r"[\w.-]+", name)) and timm.is_model(name)


@cache
def _config_from_the_hub(repository: str) -> Any:
    import timm

    logger.info(f"Reading the configuration of {repository} from huggingface.co.")
    try:
        config, *_ = timm.models.load_model_config_from_hf(repository)
    except Exception as error:
        raise NoseError(
            f"cannot get the timm model {repository} from huggingface.co: {_cause(error)}"
        ) from error
    known = timm.models.PretrainedCfg.__dataclass_fields__
    return timm.models.PretrainedCfg(**{key: value for key, value in config.items() if key in known})


def _cause(error: Exception) -> str:
    return str(error).strip().split("\n")[0]
