"""A recipe file's [inferred] table, which lists the values that a run chose for its own data.

The file holds a checksum of each such value. One that the user has edited since no longer matches, and is
then kept as the user's own choice.
"""

import json
import zlib
from collections.abc import Mapping

from ..settings import Table

_INFERRED = "inferred"


def flatten_sections(table: Mapping[str, object]) -> Table:
    """Return the values in a recipe's sections, under keys such as "train.epochs"."""
    values = {}
    for section_name, section in table.items():
        if section_name == _INFERRED or not isinstance(section, dict):
            continue
        for key, value in section.items():
            values[f"{section_name}.{key}"] = value
    return values


def with_checksums(table: Table) -> Table:
    """Convert a recipe's table for its file: the list of inferred keys becomes a table of checksums."""
    values = flatten_sections(table)
    checksums = {key: _checksum(values[key]) for key in table[_INFERRED] if key in values}
    for_file = {name: value for name, value in table.items() if name != _INFERRED}
    if checksums:
        for_file[_INFERRED] = checksums
    return for_file


def without_checksums(table: Table) -> Table:
    """Convert a file's table for a recipe: the checksums become a list of the keys that were not edited."""
    checksums = table.get(_INFERRED)
    if not isinstance(checksums, dict):
        return table
    values = flatten_sections(table)
    unedited = []
    for key, checksum in checksums.items():
        if key in values and checksum == _checksum(values[key]):
            unedited.append(key)
    return table | {_INFERRED: unedited}


def _checksum(value: object) -> str:
    as_json = json.dumps(value, sort_keys=True, default=str)
    return f"{zlib.crc32(as_json.encode()):08x}"
