"""Choosing the reader for a dataset's label files. Where two accept them, the user must say which."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from nose_core.base.errors import NoseError
from nose_core.base.files import File

from .lines import MAX_BOXES
from .reader import LabelFile, Options, Parsed, first_labelled
from .table import FORMATS, LINES, UNREAD_EXPORTS, Format, find_format
from .words import Listed


class _Attempt(NamedTuple):
    format: Format
    parsed: Parsed
    problems: list[str]


def read_files(files: Sequence[File], options: Options, problems: list[str]) -> Parsed:
    """Read a file for each image. Those of one suffix must all be in one format."""
    by_suffix = defaultdict(list)
    for each in map(LabelFile, files):
        by_suffix[LINES[0] if each.suffix in LINES else each.suffix].append(each)
    whole = Parsed([], protocol=None)
    listed: dict[File, Listed] = {}
    for suffix, group in by_suffix.items():
        formats = [format for format in _formats(suffix, options) if not format.is_catalogue]
        parsed = _read(group, formats, options, problems)
        listed.update(zip((each.file for each in group), parsed.images, strict=True))
        whole.protocol = "mlt" if whole.protocol == "mlt" else parsed.protocol or whole.protocol
        whole.two_corners |= parsed.two_corners
        whole.class_names = whole.class_names or parsed.class_names
        whole.warnings = [*whole.warnings, *parsed.warnings]
    whole.images = [listed[file] for file in files]
    return whole


def read_catalogue(file: File, options: Options, problems: list[str]) -> Parsed:
    """Read one file that labels many images."""
    refuse_unread_exports([file])
    label_file = LabelFile(file)
    formats = [format for format in _formats(label_file.suffix, options) if format.is_catalogue]
    return _read([label_file], formats, options, problems)


def has_signature(file: File, *, of_catalogue: bool) -> bool:
    """Return whether it is in a format that we read, at a glance, so that a damaged one counts too."""
    suffix = LabelFile(file).suffix
    formats = [each for each in FORMATS if suffix in each.suffixes and each.is_catalogue == of_catalogue]
    if not formats:
        return False
    text = rough_text(file)
    return any(format.is_in(text) for format in formats) and not _advice_on(suffix, text)


def unread_export(file: File) -> str | None:
    """Return what to tell the user, if the file is a labelling tool's own export."""
    suffix = LabelFile(file).suffix
    if not any(export.suffix == suffix for export in UNREAD_EXPORTS):
        return None
    advice = _advice_on(suffix, rough_text(file))
    return advice and f"{file}: {advice}"


def refuse_unread_exports(files: Iterable[File]) -> None:
    for message in filter(None, map(unread_export, files)):
        raise NoseError(message)


def rough_text(file: File) -> str:
    """Return enough of its text to find a signature in, even if it is in UTF-16."""
    return file.read().replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe").decode("latin-1")


def _advice_on(suffix: str, text: str) -> str | None:
    exports = (export for export in UNREAD_EXPORTS if export.suffix == suffix)
    return next((export.advice for export in exports if export.is_in(text)), None)


def _formats(suffix: str, options: Options) -> list[Format]:
    return [
        format
        for format in FORMATS
        if suffix in format.suffixes
        and (format.holds_results if options.results else format.holds_labels)
        and not (options.legacy and format.is_new_in_format_3)
    ]


def _read(files: Sequence[LabelFile], formats: list[Format], options: Options, problems: list[str]) -> Parsed:
    attempts = _attempts(files, _candidates(files, formats, options), options)
    attempts = attempts or _attempts(files, formats[:1], options)  # which then names what it expected
    attempts = [attempt for attempt in attempts if attempt.parsed.is_certain] or attempts
    accepted = [attempt for attempt in attempts if not attempt.problems]
    if len(accepted) > 1:
        problems.append(_in_doubt(accepted))
    best = min(attempts, key=lambda attempt: len(attempt.problems))
    problems += best.problems
    for image in best.parsed.images:
        if len(image.words) > MAX_BOXES:
            problems.append(f"{image.place}: over the limit of {MAX_BOXES:,} boxes in one image")
    return best.parsed


def _candidates(files: Sequence[LabelFile], formats: list[Format], options: Options) -> list[Format]:
    chosen = find_format(options.format) if options.format else None
    if chosen and chosen in formats and not options.results:
        return [chosen]
    if len(formats) == 1:
        return formats
    found: set[Format] = set()
    for each in files:
        with suppress(NoseError):  # the reader names it
            has_lines = each.suffix in LINES and not formats[0].is_catalogue
            text = "\n".join(line.text for line in each.lines) if has_lines else rough_text(each.file)
            found.update(format for format in formats if format not in found and format.is_in(text))
    if chosen and chosen in found:  # results need not be in the labels' format
        return [chosen]
    return [format for format in formats if format in found]


def _attempts(files: Sequence[LabelFile], formats: list[Format], options: Options) -> list[_Attempt]:
    attempts = []
    for format in formats:
        problems: list[str] = []
        if parsed := format.load_reader()(files, options, problems):
            attempts.append(_Attempt(format, parsed, problems))
    return attempts


def _in_doubt(accepted: Sequence[_Attempt]) -> str:
    questions = (attempt.parsed.doubt for attempt in accepted if attempt.parsed.doubt)
    question = next(questions, f"{first_labelled(accepted[0].parsed.images)}: more than one format fits.")
    choices = " or ".join(f"--format {attempt.format.name} ({attempt.format.title})" for attempt in accepted)
    return f"{question} Say which, with {choices}"
