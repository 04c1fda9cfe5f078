"""An ordinary encode in YouTube's equi-angular cubemap (EAC), with as many pixels as the other."""

import math
from dataclasses import replace

import av
import numpy as np
from av.filter import Graph

from viewcast.encoding.measuring import decoded_at, sphere_errors
from viewcast.encoding.segments import measured_frames
from viewcast.encoding.trial import Trial, TrialEncode
from viewcast.media.conversion import add_chain, add_source
from viewcast.media.fragments import SegmentEncoder
from viewcast.media.geometry import Geometry


class Reprojection:
    def __init__(self, arguments: str) -> None:
        self._arguments, self._graph = arguments, None

    def __call__(self, frame: av.VideoFrame) -> av.VideoFrame:
        if self._graph is None:
            self._graph = Graph()
            self._graph.threads = 1
            filters = [("v360", self._arguments), ("buffersink", "")]
            add_chain(self._graph, add_source(self._graph, frame), filters)
            self._graph.configure()
        self._graph.vpush(frame)
        return self._graph.vpull()


def ordinary_in_eac(trial: Trial) -> tuple[TrialEncode, TrialEncode]:
    """One encode, scored against the scaled source, and against its own uncompressed pictures.

    The first charges EAC for being resampled twice, and the second for neither time.
    """
    ladder = trial.ladder
    height = ladder.rungs[0].height
    face = 16 * round(height / math.sqrt(3) / 16)
    scale = ladder.converter(height)
    to_cube = Reprojection(f"input=e:output=eac:interp=cubic:w={3 * face}:h={2 * face}")
    to_sphere = Reprojection(f"input=eac:output=e:interp=cubic:w={2 * height}:h={height}")
    sizes, by_source, by_own = [], [], []
    for number in trial.segments:
        frames, places = ladder.frames_of(number), measured_frames(ladder, number).values()
        formats = [replace(ladder.stream_format(rung), geometry=None) for rung in ladder.rungs]
        encoders = [SegmentEncoder(each, number, frames.start) for each in formats]
        source, own = {}, {}
        for place, frame in enumerate(ladder.video.steady_frames(frames.start, frames.stop)):
            cube = to_cube(frame)
            cube.pict_type = av.video.frame.PictureType.NONE
            if place in places:
                source[place], own[place] = scale(frame), to_sphere(cube)
            for encoder in encoders:
                encoder.encode(cube)
        fragments = [encoder.finish() for encoder in encoders]
        sizes.append([len(fragment.media) for fragment in fragments])
        shown = [
            {p: to_sphere(f) for p, f in decoded_at(each, places).items()} for each in fragments
        ]
        for meant, psnr in ((source, by_source), (own, by_own)):
            errors = [
                [sphere_errors(meant[p], rung[p], Geometry()) for p in places] for rung in shown
            ]
            psnr.append(trial.psnr_of(number, np.array(errors)))
    nothing = np.zeros(0)
    return tuple(
        TrialEncode(np.array(sizes), np.concatenate(psnr, axis=1), nothing, nothing)
        for psnr in (by_source, by_own)
    )
