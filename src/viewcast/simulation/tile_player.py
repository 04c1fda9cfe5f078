"""Replays tiled video over networks. All the players step together, one request at a time.

A player fetches a segment's tiles in one request, which waits one latency and then has the link to
itself. Playback starts when the first segment is in, and stalls whenever the next is not.
"""

import numpy as np

from viewcast.adaptation.rate_control import Throughput, buffer_fill
from viewcast.simulation.bandwidth import Links
from viewcast.simulation.playback import INSTANT_S, Playback
from viewcast.simulation.tile_policies import PlayerState, TilePolicy
from viewcast.simulation.viewed_tiles import ViewedTiles, segment_of
from viewcast.sphere.directions import Floats, Ints


def replay(viewed: ViewedTiles, links: Links, policy: TilePolicy) -> Playback:
    """Play every viewing on every link. `viewed` is cut up as the policy's manifest is."""
    return _Players(viewed, links, policy).run()


class _Players:
    def __init__(self, viewed: ViewedTiles, links: Links, policy: TilePolicy) -> None:
        self.viewed, self.links, self.policy = viewed, links, policy
        self.manifest = policy.manifest
        self.segment_s = self.manifest.segment_s
        count, length = len(viewed) * len(links), viewed.truth.shape[1]
        self.viewing, self.link = np.divmod(np.arange(count), len(links))
        self.first, self.stop = viewed.first[self.viewing], viewed.stop[self.viewing]
        self.next_fetch, self.next_upgrade = self.first.copy(), self.first.copy()
        self.position_s = self.first * float(self.segment_s)
        self.clock_s, self.bits, self.replaced_bits, self.stall_s = np.zeros((4, count))
        self.stalls = np.zeros(count, np.intp)
        self.rungs = np.zeros((count, length, self.manifest.tiles), np.int8)
        self.quality, self.buffer_s = np.full((2, count, length), np.nan)
        self.throughput = Throughput(count, policy.controller.recent_s, policy.controller.lasting_s)
        self.tiles = np.arange(self.manifest.tiles)

    def run(self) -> Playback:
        # Nothing is known of the link or the viewer yet, so every policy starts at the lowest rung.
        self._fetch(np.arange(len(self.link)), starting=True)
        startup_s = self.stall_s.copy()
        self.stall_s[:], self.stalls[:] = 0, 0
        while True:
            fetch_at_s, upgrade_at_s = self._due_positions()
            due_s = np.minimum(fetch_at_s, upgrade_at_s)
            if not (playing := np.isfinite(due_s)).any():
                break
            idle_s = np.maximum(due_s - self.position_s, 0, where=playing, out=np.zeros(len(due_s)))
            self.clock_s += idle_s
            self.position_s += idle_s
            if len(due := np.flatnonzero(upgrade_at_s <= self.position_s + INSTANT_S)):
                self._upgrade(due)
            if len(due := np.flatnonzero(fetch_at_s <= self.position_s + INSTANT_S)):
                self._fetch(due)
        self.quality[self.viewed.truth.sum(axis=-1)[self.viewing] == 0] = np.nan
        return Playback(
            self.quality,
            self.buffer_s,
            self.bits,
            self.replaced_bits,
            self.stall_s,
            self.stalls,
            startup_s,
        )

    def _due_positions(self) -> tuple[Floats, Floats]:
        """The media positions at which each player may next fetch, and next upgrade."""
        has_room_s = (self.next_fetch + 1) * self.segment_s - self.policy.max_buffer_s
        fetch_at_s = np.where(self.next_fetch < self.stop, has_room_s, np.inf)
        if self.policy.upgrade_lead_s is None:
            return fetch_at_s, np.full(len(fetch_at_s), np.inf)
        upcoming = segment_of(self.position_s, self.segment_s) + 1
        self.next_upgrade = np.maximum(self.next_upgrade, upcoming)
        is_near_s = self.next_upgrade * self.segment_s - self.policy.upgrade_lead_s
        return fetch_at_s, np.where(self.next_upgrade < self.next_fetch, is_near_s, np.inf)

    def _state(self, players: Ints, segment: Ints, held_of: Ints) -> PlayerState:
        position_s = self.position_s[players]
        recent_bps, lasting_bps = self.throughput.bits_per_s(players)
        buffer_s = np.maximum(self.next_fetch[players] * self.segment_s - position_s, 0)
        left_s = (self.manifest.segments or self.stop[players]) * self.segment_s - position_s
        return PlayerState(
            viewing=self.viewing[players],
            segment=segment,
            entry=segment * (self.manifest.duration_s is not None),
            position_s=position_s,
            buffer_s=buffer_s,
            fill=buffer_fill(buffer_s, self.policy.max_buffer_s, left_s, self.segment_s),
            recent_bps=recent_bps,
            lasting_bps=lasting_bps,
            held=self.rungs[players, held_of - self.first[players]],
        )

    def _fetch(self, players: Ints, starting: bool = False) -> None:
        segment = self.next_fetch[players]
        state = self._state(players, segment, segment - 1)
        rungs = state.held if starting else self.policy.fetch(state)
        bits = self._tile_bits(state, rungs).sum(axis=1)
        link, asked_s = self.link[players], self.clock_s[players]
        self._account(players, bits, *self.links.download(link, asked_s, bits), state.buffer_s)
        self._keep(players, state, rungs)
        self.buffer_s[players, segment - self.first[players]] = state.buffer_s
        self.next_fetch[players] += 1

    def _upgrade(self, players: Ints) -> None:
        """Fetch tiles again, in order, and give up on the rest when their segment starts."""
        segment = self.next_upgrade[players]
        self.next_upgrade[players] += 1
        state = self._state(players, segment, segment)
        rungs, order = self.policy.upgrade(state)
        if not (asking := (rungs != state.held).any(axis=1)).any():
            return
        players, rungs, order = players[asking], rungs[asking], order[asking]
        state = PlayerState(*(field[asking] for field in state))
        rows = np.arange(len(players))[:, None]
        sent = (self._tile_bits(state, rungs) * (rungs != state.held))[rows, order].cumsum(1)

        link, asked_s = self.link[players], self.clock_s[players]
        deadline_s = asked_s + state.segment * self.segment_s - state.position_s
        begin_s = np.minimum(asked_s + self.links.latency_s(link, asked_s), deadline_s)
        before = self.links.carried_bits(link, begin_s)
        bits = np.minimum(sent[:, -1], self.links.carried_bits(link, deadline_s) - before)
        end_s = np.where(bits < sent[:, -1], deadline_s, self.links.clock_when(link, before + bits))
        self._account(players, bits, begin_s, end_s.clip(begin_s, deadline_s), state.buffer_s)

        arrived = np.empty(rungs.shape, bool)
        arrived[rows, order] = sent <= bits[:, None]
        rungs = np.where(arrived, rungs, state.held)
        growth = self._tile_bits(state, rungs) - self._tile_bits(state, state.held)
        self.replaced_bits[players] += bits - growth.sum(axis=1)
        self._keep(players, state, rungs)

    def _tile_bits(self, state: PlayerState, rungs: Ints) -> Floats:
        return self.manifest.bits[state.entry[:, None], self.tiles, rungs]

    def _account(
        self, players: Ints, bits: Floats, begin_s: Floats, end_s: Floats, buffer_s: Floats
    ) -> None:
        """Play on, or stall, while `bits` arrive between two times."""
        waited_s = end_s - self.clock_s[players]
        played_s = np.minimum(waited_s, buffer_s)
        stalled = waited_s - played_s > INSTANT_S
        self.position_s[players] += played_s
        self.stall_s[players] += (waited_s - played_s) * stalled
        self.stalls[players] += stalled
        self.clock_s[players] = end_s
        self.bits[players] += bits
        self.throughput.record(players, bits, end_s - begin_s)

    def _keep(self, players: Ints, state: PlayerState, rungs: Ints) -> None:
        place = state.segment - self.first[players]
        self.rungs[players, place] = rungs
        utility = self.manifest.utility[state.entry[:, None], self.tiles, rungs]
        in_view = np.vecdot(self.viewed.truth[state.viewing, place], utility)
        self.quality[players, place] = self.manifest.view_quality(in_view)
