"""A picture's colour tags, HDR10's static metadata, and tone mapping."""

import struct
from dataclasses import dataclass
from typing import NamedTuple, Self

from av import VideoCodecContext, VideoFrame
from av.sidedata.sidedata import Type

_UNSPECIFIED, _PQ, _HLG = 2, 16, 18
# FFmpeg's AVMasteringDisplayMetadata: ten fractions, then whether primaries and luminance are set.
_MASTERING_DISPLAY = struct.Struct("=22i")
_CHROMATICITY_UNITS = 50_000
_LUMINANCE_UNITS = 10_000

# FFmpeg expressions for the light in cd/m² of the signal in variable 0, by ITU-R BT.2100. HLG is
# shown as on a display of 1,000 cd/m².
_LIGHT = {
    _PQ: "st(0,pow(ld(0),1/78.84375));"
    "st(0,10000*pow(max(ld(0)-0.8359375,0)/(18.8515625-18.6875*ld(0)),1/0.1593017578125))",
    _HLG: "st(0,1000*pow(if(lt(ld(0),0.5),ld(0)*ld(0)/3,"
    "(exp((ld(0)-0.55991073)/0.17883277)+0.28466892)/12),1.2))",
}
_REFERENCE_WHITE = 203  # In cd/m², by ITU-R BT.2408.
_BT709 = 1
_BT2020_TO_BT709 = (
    "rr=1.6605:rg=-0.5876:rb=-0.0728:gr=-0.1246:gg=1.1329:gb=-0.0083:"
    "br=-0.0182:bg=-0.1006:bb=1.1187"
)


class ColourTags(NamedTuple):
    """FFmpeg's numbers, under the names that PyAV's frames and codecs give them."""

    color_range: int
    colorspace: int
    color_primaries: int
    color_trc: int

    @classmethod
    def of(cls, tagged: VideoFrame | VideoCodecContext) -> Self:
        return cls(*(int(getattr(tagged, tag)) for tag in cls._fields))

    def fill_in(self, frame: VideoFrame) -> VideoFrame:
        """Give a frame these tags where it has none of its own. Decoders always set the range."""
        for tag in ("colorspace", "color_primaries", "color_trc"):
            if getattr(frame, tag) == _UNSPECIFIED:
                setattr(frame, tag, getattr(self, tag))
        return frame

    def apply_to(self, target: VideoFrame | VideoCodecContext) -> None:
        """Tag a frame or an encoder with these values."""
        for tag, value in self._asdict().items():
            setattr(target, tag, value)

    @property
    def is_hdr(self) -> bool:
        """Whether the transfer function is PQ or HLG."""
        return self.color_trc in (_PQ, _HLG)


@dataclass(frozen=True)
class Hdr10:
    """HDR10's static metadata, in the units and the order of SMPTE ST 2086 in a video stream.

    Attributes:
        mastering_display: x and y of green, blue, red and white in units of 0.00002, then the most
            and the least luminance in units of 0.0001 cd/m².
        content_light: The brightest pixel and the brightest frame's mean, in cd/m².
    """

    mastering_display: tuple[int, ...] | None = None
    content_light: tuple[int, int] | None = None

    @classmethod
    def of(cls, frame: VideoFrame) -> Self:
        display = frame.side_data.get(Type.MASTERING_DISPLAY_METADATA)
        light = frame.side_data.get(Type.CONTENT_LIGHT_LEVEL)
        return cls(
            _mastering_display(bytes(display)) if display else None,
            struct.unpack_from("=2I", bytes(light)) if light else None,
        )

    def encoder_params(self, codec: str) -> dict[str, str]:
        """The parameters with which x264 ("h264") or x265 ("hevc") writes this into the stream."""
        display, light = (
            ("master-display", "max-cll") if codec == "hevc" else ("mastering-display", "cll")
        )
        params = {}
        if self.mastering_display:
            params[display] = "G({},{})B({},{})R({},{})WP({},{})L({},{})".format(
                *self.mastering_display
            )
        if self.content_light:
            params[light] = "{},{}".format(*self.content_light)
        return params


def _mastering_display(side_data: bytes) -> tuple[int, ...] | None:
    *terms, has_primaries, has_luminance = _MASTERING_DISPLAY.unpack_from(side_data)
    if not (has_primaries and has_luminance and all(terms[1::2])):
        return None
    values = [top / bottom for top, bottom in zip(terms[::2], terms[1::2], strict=True)]
    red, green, blue, white, (least, most) = (values[at : at + 2] for at in range(0, 10, 2))
    return (
        *(round(value * _CHROMATICITY_UNITS) for value in green + blue + red + white),
        *(round(value * _LUMINANCE_UNITS) for value in (most, least)),
    )


def tone_mapping(colour: ColourTags) -> list[tuple[str, str]]:
    """FFmpeg filters that turn HDR into BT.709, as RGB.

    Light up to half of the reference white is kept, and all above it is eased into the other half.
    The scaler's own tone mapping needs seconds to start, and stripes a picture that it resizes.
    """
    eased = f"st(0,ld(0)/{_REFERENCE_WHITE});if(lt(ld(0),0.5),ld(0),1-0.25/ld(0))"
    linear = f"'st(0,val/65535);{_LIGHT[colour.color_trc]};{eased}*65535'"
    display_gamma = "'pow(val/65535,1/2.4)*65535'"
    filters = [("format", "gbrp16le"), ("lutrgb", f"r={linear}:g={linear}:b={linear}")]
    if colour.color_primaries != _BT709:
        filters.append(("colorchannelmixer", _BT2020_TO_BT709))
    return [
        *filters,
        ("lutrgb", f"r={display_gamma}:g={display_gamma}:b={display_gamma}"),
        ("setparams", "color_primaries=bt709:color_trc=bt709"),
    ]
