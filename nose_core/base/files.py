"""Listing and reading files, in folders and zips alike; and writing that a crash cannot leave half done."""

import os
import re
import time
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
from typing import IO, NamedTuple, TypeVar

from .errors import NoseError

MAX_FILE_BYTES = 512 << 20
READER_THREADS = 8  # threads that read files

_MAX_PENDING_CHUNKS = 32
_MAX_ZIP_EXPANSION = 100  # photographs expand by 1, and text by about 5
_ALWAYS_ALLOWED_ZIP_BYTES = 64 << 20  # unpacked, whatever the expansion
_READ_ERRORS = (OSError, RuntimeError, EOFError, UnicodeError, zipfile.BadZipFile, zlib.error)
_WINDOWS_FILE_IN_USE = (5, 32)  # its codes for "access denied" and "sharing violation"
_SECONDS_BETWEEN_TRIES = (0.05, 0.1, 0.25, 0.5, 1, 2)
_DRIVE_PREFIX = re.compile(r"^(?:[A-Za-z]:)+")

T = TypeVar("T")
R = TypeVar("R")


class FileInUseError(NoseError):
    """A file could not be replaced because another program has it open, which Windows does not allow."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path}: cannot be written: it is open in another program, or is read-only")
        self.path = path


@dataclass(frozen=True)
class File:
    """A file on disk, or the `member` of the zip at `path`."""

    path: Path
    member: str = ""

    @property
    def full_path(self) -> Path:
        """The file's path, with a zip treated as a folder."""
        if not self.member:
            return self.path
        return self.path.joinpath(*_split_member(self.member))

    def read(self, limit: int = MAX_FILE_BYTES) -> bytes:
        """Return the content, or raise a `NoseError` if it cannot be read or is over `limit` bytes."""
        try:
            if self.member:
                return self._read_from_zip(limit)
            return self._read_from_disk(limit)
        except _READ_ERRORS as error:
            cause = getattr(error, "strerror", None) or error
            raise NoseError(f"{self}: cannot be read: {cause}") from None

    def head(self, count: int) -> bytes:
        """Return the first `count` bytes, or none if the file cannot be read."""
        try:
            with self._open() as stream:
                return stream.read(count)
        except _READ_ERRORS:
            return b""

    def _open(self) -> IO[bytes]:
        """Open the file for reading bytes, whether it is on disk or a member of a zip."""
        if self.member:
            return _open_zip(self.path).open(self.member)
        return self.path.open("rb")

    def _read_from_zip(self, limit: int) -> bytes:
        """Return the content of this member of a zip, refusing one that unpacks to over `limit` bytes."""
        archive = _open_zip(self.path)
        with archive.open(self.member) as stream:
            size = archive.getinfo(self.member).file_size
            self._check_size(size, limit)
            # Read no more than the declared size, in case the zip lies about its contents.
            return stream.read(size)

    def _read_from_disk(self, limit: int) -> bytes:
        """Return the content of this file on disk, refusing one of over `limit` bytes."""
        with FileIO(self.path) as stream:
            self._check_size(os.fstat(stream.fileno()).st_size, limit)
            return stream.read()

    def _check_size(self, size: int, limit: int) -> None:
        """Raise a `NoseError` if the file's size is over the limit. Both are in bytes."""
        if size > limit:
            raise NoseError(f"{self}: {size:,} bytes is over the limit of {limit >> 20} MiB")

    def __str__(self) -> str:
        return str(self.full_path)


class Encoded(NamedTuple):
    """The content of an image file that was stored inside some other file."""

    name: str
    content: bytes

    def read(self) -> bytes:
        """Return the image file's bytes, as `File.read` does for a file on disk."""
        return self.content

    def __str__(self) -> str:
        return self.name


Source = File | Encoded


def list_files(root: Path) -> list[File]:
    """Return every file at or below `root`, including the members of zips, but no hidden ones."""
    if not root.exists():
        raise NoseError(f"{root}: no such file or folder")
    return list(_walk(root, ancestors=frozenset()))


def is_hidden(name: str) -> bool:
    """Return whether the name starts with a dot, or is that of the folder which macOS adds to zips."""
    return name.startswith(".") or name == "__MACOSX"


def _walk(path: Path, ancestors: frozenset[Path]) -> Iterator[File]:
    """Yield the files at or below `path`. `ancestors` are the resolved folders that led to it."""
    if path.is_dir():
        yield from _walk_folder(path, ancestors)
    elif path.suffix.lower() == ".zip":
        _refuse_zip_bomb(path)
        yield from _list_zip(path)
    else:
        # Reading a pipe or a socket could hang, so one is listed only if the user named it directly.
        could_hang = path.is_fifo() or path.is_socket()
        is_root = not ancestors
        if is_root or not could_hang:
            yield File(path)


def _walk_folder(folder: Path, ancestors: frozenset[Path]) -> Iterator[File]:
    """Yield the files below a folder in order of name, skipping hidden ones and zips already unpacked there.

    `ancestors` are the resolved folders that led to this one, by which a loop of symlinks is noticed.
    """
    resolved = folder.resolve()
    if resolved in ancestors:  # a link back up the tree
        return
    entries = sorted(os.scandir(folder), key=lambda entry: os.path.normcase(entry.name))
    for entry in entries:
        if is_hidden(entry.name):
            continue
        child = folder / entry.name
        # The listing already says which entries are ordinary files, so those need no further disk access.
        is_ordinary_file = not entry.is_symlink() and entry.is_file()
        if is_ordinary_file and not entry.name.lower().endswith(".zip"):
            yield File(child)
        elif not _is_unpacked_zip(child):
            yield from _walk(child, ancestors | {resolved})


def _list_zip(path: Path) -> Iterator[File]:
    """Yield the files in a zip, in order of their names, except hidden ones."""
    for member in sorted(_open_zip(path).namelist()):
        parts = _split_member(member)
        is_folder = not parts or member.endswith(("/", "\\"))
        if not is_folder and not any(map(is_hidden, parts)):
            yield File(path, member)


def _split_member(member: str) -> list[str]:
    """Split a zip member's name into parts, with no root or drive, so that it stays below any folder.

    A part ".." is kept, but it counts as hidden, so such a member is never listed.
    """
    parts = member.replace("\\", "/").split("/")
    parts = [_DRIVE_PREFIX.sub("", part) for part in parts]
    return [part for part in parts if part not in ("", ".")]


def _is_unpacked_zip(path: Path) -> bool:
    """Return whether this is a zip beside a folder of the same name that holds all of its files."""
    folder = path.with_suffix("")
    if path.suffix.lower() != ".zip" or not folder.is_dir():
        return False
    unpacked_names = {file.name for file in folder.rglob("*")}
    return all(file.full_path.name in unpacked_names for file in _list_zip(path))


def _open_zip(path: Path) -> zipfile.ZipFile:
    """Return an open zip that is shared within this process, so callers must not close it."""
    return _open_zip_cached(path.absolute(), modified=path.stat().st_mtime_ns, process=os.getpid())


@lru_cache(maxsize=32)
def _open_zip_cached(path: Path, modified: int, process: int) -> zipfile.ZipFile:
    """Open a zip, or return the one that is already open.

    `modified` (the file's time) and `process` (a process id) only key the cache: a changed zip must be opened
    again, and forked workers must not share one file offset.
    """
    try:
        # macOS writes names in UTF-8 without saying so.
        return zipfile.ZipFile(path, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        raise NoseError(f"{path}: the names in it are not UTF-8; unpack it, and move it away") from None
    except (zipfile.BadZipFile, NotImplementedError):
        raise NoseError(f"{path}: not a zip file, or a damaged one") from None


def _refuse_zip_bomb(path: Path) -> None:
    """Raise a `NoseError` if the zip could expand to far more than its own size."""
    members = _open_zip(path).infolist()
    unpacked_bytes = sum(member.file_size for member in members)
    allowed_bytes = max(_ALWAYS_ALLOWED_ZIP_BYTES, _MAX_ZIP_EXPANSION * path.stat().st_size)
    if unpacked_bytes > allowed_bytes:
        raise NoseError(
            f"{path}: expands over the limit of {_MAX_ZIP_EXPANSION} times; if you trust it, unpack it"
        )
    # zipfile puts no bound on what the other methods expand to.
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise NoseError(f"{path}: is compressed by a method other than Deflate; unpack it first")


def read_ahead(
    read: Callable[[T], R], files: Iterable[T], at_once: int = 1, threads: int = READER_THREADS
) -> Iterator[R]:
    """Yield `read(file)` for each file in order, from threads that each take `at_once` files at a time.

    It stays a bounded distance ahead, whereas `Executor.map` would queue every file, at 2 kB each.
    """

    def read_chunk(chunk: list[T]) -> list[R]:
        """Apply the caller's `read` to each of a few files, as one job of the thread pool."""
        return [read(file) for file in chunk]

    pending: deque[Future[list[R]]] = deque()
    remaining = iter(files)
    with ThreadPoolExecutor(threads) as pool:
        while chunk := list(islice(remaining, at_once)):
            pending.append(pool.submit(read_chunk, chunk))
            if len(pending) > _MAX_PENDING_CHUNKS:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()


def write_atomically(path: Path, content: bytes | str, keep_old_as: Path | None = None) -> None:
    """Write a file so that a crash at any moment leaves all of the new content, or all of the old.

    With `keep_old_as`, an existing file is renamed to that instead of being replaced.
    """
    if isinstance(content, str):
        content = content.encode(errors="backslashreplace")
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # In a folder that came from elsewhere, this name could be a link to any file.
        partial.unlink(missing_ok=True)
        with partial.open("xb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        if keep_old_as and path.exists():
            move_file(path, keep_old_as)
        move_file(partial, path)
    except OSError as error:
        raise NoseError(f"{path}: cannot be written: {error.strerror}") from None
    finally:
        with suppress(OSError):
            partial.unlink()


def move_file(source: Path, target: Path) -> None:
    """Rename a file, replacing any that has the new name.

    Windows refuses while either is open in another program, so this waits a few seconds for that to end.
    Virus scanners and folder synchronisers open every new file for a moment.
    """
    for seconds in _SECONDS_BETWEEN_TRIES:
        try:
            source.replace(target)
            return
        except PermissionError as error:
            if getattr(error, "winerror", None) not in _WINDOWS_FILE_IN_USE:
                raise
        time.sleep(seconds)
    raise FileInUseError(target)


def refuse_overwriting(out: Path) -> None:
    """Raise a `NoseError` if `--out` names an existing file, or a folder that is not empty."""
    if out.is_file():
        raise NoseError(f"{out} already exists; choose another --out, or remove it")
    if out.is_dir() and any(out.iterdir()):
        raise NoseError(f"{out} is not empty; choose another --out, or remove it")


def resolved_paths(files: Iterable[File]) -> set[Path]:
    """Return the files' absolute paths, with links resolved."""
    return {file.full_path.resolve() for file in files}


def normalise_name(name: str) -> str:
    """Normalise a file name for comparison. Systems differ in letter case, and in how they store accents."""
    return unicodedata.normalize("NFC", name).casefold()
