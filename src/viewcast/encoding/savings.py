"""Is it worth it for my video? The bits that `encode` needs for an ordinary encode's quality."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from viewcast.audience.catalogue import Catalogue
from viewcast.audience.sums import Audience
from viewcast.encoding.bits_ratio import bits_ratio, ratio_interval, worst_views
from viewcast.encoding.detail import relative_errors
from viewcast.encoding.ladder import Ladder, Rung, RungLike, top_height
from viewcast.encoding.planning import check_audience_fits, check_versions
from viewcast.encoding.quality_maps import quality_maps
from viewcast.encoding.savings_figures import HeightSavings, RungSavings, SavingsFigures
from viewcast.encoding.steering_trial import SteeringTrial
from viewcast.encoding.trial import MAX_SEGMENTS, Trial, TrialEncode
from viewcast.errors import ViewcastError, option
from viewcast.evaluation.dataset import Dataset
from viewcast.evaluation.splits import SplitSource, check_scored_part
from viewcast.forecasting.loading import load
from viewcast.media.video import Video
from viewcast.sphere.directions import Ints
from viewcast.storage import Address, locate
from viewcast.traces.ids import unknown_video
from viewcast.traces.viewing import Viewing

LEADS_S = (1, 2, 3)
MAX_HELD_OUT_VIEWERS = 300

_PROTOCOL_CRFS = (20.0, 26.0, 32.0)
_CRF_SPACING = 6
_LEAST_CRFS = 3


@dataclass(frozen=True, eq=False)
class Savings:
    """What `savings` measured.

    Attributes:
        figures: The results. `figures.bits_ratio` is the headline.
        trial: The segments and the views that were scored.
        maps: (segments, rows, cols), the quality maps of the whole video.
        ordinary, ours: Every view's quality and every segment's size, for each way of encoding.
    """

    figures: SavingsFigures
    trial: Trial
    maps: Ints
    ordinary: TrialEncode
    ours: TrialEncode


def savings(
    source: Address,
    traces: Any,
    split: SplitSource | None = None,
    *,
    video: str | None = None,
    audience: Any = None,
    part: str = "test",
    rungs: Iterable[RungLike] | None = None,
    segment_s: float = 4.0,
    codec: str = "h264",
    preset: str = "veryfast",
    versions: int = 0,
    max_segments: int = MAX_SEGMENTS,
    projection: str | None = None,
    surface: str | None = None,
    workers: int | None = None,
    on_progress: Callable[[float], None] | None = None,
) -> Savings:
    """Measure the bits that `encode` needs, over an ordinary encode's, at equal viewed quality.

    The training viewers are the audience, and quality is what the held-out viewers would have
    seen. Both encodes have the same settings, apart from the quality map. No file is written.

    Args:
        source: The video file, or its address in a store.
        traces: Its viewers: anything that `read_traces` takes.
        split: Who is the audience and who is held out. By default, a seeded split by viewer.
        video: The video's id in `traces`. By default it is the file's name without its suffix.
        audience: Traces or a folder of audiences to use in place of the training viewers. It may
            hold no held-out viewer.
        part: The held-out viewers: "test", or "val" while choosing settings.
        rungs: As for `encode`. Each height gets a ratio, over its CRFs; where it has fewer than
            three, more are added 6 apart. The default is the top height at CRF 20, 26 and 32.
        segment_s, codec, preset, projection, surface, workers, on_progress: As for `encode`.
        versions: Also measure steering among this many versions.
        max_segments: A video with more segments is sampled evenly.

    Returns:
        The figures, and what a report needs.

    Raises:
        ViewcastError: A setting is wrong, the traces lack this video or belong to a longer one,
            or no held-out viewer watched it.
    """
    check_scored_part(part)
    check_versions(versions)
    if max_segments < 1:
        raise ViewcastError(f"{option('max_segments', max_segments)} is too few. Give 1 or more.")
    ladder = _trial_ladder(Video(source, projection, surface), rungs, segment_s, codec, preset)
    video_id = locate(source).stem if video is None else str(video)
    earlier, held_out = _viewers(Dataset.open(traces, split), video_id, part, audience)
    for viewers in (earlier, Audience(video_id).add(held_out)):
        check_audience_fits(viewers, ladder)
    trial = Trial(ladder, held_out, max_segments)

    errors = relative_errors(ladder)
    maps = quality_maps(earlier, errors, float(ladder.segment_s), versions)
    habit_maps = quality_maps(None, errors, float(ladder.segment_s))[:, 0]
    has_audience = not np.array_equal(maps[:, 0], habit_maps)
    frames, done = trial.frames * (2 + has_audience + versions), 0

    def count(more: int) -> None:
        nonlocal done
        done += more
        if on_progress:
            on_progress(done / frames)

    ordinary = trial.encode(None, True, workers, count)
    ours = trial.encode(maps[:, 0], True, workers, count)
    by_habit = trial.encode(habit_maps, False, workers, count) if has_audience else ours
    others = [trial.encode(maps[:, k + 1], False, workers, count) for k in range(versions)]

    heights = sorted({rung.height for rung in ladder.rungs}, reverse=True)
    by_height = [_at_height(trial, height, ordinary, ours, by_habit) for height in heights]
    if versions:
        by_height = _with_steering(by_height, trial, earlier, ordinary, [ours, *others])
    figures = SavingsFigures(
        **by_height[0].model_dump(),
        video=video_id,
        codec=codec,
        preset=preset,
        segment_s=float(ladder.segment_s),
        versions=versions,
        part=part,
        audience_viewers=earlier.viewers if has_audience else 0,
        held_out_viewers=len(np.unique(trial.views.viewer)),
        duration_s=float(ladder.duration_s),
        measured_s=trial.seconds,
        is_sampled=len(trial.segments) < ladder.segments,
        heights=by_height,
    )
    return Savings(figures, trial, maps[:, 0], ordinary, ours)


def rungs_at(ladder: Ladder, height: int) -> list[int]:
    """The places in the ladder of one height's rungs."""
    return [index for index, rung in enumerate(ladder.rungs) if rung.height == height]


def _trial_ladder(
    video: Video, rungs: Iterable[RungLike] | None, segment_s: float, codec: str, preset: str
) -> Ladder:
    protocol = [Rung(top_height(video, codec), crf) for crf in _PROTOCOL_CRFS]
    ladder = Ladder.checked(video, list(rungs or ()) or protocol, segment_s, codec, preset)
    enough: list[Rung] = []
    for height in {rung.height for rung in ladder.rungs}:
        own = [rung for rung in ladder.rungs if rung.height == height]
        enough += own + list(_added_rungs(own))
    return replace(ladder, rungs=tuple(sorted(enough, key=lambda r: (-r.height, r.crf))))


def _added_rungs(own: list[Rung]) -> Iterable[Rung]:
    """A curve needs three points. A cap is scaled with the bits, which halve every 6 CRFs."""
    best, worst = min(own, key=lambda r: r.crf), max(own, key=lambda r: r.crf)
    missing = _LEAST_CRFS - len({rung.crf for rung in own})
    for start, halvings in ((worst, 1), (best, -1), (worst, 2), (best, -2)):
        cap = start.max_kbps and round(start.max_kbps / 2**halvings)
        try:
            added = Rung(start.height, start.crf + halvings * _CRF_SPACING, cap)
        except ViewcastError:
            continue  # It is out of range on this side.
        if missing > 0:
            missing -= 1
            yield added


def _viewers(
    dataset: Dataset, video_id: str, part: Any, audience_source: Any
) -> tuple[Audience, list[Viewing]]:
    """The audience and the held-out viewings."""
    if video_id not in dataset.traces.videos:
        error = unknown_video(dataset.traces.name, video_id, dataset.traces.videos)
        raise ViewcastError(f"{error} Name the video's id with {option('video')}.")
    wanted = set(dataset.split.part(part).viewers)
    by_viewer: dict[str, list[Viewing]] = {}
    for viewing in dataset.traces.viewings(video_id):
        if viewing.viewer in wanted:
            by_viewer.setdefault(viewing.viewer, []).append(viewing)
    if not by_viewer:
        raise ViewcastError(
            f"No {part} viewer watched {video_id!r}. Give more viewers, or a {option('split')} "
            "that holds some of them out."
        )
    everyone = list(by_viewer.values())
    chosen = np.sort(np.random.default_rng(0).permutation(len(everyone))[:MAX_HELD_OUT_VIEWERS])
    held_out = [everyone[index] for index in chosen]
    # A headset that was left looping must not outweigh the others, so each viewer counts once.
    longest = [max(own, key=lambda viewing: len(viewing.steps)) for own in held_out]
    if audience_source is None:
        return dataset.audience(video_id), longest

    is_open = isinstance(audience_source, Catalogue)
    catalogue = audience_source if is_open else Catalogue(audience_source)
    for own in held_out:
        if catalogue.for_viewer(own).viewers < catalogue[video_id].viewers:
            raise ViewcastError(
                f"{catalogue.name} holds viewer {own[0].viewer!r}, who is held out, so the saving "
                f"would be overstated. Leave {option('audience')} out to use the training viewers."
            )
    return catalogue[video_id], longest


def _at_height(
    trial: Trial, height: int, ordinary: TrialEncode, ours: TrialEncode, by_habit: TrialEncode
) -> HeightSavings:
    at = rungs_at(trial.ladder, height)
    baseline, curve = ordinary.curve(at), ours.curve(at)
    return HeightSavings(
        height=height,
        bits_ratio=bits_ratio(curve, baseline),
        bits_ratio_interval=ratio_interval(curve, baseline, trial.views.viewer),
        bits_ratio_worst_5=bits_ratio(curve, baseline, worst_views),
        bits_ratio_vmaf=bits_ratio(ours.curve(at, True), ordinary.curve(at, True)),
        bits_ratio_no_audience=bits_ratio(by_habit.curve(at), baseline),
        rungs=[
            RungSavings(
                crf=trial.ladder.rungs[index].crf,
                kbps=curve.bits[place] / trial.seconds / 1000,
                ordinary_kbps=baseline.bits[place] / trial.seconds / 1000,
                psnr_db=ours.psnr[index].mean(),
                ordinary_psnr_db=ordinary.psnr[index].mean(),
                worst_5_psnr_db=worst_views(curve.quality)[place],
                ordinary_worst_5_psnr_db=worst_views(baseline.quality)[place],
                vmaf=ours.vmaf[index].mean(),
                ordinary_vmaf=ordinary.vmaf[index].mean(),
            )
            for place, index in enumerate(at)
        ],
    )


def _with_steering(
    by_height: list[HeightSavings],
    trial: Trial,
    audience: Audience,
    ordinary: TrialEncode,
    versions: list[TrialEncode],
) -> list[HeightSavings]:
    steering, predictor = SteeringTrial(trial, versions), load("crowd")
    choices = {str(s): steering.forecast_choices(predictor, audience, s) for s in LEADS_S}
    steered = []
    for result in by_height:
        at = rungs_at(trial.ladder, result.height)
        baseline = steering.unsteered_curve(ordinary, at)
        curves = {lead: steering.curve(chosen, at) for lead, chosen in choices.items()}
        added = {
            "steered_bits_ratio": {s: bits_ratio(c, baseline) for s, c in curves.items()},
            "steered_bits_ratio_worst_5": {
                s: bits_ratio(c, baseline, worst_views) for s, c in curves.items()
            },
            "storage_ratio": steering.storage_ratio(ordinary, at),
        }
        steered.append(result.model_copy(update=added))
    return steered
