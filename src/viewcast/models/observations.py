"""All that a model may see when it forecasts, for a batch of viewers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from viewcast.audience.sums import Audience
from viewcast.models.memory import impressions, memories
from viewcast.sphere.directions import Directions, Floats, Ints, turn_matrices
from viewcast.sphere.harmonics import yaw_rad
from viewcast.traces.clock import HISTORY_STEPS, HORIZON_STEPS
from viewcast.traces.viewing import Viewing

if TYPE_CHECKING:
    from viewcast.media.content import Content


class Scene(NamedTuple):
    """What is known of a video. When `live`, the audience counts only up to the present."""

    audience: Audience | None = None
    content: "Content | None" = None
    live: bool = False
    mirrored: bool = False
    """The content is to be read with left and right swapped, as in training."""


@dataclass
class Observations:
    """One row per forecast. Directions are in the video's frame, and the newest comes last."""

    history: Directions
    """(n, 15, 3), 0.2 s apart. Before the first known sample, that sample is repeated."""
    known: Ints
    """(n,): how many samples of the history are real."""
    memory: Floats
    step: Ints
    """(n,): the present, in steps of media time."""
    scenes: Sequence[tuple[Scene, Ints | slice]]
    """Each scene, with the rows that it belongs to."""
    speed: Floats | None = None
    """(n,): media seconds per second, if not 1."""
    gaze: Directions | None = None
    roll_deg: Floats | None = None

    def __len__(self) -> int:
        return len(self.step)

    @cached_property
    def heading_rad(self) -> Floats:
        """(n,): the present yaw, which the viewer's own frame turns to 0."""
        return yaw_rad(self.history[:, -1])

    @cached_property
    def to_video_frame(self) -> Floats:
        return turn_matrices(self.heading_rad)

    def media_steps(self, ahead: Ints) -> Iterator[tuple[Scene, Ints | slice, Ints]]:
        """Each scene and its rows, with the media steps (rows, k) that lie `ahead` (k,) of them."""
        for scene, rows in self.scenes:
            reach = np.minimum(ahead, 0) if scene.live else ahead
            if self.speed is not None:
                reach = np.rint(self.speed[rows, None] * reach).astype(np.int64)
            yield scene, rows, self.step[rows, None] + reach


def unbroken_runs(steps: Ints) -> tuple[Ints, Ints]:
    """For each sample, how many consecutive ones end with it, and how many follow it."""
    edges = np.concatenate([[0], np.flatnonzero(steps[1:] != steps[:-1] + 1) + 1, [len(steps)]])
    starts, lengths = edges[:-1], edges[1:] - edges[:-1]
    behind = np.arange(1, len(steps) + 1) - np.repeat(starts, lengths)
    return behind, np.repeat(lengths, lengths) - behind


def observe(
    moments: Sequence[tuple[Viewing, Ints]], scene: Scene, most_known: Ints | int = HISTORY_STEPS
) -> Observations:
    """What a tracker would hold at the given samples (by index) of recorded viewings."""
    viewings = [viewing for viewing, _ in moments]
    behinds = [unbroken_runs(viewing.steps)[0] for viewing in viewings]
    memory = []
    for (viewing, presents), behind in zip(moments, behinds, strict=True):
        seen = viewing.directions[: presents.max(initial=0) + 1]
        previous = seen.take(np.arange(len(seen)) - (behind[: len(seen)] > 1), axis=0)
        memory.append(memories(impressions(seen, previous), presents))

    present = _joined_indices(moments)
    known = np.minimum(np.concatenate(behinds)[present], most_known)
    past = present[:, None] - np.minimum(np.arange(HISTORY_STEPS)[::-1], known[:, None] - 1)

    def recent(tracks: list[Floats | None]) -> Floats | None:
        recorded = [track for track in tracks if track is not None]
        return np.concatenate(recorded, dtype=np.float32)[past] if recorded else None

    return Observations(
        history=np.concatenate([v.directions for v in viewings], dtype=np.float32)[past],
        known=known,
        memory=np.concatenate(memory),
        step=np.concatenate([v.steps for v in viewings])[present],
        scenes=[(scene, slice(None))],
        gaze=recent([v.gaze for v in viewings]),
        roll_deg=recent([v.roll_deg for v in viewings]),
    )


def futures(moments: Sequence[tuple[Viewing, Ints]]) -> Directions:
    """(n, 25, 3): where the viewers went next. No model may see this."""
    directions: Directions = np.concatenate([viewing.directions for viewing, _ in moments])
    ahead: Ints = _joined_indices(moments)[:, None] + np.arange(1, HORIZON_STEPS + 1)
    return directions[ahead]


def _joined_indices(moments: Sequence[tuple[Viewing, Ints]]) -> Ints:
    starts = np.cumsum([0] + [len(viewing.steps) for viewing, _ in moments])
    return np.concatenate([at + start for (_, at), start in zip(moments, starts, strict=False)])
