"""A recipe file's [inferred] table, which says what a run chose for its own data.

Each key has a checksum of its value. A value that the user has edited since is theirs, and is kept.
"""

import json
import zlib
from collections.abc import Mapping
from typing import Any

_TABLE = "inferred"


def dotted(table: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values in a recipe's sections, under keys such as "train.epochs"."""
    sections = {name: keys for name, keys in table.items() if isinstance(keys, dict) and name != _TABLE}
    return {f"{name}.{key}": value for name, keys in sections.items() for key, value in keys.items()}


def with_checksums(table: Mapping[str, Any]) -> dict[str, Any]:
    """Return a recipe's table as its file holds it."""
    values = dotted(table)
    checksums = {key: _checksum(values[key]) for key in table[_TABLE] if key in values}
    others = {name: value for name, value in table.items() if name != _TABLE}
    return others | {_TABLE: checksums} if checksums else others


def without_checksums(table: dict[str, Any]) -> dict[str, Any]:
    """Return a file's table as a recipe takes it, listing only the inferred keys that were not edited."""
    checksums = table.get(_TABLE)
    if not isinstance(checksums, dict):
        return table
    values = dotted(table)
    unedited = [key for key in checksums if key in values and checksums[key] == _checksum(values[key])]
    return table | {_TABLE: unedited}


def _checksum(value: object) -> str:
    return f"{zlib.crc32(json.dumps(value, sort_keys=True, default=str).encode()):08x}"
