"""What a run of format 2 found when it checked a split, so that it can resume."""

from ..base.rng import Stream, permutation
from .checker import Checked

_MAX_FULLY_CHECKED = 100_000
_SAMPLE_SIZE = 2_000


def as_in_format_2(checked: Checked) -> Checked:
    """Return the hashes of a split's images as an older release computed them, so that its runs can resume.

    A run resumes only if its data hashes as before. For a very large split, the release that wrote run
    folders of format 2 digested only a sample of the files, and found duplicates by their bytes alone.
    """
    count = len(checked.signatures)
    if count <= _MAX_FULLY_CHECKED:
        return checked
    signatures = checked.signatures.copy()
    signatures["pixels"] = signatures["file"]
    sample = permutation(count, Stream.SUBSET)[:_SAMPLE_SIZE]
    return checked._replace(signatures=signatures, file_digests=checked.file_digests[sample])
