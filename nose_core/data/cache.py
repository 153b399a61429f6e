"""Remembering what checking a dataset's files gave, so that later runs need not read them again.

Pixels are kept only in a folder that the user has named in NOSE_CACHE.
"""

import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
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

_MOST_BYTES = 4 << 30
_MOST_SECONDS_UNUSED = 30 * 24 * 3600
_SECOND = 10**9
_DECODERS = cv2.__version__, PIL.__version__
_DIGEST_BYTES = 32
_OFF = ("off", "0", "false", "no", "none")
_DEFAULT = ("", "on", "1", "true", "yes")

T = TypeVar("T", bound=tuple[np.ndarray, ...])


class _Folder(NamedTuple):
    path: Path
    may_hold_pixels: bool


def disk_cached(
    kind: type[T],
    work: Callable[[], T],
    subject: object,
    files: Iterable[File],
    problems: list[str],
    has_pixels: Callable[[T], bool] = lambda result: False,
) -> T:
    """Return what `work` gives, which is a named tuple of arrays.

    The work is done again once any of the `files` has changed, and each time for as long as it adds to
    `problems`. The `subject`'s repr must hold whatever else the result depends on.
    """
    folder = _folder()
    state = _state([*map(File, sorted(Path(__file__).parent.glob("*.py"))), *files]) if folder else None
    if not folder or not state:
        return work()
    name = hashlib.sha256(os.fsencode(f"{kind.__name__}{subject!r}")).hexdigest()[:32]
    entry = folder.path / f"{name}.arrays"
    with _locked(entry):
        if arrays := _load(entry, state):
            return kind(*arrays)
        known_problems = len(problems)
        result = work()
        if len(problems) == known_problems and (folder.may_hold_pixels or not has_pixels(result)):
            _store(entry, result, state)
        return result


def _folder() -> _Folder | None:
    """Return None if the cache is off, or there is no folder that it can make."""
    given = os.environ.get("NOSE_CACHE", "").strip()
    if given.lower() in _OFF:
        return None
    is_named = given.lower() not in _DEFAULT
    try:
        root = Path(given if is_named else "~/.cache/nose").expanduser()
        folder = root / ("opened-sets" if is_named else "checked-images")
        if not is_named:  # an earlier release kept pixels here unasked
            shutil.rmtree(root / "opened-sets", ignore_errors=True)
        if not folder.is_dir():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            what = "Decoded copies of your images" if is_named else "Hashes of your images, but no pixels,"
            logger.info(f"{what} are kept in {folder}, for later runs. NOSE_CACHE=off stops that.")
    except (OSError, RuntimeError):  # there is no home, or it is read-only
        return None
    return _Folder(folder, may_hold_pixels=is_named)


@contextmanager
def _locked(entry: Path) -> Iterator[None]:
    """Let one process work while the others wait, on a file system that has locks."""
    lock = FileLock(entry.with_suffix(".lock"))
    with suppress(OSError, RuntimeError):
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _state(files: Iterable[File]) -> bytes | None:
    """Digest the files' names, sizes and times. Return None if that could miss a change."""
    digest = hashlib.sha256(repr(_DECODERS).encode())
    now = time.time_ns()
    for file in files:
        try:
            status = file.path.stat()
        except OSError:
            return None
        for written in (status.st_mtime_ns, status.st_ctime_ns):
            # Another write within one tick of the file system's clock would leave the same time.
            if abs(now - written) < (_SECOND // 50 if written % (_SECOND // 100) else 2 * _SECOND):
                return None
        stamp = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        digest.update(f"{file.path.name, file.member, stamp}".encode())
    return digest.digest()


# An entry is the files' state, a checksum of the rest, and then its arrays in NumPy's format.


def _load(entry: Path, state: bytes) -> list[np.ndarray]:
    """Return nothing if the entry is missing, stale or damaged. No byte is parsed before all are checked."""
    arrays = []
    with suppress(OSError), entry.open("rb") as stream:
        if stream.read(_DIGEST_BYTES) != state or stream.read(_DIGEST_BYTES) != _checksum(stream):
            return []
        end = stream.tell()
        stream.seek(2 * _DIGEST_BYTES)
        while stream.tell() < end:
            arrays.append(np.load(stream))
        with suppress(OSError):
            entry.touch()
        return arrays
    return []


def _store(entry: Path, arrays: Iterable[np.ndarray], state: bytes) -> None:
    try:
        with entry.open("w+b") as stream:
            stream.write(state + bytes(_DIGEST_BYTES))
            for array in arrays:
                np.save(stream, array)
            checksum = _checksum(stream)
            stream.seek(_DIGEST_BYTES)
            stream.write(checksum)
        _tidy(entry.parent)
    except OSError:  # such as a full disk
        with suppress(OSError):
            entry.unlink()


def _checksum(stream: BufferedReader | BufferedRandom) -> bytes:
    stream.seek(2 * _DIGEST_BYTES)
    return hashlib.file_digest(stream, "sha256").digest()


def _tidy(folder: Path) -> None:
    """Drop the entries that were used least recently."""
    entries = [(entry.stat(), entry) for entry in folder.iterdir() if entry.suffix in (".arrays", ".npz")]
    total = 0
    for status, entry in sorted(entries, key=lambda pair: -pair[0].st_mtime):
        total += status.st_size
        if total > _MOST_BYTES or time.time() - status.st_mtime > _MOST_SECONDS_UNUSED:
            entry.unlink(missing_ok=True)
            entry.with_suffix(".lock").unlink(missing_ok=True)
