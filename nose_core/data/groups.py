"""Groups of images that must stay on one side of a split, such as one patient's or one person's."""

import hashlib
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..base.files import fold
from .duplicates import key_of

PERSON = "person"  # the kind of group that patients, subjects and the people in a face dataset all are
PARTS_OF_A_PERSON = ("study", "lesion", "session")  # which are often numbered afresh for each person
_DISTINCT_KINDS = (*PARTS_OF_A_PERSON, "video", "clip", "sequence", "track")  # no other title means these

# A group as a run folder stores it: hashes of its kind and of its name.
GROUP_KEY = np.dtype([("kind", "<u8"), ("name", "<u8")])
NO_GROUP_KEYS = np.zeros(0, GROUP_KEY)


class GroupColumn(NamedTuple):
    """One way to group a split's images."""

    kind: str  # such as "person" or "video"
    names: np.ndarray  # of each image's group, spelt for comparing; "" if it is in none

    @classmethod
    def of(cls, kind: str, names: Sequence[str] | np.ndarray) -> "GroupColumn":
        return cls(kind, np.array(names, object))

    def only(self, rows: np.ndarray) -> "GroupColumn":
        return self._replace(names=self.names[rows])


def person_key(name: str) -> str:
    """Spell a person's name for comparing, so that "Ann Lee" is LFW's "Ann_Lee"."""
    return re.sub(r"[\s_-]+", " ", fold(name)).strip()


def group_keys(columns: Sequence[GroupColumn]) -> np.ndarray:
    """Return a `GROUP_KEY` for each distinct group."""
    keys = {(_key(column.kind), _key(name)) for column in columns for name in set(column.names) if name}
    return np.array(sorted(keys), GROUP_KEY)


def find_known_groups(columns: Sequence[GroupColumn], known: np.ndarray) -> dict[int, str]:
    """Return, by row, a description of each image's group that is among the known keys.

    A column is compared with the known groups of its own kind. If there are none, it may be the same thing
    under another title, such as "case" for "patient", so it is compared with the kinds that are left over.
    """
    claimed = [*(column.kind for column in columns), *_DISTINCT_KINDS]
    left_over = ~np.isin(known["kind"], np.array([_key(kind) for kind in claimed], np.uint64))
    found = {}
    for column in columns:
        same_kind = known["kind"] == np.uint64(_key(column.kind))
        is_settled = same_kind.any() or column.kind in _DISTINCT_KINDS
        known_names = set(known["name"][same_kind if is_settled else left_over].tolist())
        shared = {name for name in set(column.names) if name and _key(name) in known_names}
        for row, name in enumerate(column.names):
            if name in shared:
                found[row] = f"{column.kind} {name!r}"
    return found


def linked_numbers(count: int, links: np.ndarray) -> np.ndarray:
    """Number `count` things so that those joined by any chain of the N×2 links share a number."""
    from scipy.sparse import coo_array  # which is slow to import, and seldom needed
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(links)), tuple(np.reshape(links, (-1, 2)).T)), shape=(count, count))
    return np.asarray(connected_components(graph, directed=False)[1])


def _key(text: str) -> int:
    return key_of(hashlib.sha256(text.encode(errors="backslashreplace")).digest())
