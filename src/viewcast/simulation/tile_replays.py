"""Replays tiled video under every policy, beside the ordinary encode where one was measured."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from viewcast.adaptation.manifest import Manifest
from viewcast.adaptation.plans import Plan
from viewcast.audience.sums import Audience
from viewcast.forecasting.predictor import Predictor
from viewcast.media.content import Content
from viewcast.simulation.bandwidth import Links
from viewcast.simulation.expected_shares import ForecastShares, true_shares
from viewcast.simulation.scores import PolicyScores, Yardstick, first_timeline, score
from viewcast.simulation.tile_player import replay
from viewcast.simulation.tile_policies import BufferAware, Planned, Pyramid, TilePolicy, Uniform
from viewcast.simulation.viewed_tiles import ViewedTiles
from viewcast.sphere.viewport import FieldOfView
from viewcast.traces.viewing import Viewing

UNTILED, UNIFORM = "untiled", "uniform"
TILE_POLICIES = (UNTILED, UNIFORM, "plan", "pyramid", "oracle")

_POSE_ONLY = ("last-pose", "linear")


def tile_scores(
    viewings: Sequence[Viewing],
    plan: Plan,
    links: Links,
    predictors: Mapping[str, Predictor],
    audience: Audience,
    content: Content | None,
    max_buffer_s: float,
    fov: FieldOfView,
) -> Iterator[PolicyScores]:
    """Play a batch of viewings of `plan.manifest` with each model and each of `TILE_POLICIES`."""
    manifest, untiled = plan.manifest, plan.manifest.untiled_manifest()
    viewed = ViewedTiles(viewings, manifest, fov)
    viewed_baseline = viewed if untiled is None else ViewedTiles(viewings, untiled, fov)
    yardstick = one_rung_yardstick(viewed_baseline, untiled or manifest)

    def play(name: str, policy: TilePolicy, cut: ViewedTiles = viewed) -> PolicyScores:
        playback = replay(cut, links, policy)
        measures = score(playback, cut, yardstick)
        return PolicyScores(name, policy.max_buffer_s, measures, first_timeline(playback, cut))

    for name, predictor in predictors.items():
        # Past its horizon a forecast fades into the audience. For a model that is meant to show
        # what poses alone can do, that is another policy, and both are worth knowing.
        audiences: dict[str, Audience | None] = {name: audience}
        if predictor.config.model in _POSE_ONLY:
            audiences = {name: None, f"{name} + audience": audience}
        for label, known in audiences.items():
            shares = ForecastShares(viewed, predictor, predictor.scene(known, content))
            yield play(label, BufferAware(manifest, max_buffer_s, shares))
    if untiled is not None:
        policy = Uniform(untiled, _untiled_buffer_s(max_buffer_s, manifest, untiled))
        yield play(UNTILED, policy, viewed_baseline)
    yield play(UNIFORM, Uniform(manifest, max_buffer_s))
    yield play("plan", Planned(manifest, max_buffer_s, plan))
    yield play("pyramid", Pyramid(manifest, max_buffer_s, viewed))
    yield play("oracle", BufferAware(manifest, max_buffer_s, true_shares(viewed)))


def one_rung_yardstick(viewed: ViewedTiles, manifest: Manifest) -> Yardstick:
    """The yardstick whose baseline is this manifest, with all its tiles at one rung."""
    quality, bits = np.empty((2, len(viewed), manifest.rungs))
    for row, (first, stop) in enumerate(zip(viewed.first, viewed.stop, strict=True)):
        index, truth = manifest.index(np.arange(first, stop)), viewed.truth[row, : stop - first]
        in_view = np.einsum("st,str->sr", truth, manifest.utility[index])
        quality[row] = manifest.view_quality(in_view[truth.any(axis=1)]).mean(axis=0)
        bits[row] = manifest.bits[index].sum(axis=(0, 1))
    return Yardstick(manifest.rung_quality, quality, bits)


def _untiled_buffer_s(max_buffer_s: float, tiled: Manifest, untiled: Manifest) -> float:
    """Where the buffer is too short for its longer segments, it asks as early as the tiles do."""
    asking_as_early_s = max_buffer_s - tiled.segment_s + untiled.segment_s
    return max(max_buffer_s, min(asking_as_early_s, 2 * untiled.segment_s))
