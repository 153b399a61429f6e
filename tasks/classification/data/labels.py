"""Turning a spreadsheet's label cells into class names, and finding those that may not name one class."""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from decimal import Decimal

from nose_core.base.spreadsheets import without_zero_decimals
from nose_core.data.class_folders import class_key

AS_WRITTEN_OPTION = "--set data.labels_as_written=true"

_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,3})?")
# Several values as Python, JSON and Label Studio write them. A bin of ages such as (0, 2) does not match.
_BRACKETED_LIST = re.compile(r"\[.*,.*\]|\{.*,.*\}|\(['\"].*,.*\)")
_BAR_OR_SEMICOLON = re.compile(r"\s*[|;]\s*")  # The name of a class hardly ever has one.
_COMMA = re.compile(r"\s*,\s*")
_POSSIBLE_SEPARATOR = re.compile(r"\s*[,/+&#]\s*|\s+and\s+|\s+")

_MIN_NESTED_LABELS = 3  # A pair such as "white shark" and "great white shark" happens by chance.
_MIN_NESTED_SHARE = 1 / 4  # of all the classes
_MAX_TAGS_PER_LABEL = 12
_MAX_MULTI_LABELS_REPORTED = 3


def class_names(labels: Iterable[str], *, as_written: bool) -> dict[str, str]:
    """Map each label to the name of its class: the commonest of the spellings that mean the same.

    Spellings that differ in letter case mean the same. So do 1 and 1.0, unless `as_written` is set.
    """
    counts = Counter(sorted(labels))  # Sorting breaks ties alike for any order of the rows.
    name_by_key: dict[str, str] = {}
    name_by_label = {}
    for label, _ in counts.most_common():
        spelling = label if as_written else without_zero_decimals(label)
        name_by_label[label] = name_by_key.setdefault(class_key(spelling), spelling)
    return name_by_label


def find_doubtful_classes(first_lines: Mapping[str, int]) -> Iterator[tuple[int, str]]:
    """Yield a line number and a message for each name that may not be exactly one class.

    Args:
        first_lines: The line on which each class name first appears.
    """
    for first, second in _numbers_spelt_twice(first_lines):
        message = (
            f"are {first!r} and {second!r} one class? "
            f"Spell them alike, or if they differ, pass {AS_WRITTEN_OPTION}"
        )
        yield first_lines[second], message
    for name in _find_multi_labels(first_lines)[:_MAX_MULTI_LABELS_REPORTED]:
        message = (
            f"{name!r} seems to be several labels, but an image can have only one class. "
            f"If each such text is a class of its own, pass {AS_WRITTEN_OPTION}"
        )
        yield first_lines[name], message


def _numbers_spelt_twice(names: Iterable[str]) -> list[tuple[str, str]]:
    """Return pairs such as 01 and 1, or 1.10 and 1.1, which a spreadsheet may have made of one code."""
    spellings_by_value = defaultdict(list)
    for name in names:
        number = name.lower().replace(",", ".")
        if _NUMBER.fullmatch(number):
            spellings_by_value[Decimal(number)].append(name)
    return [(spellings[0], spellings[1]) for spellings in spellings_by_value.values() if len(spellings) > 1]


def _find_multi_labels(names: Iterable[str]) -> list[str]:
    """Return the names that seem to list several labels, by the first of three tests that finds any."""
    name_by_key = {class_key(name): name for name in names}
    lists = [name for key, name in name_by_key.items() if _looks_like_a_list(key, name_by_key)]
    return lists or _find_recombined_tags(name_by_key) or _find_nested_tags(name_by_key)


def _looks_like_a_list(key: str, all_keys: Container[str]) -> bool:
    """Return whether a label has a list's brackets or separators, or is made of other images' labels.

    Args:
        key: The label, normalised for comparing.
        all_keys: Every label of the dataset, normalised alike.
    """
    if _NUMBER.fullmatch(key):
        return False
    if _BRACKETED_LIST.fullmatch(key) or len(_split(key, _BAR_OR_SEMICOLON)) > 1:
        return True

    comma_parts = _split(key, _COMMA)
    if len(comma_parts) > 1 and any(part in all_keys for part in comma_parts):
        return True

    # Each separator is tried alone, as the labels may have spaces of their own: "leaf spot/rust".
    for separator in _POSSIBLE_SEPARATOR.finditer(key):
        before = key[: separator.start()]
        after = key[separator.end() :]
        if before in all_keys and after in all_keys:
            return True

    words = _split(key, _POSSIBLE_SEPARATOR)
    return len(words) > 1 and all(word in all_keys for word in words)


def _find_recombined_tags(name_by_key: Mapping[str, str]) -> list[str]:
    """Return class names such as "red,shirt", each of whose comma-separated tags is in another name too.

    Args:
        name_by_key: Each class name, under its spelling as normalised for comparing.
    """
    tags_by_name = {}
    tag_counts: Counter[str] = Counter()
    for key, name in name_by_key.items():
        if not _NUMBER.fullmatch(key):
            tags_by_name[name] = set(_split(key, _COMMA))
            tag_counts.update(tags_by_name[name])

    shared_tags = {tag for tag, count in tag_counts.items() if count > 1}
    return [name for name, tags in tags_by_name.items() if len(tags) > 1 and tags <= shared_tags]


def _find_nested_tags(name_by_key: Mapping[str, str]) -> list[str]:
    """Return class names made of tags that never stand alone, such as "clear primary water".

    The sign of such tags is that many names are another name ("clear primary") with one more word. If only a
    few are, the result is empty.

    Args:
        name_by_key: Each class name, under its spelling as normalised for comparing.
    """
    name_by_words = {frozenset(_split(key, _POSSIBLE_SEPARATOR)): name for key, name in name_by_key.items()}
    nested = []
    for words, name in name_by_words.items():
        if not 2 < len(words) <= _MAX_TAGS_PER_LABEL:
            continue
        if any(words - {word} in name_by_words for word in words):
            nested.append(name)
    if len(nested) < max(_MIN_NESTED_LABELS, _MIN_NESTED_SHARE * len(name_by_key)):
        return []
    return sorted(nested)


def _split(text: str, separator: re.Pattern[str]) -> list[str]:
    """Split the text, and drop the empty parts."""
    return [part for part in separator.split(text) if part]
