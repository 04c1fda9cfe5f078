"""Replays an encode with versions: steered, as a single stream, and as the ordinary encode."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from viewcast.adaptation.buffer_policy import BufferPolicy
from viewcast.adaptation.encodes import COST_GRID, INDEX, MAP_GRID, SteeredEncode, init_path
from viewcast.adaptation.steering import choose_version
from viewcast.audience.publishing import publishable
from viewcast.audience.sums import Audience
from viewcast.encoding.bits_ratio import worst_views
from viewcast.encoding.viewed_quality import VIEW_FOV, psnr_db
from viewcast.files import StrPath
from viewcast.forecasting.loading import load
from viewcast.forecasting.predictor import Predictor
from viewcast.media.content import Content
from viewcast.simulation.bandwidth import Links, NetworkTrace
from viewcast.simulation.expected_shares import ExpectedShares, SteeringShares, true_shares
from viewcast.simulation.playback import Playback
from viewcast.simulation.scores import PolicyScores, Yardstick, first_timeline, score
from viewcast.simulation.stream_player import Steering, StreamSizes, replay_stream
from viewcast.simulation.viewed_tiles import ViewedTiles, within
from viewcast.sphere.directions import Floats, Ints
from viewcast.sphere.viewport import FieldOfView, Tiling
from viewcast.traces.viewing import Viewing

ORDINARY, SINGLE = "ordinary", "single"
STREAM_POLICIES = (ORDINARY, SINGLE, "oracle")

_RAYS_ACROSS = 64


@dataclass(frozen=True, eq=False)
class StoredStream:
    """A folder that `encode` wrote with versions. It is cut up as steering's costs are."""

    name: str
    stored: SteeredEncode
    init_bytes: Ints
    index_bytes: int
    rows: int = COST_GRID[0]
    cols: int = COST_GRID[1]
    quality_unit: str = "dB"

    @classmethod
    def load(cls, directory: StrPath) -> "StoredStream":
        """Read its sizes and measurements.

        Raises:
            ViewcastError: It holds no encode with versions, or a damaged one.
        """
        stored = SteeredEncode.load(directory)
        media = Path(directory, stored.encode.folder)
        init_bytes = [(media / init_path(rung.name)).stat().st_size for rung in stored.encode.rungs]
        index_bytes = Path(directory, INDEX).stat().st_size
        return cls(str(directory), stored, np.array(init_bytes), index_bytes)

    @property
    def segment_s(self) -> float:
        return self.stored.encode.segment_s

    @property
    def duration_s(self) -> float:
        return self.stored.encode.duration_s

    @property
    def audience_viewers(self) -> int:
        return self.stored.encode.audience_viewers

    def describe(self) -> str:
        """The segments, the ladder and the versions, in one line."""
        encode = self.stored.encode
        lowest, top = (encode.rungs[place].mean_bps / 1e6 for place in (0, -1))
        return (
            f"{self.segment_s:.4g} s segments in {encode.versions + 1} versions, "
            f"{len(encode.rungs)} rungs of {lowest:.3g} to {top:.3g} Mbit/s"
        )

    def sizes(self, ordinary: bool = False) -> StreamSizes:
        """Of the encode with all its versions, or of the ordinary encode beside it."""
        segment_bytes = self.stored.ordinary_sizes[..., None] if ordinary else self.stored.sizes
        mean_bps = 8 * segment_bytes[..., 0].sum(axis=0) / self.duration_s
        return StreamSizes(segment_bytes, self.init_bytes, np.maximum.accumulate(mean_bps))

    def steering(self, shares: ExpectedShares, policy: BufferPolicy) -> Steering:
        """Steering by these expected shares of the view."""

        def choose(viewing: Ints, position_s: Floats, segment: Ints) -> Ints:
            expected = shares(viewing, position_s, segment).reshape(-1, *COST_GRID)
            versions = np.zeros(len(segment), np.int64)
            for number in np.unique(segment):
                asking = segment == number
                versions[asking] = choose_version(expected[asking], self.stored.costs[number])
            return versions

        page_segments = self.stored.encode.page_segments
        return Steering(choose, policy, self.index_bytes, self.stored.page_bytes, page_segments)


class StreamReplays:
    """Some viewings of one encode, ready to be played in any way on any links.

    A view's quality is the PSNR of its pixels, from each region's error over the whole segment.
    """

    def __init__(
        self, viewings: Sequence[Viewing], stream: StoredStream, fov: FieldOfView = VIEW_FOV
    ) -> None:
        self.stream, self.viewed = stream, ViewedTiles(viewings, stream, fov)
        stored, viewed, tiling = stream.stored, self.viewed, Tiling(*MAP_GRID, fov)
        # (samples, rungs, versions), with the ordinary encode as one more version at the end.
        self._view_db = np.empty((len(viewed.segments), *np.add(stored.sizes.shape[1:], (0, 1))))
        for segment in np.unique(viewed.segments):
            samples = viewed.segments == segment
            errors = np.hstack([stored.errors[segment], stored.ordinary_errors[segment, :, None]])
            weights = tiling.shares(viewed.directions[samples], _RAYS_ACROSS)
            self._view_db[samples] = psnr_db(np.tensordot(weights, errors, ((1, 2), (2, 3))))
        self._places = viewed.segments - viewed.first[viewed.owner]
        self._segment_db = self._segment_means()
        self._yardstick = self._ordinary_curves()

    def forecasts(
        self, predictor: Predictor, audience: Audience, content: Content | None = None
    ) -> ExpectedShares:
        """A player's forecasts, from the coarse audience that an encode publishes."""
        scene = predictor.scene(publishable(audience), content)
        return SteeringShares(self.viewed, predictor, scene, BufferPolicy.max_lead_s)

    def play(
        self, policy: str, links: Links, max_buffer_s: float, steering: Steering | None = None
    ) -> PolicyScores:
        """Replay and score one policy. That named `ORDINARY` plays the ordinary encode."""
        sizes = self.stream.sizes(ordinary=policy == ORDINARY)
        fetches = replay_stream(self.viewed, links, sizes, max_buffer_s, steering)
        versions = np.full_like(fetches.versions, -1) if policy == ORDINARY else fetches.versions
        viewing = np.repeat(np.arange(len(self.viewed)), len(links))[:, None]
        playback = Playback(
            quality=self._segment_db[
                viewing, np.arange(versions.shape[1]), fetches.rungs, versions
            ],
            buffer_s=fetches.buffer_s,
            bits=8.0 * (fetches.video_bytes + fetches.steering_bytes).sum(axis=1),
            replaced_bits=np.zeros(len(versions)),
            stall_s=fetches.stall_s,
            stalls=fetches.stalls,
            startup_s=fetches.startup_s,
        )
        measures = score(playback, self.viewed, self._yardstick) | {
            "worst_5_quality": self._worst_views(fetches.rungs, versions, len(links)),
            "steering_megabits": 8 * fetches.steering_bytes.sum(axis=1) / 1e6,
            "steered_share": (versions > 0).sum(axis=1) / np.isfinite(fetches.buffer_s).sum(axis=1),
        }
        return PolicyScores(policy, max_buffer_s, measures, first_timeline(playback, self.viewed))

    def _segment_means(self) -> Floats:
        """(viewings, segments from each one's first, rungs, versions); NaN with no sample."""
        cells = (self.viewed.owner, self._places)
        counts = np.zeros((len(self.viewed), self._places.max() + 1, 1, 1))
        sums = np.zeros((*counts.shape[:2], *self._view_db.shape[1:]))
        np.add.at(counts, cells, 1)
        np.add.at(sums, cells, self._view_db)
        means: Floats = sums / np.where(counts > 0, counts, np.nan)
        return means

    def _ordinary_curves(self) -> Yardstick:
        quality = np.nanmean(self._segment_db[..., -1], axis=1)
        spans = zip(self.viewed.first, self.viewed.stop, strict=True)
        sizes = [self.stream.stored.ordinary_sizes[first:stop].sum(axis=0) for first, stop in spans]
        sphere_errors = self.stream.stored.ordinary_errors.mean(axis=(2, 3))
        return Yardstick(psnr_db(sphere_errors).mean(axis=0), quality, 8.0 * np.array(sizes))

    def _worst_views(self, rungs: Ints, versions: Ints, links: int) -> Floats:
        """Every policy starts at the lowest rung, so the first segment's views are left out."""
        worst = []
        for viewing in range(len(self.viewed)):
            samples = np.flatnonzero(self.viewed.owner == viewing)
            if (is_later := self._places[samples] > 0).any():
                samples = samples[is_later]
            cells = (slice(viewing * links, (viewing + 1) * links), self._places[samples])
            worst.append(worst_views(self._view_db[samples, rungs[cells], versions[cells]]))
        return np.concatenate(worst)


def stream_scores(
    viewings: Sequence[Viewing],
    stream: StoredStream,
    links: Links,
    predictors: Mapping[str, Predictor],
    audience: Audience,
    content: Content | None,
    max_buffer_s: float,
    fov: FieldOfView,
) -> Iterator[PolicyScores]:
    """Play a batch of viewings with each model's steering, and with each of `STREAM_POLICIES`."""
    replays, policy = StreamReplays(viewings, stream, fov), BufferPolicy()
    for name, predictor in predictors.items():
        steering = stream.steering(replays.forecasts(predictor, audience, content), policy)
        yield replays.play(name, links, max_buffer_s, steering)
    yield replays.play(SINGLE, links, max_buffer_s)
    yield replays.play(ORDINARY, links, max_buffer_s)
    knowing = stream.steering(true_shares(replays.viewed), policy)
    yield replays.play("oracle", links, max_buffer_s, knowing)


def replay_one(
    directory: StrPath,
    viewing: Viewing,
    network: NetworkTrace,
    rung: int | None = None,
    audience: Audience | None = None,
    max_buffer_s: float = 30.0,
) -> pl.DataFrame:
    """List what a player that steers by `crowd` would fetch, to compare with a real one.

    Args:
        directory: A folder that `encode` wrote with versions.
        viewing: One viewer's poses.
        network: The link.
        rung: Hold the player to this rung, from 0 for the lowest. By default it adapts.
        audience: The audience that the encode was made from.
        max_buffer_s: The most seconds that the player holds on a link with no margin.

    Returns:
        A row for each segment: `segment`, `rung`, `version`, `bytes` (with the rung's init file
        the first time), `steering_bytes`, and `buffer_s` when it was asked for.
    """
    stream = StoredStream.load(directory)
    replays = StreamReplays([within(viewing, stream)], stream)
    steering = stream.steering(replays.forecasts(load(), audience or Audience()), BufferPolicy())
    sizes = stream.sizes() if rung is None else stream.sizes().only(rung)
    fetches = replay_stream(replays.viewed, Links([network]), sizes, max_buffer_s, steering)
    return pl.DataFrame(
        {
            "segment": np.arange(replays.viewed.first[0], replays.viewed.stop[0]),
            "rung": fetches.rungs[0] + (rung or 0),
            "version": fetches.versions[0],
            "bytes": fetches.video_bytes[0],
            "steering_bytes": fetches.steering_bytes[0],
            "buffer_s": fetches.buffer_s[0],
        }
    )
