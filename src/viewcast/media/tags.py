"""Reading and writing the tags of Google's Spherical Video, versions 1 and 2.

FFmpeg reports most tags as side data of a decoded frame. It passes over meshes, two of the stereo
modes and the crop of a version 1 tag, so those are looked up in the file's header itself.
"""

import re
import struct

from av import VideoFrame, VideoStream
from av.sidedata.sidedata import Type

from viewcast.media.boxes import SAMPLE_DESCRIPTIONS, TRACK, append_inside, box, full_box
from viewcast.media.geometry import EYES_ACROSS_AND_DOWN, Geometry, SphericalTags

# FFmpeg's AVSphericalMapping and AVStereo3D, with the values of their enumerations.
_MAPPING = struct.Struct("=4i5I")
_FFMPEG_SURFACES = dict(
    enumerate(["equirectangular", "cubemap", "cropped", "vr180", "flat", "fisheye", "parametric"])
)
_FFMPEG_LAYOUTS = {0: "mono", 1: "side-by-side", 2: "top-bottom", 8: None}
_FFMPEG_RIGHT_FIRST_FLAG = 1
_SWAPPED = {"side-by-side": "right-left", "top-bottom": "bottom-top"}

_V2_SURFACE = re.compile(rb"\x00\x00\x00\x18prhd.{20}(.{4})", re.DOTALL)
_V2_STEREO_MODE = re.compile(rb"\x00\x00\x00\x0dst3d\x00{4}(.)", re.DOTALL)
_V2_LAYOUTS = ("mono", "top-bottom", "side-by-side", "custom", "right-left")
_V2_MESHES = (b"mshp", b"ytmp")
_V2_DEGREE = 2**16
_V2_WHOLE_SIDE = 2**32
_MATROSKA_MESH = re.compile(rb"\x76\x70.{1,48}?\x76\x71\x81\x03", re.DOTALL)

_V1_UUID = bytes.fromhex("ffcc8263f8554a938814587a02521fdd")
_V1_FIELD = re.compile(r"<GSpherical:(\w+)>\s*([^<]*?)\s*<")
_V1_MODES = {"mono": "mono", "side-by-side": "left-right", "top-bottom": "top-bottom"}
_V1_LAYOUTS = {mode: layout for layout, mode in _V1_MODES.items()}
_V1_DOCUMENT = (
    '<?xml version="1.0"?><rdf:SphericalVideo '
    'xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" '
    'xmlns:GSpherical="http://ns.google.com/videos/1.0/spherical/">{}</rdf:SphericalVideo>'
)
_CROP_TOLERANCE = 0.01


def read_tags(header: bytes, stream: VideoStream, frame: VideoFrame) -> SphericalTags:
    """Gather what the file's header, its stream and its first decoded frame say."""
    v1 = dict(_V1_FIELD.findall(header.decode("latin-1") + "".join(stream.metadata.values())))
    surfaces = _surfaces_in_header(header)
    pose, padding = [0, 0, 0], 0
    if mapping := frame.side_data.get(Type.SPHERICAL):
        code, *pose, left, top, right, bottom, padding = _MAPPING.unpack_from(bytes(mapping))
        surface = _FFMPEG_SURFACES.get(code, "unknown")
        if surface == "cropped":
            shares = (1 - cut / _V2_WHOLE_SIDE for cut in (left + right, top + bottom))
            surface = _cropped_surface(*shares)
        surfaces.append(surface)
    if "ProjectionType" in v1:
        surfaces.append(re.sub(r"\W", "", v1["ProjectionType"].lower()[:40]))
        surfaces.append(_cropped_surface(_v1_share(v1, "Width"), _v1_share(v1, "Height")))
    # Files that hold something else also claim to be equirectangular, for older players.
    surfaces.sort(key=lambda surface: surface == "equirectangular")
    yaw, pitch, roll = (angle / _V2_DEGREE for angle in pose)
    return SphericalTags(
        surfaces[0] if surfaces else None, _layout(header, v1, frame), padding, (yaw, pitch, roll)
    )


def _surfaces_in_header(header: bytes) -> list[str]:
    names = {b"equi": "equirectangular", b"cbmp": "cubemap"} | dict.fromkeys(_V2_MESHES, "mesh")
    surfaces = [names.get(name, repr(name)) for name in _V2_SURFACE.findall(header)]
    if header[4:8] != b"moov" and _MATROSKA_MESH.search(header):
        surfaces.append("mesh")
    return surfaces


def _cropped_surface(width_share: float, height_share: float) -> str:
    if height_share > 1 - _CROP_TOLERANCE:
        if width_share > 1 - _CROP_TOLERANCE:
            return "equirectangular"
        if abs(width_share - 0.5) < _CROP_TOLERANCE:
            return "vr180"
    return f"{360 * width_share:.0f}° × {180 * height_share:.0f}° (part of a sphere)"


def _v1_share(fields: dict[str, str], side: str) -> float:
    shown = fields.get(f"CroppedAreaImage{side}Pixels", "")
    full = fields.get(f"FullPano{side}Pixels", "")
    return int(shown) / int(full) if shown.isdecimal() and full.isdecimal() and int(full) else 1.0


def _layout(header: bytes, v1: dict[str, str], frame: VideoFrame) -> str | None:
    if found := _V2_STEREO_MODE.search(header):
        return dict(enumerate(_V2_LAYOUTS)).get(found[1][0], "unknown")
    if stereo := frame.side_data.get(Type.STEREO3D):
        code, flags = struct.unpack_from("=2i", bytes(stereo))
        if layout := _FFMPEG_LAYOUTS.get(code, "interleaved"):
            return _SWAPPED.get(layout, layout) if flags & _FFMPEG_RIGHT_FIRST_FLAG else layout
    return _V1_LAYOUTS.get(v1.get("StereoMode", ""))


def with_tags(init: bytes, sample_entry: bytes, geometry: Geometry, size: tuple[int, int]) -> bytes:
    """Tag an init file's equirectangular video, whose frames have `size`, in both versions."""
    init = append_inside(init, (*SAMPLE_DESCRIPTIONS, sample_entry), _v2_boxes(geometry))
    return append_inside(init, TRACK, _v1_box(geometry, size))


def _v2_boxes(geometry: Geometry) -> bytes:
    side_cut = _V2_WHOLE_SIDE // 4 - 1 if geometry.half_sphere else 0
    pose = struct.pack(">3i", *(round(angle * _V2_DEGREE) for angle in geometry.pose_deg))
    top_bottom_left_right = struct.pack(">4I", 0, 0, side_cut, side_cut)
    projection = box(b"proj", full_box(b"prhd", pose), full_box(b"equi", top_bottom_left_right))
    stereo = full_box(b"st3d", bytes([_V2_LAYOUTS.index(geometry.layout)]))
    return stereo + box(b"sv3d", full_box(b"svhd", b"viewcast\0"), projection)


def _v1_box(geometry: Geometry, size: tuple[int, int]) -> bytes:
    fields: dict[str, object] = {
        "Spherical": "true",
        "Stitched": "true",
        "StitchingSoftware": "viewcast",
        "ProjectionType": "equirectangular",
        "StereoMode": _V1_MODES[geometry.layout],
    }
    if geometry.half_sphere:
        across, down = EYES_ACROSS_AND_DOWN[geometry.layout]
        width, height = size[0] // across, size[1] // down
        fields |= {
            "CroppedAreaImageWidthPixels": width,
            "CroppedAreaImageHeightPixels": height,
            "FullPanoWidthPixels": 2 * width,
            "FullPanoHeightPixels": height,
            "CroppedAreaLeftPixels": width // 2,
            "CroppedAreaTopPixels": 0,
        }
    xml = "".join(f"<GSpherical:{key}>{value}</GSpherical:{key}>" for key, value in fields.items())
    return box(b"uuid", _V1_UUID, _V1_DOCUMENT.format(xml).encode())
