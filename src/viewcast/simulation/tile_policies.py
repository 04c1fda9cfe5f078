"""Ways to choose the rungs of the next segment, each for a batch of players."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from viewcast.adaptation.allocation import climb
from viewcast.adaptation.manifest import Manifest
from viewcast.adaptation.plans import Plan
from viewcast.adaptation.rate_control import RateController
from viewcast.simulation.expected_shares import ExpectedShares
from viewcast.simulation.viewed_tiles import ViewedTiles
from viewcast.sphere.directions import Floats, Ints, grid_directions

_RING_DEG = 45
"""The width of each of `Pyramid`'s rings."""

# Every default here and in `RateController` was found by benchmarks/streaming_tuning.py.
_UNIFORM_CONTROL = RateController(
    when_full=1.1, when_empty=0.75, burst=9, recent_s=3.2, lasting_s=1
)
_PLAN_CONTROL = RateController(when_full=1.1, when_empty=0.48, burst=17, recent_s=1, lasting_s=0.3)


class PlayerState(NamedTuple):
    """All that players know when they decide. Every field has one row a player."""

    viewing: Ints
    segment: Ints
    entry: Ints
    """The segment's place in the manifest's tables."""
    position_s: Floats
    buffer_s: Floats
    fill: Floats
    recent_bps: Floats
    lasting_bps: Floats
    held: Ints
    """(n, tiles): the segment's rungs when upgrading it; otherwise, the previous segment's."""


@dataclass
class TilePolicy:
    """A way to stream tiles. `max_buffer_s` is the most seconds of video that it holds."""

    manifest: Manifest
    max_buffer_s: float
    controller: RateController = field(default=RateController(), kw_only=True)
    upgrade_lead_s: float | None = field(default=None, kw_only=True)
    """How long before a buffered segment plays to look at it again, if at all."""

    def fetch(self, state: PlayerState) -> Ints:
        """(n, tiles) rungs of a new segment."""
        raise NotImplementedError

    def upgrade(self, state: PlayerState) -> tuple[Ints, Ints]:
        """(n, tiles) each: rungs, unchanged unless fetched again, and the order to fetch them."""
        raise NotImplementedError

    def budget_bits(self, state: PlayerState) -> Floats:
        """The most bits for the next segment."""
        return self.controller.budget_bits(
            state.recent_bps,
            state.lasting_bps,
            state.buffer_s,
            state.fill,
            self.manifest.segment_s,
        )


@dataclass
class BufferAware(TilePolicy):
    """Fills a long buffer by the forecast, and fetches tiles again that a late forecast wants.

    A tile is fetched again only if it gains more than its bits would in a new segment.
    """

    expected_shares: ExpectedShares
    thrift: float = 0.6
    """A new segment leaves out steps that buy less than this share of what a bit usually does."""
    upgrade_price: float = 2.5
    """With an empty buffer, how much more a bit must buy in an upgrade than in a new segment."""
    idle_price: float = 0.4
    """That price's share that is left with a full buffer, when the link has time to spare."""
    upgrade_haste: float = 0.4
    """The share of the time before the segment plays that upgrades are expected to take."""

    def __post_init__(self) -> None:
        self.upgrade_lead_s = self.upgrade_lead_s or max(self.manifest.segment_s, 1.0)

    def fetch(self, state: PlayerState) -> Ints:
        shares = self.expected_shares(state.viewing, state.position_s, state.segment)
        budget = self.budget_bits(state)
        # Bits left over stay in the buffer, so there is no need to use the budget up.
        price = self.thrift * self._price(budget)
        if self.manifest.psnr_db is not None:
            # What an error costs in decibels depends on how much other error is in view.
            affordable = climb(shares, self.manifest, state.entry, budget)[0]
            price /= self._quality_per_utility(shares, state.entry, affordable)
        return climb(shares, self.manifest, state.entry, budget, price)[0]

    def upgrade(self, state: PlayerState) -> tuple[Ints, Ints]:
        manifest, held = self.manifest, state.held
        shares = self.expected_shares(state.viewing, state.position_s, state.segment)
        players, tiles = np.arange(len(held))[:, None], np.arange(manifest.tiles)
        bits, utility = manifest.bits[state.entry], manifest.utility[state.entry]
        budget = self.budget_bits(state)
        price = self.upgrade_price * self._price(budget)
        price *= self.idle_price**state.fill
        price /= self._quality_per_utility(shares, state.entry, held)
        gain = shares[..., None] * (utility - utility[players, tiles, held][..., None])
        net = gain - price[:, None, None] * bits
        best = net.argmax(axis=-1)
        worth, cost = net[players, tiles, best], bits[players, tiles, best]
        order = np.argsort(-worth / cost, axis=1)
        left_s = state.segment * manifest.segment_s - state.position_s
        room = self.upgrade_haste * left_s * state.recent_bps
        # While the link cannot even carry the lowest rung, every bit is needed against a stall.
        wanted = (worth > 0) & (budget > bits[..., 0].sum(axis=1))[:, None]
        wanted[players, order] &= cost[players, order].cumsum(axis=1) <= room[:, None]
        return np.where(wanted, best, held), order

    def _quality_per_utility(self, shares: Floats, entry: Ints, rungs: Ints) -> Floats:
        utility = self.manifest.utility[entry[:, None], np.arange(self.manifest.tiles), rungs]
        return self.manifest.quality_per_utility(np.vecdot(shares, utility))

    def _price(self, budget_bits: Floats) -> Floats:
        """The quality that one more bit usually buys, in a segment of this budget."""
        ladder, quality = self.manifest.bitrates_kbps, self.manifest.rung_quality
        log_range = max(np.log(ladder[-1] / ladder[0]), 1e-9)
        price: Floats = max((quality[-1] - quality[0]) / log_range, 1e-9) / (budget_bits + 1)
        return price


@dataclass
class Uniform(TilePolicy):
    """Every tile at one rung. On `Manifest.untiled_manifest`, it plays the ordinary encode."""

    controller: RateController = field(default=_UNIFORM_CONTROL, kw_only=True)
    patience: float = 0.7
    """It keeps its rung until the budget falls to this share of the rung's size."""

    def fetch(self, state: PlayerState) -> Ints:
        manifest = self.manifest
        costs = manifest.bits[state.entry].sum(axis=1)
        rungs = np.arange(manifest.rungs)
        costs *= np.where(rungs <= state.held[:, :1], self.patience, 1)
        rung = (rungs * (costs <= self.budget_bits(state)[:, None])).max(axis=1)
        return np.repeat(rung[:, None], manifest.tiles, axis=1)


@dataclass
class Planned(TilePolicy):
    """Plays the highest level of a static plan that fits the budget."""

    plan: Plan
    controller: RateController = field(default=_PLAN_CONTROL, kw_only=True)

    def fetch(self, state: PlayerState) -> Ints:
        fits = self.plan.bits[:, state.segment] <= self.budget_bits(state)
        level = (np.arange(len(fits))[:, None] * fits).max(axis=0)
        rungs: Ints = self.plan.rungs[level, state.segment].reshape(len(level), -1)
        return rungs


@dataclass
class Pyramid(TilePolicy):
    """The highest peak that fits at the present direction, a rung lower for each further ring."""

    viewed: ViewedTiles
    controller: RateController = field(default=_UNIFORM_CONTROL, kw_only=True)

    def fetch(self, state: PlayerState) -> Ints:
        manifest, viewed = self.manifest, self.viewed
        sample = viewed.latest_sample(state.viewing, state.position_s)
        facing = np.where(sample[:, None] < 0, [1, 0, 0], viewed.directions[sample])
        cosines = facing @ grid_directions(manifest.rows, manifest.cols).reshape(-1, 3).T
        outside_deg = np.degrees(np.arccos(cosines.clip(-1, 1))) - np.max(viewed.tiling.fov) / 2
        rings = np.ceil(np.maximum(outside_deg, 0) / _RING_DEG).astype(np.intp)
        peaks = np.arange(manifest.rungs + rings.max())[:, None, None]
        shapes = (peaks - rings).clip(0, manifest.rungs - 1)
        bits = manifest.bits[state.entry[:, None], np.arange(manifest.tiles), shapes].sum(axis=-1)
        peak = (peaks[:, 0] * (bits <= self.budget_bits(state))).max(axis=0)
        rungs: Ints = shapes[peak, np.arange(len(peak))]
        return rungs
