"""Files in folders and in zips, alike; and writing that a crash cannot leave half done."""

import os
import re
import unicodedata
import zipfile
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from io import FileIO
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeVar

from .errors import NoseError

MAX_FILE_BYTES = 512 << 20
MAX_EXPANSION, _ANY_ZIP_MAY_HOLD = 100, 64 << 20  # photographs expand by 1, and text by about 5
READERS, _MOST_AHEAD = 8, 32
_READING_FAULTS = (OSError, RuntimeError, EOFError, UnicodeError, zipfile.BadZipFile, zlib.error)
_DRIVE = re.compile(r"^(?:[A-Za-z]:)+")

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
        return self.path.joinpath(*_parts(self.member)) if self.member else self.path

    def read(self, limit: int = MAX_FILE_BYTES) -> bytes:
        try:
            archive = _open_zip(self.path) if self.member else None
            with archive.open(self.member) if archive else FileIO(self.path) as stream:
                size = (
                    archive.getinfo(self.member).file_size if archive else os.fstat(stream.fileno()).st_size
                )
                if size > limit:
                    raise NoseError(f"{self}: {size:,} bytes is over the limit of {limit >> 20} MiB")
                return stream.read(size if archive else -1)  # in case a zip lies about its contents
        except _READING_FAULTS as error:
            raise NoseError(f"{self}: cannot be read: {getattr(error, 'strerror', None) or error}") from None

    def head(self, count: int) -> bytes:
        """Return its first bytes, or none if it cannot be read."""
        try:
            with _open_zip(self.path).open(self.member) if self.member else self.path.open("rb") as stream:
                return stream.read(count)
        except _READING_FAULTS:
            return b""

    def __str__(self) -> str:
        return str(self.place)


class Encoded(NamedTuple):
    """An image file's content, from inside some other file."""

    name: str
    content: bytes

    def read(self) -> bytes:
        return self.content

    def __str__(self) -> str:
        return self.name


Source = File | Encoded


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
        for entry in sorted(os.scandir(path), key=lambda entry: os.path.normcase(entry.name)):
            if is_hidden(entry.name):
                continue
            child = path / entry.name
            if not entry.is_symlink() and entry.is_file() and not entry.name.lower().endswith(".zip"):
                yield File(child)  # as the listing already says, without asking the disk again
            elif not _is_unpacked_zip(child):
                yield from _walk(child, above | {real})
    elif path.suffix.lower() == ".zip":
        _refuse_bombs(path)
        yield from _members(path)
    elif not (path.is_fifo() or path.is_socket()) or not above:  # reading one in a folder could hang
        yield File(path)


def _members(path: Path) -> Iterator[File]:
    for member in sorted(_open_zip(path).namelist()):
        parts = _parts(member)
        if parts and not member.endswith(("/", "\\")) and not any(map(is_hidden, parts)):
            yield File(path, member)


def _parts(member: str) -> list[str]:
    """With no root or drive, so that it stays below any folder. ".." counts as hidden."""
    parts = (_DRIVE.sub("", part) for part in member.replace("\\", "/").split("/"))
    return [part for part in parts if part not in ("", ".")]


def _is_unpacked_zip(path: Path) -> bool:
    folder = path.with_suffix("")
    if path.suffix.lower() != ".zip" or not folder.is_dir():
        return False
    unpacked = {file.name for file in folder.rglob("*")}
    return all(file.place.name in unpacked for file in _members(path))


def _open_zip(path: Path) -> zipfile.ZipFile:
    # By process, because forked workers would otherwise share one file position.
    return _open_zip_once(path.absolute(), path.stat().st_mtime_ns, os.getpid())


@lru_cache(maxsize=32)
def _open_zip_once(path: Path, modified: int, process: int) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(path, metadata_encoding="utf-8")  # which macOS writes without saying so
    except UnicodeDecodeError:
        raise NoseError(f"{path}: the names in it are not UTF-8; unpack it, and move it away") from None
    except (zipfile.BadZipFile, NotImplementedError):
        raise NoseError(f"{path}: not a zip file, or a damaged one") from None


def _refuse_bombs(path: Path) -> None:
    members = _open_zip(path).infolist()
    if sum(member.file_size for member in members) > max(
        _ANY_ZIP_MAY_HOLD, MAX_EXPANSION * path.stat().st_size
    ):
        raise NoseError(
            f"{path}: expands over the limit of {MAX_EXPANSION} times; if you trust it, unpack it"
        )
    # zipfile puts no bound on what the other methods expand to.
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise NoseError(f"{path}: is compressed by a method other than Deflate; unpack it first")


def read_ahead(
    read: Callable[[T], R], files: Iterable[T], at_once: int = 1, threads: int = READERS
) -> Iterator[R]:
    """`map`, in threads that take this many at once. An executor's own would queue all, at 2 kB each."""
    pending: deque[Future[list[R]]] = deque()
    files = iter(files)
    with ThreadPoolExecutor(threads) as pool:
        while share := list(islice(files, at_once)):
            pending.append(pool.submit(list, map(read, share)))
            if len(pending) > _MOST_AHEAD:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()


def write_atomically(path: Path, content: bytes | str, keep_old_as: Path | None = None) -> None:
    """After a crash at any moment, all of the new content is there, or all of the old."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.unlink(missing_ok=True)  # in a folder from elsewhere, it could be a link to any file
        with partial.open("xb") as stream:
            stream.write(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
            stream.flush()
            os.fsync(stream.fileno())
        if keep_old_as and path.exists():
            path.replace(keep_old_as)
        partial.replace(path)
    except OSError as error:
        raise NoseError(f"{path}: cannot be written: {error.strerror}") from None
    finally:
        with suppress(OSError):
            partial.unlink()


def refuse_overwriting(out: Path) -> None:
    if out.is_file():
        raise NoseError(f"{out} already exists; choose another --out, or remove it")
    if out.is_dir() and any(out.iterdir()):
        raise NoseError(f"{out} is not empty; choose another --out, or remove it")


def real_places(files: Iterable[File]) -> set[Path]:
    return {file.place.resolve() for file in files}


def fold(name: str) -> str:
    """A file name for comparing: systems differ in letter case, and in how they store accents."""
    return unicodedata.normalize("NFC", name).casefold()
