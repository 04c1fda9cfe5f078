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
from viewcast.sphere.directions import Floats, Ints, grid_areas, grid_directions

_RING_DEG = 45

# Every default here and in `RateController` was found by benchmarks/streaming_tuning.py.
_UNIFORM_CONTROL = RateController(
    when_full=1.1, when_empty=0.75, burst=9, recent_s=3.2, lasting_s=1
)
_PLAN_CONTROL = RateController(when_full=1.1, when_empty=0.48, burst=17, recent_s=1, lasting_s=0.3)


class Request(NamedTuple):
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
class Policy:
    manifest: Manifest
    max_buffer_s: float
    controller: RateController = field(default=RateController(), kw_only=True)
    upgrade_lead_s: float | None = field(default=None, kw_only=True)
    """How long before a buffered segment plays to look at it again, if at all."""

    def fetch(self, request: Request) -> Ints:
        """(n, tiles) rungs of a new segment."""
        raise NotImplementedError

    def upgrade(self, request: Request) -> tuple[Ints, Ints]:
        """(n, tiles) each: rungs, unchanged unless fetched again, and the order to fetch them."""
        raise NotImplementedError

    def budget_bits(self, request: Request) -> Floats:
        return self.controller.budget_bits(
            request.recent_bps,
            request.lasting_bps,
            request.buffer_s,
            request.fill,
            self.manifest.segment_s,
        )


@dataclass
class BufferAware(Policy):
    """Fills a long buffer by the outlook, and fetches tiles again that a late forecast wants.

    A tile is fetched again only if it gains more than its bits would in a new segment.
    """

    outlook: ExpectedShares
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

    def fetch(self, request: Request) -> Ints:
        shares = self.outlook(request.viewing, request.position_s, request.segment)
        budget = self.budget_bits(request)
        # Bits left over stay in the buffer, so there is no need to use the budget up.
        price = self.thrift * self._price(budget)
        return climb(shares, self.manifest, request.entry, budget, price)[0]

    def upgrade(self, request: Request) -> tuple[Ints, Ints]:
        manifest, held = self.manifest, request.held
        shares = self.outlook(request.viewing, request.position_s, request.segment)
        players, tiles = np.arange(len(held))[:, None], np.arange(manifest.tiles)
        bits, quality = manifest.bits[request.entry], manifest.quality[request.entry]
        budget = self.budget_bits(request)
        price = self.upgrade_price * self._price(budget)
        price *= self.idle_price**request.fill
        gain = shares[..., None] * (quality - quality[players, tiles, held][..., None])
        net = gain - price[:, None, None] * bits
        best = net.argmax(axis=-1)
        worth, cost = net[players, tiles, best], bits[players, tiles, best]
        order = np.argsort(-worth / cost, axis=1)
        left_s = request.segment * manifest.segment_s - request.position_s
        room = self.upgrade_haste * left_s * request.recent_bps
        # While the link cannot even carry the lowest rung, every bit is needed against a stall.
        wanted = (worth > 0) & (budget > bits[..., 0].sum(axis=1))[:, None]
        wanted[players, order] &= cost[players, order].cumsum(axis=1) <= room[:, None]
        return np.where(wanted, best, held), order

    def _price(self, budget_bits: Floats) -> Floats:
        """The quality that one more bit usually buys, in a segment of this budget."""
        ladder, quality = self.manifest.bitrates_kbps, self.manifest.rung_quality
        log_range = max(np.log(ladder[-1] / ladder[0]), 1e-9)
        price: Floats = max((quality[-1] - quality[0]) / log_range, 1e-9) / (budget_bits + 1)
        return price


@dataclass
class Uniform(Policy):
    """One rung for the whole sphere, as a player that knows nothing of viewports."""

    controller: RateController = field(default=_UNIFORM_CONTROL, kw_only=True)
    patience: float = 0.7
    """It keeps its rung until the budget falls to this share of the rung's size."""

    def fetch(self, request: Request) -> Ints:
        manifest = self.manifest
        costs = manifest.bits[request.entry].sum(axis=1)
        rungs = np.arange(manifest.rungs)
        costs *= np.where(rungs <= request.held[:, :1], self.patience, 1)
        rung = (rungs * (costs <= self.budget_bits(request)[:, None])).max(axis=1)
        return np.repeat(rung[:, None], manifest.tiles, axis=1)


@dataclass
class Planned(Policy):
    """Plays the highest level of a static plan that fits the budget."""

    plan: Plan
    controller: RateController = field(default=_PLAN_CONTROL, kw_only=True)

    def fetch(self, request: Request) -> Ints:
        fits = self.plan.bits[:, request.segment] <= self.budget_bits(request)
        level = (np.arange(len(fits))[:, None] * fits).max(axis=0)
        rungs: Ints = self.plan.rungs[level, request.segment].reshape(len(level), -1)
        return rungs


@dataclass
class Pyramid(Policy):
    """The highest peak that fits at the present direction, a rung lower for each further ring."""

    watched: ViewedTiles
    controller: RateController = field(default=_UNIFORM_CONTROL, kw_only=True)

    def fetch(self, request: Request) -> Ints:
        manifest, watched = self.manifest, self.watched
        sample = watched.latest_sample(request.viewing, request.position_s)
        facing = np.where(sample[:, None] < 0, [1, 0, 0], watched.directions[sample])
        cosines = facing @ grid_directions(manifest.rows, manifest.cols).reshape(-1, 3).T
        outside_deg = np.degrees(np.arccos(cosines.clip(-1, 1))) - np.max(watched.tiling.fov) / 2
        rings = np.ceil(np.maximum(outside_deg, 0) / _RING_DEG).astype(np.intp)
        peaks = np.arange(manifest.rungs + rings.max())[:, None, None]
        shapes = (peaks - rings).clip(0, manifest.rungs - 1)
        bits = manifest.bits[request.entry[:, None], np.arange(manifest.tiles), shapes].sum(axis=-1)
        peak = (peaks[:, 0] * (bits <= self.budget_bits(request))).max(axis=0)
        rungs: Ints = shapes[peak, np.arange(len(peak))]
        return rungs


@dataclass
class Bola360(Policy):
    """Each tile takes the rung with the most (V·(p·utility + γ) − buffer) a bit, from the buffer.

    Here p is the expected part of the tile that is in view. No throughput estimate is used.
    """

    outlook: ExpectedShares
    gamma: float = 0.83
    """The worth of not stalling, as a share of the top rung's utility."""

    def fetch(self, request: Request) -> Ints:
        manifest = self.manifest
        shares = self.outlook(request.viewing, request.position_s, request.segment)
        density = shares / grid_areas(manifest.rows, manifest.cols).ravel()
        in_view = density / np.maximum(density.max(axis=1, keepdims=True), 1e-9)
        utility = manifest.rung_quality - manifest.rung_quality[0]
        utility = utility / max(utility.max(), 1e-9)
        worth = (in_view[..., None] * utility + self.gamma) / (1 + self.gamma)
        # Not `request.fill`: with no throughput estimate, spending up near the end brings stalls.
        net = worth - request.buffer_s[:, None, None] / (self.max_buffer_s - manifest.segment_s)
        # BOLA would wait where no rung is worth its bits. The tile is needed, so it takes its best.
        rungs: Ints = (net / np.array(manifest.bitrates_kbps)).argmax(axis=-1)
        return rungs
