"""What the label cells of a spreadsheet mean. One that may not be a single class's name is refused."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from itertools import combinations

from nose_core.base.spreadsheets import without_zero_decimals
from nose_core.data.class_folders import class_key

AS_WRITTEN = "--set data.labels_as_written=true"

_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,3})?")
# As Python, JSON and Label Studio write several values. A bin of ages such as (0, 2) is no list.
_LIST = re.compile(r"\[.*,.*\]|\{.*,.*\}|\(['\"].*,.*\)")
_SURE_SEPARATOR = re.compile(r"\s*[|;]\s*")  # which the name of a class hardly ever has
_LIKELY_SEPARATOR = re.compile(r"\s*,\s*")
_ANY_SEPARATOR = re.compile(r"\s*[,/+&#]\s*|\s+and\s+|\s+")
_FEWEST_NESTED = 3  # a pair such as "white shark" and "great white shark" happens by chance
_MOST_TAGS = 12


def class_names(labels: Iterable[str], *, as_written: bool) -> dict[str, str]:
    """Return the name of each label's class: the commonest of the spellings that mean the same."""
    counts = Counter(sorted(labels))
    names: dict[str, str] = {}
    for label, _ in counts.most_common():
        names.setdefault(_key(label, as_written), label if as_written else without_zero_decimals(label))
    return {label: names[_key(label, as_written)] for label in counts}


def doubts_about(lines: Mapping[str, int]) -> Iterator[tuple[int, str]]:
    """Yield a line and a cause for each class that may not be one. `lines` has each class's first line."""
    for first, second in _numbers_spelt_twice(lines):
        cause = (
            f"are {first!r} and {second!r} one class? Spell them alike, or if they differ, pass {AS_WRITTEN}"
        )
        yield lines[second], cause
    for name in _lists_of_labels(lines)[:3]:
        cause = (
            f"{name!r} seems to be several labels, but an image can have only one class. "
            f"If each such text is a class of its own, pass {AS_WRITTEN}"
        )
        yield lines[name], cause


def _key(label: str, as_written: bool) -> str:
    return class_key(label if as_written else without_zero_decimals(label))


def _numbers_spelt_twice(names: Iterable[str]) -> list[list[str]]:
    """Return pairs such as 01 and 1, or 1.10 and 1.1, which a spreadsheet may have made of one code."""
    spellings = defaultdict(list)
    for name in names:
        if _NUMBER.fullmatch(plain := name.lower().replace(",", ".")):
            spellings[Decimal(plain)].append(name)
    return [found[:2] for found in spellings.values() if len(found) > 1]


def _lists_of_labels(names: Iterable[str]) -> list[str]:
    keys = {class_key(name): name for name in names}
    lists = [name for key, name in keys.items() if _is_a_list(key, keys)]
    return lists or _recombined_tags(keys) or _nested_tags(keys)


def _is_a_list(key: str, keys: Mapping[str, str]) -> bool:
    """Go by its brackets or separators, or by its parts being labels of other images."""
    if _NUMBER.fullmatch(key):
        return False
    if _LIST.fullmatch(key) or len(_parts(_SURE_SEPARATOR, key)) > 1:
        return True
    listed = _parts(_LIKELY_SEPARATOR, key)
    if len(listed) > 1 and any(part in keys for part in listed):
        return True
    # Its parts may have spaces of their own, as in "leaf spot/rust".
    cuts = ((key[: found.start()], key[found.end() :]) for found in _ANY_SEPARATOR.finditer(key))
    if any(before in keys and after in keys for before, after in cuts):
        return True
    words = _parts(_ANY_SEPARATOR, key)
    return len(words) > 1 and all(word in keys for word in words)


def _recombined_tags(keys: Mapping[str, str]) -> list[str]:
    """Find labels such as "red,shirt", all of whose parts are also listed with others."""
    listed = {key: set(_parts(_LIKELY_SEPARATOR, key)) for key in keys if not _NUMBER.fullmatch(key)}
    counts = Counter(part for parts in listed.values() for part in parts)
    return [
        keys[key]
        for key, parts in listed.items()
        if len(parts) > 1 and all(counts[part] > 1 for part in parts)
    ]


def _nested_tags(keys: Mapping[str, str]) -> list[str]:
    """Find tags that never stand alone, as in "clear primary", "clear primary water", "haze primary water".

    Their sign is that many labels are another label with one more word, and that the same words recur so.
    """
    tags = {frozenset(_parts(_ANY_SEPARATOR, key)): name for key, name in keys.items()}
    extended = defaultdict(list)
    for words, name in tags.items():
        for fewer in combinations(words, len(words) - 1) if 2 < len(words) <= _MOST_TAGS else ():
            if frozenset(fewer) in tags:
                [added] = words.difference(fewer)
                extended[added].append(name)
    nested = sorted({name for names in extended.values() for name in names})
    return nested if len(nested) >= max(_FEWEST_NESTED, len(keys) / 4) else []


def _parts(separator: re.Pattern[str], key: str) -> list[str]:
    return [part for part in separator.split(key) if part]
