"""`simulate`: held-out viewers watch over recorded networks, under every policy."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from viewcast.adaptation.loading import match_manifests
from viewcast.adaptation.manifest import Manifest
from viewcast.adaptation.plans import Plan, check_length, make_plan
from viewcast.audience.sums import Audience
from viewcast.errors import ViewcastError
from viewcast.evaluation.splits import Dataset, PartName, SplitSource, check_scored_part
from viewcast.files import StrPath, as_list
from viewcast.forecasting.forecast import DEFAULT_FOV
from viewcast.forecasting.loading import Models, load_models
from viewcast.forecasting.predictor import Predictor
from viewcast.media.content import Content
from viewcast.simulation.bandwidth import Links, NetworkTrace
from viewcast.simulation.expected_shares import ForecastShares, true_shares
from viewcast.simulation.network_files import read_networks
from viewcast.simulation.player import replay
from viewcast.simulation.policies import Bola360, BufferAware, Planned, Policy, Pyramid, Uniform
from viewcast.simulation.results import Simulation, Timeline
from viewcast.simulation.scores import score
from viewcast.simulation.viewed_tiles import ViewedTiles, segment_of, within
from viewcast.sphere.directions import Floats
from viewcast.sphere.viewport import FieldOfView
from viewcast.traces.clock import STEP_S
from viewcast.traces.ids import unknown_video
from viewcast.traces.viewing import Viewing

LONG_BUFFER_S = 40.0
REFERENCES = ("uniform", "plan", "pyramid", "bola360", "oracle")

_POSE_ONLY = ("last-pose", "linear")
# Bounds the memory of one batch of viewings: tiles of forecasts, or of players' segments.
_MOST_CELLS = 40_000_000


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
    fov: FieldOfView = DEFAULT_FOV,
    tiles: tuple[int, int] | None = None,
    segment_s: float | None = None,
    content: StrPath | None = None,
    direction: str = "head",
    allow_seen: bool = False,
    allow_other_maps: bool = False,
    seed: int = 0,
) -> Simulation:
    """Replay each of a part's viewings on each network, with each model and reference policy.

    `traces` is a source or a `Dataset`. `manifest` is anything that `load_manifest` takes, or a
    folder of manifests. Audiences and plans come from the training viewers alone. `uniform` and
    `plan` need no forecast, so they keep a buffer of 40 s whatever `buffer_s` is.
    """
    check_scored_part(part)
    links = [
        link
        for source in as_list(networks)
        for link in ([source] if isinstance(source, NetworkTrace) else read_networks(source))
    ]
    predictors = load_models(models, allow_other_maps)
    if not links or not predictors:
        raise ViewcastError("A simulation needs at least one model and one network trace.")
    if taken := set(predictors) & set(REFERENCES):
        raise ViewcastError(f"{min(taken)} is the name of a policy. Write ./{min(taken)} instead.")
    dataset = Dataset.open(traces, split, content, direction)
    by_video = dataset.viewings(part)
    if video is not None and video not in by_video:
        raise unknown_video(f"The {part} part of {dataset.traces.name}", video, list(by_video))
    wanted = list(by_video) if video is None else [video]
    videos, manifest_of = match_manifests(manifest, wanted, tiles, segment_s)
    if not allow_seen:
        for predictor in predictors.values():
            predictor.check_unseen(v for v in dataset.held_out(part) if v.video in videos)

    scores: dict[str, dict[str, list[Floats]]] = defaultdict(lambda: defaultdict(list))
    timelines: dict[str, Timeline] = {}
    replayed: list[Viewing] = []
    first_manifest, all_links = manifest_of(videos[0]), Links(links)
    for name in videos:
        tiled, audience = manifest_of(name), dataset.audience(name)
        viewings = _playable(by_video[name], tiled, first_manifest, buffer_s)
        last_s = max(viewing.steps[-1] for viewing in viewings) * STEP_S
        length = int(segment_of(np.array(last_s), tiled.segment_s)) + 1
        plan = make_plan(audience, tiled, fov=fov, segments=length)
        video_content = dataset.content_of(by_video[name])
        for batch in _batches(viewings, tiled, len(links)):
            watched = ViewedTiles(batch, tiled, fov)
            replayed += batch
            for label, policy in _policies(
                watched, predictors, audience, video_content, plan, buffer_s
            ):
                playback = replay(watched, all_links, policy)
                for measure, values in score(playback, watched).items():
                    scores[label][measure].append(values)
                if label not in timelines:
                    time_s = (
                        watched.first[0] + np.arange(playback.quality.shape[1])
                    ) * tiled.segment_s
                    lines = (playback.quality[0].copy(), playback.buffer_s[0].copy())
                    timelines[label] = Timeline(time_s, *lines)

    keys = pl.DataFrame(
        [(viewing.video, viewing.viewer, viewing.number) for viewing in replayed],
        schema=["video", "viewer", "viewing"],
        orient="row",
    ).join(pl.DataFrame({"network": range(len(links))}), how="cross", maintain_order="left_right")
    mean_mbps = np.mean([link.mean_mbps for link in links])
    description = (
        f"{dataset.traces.name}: {len(replayed):,} viewings of "
        f"{videos[0] if len(videos) == 1 else f'{len(videos)} videos'} by "
        f"{keys['viewer'].n_unique()} {part} viewers, each on {len(links)} network "
        f"trace{'s' * (len(links) > 1)} of {mean_mbps:.3g} Mbit/s on average, with a "
        f"buffer of {buffer_s:g} s. {'First manifest' if len(videos) > 1 else 'Manifest'}: "
        f"{first_manifest.describe()}."
    )
    joined = {
        label: {measure: np.concatenate(parts) for measure, parts in measures.items()}
        for label, measures in scores.items()
    }
    unit = first_manifest.quality_unit
    return Simulation(description, unit, list(predictors), links, keys, joined, timelines, seed)


def _playable(
    viewings: list[Viewing], manifest: Manifest, first_manifest: Manifest, buffer_s: float
) -> list[Viewing]:
    if not manifest.segment_s < buffer_s <= LONG_BUFFER_S:
        raise ViewcastError(
            f"A buffer of {buffer_s:g} s will not do. It must be longer than a segment "
            f"({manifest.segment_s:g} s), and at most {LONG_BUFFER_S:g} s."
        )
    if manifest.quality_unit != first_manifest.quality_unit:
        raise ViewcastError(
            f"{manifest.name} and {first_manifest.name} measure quality differently: only one has "
            "PSNR. Simulate them apart."
        )
    ends_s = [viewing.steps[-1] * STEP_S for viewing in viewings]
    check_length(viewings[0].video, float(np.median(ends_s)), manifest)
    if not (inside := [cut for v in viewings if len((cut := within(v, manifest)).steps)]):
        raise ViewcastError(f"Nobody watched {viewings[0].video!r} within {manifest.name}.")
    return inside


def _batches(viewings: list[Viewing], manifest: Manifest, links: int) -> Iterator[list[Viewing]]:
    longest_s = max(viewing.steps[-1] - viewing.steps[0] + 1 for viewing in viewings) * STEP_S
    # Per segment and tile: a byte for each network, and about 70 bytes of tabled forecasts.
    cells = (longest_s / manifest.segment_s + 1) * (manifest.tiles + 16) * (links + 70)
    size = max(int(_MOST_CELLS / cells), 1)
    return (viewings[start : start + size] for start in range(0, len(viewings), size))


def _policies(
    watched: ViewedTiles,
    predictors: dict[str, Predictor],
    audience: Audience,
    content: Content | None,
    plan: Plan,
    buffer_s: float,
) -> Iterator[tuple[str, Policy]]:
    manifest, first_outlook = watched.manifest, None
    for name, predictor in predictors.items():
        # Past its horizon a forecast fades into the audience. For a model that is meant to show
        # what poses alone can do, that is another policy, and both are worth knowing.
        audiences: dict[str, Audience | None] = {name: audience}
        if predictor.config.model in _POSE_ONLY:
            audiences = {name: None, f"{name} + audience": audience}
        for label, known in audiences.items():
            outlook = ForecastShares(watched, predictor, predictor.scene(known, content))
            first_outlook = first_outlook or outlook
            yield label, BufferAware(manifest, buffer_s, outlook)
    assert first_outlook is not None
    yield "uniform", Uniform(manifest, LONG_BUFFER_S)
    yield "plan", Planned(manifest, LONG_BUFFER_S, plan)
    yield "pyramid", Pyramid(manifest, buffer_s, watched)
    yield "bola360", Bola360(manifest, buffer_s, first_outlook)
    yield "oracle", BufferAware(manifest, buffer_s, true_shares(watched))
