"""Choosing the reader for a dataset's label files. Where two accept them, the user must say which."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from nose_core.base.errors import NoseError
from nose_core.base.files import File

from .lines import MAX_BOXES
from .reader import LabelFile, Parsed, ReadOptions, first_labelled_place, suffix_of
from .table import FORMATS, LINE_SUFFIXES, UNSUPPORTED_EXPORTS, Format, find_format
from .words import ImageLabels

_BOM_BYTES = b"\xef\xbb\xbf\xff\xfe"  # Those of UTF-8 and UTF-16.


class _Attempt(NamedTuple):
    """What one format's reader made of the files."""

    format: Format
    parsed: Parsed
    problems: list[str]


def read_files(files: Sequence[File], options: ReadOptions, problems: list[str]) -> Parsed:
    """Read a label file for each image, recognising their format, and return their labels in order.

    Files of one suffix must all be in one format. Each fault adds a message to `problems`.
    """
    by_suffix = defaultdict(list)
    for file in files:
        label_file = LabelFile(file)
        suffix = "txt" if label_file.suffix in LINE_SUFFIXES else label_file.suffix
        by_suffix[suffix].append(label_file)

    merged = Parsed([], protocol=None)
    labels_by_file: dict[File, ImageLabels] = {}
    for suffix, group in by_suffix.items():
        formats = _allowed_formats(suffix, options, catalogue=False)
        parsed = _read_in_best_format(group, formats, options, problems)
        for label_file, labels in zip(group, parsed.images, strict=True):
            labels_by_file[label_file.file] = labels
        if parsed.protocol and merged.protocol != "mlt":  # MLT's protocol counts if any group has it.
            merged.protocol = parsed.protocol
        merged.two_corners |= parsed.two_corners
        merged.class_names = merged.class_names or parsed.class_names
        merged.warnings = [*merged.warnings, *parsed.warnings]
    merged.images = [labels_by_file[file] for file in files]
    return merged


def read_catalogue(file: File, options: ReadOptions, problems: list[str]) -> Parsed:
    """Read one file that labels many images, recognising its format. Faults are added to `problems`."""
    refuse_unsupported_exports([file])
    formats = _allowed_formats(suffix_of(file), options, catalogue=True)
    return _read_in_best_format([LabelFile(file)], formats, options, problems)


def has_known_signature(file: File, *, catalogue: bool) -> bool:
    """Return whether the file's suffix and text fit the pattern of a label format that we can read.

    With `catalogue`, only formats with one file for many images count, and otherwise only those with a file
    for each image. The file is not parsed, so a damaged one counts too.
    """
    suffix = suffix_of(file)
    formats = [format for format in FORMATS if suffix in format.suffixes and format.is_catalogue == catalogue]
    if not formats:
        return False
    text = read_rough_text(file)
    return any(format.matches(text) for format in formats) and not _export_advice(suffix, text)


def unsupported_export_message(file: File) -> str | None:
    """Return what to tell the user, if the file is a labelling tool's own export, which we cannot read."""
    suffix = suffix_of(file)
    if not any(export.suffix == suffix for export in UNSUPPORTED_EXPORTS):
        return None
    advice = _export_advice(suffix, read_rough_text(file))
    return f"{file}: {advice}" if advice else None


def refuse_unsupported_exports(files: Iterable[File]) -> None:
    """Raise a `NoseError` if any of the files is a labelling tool's own export, which we cannot read."""
    for file in files:
        if message := unsupported_export_message(file):
            raise NoseError(message)


def read_rough_text(file: File) -> str:
    """Decode the file well enough to search it for a format's ASCII pattern, even if it is in UTF-16."""
    return file.read().replace(b"\0", b"").lstrip(_BOM_BYTES).decode("latin-1")


def _export_advice(suffix: str, text: str) -> str | None:
    """Return what to export instead, if a file's suffix and text show a tool's format that we cannot read."""
    for export in UNSUPPORTED_EXPORTS:
        if export.suffix == suffix and export.matches(text):
            return export.advice
    return None


def _allowed_formats(suffix: str, options: ReadOptions, *, catalogue: bool) -> list[Format]:
    """Return the label or result formats that files with this suffix may be in, in the order of `FORMATS`.

    With `catalogue`, they are those with one file for many images, and otherwise those with a file for each.
    `options.legacy` leaves out the formats that older runs could not read.
    """
    formats = []
    for format in FORMATS:
        is_right_kind = suffix in format.suffixes and format.is_catalogue == catalogue
        has_right_content = format.holds_results if options.results else format.holds_labels
        is_too_new = options.legacy and format.is_new_in_format_3
        if is_right_kind and has_right_content and not is_too_new:
            formats.append(format)
    return formats


def _read_in_best_format(
    files: Sequence[LabelFile], formats: list[Format], options: ReadOptions, problems: list[str]
) -> Parsed:
    """Parse the files in each of the `formats` that they look like, and keep the parse with fewest faults.

    Its faults are added to `problems`. A reader that is certain of its format overrules the others. If two
    formats accept the files, that is itself a problem.
    """
    attempts = _try_readers(files, _likely_formats(files, formats, options), options)
    if not attempts:  # The first format's reader will say what it expected.
        attempts = _try_readers(files, formats[:1], options)
    if certain := [attempt for attempt in attempts if attempt.parsed.is_certain]:
        attempts = certain

    accepted = [attempt for attempt in attempts if not attempt.problems]
    if len(accepted) > 1:
        problems.append(_ambiguity_message(accepted))
    best = min(attempts, key=lambda attempt: len(attempt.problems))
    problems.extend(best.problems)
    for image in best.parsed.images:
        if len(image.words) > MAX_BOXES:
            problems.append(f"{image.place}: over the limit of {MAX_BOXES:,} boxes in one image")
    return best.parsed


def _likely_formats(files: Sequence[LabelFile], formats: list[Format], options: ReadOptions) -> list[Format]:
    """Narrow `formats` to the one that the user chose, or else to those whose pattern is in some file."""
    chosen = find_format(options.format) if options.format else None
    if chosen and chosen in formats and not options.results:
        return [chosen]
    if len(formats) == 1:
        return formats

    found: set[Format] = set()
    for label_file in files:
        with suppress(NoseError):  # The reader reports a file that cannot be read.
            if label_file.suffix in LINE_SUFFIXES and not formats[0].is_catalogue:
                text = "\n".join(line.text for line in label_file.lines)
            else:
                text = read_rough_text(label_file.file)
            found.update(format for format in formats if format not in found and format.matches(text))
    # Results need not be in the labels' format, so the choice holds for them only if they look like it.
    if chosen and chosen in found:
        return [chosen]
    return [format for format in formats if format in found]


def _try_readers(files: Sequence[LabelFile], formats: list[Format], options: ReadOptions) -> list[_Attempt]:
    """Parse the files in each format, and return each format with its result and its error messages.

    A format whose reader finds that the files are plainly of another is omitted.
    """
    attempts = []
    for format in formats:
        problems: list[str] = []
        read = format.load_reader()
        parsed = read(files, options, problems)
        if parsed is not None:
            attempts.append(_Attempt(format, parsed, problems))
    return attempts


def _ambiguity_message(accepted: Sequence[_Attempt]) -> str:
    """Return the message that asks the user to choose among the formats that fit."""
    questions = [attempt.parsed.question for attempt in accepted if attempt.parsed.question]
    if questions:
        question = questions[0]
    else:
        question = f"{first_labelled_place(accepted[0].parsed.images)}: more than one format fits."
    choices = " or ".join(f"--format {attempt.format.name} ({attempt.format.title})" for attempt in accepted)
    return f"{question} Say which, with {choices}"
