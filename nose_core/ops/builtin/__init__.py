"""The paper's 15 ops, and the everyday ones. Magnitude 0 is the identity and 1 the far end of the range."""

from . import colour, erase, geometry, quality  # noqa: F401 (importing them registers them)
