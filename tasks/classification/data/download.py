"""Downloading the public datasets through torchvision, or saying how to get them by hand."""

import os
import shutil
import socket
from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from nose_core.base.console import logger
from nose_core.base.errors import NoseError

from .official import find_official

_TIMEOUT_SECONDS = 30  # of silence from a server
_IMAGENET_TRAIN_ARCHIVE = "ILSVRC2012_img_train.tar"
_IMAGENET_ARCHIVES = (_IMAGENET_TRAIN_ARCHIVE, "ILSVRC2012_img_val.tar", "ILSVRC2012_devkit_t12.tar.gz")


class _RemoteFile(NamedTuple):
    """One file of a public dataset."""

    url: str
    name: str
    md5: str


def fetch(name: str) -> Path:
    """Return the folder that holds a public dataset, downloading it first if need be."""
    cache = os.environ.get("NOSE_DATA") or Path.home() / ".cache" / "nose"
    folder = Path(cache, name).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    if name == "imagenet":
        _require_imagenet(folder)
        return folder
    with FileLock(folder / ".lock"):  # Every process of a distributed run comes here.
        # SVHN is recognised by its training file alone, so its test file may still be missing.
        if name not in find_official(folder) or name == "svhn":
            _download_missing(name, folder)
    return folder


def unpack_imagenet(folder: Path) -> None:
    """Unpack ImageNet's official archives into class folders beside them, if the folder holds them."""
    has_archives = (folder / _IMAGENET_TRAIN_ARCHIVE).is_file()
    is_unpacked = (folder / "train").is_dir() and (folder / "val").is_dir()
    if not has_archives or is_unpacked:
        return
    from torchvision.datasets import imagenet

    with FileLock(folder / ".lock"):
        try:
            imagenet.parse_devkit_archive(folder)
            _unpack_imagenet_split(folder, "val", imagenet.parse_val_archive)
            _unpack_imagenet_split(folder, "train", imagenet.parse_train_archive)
        except RuntimeError as error:  # torchvision names the archive that is missing or damaged.
            raise NoseError(str(error)) from None


def _require_imagenet(folder: Path) -> None:
    """Raise an error that says how to get ImageNet, unless the folder holds it, packed or unpacked."""
    if (folder / "train").is_dir() or (folder / _IMAGENET_TRAIN_ARCHIVE).exists():
        return
    raise NoseError(
        f"ImageNet cannot be downloaded without an account. Get {', '.join(_IMAGENET_ARCHIVES)} from "
        f"https://image-net.org, and put them in {folder}, or in a folder that you pass as --data"
    )


def _unpack_imagenet_split(folder: Path, split: str, parse_archive: Callable[..., None]) -> None:
    """Unpack one split with torchvision's function for it, unless that has been done."""
    target = folder / split
    if target.is_dir():
        return
    logger.info(f"Unpacking ImageNet into {target}, which takes as much room again as its archive.")
    # The folder is renamed only when complete, so that an interrupted unpacking never passes for the split.
    partial = folder / f".{split}.partial"
    shutil.rmtree(partial, ignore_errors=True)
    parse_archive(folder, folder=partial.name)
    partial.rename(target)


def _remote_files(name: str) -> list[_RemoteFile]:
    """Return the URL, name and MD5 of each file of "svhn", "cifar10" or "cifar100", from torchvision."""
    from torchvision.datasets import CIFAR10, CIFAR100, SVHN

    if name == "svhn":
        return [_RemoteFile(*SVHN.split_list[split]) for split in ("train", "test")]
    cifar = CIFAR10 if name == "cifar10" else CIFAR100
    return [_RemoteFile(cifar.url, cifar.filename, cifar.tgz_md5)]


def _download_missing(name: str, folder: Path) -> None:
    """Download those of a dataset's files that the folder lacks."""
    from torchvision.datasets.utils import download_url

    missing = [file for file in _remote_files(name) if not (folder / file.name).exists()]
    # torchvision takes no timeout, so the default one is changed for a while.
    previous_timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(_TIMEOUT_SECONDS)
    try:
        for file in missing:
            logger.info(f"Downloading {file.url} to {folder}.")
            partial = folder / f".{file.name}.partial"
            download_url(file.url, folder, partial.name, file.md5)
            partial.replace(folder / file.name)
    except (OSError, RuntimeError, HTTPException) as error:
        urls = " and ".join(file.url for file in missing if not (folder / file.name).exists())
        raise NoseError(
            f"cannot download {name} ({error}). Get {urls} by other means, and put it in {folder}"
        ) from None
    finally:
        socket.setdefaulttimeout(previous_timeout)
