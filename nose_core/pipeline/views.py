"""Several independent views of one batch, as contrastive training needs."""

import warnings
import weakref
from collections.abc import Sequence

from ..targets import Value


def join_views(results: Sequence[tuple[Value, ...]]) -> tuple[Value, ...]:
    """Turn each view's `(inputs, targets, ...)` into a list of inputs, a list of targets, and so on."""
    return tuple(None if parts[0] is None else list(parts) for parts in zip(*results, strict=True))


class RepeatedCalls:
    """Notices the same images coming again at the same step, from someone who wants two views."""

    def __init__(self) -> None:
        """Start with no call to `Augment` remembered.

        Calls that repeat the same images, epoch and step get views 0, 1, 2, ..., each augmented otherwise.
        """
        self._images: weakref.ref[object] | None = None
        self._when: object = None
        self._next_view = 0

    def view(self, images: object, when: object, *, labelled: bool) -> int:
        """Return which view (independent random augmentation) of a batch to draw, counting from 0.

        Calls with no targets that repeat the same images at the same step get views 0, 1, 2 and so on. A call
        with targets always gets view 0, so that it matches `Augment.draw`, and warns if it is a repeat.

        Args:
            images: The batch, which is compared by identity.
            when: The epoch and the step.
            labelled: Whether the call has targets.
        """
        if isinstance(images, list | tuple):  # which cannot be weakly referenced
            images = images[0]
        is_repeat = self._images is not None and self._images() is images and self._when == when
        if is_repeat and labelled:
            message = "the same images, epoch and step give the same result; for more, pass views=2"
            warnings.warn(message, stacklevel=3)
        view = self._next_view if is_repeat and not labelled else 0
        self._images = weakref.ref(images)
        self._when = when
        self._next_view = 0 if labelled else view + 1
        return view

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Pickle as a new object, which remembers no call."""
        return RepeatedCalls, ()  # a weak reference cannot be pickled
