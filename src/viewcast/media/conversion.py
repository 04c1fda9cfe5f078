"""Converting decoded frames to equirectangular ones, with FFmpeg's filters."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import av
import numpy as np
from av.filter import Graph
from av.filter.context import FilterContext
from av.video.frame import PictureType
from av.video.plane import VideoPlane

from viewcast.media.colour import ColourTags, tone_mapping
from viewcast.media.container import as_fraction
from viewcast.media.geometry import EYES_ACROSS_AND_DOWN, Geometry

Filter = tuple[str, str]
"""An FFmpeg filter's name and its arguments."""

_LEAST_EAC_ROWS = 768
"""v360 takes two pixels at EAC's edges for padding. In a smaller picture they would skew it."""


def bit_depth(pixel_format: str) -> int:
    """Bits for each sample in one of FFmpeg's pixel formats."""
    return int(av.VideoFormat(pixel_format).components[0].bits)


def plane_rows(plane: VideoPlane) -> np.ndarray:
    """A plane's bytes by row, with their padding and without a copy."""
    buffer: Any = plane  # PyAV's types do not say that it is one.
    return np.frombuffer(buffer, np.uint8).reshape(plane.height, plane.line_size)


def add_source(graph: Graph, frame: av.VideoFrame) -> FilterContext:
    """The graph's input, for frames like this one."""
    return graph.add(
        "buffer",
        video_size=f"{frame.width}x{frame.height}",
        pix_fmt=frame.format.name,
        time_base=str(as_fraction(frame.time_base) or "1/1000"),
        pixel_aspect="1/1",
        colorspace=str(int(frame.colorspace)),
        range=str(int(frame.color_range)),
    )


def add_chain(graph: Graph, start: FilterContext, filters: Iterable[Filter]) -> FilterContext:
    """Link filters one after the other, and give the last."""
    for name, arguments in filters:
        following = graph.add(name, arguments or None)
        start.link_to(following)
        start = following
    return start


class Converter:
    """Turns a video's decoded frames into equirectangular ones of one size and pixel format.

    Call it with a frame. The result is a new frame object with the same timestamp, which shares
    the input's pixels if nothing had to change. Pixels are square, YUV has the limited range, and
    the left eye comes first. HDR is tone-mapped to BT.709 if the format has only 8 bits. Use one
    converter in one thread at a time.

    Args:
        source: How the decoded frames hold the sphere: `Video.geometry`.
        eye_height: One eye's rows. An eye is twice as wide, or as wide if it is half a sphere.
        pixel_format: FFmpeg's name, such as "yuv420p", "yuv420p10le" or "rgb24".
        both_eyes: Keep both eyes in the source's layout, or else only the left one.
        full_sphere: Fill the back of a half sphere with black.
        eye_width: One eye's columns, where its pixels need not be square.
        scaling: The name of FFmpeg's scaling method.
        threads: Threads for the filters; 0 takes one for each core.

    Attributes:
        geometry: How the converted frames hold the sphere.
        width, height: A whole converted frame's size in pixels.
    """

    def __init__(
        self,
        source: Geometry,
        eye_height: int,
        pixel_format: str = "yuv420p",
        *,
        both_eyes: bool = True,
        full_sphere: bool = False,
        eye_width: int | None = None,
        scaling: str = "bicubic",
        threads: int = 1,
    ) -> None:
        half_sphere = source.half_sphere and not full_sphere
        self.geometry = replace(
            source,
            surface="vr180" if half_sphere else "equirectangular",
            layout=source.layout if both_eyes else "mono",
            right_eye_first=False,
            cube_padding=0,
        )
        self.eye_width = eye_width or (eye_height if half_sphere else 2 * eye_height)
        self.eye_height, self.pixel_format = eye_height, pixel_format
        across, down = EYES_ACROSS_AND_DOWN[self.geometry.layout]
        self.width, self.height = across * self.eye_width, down * eye_height
        self._source, self._scaling, self._threads = source, scaling, threads
        self._fills_back = source.half_sphere and full_sphere
        self._graph = Graph()
        self._graph_input: tuple[object, ...] = ()

    def __call__(self, frame: av.VideoFrame) -> av.VideoFrame:
        # A broadcast or a joined file may change its size or format on the way.
        graph_input = (frame.width, frame.height, frame.format.name, ColourTags.of(frame))
        if graph_input != self._graph_input:
            self._graph, self._graph_input = self._build(frame), graph_input
        self._graph.vpush(frame)
        converted = self._graph.vpull()
        # An encoder would obey the frame type that the source's encoder chose.
        converted.pict_type = PictureType.NONE
        return converted

    def _build(self, frame: av.VideoFrame) -> Graph:
        graph = Graph()
        graph.threads = self._threads
        last = add_source(graph, frame)
        source = self._source
        only_scaled = source.layout == self.geometry.layout and not (
            source.is_cube or source.right_eye_first or self._fills_back
        )
        if only_scaled:
            last = add_chain(graph, last, self._scale(frame, self.width, self.height))
        elif self.geometry.layout == "mono":
            last = add_chain(graph, last, self._eye(frame, 0))
        else:
            split = add_chain(graph, last, [("split", "2")])
            last = graph.add("vstack" if source.layout == "top-bottom" else "hstack")
            for eye in (0, 1):
                start = graph.add("null")
                split.link_to(start, eye)
                add_chain(graph, start, self._eye(frame, eye)).link_to(last, 0, eye)
        # The source's side data, such as its stereo tag, would reach an encoder's stream.
        add_chain(graph, last, [("setsar", "1"), ("sidedata", "delete"), ("buffersink", "")])
        graph.configure()
        return graph

    def _eye(self, frame: av.VideoFrame, eye: int) -> list[Filter]:
        """The filters that make the left (0) or the right (1) eye of a frame."""
        across, down = EYES_ACROSS_AND_DOWN[self._source.layout]
        width, height = frame.width // across, frame.height // down
        place = 1 - eye if self._source.right_eye_first else eye
        left, top = place * (across - 1) * width, place * (down - 1) * height
        filters = [("crop", f"{width}:{height}:{left}:{top}")] if across * down > 1 else []
        if self._source.is_cube:
            filters += self._unwrap_cube(width, height)
        if not self._fills_back:
            return filters + self._scale(frame, self.eye_width, self.eye_height)
        front_width = 2 * round(self.eye_width / 4)
        return [
            *filters,
            *self._scale(frame, front_width, self.eye_height),
            ("pad", f"{self.eye_width}:ih:(ow-iw)/2:0"),
        ]

    def _unwrap_cube(self, width: int, height: int) -> list[Filter]:
        """v360 samples without averaging, so it works near its input's own resolution."""
        least_rows = _LEAST_EAC_ROWS if self._source.surface == "eac" else 0
        filters, rows = [], min(height, max(2 * self.eye_height, least_rows))
        if rows < height:
            face = rows // 2 + rows // 2 % 2
            filters.append(("scale", f"{3 * face}:{2 * face}:flags={self._scaling}"))
        rows = max(rows + rows % 2, self.eye_height)
        layout = "eac"
        if self._source.surface == "cubemap":
            padding_share = 2 * self._source.cube_padding / (width / 3)
            layout = f"c3x2:in_pad={padding_share}"
        return [*filters, ("v360", f"input={layout}:output=e:interp=cubic:w={2 * rows}:h={rows}")]

    def _scale(self, frame: av.VideoFrame, width: int, height: int) -> list[Filter]:
        """FFmpeg's scaler hands on a frame that is already as asked."""
        colour = ColourTags.of(frame)
        resize = f"{width}:{height}:flags={self._scaling}"
        filters: list[Filter] = []
        tone_mapped = colour.is_hdr and bit_depth(self.pixel_format) <= 8
        if tone_mapped:
            filters = [("scale", resize), *tone_mapping(colour)]
        if not av.VideoFormat(self.pixel_format).is_rgb:
            resize += ":out_range=tv"
            if tone_mapped or frame.format.is_rgb or frame.format.has_palette:
                matrix = "bt2020" if colour.is_hdr and not tone_mapped else "bt709"
                resize += f":out_color_matrix={matrix}"
        return [*filters, ("scale", resize), ("format", self.pixel_format)]
