"""What every saliency method offers."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Protocol

import numpy as np

from viewcast.media.content import Pictures
from viewcast.sphere.directions import Floats

CLIP_STEPS = 5


class SaliencyMethod(Protocol):
    """Turns a clip of pictures into maps."""

    kind: str
    """What `Content.kind` will be."""
    rows: int
    """The height of the pictures that it takes."""

    def __call__(self, clip: Pictures, before: Pictures | None = None) -> Floats:
        """(n, 96, 192) maps in 0..1 for up to five pictures. `before` is the previous clip."""


def clips(pictures: Iterable[Pictures]) -> Iterator[Pictures]:
    """Stacks of five pictures in a row; the last may be shorter."""
    remaining = iter(pictures)
    while clip := list(islice(remaining, CLIP_STEPS)):
        yield np.stack(clip)
