"""Files in folders and in zips, alike; and writing that a crash cannot leave half done."""

import os
import unicodedata
import zipfile
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import TypeVar

from .errors import NoseError

MAX_FILE_BYTES = 512 << 20
_READERS, _MOST_AHEAD = 8, 64

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class File:
    """A file on disk, or the `member` of the zip at `path`."""

    path: Path
    member: str = ""

    @property
    def place(self) -> Path:
        """Where it would be if the zip were a folder."""
        return self.path / self.member.replace("\\", "/").lstrip("/") if self.member else self.path

    def read(self, limit: int = MAX_FILE_BYTES) -> bytes:
        try:
            archive = _open_zip(self.path) if self.member else None
            size = archive.getinfo(self.member).file_size if archive else self.path.stat().st_size
            if size > limit:
                raise NoseError(f"{self}: {size:,} bytes is over the limit of {limit >> 20} MiB")
            if not archive:
                return self.path.read_bytes()
            with archive.open(self.member) as stream:
                return stream.read(size)  # a sized read, in case the zip lies about its contents
        except (OSError, RuntimeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise NoseError(f"{self}: cannot be read: {getattr(error, 'strerror', None) or error}") from None

    def __str__(self) -> str:
        return str(self.place)


def list_files(root: Path) -> list[File]:
    """Every file at or below `root`, zips' members included, but for hidden ones and macOS's extras."""
    if not root.exists():
        raise NoseError(f"{root}: no such file or folder")
    return list(_walk(root, frozenset()))


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _walk(path: Path, above: frozenset[Path]) -> Iterator[File]:
    if path.is_dir():
        if (real := path.resolve()) in above:  # a link back up the tree
            return
        for child in sorted(path.iterdir()):
            if not is_hidden(child.name) and not _is_unpacked_zip(child):
                yield from _walk(child, above | {real})
    elif path.suffix.lower() == ".zip":
        for member in sorted(_open_zip(path).namelist()):
            parts = PurePosixPath(member.replace("\\", "/")).parts
            if not member.endswith("/") and not any(map(is_hidden, parts)):
                yield File(path, member)
    else:
        yield File(path)


def _is_unpacked_zip(path: Path) -> bool:
    folder = path.with_suffix("")
    if path.suffix.lower() != ".zip" or not folder.is_dir():
        return False
    unpacked = {file.name for file in folder.rglob("*")}
    return all(file.place.name in unpacked for file in _walk(path, frozenset()))


def _open_zip(path: Path) -> zipfile.ZipFile:
    # By process, because forked workers would otherwise share one file position.
    return _open_zip_once(path.absolute(), path.stat().st_mtime_ns, os.getpid())


@lru_cache(maxsize=32)
def _open_zip_once(path: Path, modified: int, process: int) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(path)
    except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError):
        raise NoseError(f"{path}: not a zip file, or a damaged one") from None


def read_ahead(read: Callable[[T], R], files: Iterable[T]) -> Iterator[R]:
    """`map`, in threads. An executor's own would queue every file at once, at 2 kB each."""
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(_READERS) as threads:
        for file in files:
            pending.append(threads.submit(read, file))
            if len(pending) > _MOST_AHEAD:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def write_atomically(path: Path, content: bytes | str) -> None:
    """After a crash at any moment, `path` holds either all of its old content or all of the new."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as stream:
            stream.write(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    except OSError as error:
        raise NoseError(f"{path}: cannot be written: {error.strerror}") from None
    finally:
        partial.unlink(missing_ok=True)


def fold(name: str) -> str:
    """A file name for comparing: systems differ in letter case, and in how they store accents."""
    return unicodedata.normalize("NFC", name).casefold()
