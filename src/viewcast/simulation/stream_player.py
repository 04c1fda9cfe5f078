"""Replays a stream of the whole picture over networks, with or without steering.

All the players step together, a segment at a time. A request waits one latency and then has the
link to itself. Playback starts when the first segment is in, and stalls whenever the next is not.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from viewcast.adaptation.buffer_policy import BufferPolicy
from viewcast.adaptation.rate_control import Throughput
from viewcast.simulation.bandwidth import Links
from viewcast.simulation.playback import INSTANT_S
from viewcast.simulation.viewed_tiles import ViewedTiles, segment_of
from viewcast.sphere.directions import Floats, Ints

# Rate control is a common player's, the same for every policy. These are Shaka Player's defaults:
# the lesser of two means of the throughput, of which a rung may take 85%.
_HALF_LIVES_S = (2.0, 5.0)
_THROUGHPUT_SHARE = 0.85

ChooseVersion = Callable[[Ints, Floats, Ints], Ints]
"""(viewing, the player's media position in seconds, segment) to the version to fetch."""


@dataclass(frozen=True, eq=False)
class StreamSizes:
    """What there is to fetch, with the lowest rung first.

    Attributes:
        segment_bytes: (segments, rungs, versions), with the audience's version first.
        init_bytes: (rungs,): the file that a player needs before a rung's first segment.
        mean_bps: (rungs,): the bit rates by which a player chooses.
    """

    segment_bytes: Ints
    init_bytes: Ints
    mean_bps: Floats

    def only(self, rung: int) -> "StreamSizes":
        """For a player that is held to one rung."""
        kept = [rung]
        return StreamSizes(self.segment_bytes[:, kept], self.init_bytes[kept], self.mean_bps[kept])


@dataclass(frozen=True, eq=False)
class Steering:
    """What a steering player does besides, and the files that it needs for that.

    Attributes:
        choose: Picks a version from what has been played so far.
        buffer_policy: Says when to ask.
        index_bytes: The size of `encode.json`, which is fetched beside the first segment.
        page_bytes: (pages,): each page's costs and audience, fetched only on a link with margin.
        page_segments: How many segments a page covers.
    """

    choose: ChooseVersion
    buffer_policy: BufferPolicy
    index_bytes: int
    page_bytes: Ints
    page_segments: int


class Fetches(NamedTuple):
    """One row a player, as in `Playback`. Tables have a column for each of its segments."""

    rungs: Ints
    versions: Ints
    buffer_s: Floats
    """When each segment was asked for; NaN past a viewing's end."""
    video_bytes: Ints
    """Each segment's, with its rung's init file the first time."""
    steering_bytes: Ints
    """The steering files that were fetched just before each segment."""
    stall_s: Floats
    stalls: Ints
    startup_s: Floats


def replay_stream(
    viewed: ViewedTiles,
    links: Links,
    sizes: StreamSizes,
    max_buffer_s: float,
    steering: Steering | None = None,
) -> Fetches:
    """Play every viewing on every link.

    Args:
        viewed: The viewings, cut into the stream's segments.
        links: The networks.
        sizes: The stream.
        max_buffer_s: The most seconds of video that a player holds.
        steering: None for a player that knows nothing of versions.
    """
    return _StreamPlayers(viewed, links, sizes, max_buffer_s, steering).run()


class _StreamPlayers:
    def __init__(
        self,
        viewed: ViewedTiles,
        links: Links,
        sizes: StreamSizes,
        max_buffer_s: float,
        steering: Steering | None,
    ) -> None:
        self.links, self.sizes, self.steering = links, sizes, steering
        self.segment_s = viewed.grid.segment_s
        self.deep_goal_s = max_buffer_s - self.segment_s
        count = len(viewed) * len(links)
        self.viewing, self.link = np.divmod(np.arange(count), len(links))
        self.first, self.stop = viewed.first[self.viewing], viewed.stop[self.viewing]
        self.position_s = self.first * float(self.segment_s)
        self.buffer_s, self.clock_s, self.stall_s = np.zeros((3, count))
        self.stalls = np.zeros(count, np.intp)
        self.is_stalled = np.zeros(count, bool)
        self.has_init = np.zeros((count, len(sizes.mean_bps)), bool)
        self.has_page = np.zeros((count, len(steering.page_bytes) if steering else 0), bool)
        self.throughput = Throughput(count, *_HALF_LIVES_S)

    def run(self) -> Fetches:
        shape = (len(self.link), int((self.stop - self.first).max()))
        rungs, versions, video_bytes, steering_bytes = np.zeros((4, *shape), np.int64)
        buffer_s = np.full(shape, np.nan)
        for place in range(shape[1]):
            players = np.flatnonzero(self.first + place < self.stop)
            segment, cell = self.first[players] + place, (players, place)
            throughput_bps = self.throughput.bits_per_s(players).min(axis=0)
            if self.steering is None:
                self._idle(players, self.deep_goal_s)
            else:
                versions[cell], steering_bytes[cell] = self._steer(
                    self.steering, players, segment, throughput_bps
                )
            affordable = self.sizes.mean_bps.searchsorted(
                _THROUGHPUT_SHARE * throughput_bps, "right"
            )
            rungs[cell], buffer_s[cell] = np.maximum(affordable - 1, 0), self.buffer_s[players]
            video_bytes[cell] = self._fetch(players, segment, rungs[cell], versions[cell])
            if place == 0:
                startup_s = self.stall_s.copy()
                self.stall_s[:], self.stalls[:] = 0, 0
        if self.steering is not None:
            steering_bytes[:, 0] += self.steering.index_bytes
        tables = (rungs, versions, buffer_s, video_bytes, steering_bytes)
        return Fetches(*tables, self.stall_s, self.stalls, startup_s)

    def _steer(
        self, steering: Steering, players: Ints, segment: Ints, throughput_bps: Floats
    ) -> tuple[Ints, Ints]:
        """Wait until it is time to ask. Gives the versions, and the bytes of pages fetched."""
        policy = steering.buffer_policy
        goal_s = policy.buffer_goal_s(throughput_bps, self.sizes.mean_bps[-1], self.segment_s)
        has_margin = np.isfinite(goal_s)
        playing = segment_of(self.position_s[players], self.segment_s)
        page_bytes = np.zeros(len(players), np.int64)
        for page in (playing // steering.page_segments, segment // steering.page_segments):
            lacks = has_margin & ~self.has_page[players, page]
            self.has_page[players[lacks], page[lacks]] = True
            page_bytes[lacks] += steering.page_bytes[page[lacks]]
        self._download(players[page_bytes > 0], page_bytes[page_bytes > 0])
        self._idle(players, np.minimum(goal_s, self.deep_goal_s))
        is_near = self.buffer_s[players] <= policy.max_lead_s + INSTANT_S
        can_steer = is_near & self.has_page[players, segment // steering.page_segments]
        chosen = steering.choose(self.viewing[players], self.position_s[players], segment)
        return chosen * can_steer, page_bytes

    def _fetch(self, players: Ints, segment: Ints, rung: Ints, version: Ints) -> Ints:
        size = self.sizes.segment_bytes[segment, rung, version]
        size = size + self.sizes.init_bytes[rung] * ~self.has_init[players, rung]
        self.has_init[players, rung] = True
        self.throughput.record(players, 8.0 * size, self._download(players, size))
        self.buffer_s[players] += self.segment_s
        self.is_stalled[players] = False
        return np.asarray(size)

    def _idle(self, players: Ints, goal_s: Floats | float) -> None:
        self._pass_time(players, np.maximum(self.buffer_s[players] - goal_s, 0))

    def _download(self, players: Ints, size_bytes: Ints) -> Floats:
        """Gives the seconds from each request to its last byte."""
        asked_s = self.clock_s[players]
        _, end_s = self.links.download(self.link[players], asked_s, 8.0 * size_bytes)
        self._pass_time(players, end_s - asked_s)
        return end_s - asked_s

    def _pass_time(self, players: Ints, seconds: Floats) -> None:
        played_s = np.minimum(seconds, self.buffer_s[players])
        stalled = seconds - played_s > INSTANT_S
        self.clock_s[players] += seconds
        self.position_s[players] += played_s
        self.buffer_s[players] -= played_s
        self.stall_s[players] += (seconds - played_s) * stalled
        self.stalls[players] += stalled & ~self.is_stalled[players]
        self.is_stalled[players] |= stalled
