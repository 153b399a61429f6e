"""Several independent views of one batch, as contrastive training needs."""

import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any


def joined_views(results: Sequence[tuple[Any, ...]]) -> tuple[Any, ...]:
    """A list of the views' inputs, a list of their targets if they have any, and so on."""
    return tuple(None if parts[0] is None else list(parts) for parts in zip(*results, strict=True))


class RepeatedCalls:
    """Notices the same images coming again at the same moment, from someone who wants two views."""

    def __init__(self) -> None:
        self._images: Callable[[], Any] = lambda: None
        self._moment, self._view = (), 0

    def view(self, images: Any, moment: Any, labelled: bool) -> int:
        """The next one, for a call with no targets. One with targets must give what its plans do."""
        images = images[0] if isinstance(images, list | tuple) else images
        again = self._images() is images and self._moment == moment
        if again and labelled:
            warnings.warn(
                "the same images, epoch and step give the same result; for more, pass views=2", stacklevel=3
            )
        view = self._view + 1 if again and not labelled else 0
        self._images, self._moment, self._view = weakref.ref(images), moment, -1 if labelled else view
        return view

    def __reduce__(self) -> tuple[Any, ...]:
        return RepeatedCalls, ()
