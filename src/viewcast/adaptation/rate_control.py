"""How many bits to spend on the next segment, from the throughput so far and the buffer."""

from dataclasses import dataclass

import numpy as np

from viewcast.sphere.directions import Floats, Ints

_MOST_OF_BUFFER = 0.6
"""The share of the buffer that one download may be expected to use up."""


def buffer_fill(buffer_s: Floats, max_buffer_s: float, left_s: Floats, segment_s: float) -> Floats:
    """0 when empty, and 1 when there is just room for another segment.

    With little of the video `left_s` to play, a smaller buffer counts as full.
    """
    full_s = np.minimum(max_buffer_s - segment_s, np.maximum(left_s / 2, 3 * segment_s))
    fill: Floats = np.minimum(buffer_s / full_s, 1)
    return fill


class Throughput:
    """A recent and a lasting mean of each player's download rate, weighted by download time.

    Args:
        players: How many players there are.
        recent_s: The first mean's half-life in seconds.
        lasting_s: The second's.
    """

    def __init__(self, players: int, recent_s: float, lasting_s: float) -> None:
        self._half_lives_s = np.array([[recent_s], [lasting_s]])
        self._sums = np.zeros((2, players))
        self._weights = np.zeros((2, players))

    def record(self, player: Ints, bits: Floats, seconds: Floats) -> None:
        """Count one download for each of these players."""
        seconds = np.maximum(seconds, 1e-6)
        kept = 0.5 ** (seconds / self._half_lives_s)
        self._sums[:, player] = kept * self._sums[:, player] + (1 - kept) * bits / seconds
        self._weights[:, player] = kept * self._weights[:, player] + 1 - kept

    def bits_per_s(self, player: Ints) -> Floats:
        """(2, n): recent, then lasting. 0 before the first download."""
        return self._sums[:, player] / np.maximum(self._weights[:, player], 1e-12)


@dataclass(frozen=True)
class RateController:
    """Spends more of the lasting throughput the fuller the buffer is, and guards the buffer.

    The defaults suit `BufferAware`, and leave part of the link for its upgrades.
    """

    when_full: float = 0.85
    """The share of the lasting throughput to spend with a full buffer."""
    when_empty: float = 0.7
    burst: float = 4.8
    """With a full buffer, how many segments' time a download may take at the recent throughput."""
    recent_s: float = 0.8
    lasting_s: float = 3.3
    """The half-lives of the two means of throughput."""

    def budget_bits(
        self,
        recent_bps: Floats,
        lasting_bps: Floats,
        buffer_s: Floats,
        fill: Floats,
        segment_s: float,
    ) -> Floats:
        """Bits for the next segment, from bit/s, the seconds buffered, and `buffer_fill`."""
        share = self.when_empty * (self.when_full / self.when_empty) ** fill
        safe_s = np.minimum(self.burst * fill * segment_s, _MOST_OF_BUFFER * buffer_s)
        budget: Floats = np.minimum(share * lasting_bps * segment_s, safe_s * recent_bps)
        return budget
