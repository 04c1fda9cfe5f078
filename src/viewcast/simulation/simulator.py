"""`simulate`: held-out viewers watch over recorded networks, under every policy."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from viewcast.adaptation.manifest import Manifest, SegmentGrid
from viewcast.adaptation.plans import check_length, make_plan
from viewcast.audience.sums import Audience
from viewcast.encoding.viewed_quality import VIEW_FOV
from viewcast.errors import ViewcastError
from viewcast.evaluation.dataset import Dataset
from viewcast.evaluation.splits import PartName, SplitSource, check_scored_part
from viewcast.files import StrPath, as_list
from viewcast.forecasting.forecast import DEFAULT_FOV
from viewcast.forecasting.loading import Models, load_models
from viewcast.forecasting.predictor import Predictor
from viewcast.media.content import Content
from viewcast.simulation.bandwidth import Links, NetworkTrace
from viewcast.simulation.network_files import read_networks
from viewcast.simulation.results import Simulation
from viewcast.simulation.scores import PolicyScores
from viewcast.simulation.sources import Streamed, match_sources
from viewcast.simulation.stream_replays import (
    ORDINARY,
    STREAM_POLICIES,
    StoredStream,
    stream_scores,
)
from viewcast.simulation.tile_replays import TILE_POLICIES, UNIFORM, UNTILED, tile_scores
from viewcast.simulation.viewed_tiles import segment_of, within
from viewcast.sphere.viewport import FieldOfView
from viewcast.traces.clock import STEP_S
from viewcast.traces.ids import unknown_video
from viewcast.traces.viewing import Viewing

LONG_BUFFER_S = 40.0

_BATCH_BYTES = 40_000_000
"""Viewings are replayed in batches of about this much memory."""
_FORECAST_BYTES = 70
"""For each tile and second of a viewing. Each network adds about one more."""
_OTHER_TILES_WORTH = 16
"""What is kept for each segment besides its tiles takes as much room as this many of them."""


def simulate(
    traces: Any,
    manifest: StrPath | Manifest,
    networks: StrPath | NetworkTrace | Sequence[StrPath | NetworkTrace],
    models: Models = ("crowd", "last-pose"),
    *,
    video: str | None = None,
    split: SplitSource | None = None,
    part: PartName = "test",
    buffer_s: float = LONG_BUFFER_S,
    fov: FieldOfView | None = None,
    tiles: tuple[int, int] | None = None,
    segment_s: float | None = None,
    columns: Mapping[str, str] | None = None,
    content: StrPath | None = None,
    direction: str = "head",
    allow_seen: bool = False,
    allow_other_maps: bool = False,
    seed: int = 0,
) -> Simulation:
    """Replay each held-out viewing on each network, with each model and reference policy.

    Audiences and plans come from the training viewers alone, and a forecast sees only what has
    been played.

    Args:
        traces: Anything that `read_traces` takes, or a `Dataset`.
        manifest: What is streamed. For steering, a folder that `encode` wrote with versions. For
            tiles, anything that `load_manifest` takes. For many videos, a folder of either.
        networks: Network traces, their files, or folders of those.
        models: Bundled models' names, runs' folders or predictors. The first is the headline's.
        video: Replay only the video with this id.
        split: A split or its file. By default, a seeded split by viewer.
        part: Whom to replay: "test", or "val" for choosing settings.
        buffer_s: The most seconds of video that any policy holds, up to 40.
        fov: The view's width and height in degrees. By default 110 × 90 for tiles, and for an
            encode the 100 × 100 that it was made for.
        tiles: A ladder's rows and columns.
        segment_s: A ladder's segment length in seconds, or a multiple of real tiles' segments.
        columns: The network files' columns, as in `{"bandwidth_kbps": "DL_bitrate"}`.
        content: The folder that `analyze` wrote, for models that read it.
        direction: Follow the "head" or the "gaze".
        allow_seen: Replay a run even on viewings that it was trained on.
        allow_other_maps: Give a run another kind of map than it was trained on.
        seed: Seeds the intervals.

    Returns:
        A `Simulation`, with `summary()` and `replays()`.

    Raises:
        ViewcastError: An input cannot be read, or the manifest is another video's.

    Example:
        >>> from viewcast.synthetic.viewers import generate_traces
        >>> link = NetworkTrace("steady", np.array([1.0]), np.array([3e6]), np.array([0.02]))
        >>> traces = generate_traces(videos=1, viewers=10, seconds=10)
        >>> result = simulate(traces, "1000,4000", link, "last-pose", tiles=(2, 4))
        >>> result.summary()["last-pose"]["baseline"]
        'uniform'
    """
    check_scored_part(part)
    network_traces = _open_networks(networks, columns)
    predictors = _open_models(models, allow_other_maps)
    dataset = Dataset.open(traces, split, content, direction)
    by_video = dataset.viewings(part)
    if video is not None and video not in by_video:
        raise unknown_video(f"The {part} part of {dataset.traces.name}", video, list(by_video))
    wanted = list(by_video) if video is None else [video]
    videos, streamed_of = match_sources(manifest, wanted, tiles, segment_s)
    if not allow_seen:
        for predictor in predictors.values():
            predictor.check_unseen(v for v in dataset.held_out(part) if v.video in videos)

    first = streamed_of(videos[0])
    if fov is None:
        fov = DEFAULT_FOV if isinstance(first, Manifest) else VIEW_FOV
    replayer = _Replayer(Links(network_traces), predictors, buffer_s, fov)
    batches: dict[str, list[PolicyScores]] = defaultdict(list)
    replayed: list[Viewing] = []
    with_larger_audience = []
    for name in videos:
        streamed, audience = (
            first if name == videos[0] else streamed_of(name),
            dataset.audience(name),
        )
        viewings = _playable(by_video[name], streamed, first, buffer_s)
        replayed += viewings
        for scores in replayer.play(
            viewings, streamed, audience, dataset.content_of(by_video[name])
        ):
            batches[scores.policy].append(scores)
        if isinstance(streamed, StoredStream) and streamed.audience_viewers > audience.viewers:
            with_larger_audience.append(name)

    return Simulation(
        name=dataset.traces.name,
        part=part,
        layout=first.describe(),
        quality_unit=first.quality_unit,
        models=list(predictors),
        baseline=next(name for name in (ORDINARY, UNTILED, UNIFORM) if name in batches),
        networks=network_traces,
        keys=_replay_keys(replayed, len(network_traces)),
        scores={
            policy: {
                key: np.concatenate([p.measures[key] for p in parts]) for key in parts[0].measures
            }
            for policy, parts in batches.items()
        },
        buffers_s={policy: max(p.max_buffer_s for p in parts) for policy, parts in batches.items()},
        timelines={policy: parts[0].timeline for policy, parts in batches.items()},
        videos_with_larger_audience=with_larger_audience,
        seed=seed,
    )


@dataclass(frozen=True)
class _Replayer:
    links: Links
    predictors: dict[str, Predictor]
    buffer_s: float
    fov: FieldOfView

    def play(
        self,
        viewings: list[Viewing],
        streamed: Streamed,
        audience: Audience,
        content: Content | None,
    ) -> Iterator[PolicyScores]:
        """Every policy's scores for one video, batch by batch."""
        setting = (self.links, self.predictors, audience, content, self.buffer_s, self.fov)
        batches = _batches(viewings, streamed, len(self.links))
        if isinstance(streamed, StoredStream):
            for batch in batches:
                yield from stream_scores(batch, streamed, *setting)
            return
        last_s = max(viewing.steps[-1] for viewing in viewings) * STEP_S
        segments = int(segment_of(np.array(last_s), streamed.segment_s)) + 1
        plan = make_plan(audience, streamed, fov=self.fov, segments=segments)
        for batch in batches:
            yield from tile_scores(batch, plan, *setting)


def _open_networks(sources: Any, columns: Mapping[str, str] | None) -> list[NetworkTrace]:
    traces = []
    for source in as_list(sources):
        traces += [source] if isinstance(source, NetworkTrace) else read_networks(source, columns)
    if not traces:
        raise ViewcastError("A simulation needs at least one network trace.")
    return traces


def _open_models(models: Models, allow_other_maps: bool) -> dict[str, Predictor]:
    if not (predictors := load_models(models, allow_other_maps)):
        raise ViewcastError("A simulation needs at least one model.")
    if taken := predictors.keys() & {*TILE_POLICIES, *STREAM_POLICIES}:
        raise ViewcastError(f"{min(taken)} is the name of a policy. Write ./{min(taken)} instead.")
    return predictors


def _playable(
    viewings: list[Viewing], streamed: Streamed, first: Streamed, buffer_s: float
) -> list[Viewing]:
    if not streamed.segment_s < buffer_s <= LONG_BUFFER_S:
        raise ViewcastError(
            f"A buffer of {buffer_s:g} s will not do. It must be longer than a segment "
            f"({streamed.segment_s:g} s), and at most {LONG_BUFFER_S:g} s."
        )
    if streamed.quality_unit != first.quality_unit:
        raise ViewcastError(
            f"{streamed.name} and {first.name} measure quality differently: only one has "
            "PSNR. Simulate them apart."
        )
    ends_s = [viewing.steps[-1] * STEP_S for viewing in viewings]
    check_length(viewings[0].video, float(np.median(ends_s)), streamed)
    cuts = [within(viewing, streamed) for viewing in viewings]
    if not (inside := [cut for cut in cuts if len(cut.steps)]):
        raise ViewcastError(f"Nobody watched {viewings[0].video!r} within {streamed.name}.")
    return inside


def _batches(viewings: list[Viewing], grid: SegmentGrid, links: int) -> Iterator[list[Viewing]]:
    longest_s = max(viewing.steps[-1] - viewing.steps[0] + 1 for viewing in viewings) * STEP_S
    periods = longest_s / min(grid.segment_s, 1) + 1
    viewing_bytes = (
        periods * (grid.rows * grid.cols + _OTHER_TILES_WORTH) * (links + _FORECAST_BYTES)
    )
    size = max(int(_BATCH_BYTES / viewing_bytes), 1)
    return (viewings[start : start + size] for start in range(0, len(viewings), size))


def _replay_keys(replayed: list[Viewing], networks: int) -> pl.DataFrame:
    viewings = pl.DataFrame(
        [(viewing.video, viewing.viewer, viewing.number) for viewing in replayed],
        schema=["video", "viewer", "viewing"],
        orient="row",
    )
    each_network = pl.DataFrame({"network": range(networks)})
    return viewings.join(each_network, how="cross", maintain_order="left_right")
