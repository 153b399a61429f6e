"""Getting the public sets through torchvision, or saying how to get them by hand."""

import os
import shutil
import socket
from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path

from filelock import FileLock

from nose_core.base.console import logger
from nose_core.base.errors import NoseError

from .official import find_official

_PATIENCE = 30  # seconds of silence from a server
_IMAGENET_FILES = ("ILSVRC2012_img_train.tar", "ILSVRC2012_img_val.tar", "ILSVRC2012_devkit_t12.tar.gz")


def fetch(name: str) -> Path:
    """The folder that holds a public set, downloading it first if need be."""
    home = Path(os.environ.get("NOSE_DATA") or Path.home() / ".cache" / "nose", name).expanduser()
    home.mkdir(parents=True, exist_ok=True)
    if name == "imagenet":
        if not (home / "train").is_dir() and not (home / _IMAGENET_FILES[0]).exists():
            raise NoseError(
                f"ImageNet cannot be downloaded without an account. Get {', '.join(_IMAGENET_FILES)} from "
                f"https://image-net.org, and put them in {home}, or in a folder that you pass as --data"
            )
        return home
    with FileLock(home / ".lock"):  # the processes of one run all come here
        if name not in find_official(home) or name == "svhn":
            _download(name, home)
    return home


def unpack_imagenet(folder: Path) -> None:
    """If `folder` holds the official archives, turn them into class folders beside them."""
    if not (folder / _IMAGENET_FILES[0]).is_file() or all(
        (folder / split).is_dir() for split in ("train", "val")
    ):
        return
    from torchvision.datasets import imagenet

    def unpack(split: str, parse: Callable[..., None]) -> None:
        if not (folder / split).is_dir():
            logger.info(
                f"Unpacking ImageNet into {folder / split}, which takes as much room again as its archive."
            )
            partial = folder / f".{split}.partial"  # or half of it could later pass for the whole
            shutil.rmtree(partial, ignore_errors=True)
            parse(folder, folder=partial.name)
            partial.rename(folder / split)

    with FileLock(folder / ".lock"):
        try:
            imagenet.parse_devkit_archive(folder)
            unpack("val", imagenet.parse_val_archive)
            unpack("train", imagenet.parse_train_archive)
        except RuntimeError as error:  # torchvision names the archive that is missing or damaged
            raise NoseError(str(error)) from None


def _download(name: str, home: Path) -> None:
    from torchvision.datasets import CIFAR10, CIFAR100, SVHN
    from torchvision.datasets.utils import download_url

    cifar = CIFAR10 if name == "cifar10" else CIFAR100
    sources = (
        [SVHN.split_list["train"], SVHN.split_list["test"]]
        if name == "svhn"
        else [(cifar.url, cifar.filename, cifar.tgz_md5)]
    )
    missing = [(url, file, md5) for url, file, md5 in sources if not (home / file).exists()]
    before = socket.getdefaulttimeout()
    socket.setdefaulttimeout(_PATIENCE)
    try:
        for url, file, md5 in missing:
            logger.info(f"Downloading {url} to {home}.")
            download_url(url, home, f".{file}.partial", md5)
            (home / f".{file}.partial").replace(home / file)
    except (OSError, RuntimeError, HTTPException) as error:
        urls = " and ".join(url for url, file, _ in missing if not (home / file).exists())
        raise NoseError(
            f"cannot download {name} ({error}). Get {urls} by other means, and put it in {home}"
        ) from None
    finally:
        socket.setdefaulttimeout(before)
