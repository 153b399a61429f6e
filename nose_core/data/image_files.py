"""Which files are images. One that cannot be decoded counts too, so that it is refused and not skipped."""

import re
from collections.abc import Iterable
from pathlib import Path

from ..base.errors import NoseError
from ..base.files import File, fold, list_files

DECODED_SUFFIXES = {
    *(".avif", ".bmp", ".gif", ".jfif", ".jpe", ".jpeg", ".jpg"),
    *(".mpo", ".png", ".ppm", ".pgm", ".tif", ".tiff", ".webp"),
}
_RARER_SUFFIXES = {".apng", ".dib", ".pbm", ".pjpeg", ".pnm"}  # which are decoded too
UNDECODED_SUFFIXES = {
    *(".heic", ".heif", ".hif", ".jxl", ".jp2", ".j2k", ".jpf", ".jpx", ".jxr", ".qoi"),
    *(".exr", ".hdr", ".pfm", ".psd", ".xcf", ".tga", ".pcx", ".dds"),
    *(".dcm", ".dicom", ".nii", ".nrrd", ".mha", ".czi", ".nd2", ".svs", ".ndpi", ".fits"),
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2", ".pef", ".srw"),  # cameras' raw files
}
IMAGE_SUFFIXES = DECODED_SUFFIXES | _RARER_SUFFIXES | UNDECODED_SUFFIXES

# Labels and the like, which are too many to look into.
_NEVER_IMAGES = {".txt", ".xml", ".json", ".csv", ".tsv", ".gt", ".yaml", ".yml", ".md", ".mat", ".npy"}
# Copies and previews that programs leave beside an image.
_BY_PRODUCTS = {".bak", ".orig", ".tmp", ".part", ".thm", ".ovr", ".msk", ".aux", ".rrd"}
_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP|....ftyp(?:hei[cx]|mif1|avif)|.{128}DICM",
    re.DOTALL,
)
_SIGNATURE_BYTES = 132


def image_files(files: Iterable[File], *, legacy: bool = False) -> list[File]:
    """Return the images among these files, known by their suffixes or else by their first bytes.

    One that cannot be decoded is passed over only beside a decodable one of its name, as a camera saves a raw
    file beside its JPEG. With `legacy`, it takes just what runs of format 2 took.
    """
    if legacy:
        return [file for file in files if _suffix(file) in {*DECODED_SUFFIXES, ".heic"}]
    images = list(filter(_is_image, files))
    undecodable = {file for file in images if _suffix(file) in UNDECODED_SUFFIXES}
    if not undecodable:
        return images
    decodable = {_without_suffix(file) for file in images if file not in undecodable}
    return [file for file in images if file not in undecodable or _without_suffix(file) not in decodable]


def images_in(path: Path) -> list[File]:
    """Return the image at `path`, or those in that folder or zip."""
    if files := image_files(list_files(path)):
        return files
    raise NoseError(f"{path}: is not an image, and holds none")


def has_image_suffix(name: str) -> bool:
    return _suffix_of(name) in IMAGE_SUFFIXES


def refuse_undecodable(name: str) -> None:
    """Refuse by the suffix, since a raw file would pass for a TIFF of its own thumbnail."""
    if (suffix := _suffix_of(name)) in UNDECODED_SUFFIXES:
        raise NoseError(f"{name}: {suffix} files cannot be decoded; convert it to PNG, JPEG or TIFF")


def _is_image(file: File) -> bool:
    suffix = _suffix(file)
    if suffix in IMAGE_SUFFIXES:
        return True
    if suffix in _NEVER_IMAGES or suffix in _BY_PRODUCTS or suffix.endswith("~"):
        return False
    return bool(_SIGNATURE.match(file.head(_SIGNATURE_BYTES)))


def _suffix(file: File) -> str:
    return _suffix_of(file.member or file.path.name)


def _suffix_of(name: str) -> str:
    name = name.lower().removesuffix(".gz")  # as in brain.nii.gz
    return name[name.rfind(".") :] if "." in name else ""


def _without_suffix(file: File) -> str:
    return fold(str(file.place.with_suffix("")))
