"""Groups of images that must stay on one side of a split, such as one patient's or one person's."""

import hashlib
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..base.files import normalise_name
from .duplicates import digest_key

PERSON = "person"  # the kind of group that patients, subjects and the people in a face dataset all are
PARTS_OF_A_PERSON = ("study", "lesion", "session")  # which are often numbered afresh for each person
_DISTINCT_KINDS = (*PARTS_OF_A_PERSON, "video", "clip", "sequence", "track")  # no other title means these

# A group as a run folder stores it: hashes of its kind and of its name.
GROUP_KEY = np.dtype([("kind", "<u8"), ("name", "<u8")])
NO_GROUP_KEYS = np.zeros(0, GROUP_KEY)


class GroupColumn(NamedTuple):
    """One way to group a split's images."""

    kind: str  # such as "person" or "video"
    names: np.ndarray  # of each image's group, normalised for comparing; "" if it is in none

    @classmethod
    def of(cls, kind: str, names: Sequence[str] | np.ndarray) -> "GroupColumn":
        """Make a grouping of one kind, such as "person", from the name of each image's group."""
        return cls(kind, np.array(names, object))

    def only(self, rows: np.ndarray) -> "GroupColumn":
        """Return the same grouping, with the group names of just the images at these indices."""
        return self._replace(names=self.names[rows])


def person_key(name: str) -> str:
    """Normalise a person's name for comparing, so that "Ann Lee" is LFW's "Ann_Lee"."""
    return re.sub(r"[\s_-]+", " ", normalise_name(name)).strip()


def group_keys(columns: Sequence[GroupColumn]) -> np.ndarray:
    """Return a sorted array with the hashes of the kind and the name of each distinct group of images.

    Each column is one way to group the images: a kind, such as "person", and each image's group name.
    """
    keys = set()
    for column in columns:
        kind_key = _text_key(column.kind)
        keys |= {(kind_key, _text_key(name)) for name in _distinct_names(column)}
    return np.array(sorted(keys), GROUP_KEY)


def find_known_groups(columns: Sequence[GroupColumn], known: np.ndarray) -> dict[int, str]:
    """Find the images whose group, such as a patient or a video, is already known, as from training.

    A column is compared with the known groups of its own kind. If there are none, it may be the same thing
    under another title, such as "case" for "patient", so it is compared with the kinds that are left over.

    Args:
        columns: The ways to group the images. Each has a kind, such as "person", and each image's group name.
        known: The known groups, as `GROUP_KEY`s: hashes of each one's kind and name.

    Returns:
        A description of the group, such as "person 'ann lee'", by the index of each such image.
    """
    claimed_kinds = [column.kind for column in columns] + list(_DISTINCT_KINDS)
    claimed_keys = np.array([_text_key(kind) for kind in claimed_kinds], np.uint64)
    is_left_over = ~np.isin(known["kind"], claimed_keys)

    descriptions = {}
    for column in columns:
        is_same_kind = known["kind"] == np.uint64(_text_key(column.kind))
        if is_same_kind.any() or column.kind in _DISTINCT_KINDS:
            comparable = known[is_same_kind]
        else:
            comparable = known[is_left_over]
        known_name_keys = set(comparable["name"].tolist())
        shared_names = {name for name in _distinct_names(column) if _text_key(name) in known_name_keys}
        for row, name in enumerate(column.names):
            if name in shared_names:
                descriptions[row] = f"{column.kind} {name!r}"
    return descriptions


def connected_components(count: int, links: np.ndarray) -> np.ndarray:
    """Return the number of each node's connected component, in an undirected graph of `count` nodes.

    `links` are the graph's edges, as N×2 indices of nodes.
    """
    # SciPy is slow to import, and seldom needed.
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    starts, ends = np.reshape(links, (-1, 2)).T
    graph = coo_array((np.ones(len(links)), (starts, ends)), shape=(count, count))
    _, component_numbers = connected_components(graph, directed=False)
    return np.asarray(component_numbers)


def _distinct_names(column: GroupColumn) -> set[str]:
    """Return the names of the groups that the images are in, without the "" of an image that is in none."""
    return {name for name in set(column.names) if name}


def _text_key(text: str) -> int:
    """Return a 64-bit hash of the text, which is the same in every process."""
    return digest_key(hashlib.sha256(text.encode(errors="backslashreplace")).digest())
