"""All that a model may see when it forecasts, for a batch of viewers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from viewcast.audience.sums import Audience
from viewcast.models.memory import recorded_memories
from viewcast.sphere.directions import (
    Directions,
    Floats,
    Ints,
    from_yaw_pitch,
    to_yaw_pitch,
    turn_matrices,
    wrap_deg,
)
from viewcast.traces.clock import HISTORY_STEPS, HORIZON_STEPS
from viewcast.traces.viewing import Viewing

if TYPE_CHECKING:
    from viewcast.media.content import Content


class VideoContext(NamedTuple):
    """What is known of a video. When `live`, the audience counts only up to the present."""

    audience: Audience | None = None
    content: "Content | None" = None
    live: bool = False
    mirrored: bool = False
    """The content is to be read with left and right swapped, as in training."""


@dataclass
class Observations:
    """One row per forecast. Angles are degrees in the video's frame, and the newest comes last."""

    poses: Floats
    """(n, 15, 2): yaw and pitch, 0.2 s apart. Before the first known one, that one is repeated."""
    known: Floats
    """(n, 1): how many of the poses are real."""
    memory: Floats
    """(n, 3, 23): of the viewing before `new_poses`."""
    new_poses: Floats
    """(n, k, 4): the steps that the memory has yet to take in, each with the pose before it."""
    new_mask: Floats
    """(n, k, 1): 1 for those of `new_poses` that are no padding."""
    step: Ints
    """(n,): the present, in steps of media time."""
    scenes: Sequence[tuple[VideoContext, Ints | slice]]
    """Each scene, with the rows that it belongs to."""
    speed: Floats | None = None
    """(n,): media seconds per second, if not 1."""
    gaze_offsets: Floats | None = None
    """(n, 15, 2): the eyes' yaw and pitch less the head's, and 0 where there is no gaze."""
    roll_deg: Floats | None = None

    def __len__(self) -> int:
        return len(self.step)

    @cached_property
    def history(self) -> Directions:
        """(n, 15, 3): the poses as unit vectors."""
        return from_yaw_pitch(self.poses[..., 0], self.poses[..., 1])

    @cached_property
    def heading_rad(self) -> Floats:
        """(n,): the present yaw, which the viewer's own frame turns to 0."""
        return np.radians(self.poses[:, -1, 0])

    @cached_property
    def to_video_frame(self) -> Floats:
        """(n, 3, 3): turns directions of the viewer's frame, by `directions @ matrix`."""
        return turn_matrices(self.heading_rad)

    def media_steps(self, ahead: Ints) -> Iterator[tuple[VideoContext, Ints | slice, Ints]]:
        """Each scene and its rows, with the media steps (rows, k) that lie `ahead` (k,) of them."""
        for scene, rows in self.scenes:
            reach = np.minimum(ahead, 0) if scene.live else ahead
            if self.speed is not None:
                reach = np.floor(self.speed[rows, None] * reach + 0.5).astype(np.int64)
            yield scene, rows, self.step[rows, None] + reach


def unbroken_runs(steps: Ints) -> tuple[Ints, Ints]:
    """For each sample, how many consecutive ones end with it, and how many follow it."""
    edges = np.concatenate([[0], np.flatnonzero(steps[1:] != steps[:-1] + 1) + 1, [len(steps)]])
    starts, lengths = edges[:-1], edges[1:] - edges[:-1]
    behind = np.arange(1, len(steps) + 1) - np.repeat(starts, lengths)
    return behind, np.repeat(lengths, lengths) - behind


def observe(
    moments: Sequence[tuple[Viewing, Ints]],
    scene: VideoContext,
    most_known: Ints | int = HISTORY_STEPS,
) -> Observations:
    """What a tracker would hold at the given samples (by index) of recorded viewings."""
    viewings = [viewing for viewing, _ in moments]
    behinds = [unbroken_runs(viewing.steps)[0] for viewing in viewings]
    poses = [_poses(viewing.directions) for viewing in viewings]
    memory = []
    for (_, presents), own, behind in zip(moments, poses, behinds, strict=True):
        seen = np.arange(presents.max(initial=0) + 1)
        # The first step after a gap is its own predecessor.
        previous = seen - (behind[seen] > 1)
        pairs = own.take(np.column_stack([seen, previous]), axis=0).reshape(-1, 4)
        memory.append(recorded_memories(pairs, presents))

    present = _joined_indices(moments)
    known = np.minimum(np.concatenate(behinds)[present], most_known)
    past = present[:, None] - np.minimum(np.arange(HISTORY_STEPS)[::-1], known[:, None] - 1)

    def recent(tracks: Sequence[Floats]) -> Floats:
        joined: Floats = np.concatenate(tracks, dtype=np.float32)
        rows: Floats = joined.take(past, axis=0)
        return rows

    gaze_offsets = roll_deg = None
    if any(viewing.gaze is not None for viewing in viewings):
        gaze_offsets = recent(list(map(_gaze_offsets, viewings, poses)))
    if any(viewing.roll_deg is not None for viewing in viewings):
        roll_deg = recent(
            [np.zeros(len(v.steps)) if v.roll_deg is None else v.roll_deg for v in viewings]
        )
    return Observations(
        poses=recent(poses),
        known=known[:, None].astype(np.float32),
        memory=np.concatenate(memory),
        new_poses=np.zeros((len(present), 1, 4), np.float32),
        new_mask=np.zeros((len(present), 1, 1), np.float32),
        step=np.concatenate([v.steps for v in viewings])[present],
        scenes=[(scene, slice(None))],
        gaze_offsets=gaze_offsets,
        roll_deg=roll_deg,
    )


def _poses(directions: Directions) -> Floats:
    return np.stack(to_yaw_pitch(directions.astype(np.float32)), axis=-1)


def _gaze_offsets(viewing: Viewing, poses: Floats) -> Floats:
    if viewing.gaze is None:
        return np.zeros_like(poses)
    offsets = _poses(viewing.gaze) - poses
    offsets[:, 0] = wrap_deg(offsets[:, 0])
    # Eye trackers lose the eye in blinks.
    return np.where(np.isnan(offsets), 0, offsets)


def futures(moments: Sequence[tuple[Viewing, Ints]]) -> Directions:
    """(n, 25, 3): where the viewers went next. No model may see this."""
    directions: Directions = np.concatenate([viewing.directions for viewing, _ in moments])
    ahead: Ints = _joined_indices(moments)[:, None] + np.arange(1, HORIZON_STEPS + 1)
    return directions[ahead]


def _joined_indices(moments: Sequence[tuple[Viewing, Ints]]) -> Ints:
    starts = np.cumsum([0] + [len(viewing.steps) for viewing, _ in moments])
    return np.concatenate([at + start for (_, at), start in zip(moments, starts, strict=False)])
