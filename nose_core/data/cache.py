"""Remembering what reading a set's files gave, so that later runs and other processes need not read them."""

import hashlib
import os
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import cv2
import numpy as np
import PIL
from filelock import FileLock

from ..base.console import say
from ..base.files import File

_MOST_BYTES, _MOST_SECONDS_UNUSED = 4 << 30, 30 * 24 * 3600
_SECOND = 10**9
_DECODERS = cv2.__version__, PIL.__version__

T = TypeVar("T", bound=tuple[Any, ...])


def remembered(
    kind: type[T], work: Callable[[], T], subject: object, files: Iterable[File], problems: list[str]
) -> T:
    """What `work` gives, which is a named tuple of arrays and plain values. It is done again once any of the
    `files` has changed, and each time for as long as it adds to `problems`.

    The `subject`'s repr must hold whatever else the result depends on. One result is kept for each.
    """
    with _entry(f"{kind.__name__}{subject!r}") as entry:
        code = [*Path(__file__).parent.glob("*.py"), Path(work.__code__.co_filename)]
        state = entry and _state([*map(File, sorted(code)), *files])
        if not entry or not state:
            return work()
        with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile), np.load(entry) as stored:
            if stored["state"] == state:
                entry.touch()
                arrays = (stored[name] for name in stored.files if name != "state")
                return kind(*(array if array.ndim else array.item() for array in arrays))
        known = len(problems)
        result = work()
        if len(problems) == known:
            _store(entry, result, state)
        return result


@contextmanager
def _entry(name: str) -> Iterator[Path | None]:
    """Its file, locked so that one process works while the others wait. None if there is no cache."""
    entry = None
    with ExitStack() as held:
        with suppress(OSError, RuntimeError):  # there is no home, or it is read-only, or it has no locks
            if folder := _folder():
                file = folder / f"{hashlib.sha256(os.fsencode(name)).hexdigest()[:32]}.npz"
                held.enter_context(FileLock(file.with_suffix(".lock")))
                entry = file
        yield entry


def _folder() -> Path | None:
    given = os.environ.get("NOSE_CACHE", "").strip()
    if given.lower() == "off":
        return None
    folder = Path(given or "~/.cache/nose").expanduser() / "opened-sets"
    with suppress(FileExistsError):
        folder.mkdir(mode=0o700, parents=True)  # it holds the user's images
        say(f"Checked sets and their images are kept in {folder}, for later runs. NOSE_CACHE=off stops that.")
    return folder


def _state(files: Iterable[File]) -> str | None:
    """A digest of the files' names, sizes and times. None if that could miss a change."""
    digest, now = hashlib.sha256(repr(_DECODERS).encode()), time.time_ns()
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
    return digest.hexdigest()


def _store(entry: Path, result: tuple[Any, ...], state: str) -> None:
    """In place: a file that was cut short or damaged fails its checksums, and counts as missing."""
    try:
        np.savez(entry, *result, state=state)
        _tidy(entry.parent)
    except OSError:  # such as a full disk
        with suppress(OSError):
            entry.unlink()


def _tidy(folder: Path) -> None:
    """Drop those that were used least lately."""
    total, entries = 0, [(entry.stat(), entry) for entry in folder.glob("*.npz")]
    for status, entry in sorted(entries, key=lambda pair: -pair[0].st_mtime):
        total += status.st_size
        if total > _MOST_BYTES or time.time() - status.st_mtime > _MOST_SECONDS_UNUSED:
            entry.unlink(missing_ok=True)
            entry.with_suffix(".lock").unlink(missing_ok=True)
