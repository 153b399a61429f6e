"""Which files are images. One that cannot be decoded counts too, so that it is refused and not skipped."""

import re
from collections.abc import Iterable
from pathlib import Path

from ..base.errors import NoseError
from ..base.files import File, list_files, normalise_name

_COMMON_SUFFIXES = {
    *(".avif", ".bmp", ".gif", ".jfif", ".jpe", ".jpeg", ".jpg"),
    *(".mpo", ".png", ".ppm", ".pgm", ".tif", ".tiff", ".webp"),
}
_RARE_SUFFIXES = {".apng", ".dib", ".pbm", ".pjpeg", ".pnm"}
_UNDECODABLE_SUFFIXES = {
    *(".heic", ".heif", ".hif", ".jxl", ".jp2", ".j2k", ".jpf", ".jpx", ".jxr", ".qoi"),
    *(".exr", ".hdr", ".pfm", ".psd", ".xcf", ".tga", ".pcx", ".dds"),
    *(".dcm", ".dicom", ".nii", ".nrrd", ".mha", ".czi", ".nd2", ".svs", ".ndpi", ".fits"),
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2", ".pef", ".srw"),  # cameras' raw files
}
_IMAGE_SUFFIXES = _COMMON_SUFFIXES | _RARE_SUFFIXES | _UNDECODABLE_SUFFIXES
_FORMAT_2_SUFFIXES = _COMMON_SUFFIXES | {".heic"}

# Labels and the like, which are too many to look into.
_LABEL_SUFFIXES = {".txt", ".xml", ".json", ".csv", ".tsv", ".gt", ".yaml", ".yml", ".md", ".mat", ".npy"}
# Backups and previews that programs leave beside an image.
_BY_PRODUCT_SUFFIXES = {".bak", ".orig", ".tmp", ".part", ".thm", ".ovr", ".msk", ".aux", ".rrd"}
# How JPEG, PNG, GIF, TIFF (in either byte order), WebP, HEIF, AVIF and DICOM files start.
_MAGIC_BYTES = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP|....ftyp(?:hei[cx]|mif1|avif)|.{128}DICM",
    re.DOTALL,
)
_MAGIC_BYTES_LENGTH = 132


def image_files(files: Iterable[File], *, legacy: bool = False) -> list[File]:
    """Return the images among these files, known by their suffixes or else by their first bytes.

    An image that cannot be decoded is skipped only beside a decodable one of its name, as a camera saves a
    raw file beside its JPEG. With `legacy`, only a shorter list of suffixes counts, so that an older run
    finds the same files.
    """
    if legacy:
        return [file for file in files if _file_suffix(file) in _FORMAT_2_SUFFIXES]
    images = [file for file in files if _is_image(file)]
    undecodable = {file for file in images if _file_suffix(file) in _UNDECODABLE_SUFFIXES}
    if not undecodable:
        return images
    decodable_names = {_without_suffix(file) for file in images if file not in undecodable}
    redundant = {file for file in undecodable if _without_suffix(file) in decodable_names}
    return [file for file in images if file not in redundant]


def images_in(path: Path) -> list[File]:
    """Return the image at `path`, or those in that folder or zip."""
    files = image_files(list_files(path))
    if not files:
        raise NoseError(f"{path}: is not an image, and holds none")
    return files


def has_image_suffix(name: str) -> bool:
    """Return whether a file name ends as an image's does, even in a format that cannot be decoded."""
    return _suffix(name) in _IMAGE_SUFFIXES


def refuse_undecodable(name: str) -> None:
    """Raise a `NoseError` if a file name has the suffix of an image format that cannot be decoded.

    This goes by the suffix, since a camera's raw file would pass for a TIFF of its own thumbnail.
    """
    suffix = _suffix(name)
    if suffix in _UNDECODABLE_SUFFIXES:
        raise NoseError(f"{name}: {suffix} files cannot be decoded; convert it to PNG, JPEG or TIFF")


def _is_image(file: File) -> bool:
    """Return whether a file is an image, by its suffix or, if that is unfamiliar, by its first bytes."""
    suffix = _file_suffix(file)
    if suffix in _IMAGE_SUFFIXES:
        return True
    if suffix in _LABEL_SUFFIXES or suffix in _BY_PRODUCT_SUFFIXES or suffix.endswith("~"):
        return False
    return bool(_MAGIC_BYTES.match(file.head(_MAGIC_BYTES_LENGTH)))


def _file_suffix(file: File) -> str:
    """Return the lower-case suffix of a file on disk, or of a member of a zip."""
    return _suffix(file.member or file.path.name)


def _suffix(name: str) -> str:
    """Return a name's suffix in lower case, looking past ".gz" as in brain.nii.gz."""
    name = name.lower().removesuffix(".gz")
    return name[name.rfind(".") :] if "." in name else ""


def _without_suffix(file: File) -> str:
    """Return a file's normalised path without its suffix, which a raw file and its JPEG have in common."""
    return normalise_name(str(file.full_path.with_suffix("")))
