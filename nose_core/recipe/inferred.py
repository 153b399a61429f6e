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
    """Flatten a recipe, the nested settings of a run, into one dict with keys such as "train.epochs".

    Values outside any section are left out, and so is the bookkeeping section [inferred].
    """
    values = {}
    for section_name, section in table.items():
        if section_name == _INFERRED or not isinstance(section, dict):
            continue
        for key, value in section.items():
            values[f"{section_name}.{key}"] = value
    return values


def with_checksums(table: Table) -> Table:
    """Return a run's settings as they are saved in TOML, with a checksum of each value that the run inferred.

    In `table`, "inferred" lists the dotted keys whose values the run chose from its data. In the result it
    maps each to its value's checksum, so that a later edit by the user can be noticed.
    """
    values = flatten_sections(table)
    checksums = {key: _checksum(values[key]) for key in table[_INFERRED] if key in values}
    for_file = {name: value for name, value in table.items() if name != _INFERRED}
    if checksums:
        for_file[_INFERRED] = checksums
    return for_file


def without_checksums(table: Table) -> Table:
    """Return the settings read from a TOML file, with "inferred" turned from checksums into a list of keys.

    In the file, [inferred] has a checksum of each value that a run chose from its data. A value that no
    longer matches was edited by the user, so its dotted key is left off the list.
    """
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
    """Return the CRC-32 of a setting's value, as eight hex digits."""
    as_json = json.dumps(value, sort_keys=True, default=str)
    return f"{zlib.crc32(as_json.encode()):08x}"
