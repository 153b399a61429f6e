"""Networks from files: the ones that ship, a run's generator, or a published project's checkpoint."""

import hashlib
import tomllib
from functools import cache, lru_cache
from importlib.resources import files
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor
from torch.utils.data import get_worker_info

from nose_core.base.console import logger
from nose_core.base.errors import NoseError
from nose_core.run_folder.state_dicts import read_state_dict

from .conditions import CONDITIONS, Attribute
from .generator import Generator
from .landmarks import Landmarks
from .narrow import Narrow
from .published import GANimation, StarGAN, in_our_keys
from .warping import Warping

GENERATOR_FILE = "generator.safetensors"  # in a run folder
SHIPPED = Path(str(files("nose_weights")))


@cache
def load_landmarks(device: torch.device) -> Landmarks:
    with torch.random.fork_rng([]):  # or making the network would shift the caller's random numbers
        network = Landmarks()
    network.load_state_dict(_shipped("landmarks"))
    return network.to(device).eval()


def generator_file(path: Path) -> Path:
    return path / GENERATOR_FILE if path.is_dir() else path


def load_generator(attribute: Attribute, path: Path | None, device: torch.device) -> Generator:
    """The one that ships, unless `path` names another."""
    path = path and generator_file(path)
    return _generator(attribute, path, device, path.stat().st_mtime_ns if path and path.exists() else 0)


@lru_cache(maxsize=8)
def _generator(attribute: Attribute, path: Path | None, device: torch.device, modified: int) -> Generator:
    if path and not path.is_file():
        raise NoseError(f"{path}: no such file")
    state = read_state_dict(path) if path else _shipped(attribute)
    try:
        state = in_our_keys(state)
        with torch.device("meta"):
            generator = _shaped_for(state)
        generator.load_state_dict({key: value.float() for key, value in state.items()}, assign=True)
    except (KeyError, IndexError, ValueError, RuntimeError):
        raise NoseError(f"{path}: holds no generator of nose's, StarGAN's or GANimation's") from None
    if generator.conditions != (wanted := len(next(iter(CONDITIONS[attribute].values())))):
        raise NoseError(
            f"{path}: its generator takes {generator.conditions} conditions, but {attribute} has {wanted}"
        )
    if not all(value.isfinite().all() for value in state.values()):
        raise NoseError(f"{path}: damaged: some of its weights are not finite")
    return generator.to(device).eval()


def _shaped_for(state: dict[str, Tensor]) -> Generator:
    if "down.0.weight" in state:
        kind = Warping if "fine_moves.weight" in state else Narrow
        return kind(len(state["middle.0.steering"]), state["inside"].shape[-1], len(state["down.0.weight"]))
    width, inputs = state["main.0.weight"].shape[:2]
    return (GANimation if "img_reg.0.weight" in state else StarGAN)(inputs - 3, width)


def _shipped(name: str) -> dict[str, Tensor]:
    path = SHIPPED / f"{name}.safetensors"
    entry = tomllib.loads((SHIPPED / "manifest.toml").read_text(encoding="utf-8"))[path.name]
    content = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(content).hexdigest() != entry["sha256"]:
        raise NoseError(f"{path}: {'damaged' if path.exists() else 'missing'}; install nose-augment again")
    if "notice" in entry and not getattr(get_worker_info(), "id", 0):  # one of a loader's workers is enough
        logger.info(entry["notice"])
    return safetensors.torch.load(content)
