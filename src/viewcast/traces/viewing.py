"""One viewer's pass over one video, as arrays."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from viewcast.sphere.directions import Directions, Floats, Ints

_TRACKS = ("steps", "directions", "gaze", "roll_deg", "between_rows")


@dataclass(frozen=True, eq=False)
class Viewing:
    """One viewer's pass over one video.

    Attributes:
        video: The video's id.
        viewer: The viewer's id.
        number: Which of that viewer's passes this is.
        steps: Each sample's media time, in steps of 0.2 s. Those of a gap are absent.
        directions: (samples, 3) unit vectors.
        gaze: The same for the eyes, if they were recorded; NaN where they were lost.
        roll_deg: The head's lean towards the right shoulder, if it was recorded.
    """

    video: str
    viewer: str
    number: int
    steps: Ints
    directions: Directions
    gaze: Directions | None = None
    roll_deg: Floats | None = None
    between_rows: NDArray[np.bool_] | None = None
    """In a slow log, the samples that lean on a row of the future. No forecast starts at one."""

    def last_logged(self, samples: Ints) -> Ints:
        """The newest sample, up to each of these, from which a forecast may start. Or the first."""
        if self.between_rows is None:
            return samples
        newest: Ints = np.maximum.accumulate(np.arange(len(self.steps)) * ~self.between_rows)
        return newest[samples]

    def cut(self, samples: slice | np.ndarray) -> "Viewing":
        """Only these samples, given as a slice, indexes or flags."""
        tracks = {name: getattr(self, name) for name in _TRACKS}
        return replace(
            self, **{k: track[samples] for k, track in tracks.items() if track is not None}
        )
