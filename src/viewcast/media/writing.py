"""Writing pictures, and ambisonic sound with them, as an MP4 file."""

from collections.abc import Callable, Iterable
from fractions import Fraction

import av
import numpy as np

from viewcast.files import StrPath, atomic_file
from viewcast.media.content import Pictures
from viewcast.sphere.directions import Floats

SAMPLE_RATE_HZ = 16_000
_LAYOUT = "ambisonic 1"
# Opus's mapping family 2 marks the track as AmbiX, and codes each channel on its own.
_OPUS = {
    "mapping_family": "2",
    "application": "lowdelay",
    "compression_level": "0",
    "frame_duration": "60",
}
_X264 = {"preset": "superfast", "crf": "20"}


def write_video(
    path: StrPath,
    pictures: Iterable[Pictures],
    rate_hz: int,
    sound: Callable[[int, int], Floats] | None = None,
) -> None:
    """Encode RGB pictures of an even size. `sound(first, count)` gives (count, 4) AmbiX samples."""
    with atomic_file(path) as staged, av.open(str(staged), "w", format="mp4") as container:
        video = container.add_stream("libx264", rate_hz, _X264)
        video.codec_context.thread_count = 1  # The same bytes on any machine.
        audio = None
        if sound:
            audio = container.add_stream(
                "libopus", SAMPLE_RATE_HZ, _OPUS, layout=_LAYOUT, bit_rate=96_000
            )
        for index, picture in enumerate(pictures):
            if index == 0:
                video.codec_context.height, video.codec_context.width = picture.shape[:2]
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame.pts, frame.time_base = index, Fraction(1, rate_hz)
            container.mux(video.encode(frame))
            if sound and audio:
                first, stop = (at * SAMPLE_RATE_HZ // rate_hz for at in (index, index + 1))
                samples = np.ascontiguousarray(sound(first, stop - first), np.float32)
                block = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "flt", _LAYOUT)
                block.pts, block.rate = first, SAMPLE_RATE_HZ
                container.mux(audio.encode(block))
        container.mux(video.encode(None))
        if audio:
            container.mux(audio.encode(None))
