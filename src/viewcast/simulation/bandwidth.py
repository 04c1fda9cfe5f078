"""Recorded network throughput, and how long a download takes on it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from viewcast.errors import ViewcastError
from viewcast.sphere.directions import Floats, Ints

_ROUNDING_BITS = 0.01
"""A download that ends just as an outage begins must not wait through it for a rounding error."""


@dataclass(frozen=True, eq=False)
class NetworkTrace:
    """Periods of steady throughput, one after another. It loops when it ends.

    Attributes:
        name: What reports call it.
        duration_s: Each period's length in seconds.
        bits_per_s: Each period's throughput.
        latency_s: How long a request that is sent in each period waits for its first bit.

    Raises:
        ViewcastError: The throughput is 0 throughout.
    """

    name: str
    duration_s: Floats
    bits_per_s: Floats
    latency_s: Floats

    def __post_init__(self) -> None:
        if not self.duration_s @ self.bits_per_s > 0:
            raise ViewcastError(f"{self.name} never carries a bit, so no video could play on it.")

    @property
    def mean_mbps(self) -> float:
        """The mean throughput over one loop, in Mbit/s."""
        return float(np.average(self.bits_per_s, weights=self.duration_s)) / 1e6


class Links:
    """Many traces laid end to end, so that one array operation serves a download on each."""

    def __init__(self, traces: Sequence[NetworkTrace]) -> None:
        durations = np.concatenate([trace.duration_s for trace in traces])
        self._rates = np.concatenate([trace.bits_per_s for trace in traces])
        self._latencies = np.concatenate([trace.latency_s for trace in traces])
        self._times = np.r_[0, durations.cumsum()]
        self._bits = np.r_[0, (durations * self._rates).cumsum()]
        edges = np.cumsum([0] + [len(trace.duration_s) for trace in traces])
        self._start_s, self._loop_s = self._times[edges[:-1]], np.diff(self._times[edges])
        self._start_bits, self._loop_bits = self._bits[edges[:-1]], np.diff(self._bits[edges])
        self._last_period = edges[1:] - 1

    def __len__(self) -> int:
        return len(self._loop_s)

    def download(self, link: Ints, asked_s: Floats, bits: Floats) -> tuple[Floats, Floats]:
        """When the first and the last bit of each request arrive, with the link to itself."""
        begin_s = asked_s + self.latency_s(link, asked_s)
        end_s = self.clock_when(link, self.carried_bits(link, begin_s) + bits)
        return begin_s, np.maximum(end_s, begin_s)

    def latency_s(self, link: Ints, clock_s: Floats) -> Floats:
        """The wait of a request that is sent on each link at this time."""
        place = self._start_s[link] + clock_s % self._loop_s[link]
        period = self._times.searchsorted(place, side="right") - 1
        latency: Floats = self._latencies[np.minimum(period, self._last_period[link])]
        return latency

    def carried_bits(self, link: Ints, clock_s: Floats) -> Floats:
        """All that each link could have carried from its start."""
        loops, within_s = np.divmod(clock_s, self._loop_s[link])
        within = np.interp(self._start_s[link] + within_s, self._times, self._bits)
        carried: Floats = loops * self._loop_bits[link] + (within - self._start_bits[link])
        return carried

    def clock_when(self, link: Ints, carried_bits: Floats) -> Floats:
        """The earliest time by which each link has carried this much."""
        nearly_all = np.maximum(carried_bits - _ROUNDING_BITS, _ROUNDING_BITS)
        loops, within = np.divmod(nearly_all, self._loop_bits[link])
        target = self._start_bits[link] + within
        period = np.minimum(self._bits.searchsorted(target, "right") - 1, self._last_period[link])
        inside_s = (target - self._bits[period]) / np.maximum(self._rates[period], 1e-3)
        within_s = self._times[period] - self._start_s[link] + inside_s
        clock: Floats = loops * self._loop_s[link] + within_s
        return clock
