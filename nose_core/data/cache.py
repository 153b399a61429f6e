"""A disk cache of what checking a dataset's files found, so that later runs need not read them again.

Pixels are kept only in a folder that the user has named in NOSE_CACHE.

An entry holds the fingerprint of the files, a checksum of the rest, and then its arrays in NumPy's format.
"""

import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from io import BufferedRandom, BufferedReader
from pathlib import Path
from typing import NamedTuple, TypeVar

import cv2
import numpy as np
import PIL
from filelock import FileLock

from ..base.console import logger
from ..base.files import File

_MAX_BYTES = 4 << 30
_MAX_SECONDS_UNUSED = 30 * 24 * 3600
_DECODER_VERSIONS = (cv2.__version__, PIL.__version__)
_DIGEST_BYTES = 32
_HEADER_BYTES = 2 * _DIGEST_BYTES  # the fingerprint and the checksum
_MILLISECOND = 10**6  # in nanoseconds

# Values of NOSE_CACHE that name no folder.
_OFF_VALUES = ("off", "0", "false", "no", "none")
_ON_VALUES = ("", "on", "1", "true", "yes")

T = TypeVar("T", bound=tuple[np.ndarray, ...])


class _CacheFolder(NamedTuple):
    """The place where entries are kept."""

    path: Path
    may_hold_pixels: bool


def disk_cached(
    result_type: type[T],
    compute: Callable[[], T],
    *,
    key: object,
    files: Iterable[File],
    problems: Sequence[str] = (),
    has_pixels: Callable[[T], bool] = lambda result: False,
) -> T:
    """Return the result of `compute`, from the cache if the files have not changed since it was stored.

    Args:
        result_type: The named tuple of arrays that `compute` returns.
        compute: The work to cache.
        key: An object whose repr holds whatever the result depends on, apart from the files.
        files: The files that the result depends on.
        problems: A list that `compute` may add to. If it does, the result is not stored, so that the
            problems are reported every time.
        has_pixels: A test of whether a result holds pixels, which only a folder that the user named may keep.
    """
    folder = _open_cache_folder()
    if folder is None:
        return compute()
    own_source_files = [File(path) for path in sorted(Path(__file__).parent.glob("*.py"))]
    fingerprint = _fingerprint([*own_source_files, *files])
    if fingerprint is None:
        return compute()

    name = hashlib.sha256(os.fsencode(f"{result_type.__name__}{key!r}")).hexdigest()[:32]
    entry = folder.path / f"{name}.arrays"
    with _lock_entry(entry):
        arrays = _load_entry(entry, fingerprint)
        if arrays:
            return result_type(*arrays)
        problems_before = len(problems)
        result = compute()
        found_problems = len(problems) != problems_before
        if not found_problems and (folder.may_hold_pixels or not has_pixels(result)):
            _store_entry(entry, result, fingerprint)
        return result


def _open_cache_folder() -> _CacheFolder | None:
    """Return the cache's folder, making it if need be. Return None if it is off or cannot be made."""
    setting = os.environ.get("NOSE_CACHE", "").strip()
    if setting.lower() in _OFF_VALUES:
        return None
    is_named = setting.lower() not in _ON_VALUES
    try:
        if is_named:
            path = Path(setting).expanduser() / "opened-sets"
            contents = "Decoded copies of your images"
        else:
            root = Path("~/.cache/nose").expanduser()
            shutil.rmtree(root / "opened-sets", ignore_errors=True)  # an earlier release kept pixels unasked
            path = root / "checked-images"
            contents = "Hashes of your images, but no pixels,"
        if not path.is_dir():
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            logger.info(f"{contents} are kept in {path}, for later runs. NOSE_CACHE=off stops that.")
    except (OSError, RuntimeError):  # there is no home, or it is read-only
        return None
    return _CacheFolder(path, may_hold_pixels=is_named)


@contextmanager
def _lock_entry(entry: Path) -> Iterator[None]:
    """Hold a lock on this cache file inside the block, so that one process fills it while the others wait.

    On a file system that has no locks, the block runs without one.
    """
    lock = FileLock(entry.with_suffix(".lock"))
    with suppress(OSError, RuntimeError):
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _fingerprint(files: Iterable[File]) -> bytes | None:
    """Hash the files' names, sizes and times, so that a cached result can be recognised as stale.

    Return None if a file is missing, or was written so recently that a further change could go unnoticed.
    """
    digest = hashlib.sha256(repr(_DECODER_VERSIONS).encode())
    now = time.time_ns()
    for file in files:
        try:
            status = file.path.stat()
        except OSError:
            return None
        if _is_within_a_tick(status.st_mtime_ns, now) or _is_within_a_tick(status.st_ctime_ns, now):
            return None  # another write now would leave the same time
        stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        digest.update(repr((file.path.name, file.member, stamp)).encode())
    return digest.digest()


def _is_within_a_tick(written: int, now: int) -> bool:
    """Return whether a file was written so recently that another write now could get the same timestamp.

    `written` and `now` are times in nanoseconds. A timestamp that is a round number suggests a file system
    whose clock ticks only every two seconds.
    """
    has_coarse_clock = written % (10 * _MILLISECOND) == 0
    tick = 2000 * _MILLISECOND if has_coarse_clock else 20 * _MILLISECOND
    return abs(now - written) < tick


def _load_entry(entry: Path, fingerprint: bytes) -> list[np.ndarray] | None:
    """Return the arrays in a cache file, or None if it is missing, stale or damaged.

    The file holds a fingerprint, a checksum and then the arrays. It is stale unless it has this
    `fingerprint`, which is a hash of the present state of the dataset's files. No byte is parsed before all
    are checked.
    """
    arrays = []
    try:
        with entry.open("rb") as stream:
            if stream.read(_DIGEST_BYTES) != fingerprint:
                return None
            stored_checksum = stream.read(_DIGEST_BYTES)
            if stored_checksum != _checksum(stream):
                return None
            end = stream.tell()
            stream.seek(_HEADER_BYTES)
            while stream.tell() < end:
                arrays.append(np.load(stream))
    except OSError:
        return None
    with suppress(OSError):
        entry.touch()  # which marks it as recently used
    return arrays


def _store_entry(entry: Path, arrays: Iterable[np.ndarray], fingerprint: bytes) -> None:
    """Write the arrays to the cache file `entry`, and evict old files. If that fails, leave no file.

    The arrays follow a header of `fingerprint`, which is a hash of the state of the dataset's files, and a
    checksum of the arrays.
    """
    try:
        with entry.open("w+b") as stream:
            stream.write(fingerprint + bytes(_DIGEST_BYTES))  # the checksum is filled in below
            for array in arrays:
                np.save(stream, array)
            checksum = _checksum(stream)
            stream.seek(_DIGEST_BYTES)
            stream.write(checksum)
        _evict_old_entries(entry.parent)
    except OSError:  # such as a full disk
        with suppress(OSError):
            entry.unlink()


def _checksum(stream: BufferedReader | BufferedRandom) -> bytes:
    """Return the SHA-256 of everything after a cache file's header, and leave the stream at its end."""
    stream.seek(_HEADER_BYTES)
    return hashlib.file_digest(stream, "sha256").digest()


def _evict_old_entries(folder: Path) -> None:
    """Delete the cache files that are long unused, and the least recently used beyond the size limit."""
    statuses = {entry: entry.stat() for entry in folder.iterdir() if entry.suffix in (".arrays", ".npz")}
    newest_first = sorted(statuses, key=lambda entry: statuses[entry].st_mtime, reverse=True)
    total_bytes = 0
    for entry in newest_first:
        total_bytes += statuses[entry].st_size
        seconds_unused = time.time() - statuses[entry].st_mtime
        if total_bytes > _MAX_BYTES or seconds_unused > _MAX_SECONDS_UNUSED:
            entry.unlink(missing_ok=True)
            entry.with_suffix(".lock").unlink(missing_ok=True)
