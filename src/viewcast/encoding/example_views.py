"""Pictures for a reader to judge by: the same view from both encodes, at equal bits."""

from dataclasses import replace
from typing import NamedTuple

import av
import numpy as np

from viewcast.encoding.flat_views import FlatView
from viewcast.encoding.ladder import Ladder, Rung
from viewcast.encoding.measuring import decoded_at, luma
from viewcast.encoding.savings import Savings, rungs_at
from viewcast.encoding.segments import EncodedSegment, encode_segments, measured_frames
from viewcast.encoding.size_matching import ordinary_of_size
from viewcast.encoding.viewed_quality import psnr_db
from viewcast.media.conversion import Converter
from viewcast.media.workers import core_count
from viewcast.sphere.directions import to_yaw_pitch
from viewcast.traces.clock import RATE_HZ


class Rendering(NamedTuple):
    """One encode's picture of a view, with that view's PSNR and its segment's bit rate."""

    rgb: np.ndarray
    psnr_db: float
    kbps: float


class ExampleView(NamedTuple):
    """A moment in media seconds, a direction in degrees, and what each encode showed there."""

    time_s: float
    yaw_deg: float
    pitch_deg: float
    segment: int
    ordinary: Rendering
    ours: Rendering


def typical_and_worst_views(savings: Savings) -> tuple[ExampleView, ExampleView]:
    """The views in which our encode gains the median amount, and loses the most.

    They are at the middle CRF of the top height. The ordinary encode's CRF is raised until its
    segment is as small as ours.
    """
    at = rungs_at(savings.trial.ladder, savings.figures.height)
    rung = at[len(at) // 2]
    by_gain = np.argsort(savings.ours.psnr[rung] - savings.ordinary.psnr[rung])
    return _example(savings, rung, by_gain[len(by_gain) // 2]), _example(savings, rung, by_gain[0])


def _example(savings: Savings, rung_index: int, view: int) -> ExampleView:
    views, full_ladder = savings.trial.views, savings.trial.ladder
    rung, index = full_ladder.rungs[rung_index], views.segment[view]
    number, step = savings.trial.segments[index], int(views.step[view])
    place = measured_frames(full_ladder, number)[step]

    ladder, threads = replace(full_ladder, rungs=(rung,)), core_count()
    ours = next(encode_segments(ladder, {number: savings.maps[number]}, threads, lambda _: {place}))
    our_size = len(ours.fragments[0].media)
    ordinary = ordinary_of_size(ladder, number, [our_size], threads, lambda _: {place})

    direction = views.direction[view]
    flat = FlatView(direction, full_ladder.converter(rung.height).geometry, rung.height)
    yaw, pitch = map(float, to_yaw_pitch(direction))
    renderings = (_rendering(full_ladder, each, rung, place, flat) for each in (ordinary, ours))
    return ExampleView(step / RATE_HZ, yaw, pitch, number, *renderings)


def _rendering(
    ladder: Ladder, segment: EncodedSegment, rung: Rung, place: int, flat: FlatView
) -> Rendering:
    fragment, original = segment.fragments[0], segment.originals[rung.height][place]
    decoded = decoded_at(fragment, {place})[place]
    difference = (flat.render(luma(original)) - flat.render(luma(decoded))) / (
        2**ladder.bit_depth - 1
    )
    seconds = len(ladder.frames_of(segment.number)) / ladder.video.frame_rate
    return Rendering(
        rgb=np.rint(flat.render(_as_rgb(ladder, rung, decoded))).astype(np.uint8),
        psnr_db=float(psnr_db(np.mean(difference**2))),
        kbps=float(8 * len(fragment.media) / seconds / 1000),
    )


def _as_rgb(ladder: Ladder, rung: Rung, frame: av.VideoFrame) -> np.ndarray:
    geometry = ladder.converter(rung.height).geometry
    return Converter(geometry, rung.height, "rgb24")(frame).to_ndarray()
