"""What happened in a batch of replays, whatever was streamed."""

from typing import NamedTuple

from viewcast.sphere.directions import Floats, Ints

INSTANT_S = 1e-6
"""Times closer than this differ only by rounding."""


class Playback(NamedTuple):
    """One row a player: the first viewing on every link, then the second, and so on."""

    quality: Floats
    """(players, segments from each one's first): in the view; NaN where there is no sample."""
    buffer_s: Floats
    """(players, segments): when each segment was asked for."""
    bits: Floats
    replaced_bits: Floats
    """The part of `bits` that was never shown: replaced by an upgrade, or too late."""
    stall_s: Floats
    stalls: Ints
    startup_s: Floats
