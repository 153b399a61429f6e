"""Loading networks from files: the shipped ones, a run's generator, or a published project's checkpoint."""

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

from .conditions import CONDITION_SIZES, Attribute
from .generator import Generator
from .landmarks import Landmarks
from .narrow import Narrow
from .published import GANimation, StarGAN, convert_checkpoint
from .warping import Warping

GENERATOR_FILE = "generator.safetensors"  # in a run's folder
WEIGHTS_FOLDER = Path(str(files("nose_weights")))


@cache
def load_landmarks(device: torch.device) -> Landmarks:
    """Return the shipped landmark network, which is loaded once for each device."""
    # Initialising the network must not advance the caller's random numbers.
    with torch.random.fork_rng(devices=[]):
        network = Landmarks()
    network.load_state_dict(_read_shipped_weights("landmarks"))
    return network.to(device).eval()


def generator_file(path: Path) -> Path:
    """Return the generator's file, given that file or the folder of the run that trained it."""
    return path / GENERATOR_FILE if path.is_dir() else path


def load_generator(attribute: Attribute, path: Path | None, device: torch.device) -> Generator:
    """Load the network that edits a face's age or expression, as `attribute` says.

    `path` is its file, the folder of the run that trained it, or None for the shipped one.
    """
    if path is None:
        return _load_cached_generator(attribute, None, device, modified_ns=0)
    file = generator_file(path)
    if not file.is_file():
        raise NoseError(f"{file}: no such file")
    return _load_cached_generator(attribute, file, device, modified_ns=file.stat().st_mtime_ns)


@lru_cache(maxsize=8)
def _load_cached_generator(
    attribute: Attribute, file: Path | None, device: torch.device, modified_ns: int
) -> Generator:
    """Load and check the generator that edits age or expression, from `file` or else the shipped weights.

    `modified_ns`, the file's modification time, only keys the cache, so that a changed file is read again.
    """
    state = _read_shipped_weights(attribute) if file is None else read_state_dict(file)
    try:
        state = convert_checkpoint(state)
        with torch.device("meta"):
            generator = _build_generator_for(state)
        generator.load_state_dict({key: value.float() for key, value in state.items()}, assign=True)
    except (KeyError, IndexError, ValueError, RuntimeError):
        raise NoseError(f"{file}: holds no generator of nose's, StarGAN's or GANimation's") from None

    expected = CONDITION_SIZES[attribute]
    if generator.condition_size != expected:
        raise NoseError(
            f"{file}: its generator takes {generator.condition_size} conditions, "
            f"but {attribute} has {expected}"
        )
    if not all(value.isfinite().all() for value in state.values()):
        raise NoseError(f"{file}: damaged: some of its weights are not finite")
    return generator.to(device).eval()


def _build_generator_for(state: dict[str, Tensor]) -> Generator:
    """Build a generator of the class and the sizes that the state dict's keys and shapes imply."""
    if "down.0.weight" in state:  # Only the two U-Nets have this layer.
        condition_size = len(state["middle.0.steering"])  # It has a row for each value of a condition.
        side = state["inside"].shape[-1]  # This is the face mask, which has the input's size.
        width = len(state["down.0.weight"])
        if "fine_moves.weight" in state:
            return Warping(condition_size, side, width)
        return Narrow(condition_size, side, width)

    width, in_channels = state["main.0.weight"].shape[:2]
    condition_size = in_channels - 3  # the other channels are red, green and blue
    if "img_reg.0.weight" in state:
        return GANimation(condition_size, width)
    return StarGAN(condition_size, width)


def _read_shipped_weights(name: str) -> dict[str, Tensor]:
    """Return a shipped state dict by name, after checking its SHA-256 and logging any licence notice."""
    path = WEIGHTS_FOLDER / f"{name}.safetensors"
    manifest = tomllib.loads((WEIGHTS_FOLDER / "manifest.toml").read_text(encoding="utf-8"))
    entry = manifest[path.name]
    content = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(content).hexdigest() != entry["sha256"]:
        fault = "damaged" if path.exists() else "missing"
        raise NoseError(f"{path}: {fault}; install nose-augment again")

    # One notice from a loader's workers is enough.
    worker = get_worker_info()
    if "notice" in entry and (worker is None or worker.id == 0):
        logger.info(entry["notice"])
    return safetensors.torch.load(content)
