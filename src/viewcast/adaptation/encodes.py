"""What `encode` writes beside its manifests, and how to read it back.

`encode.json` describes the whole. Anything that grows with the video's length is in pages of a
few segments each, so that a player fetches only what it is about to need.
"""

import base64
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, ValidationError

from viewcast.errors import ViewcastError, check_format_version, first_problem
from viewcast.files import StrPath
from viewcast.sphere.directions import Floats, Ints

FORMAT_VERSION = 1
INDEX = "encode.json"
DASH_MANIFEST = "manifest.mpd"
HLS_MANIFEST = "master.m3u8"

MAP_GRID = (24, 48)
"""Rows and columns of a quality map, and of stored errors: regions of 7.5°."""
COST_GRID = (12, 24)
"""Rows and columns of the costs by which a player chooses a version."""
PAGE_SEGMENTS = 8
CODES_PER_OCTAVE = 8
"""Errors and costs are stored as bytes on a log scale, with this many steps to a doubling."""

_SAFE_NAME = r"^[0-9a-z][0-9a-z.-]*$"
_Model = TypeVar("_Model", bound=BaseModel)


class EncodedRung(BaseModel):
    """One quality level of an encode.

    Attributes:
        name: Its folder, and its id in the manifests.
        height: One eye's rows of pixels.
        crf: The encoder's rate factor.
        max_kbps: The cap on its bit rate, if it has one.
        frame_width, frame_height: The whole frame's size in pixels, with both eyes.
        codecs: The RFC 6381 codec string.
        mean_bps, peak_bps: Bits a second, over the whole video and in its largest segment.
        ordinary_mean_bps: The same for an ordinary encode at this CRF, if one was measured.
        matched_name: The folder of an ordinary encode of about this rung's size, if one was kept.
        matched_mean_bps: That encode's bits a second.
    """

    name: str = Field(pattern=_SAFE_NAME)
    height: int
    crf: float
    max_kbps: int | None
    frame_width: int
    frame_height: int
    codecs: str
    mean_bps: int
    peak_bps: int
    ordinary_mean_bps: int | None = None
    matched_name: str | None = Field(default=None, pattern=_SAFE_NAME)
    matched_mean_bps: int | None = None


class EncodedSound(BaseModel):
    """One sound track of an encode. `name` is its folder, and `sample_rate` is in Hz."""

    name: str = Field(pattern=_SAFE_NAME)
    label: str
    language: str
    codecs: str
    channels: int
    sample_rate: int
    is_default: bool
    is_ambisonic: bool
    mean_bps: int
    peak_bps: int


class ReplacedEncode(BaseModel):
    """An earlier encode's folder, and when it was replaced, in seconds since 1970."""

    folder: str = Field(pattern=_SAFE_NAME)
    at: int


class Encode(BaseModel):
    """A finished encode, as `encode.json` describes it.

    Attributes:
        format_version: The version of this format.
        video: The video's id.
        folder: The subfolder that holds the media. Its files never change.
        recipe: A hash of the source and the settings, but not of the audience.
        duration_s, segment_s: The length of the video and of each segment but the last.
        segments: How many segments each stream has.
        page_segments: How many segments a page covers.
        codec, preset: The encoder's settings.
        layout: "mono", "top-bottom" or "side-by-side", with the left eye first.
        half_sphere: Whether each eye holds only the front half, as in VR180.
        versions: How many versions each segment has besides the audience's.
        audience_viewers: How many viewers the quality maps were made from.
        has_audience_pages: Whether `audience/` holds what a player's forecasts need.
        rungs: The quality levels, lowest bit rate first.
        sound: The sound tracks, the default one first.
        replaced: Earlier encodes that are kept for viewers who are still watching them.
    """

    format_version: int = FORMAT_VERSION
    video: str
    folder: str = Field(pattern=_SAFE_NAME)
    recipe: str
    duration_s: float = Field(gt=0)
    segment_s: float = Field(gt=0)
    segments: int = Field(gt=0)
    page_segments: int = Field(default=PAGE_SEGMENTS, gt=0)
    codec: str
    preset: str
    layout: str
    half_sphere: bool
    versions: int = Field(ge=0)
    audience_viewers: int
    has_audience_pages: bool
    rungs: list[EncodedRung] = Field(min_length=1)
    sound: list[EncodedSound]
    replaced: list[ReplacedEncode] = []

    @classmethod
    def load(cls, directory: StrPath) -> Self:
        """Read the `encode.json` of a `directory` that `encode` wrote.

        Raises:
            ViewcastError: The folder holds no encode, a damaged one, or one of a later release.
        """
        path = Path(directory, INDEX)
        if not path.is_file():
            raise ViewcastError(f"{directory} has no {INDEX}. Name a folder that `encode` wrote.")
        return cls.parse(path.read_bytes(), path)

    @classmethod
    def parse(cls, text: bytes, place: object) -> Self:
        """Read the `text` of an `encode.json`. `place` names it in errors."""
        stored = parse_stored(_Versioned, text, place).format_version
        check_format_version(place, stored, FORMAT_VERSION)
        return parse_stored(cls, text, place)

    @property
    def pages(self) -> int:
        """How many pages there are."""
        return -(-self.segments // self.page_segments)


class _Versioned(BaseModel):
    format_version: int


class SegmentMaps(BaseModel):
    """One segment's quality maps.

    Attributes:
        viewers: How many viewers they were made from.
        maps: Each version's quantiser offsets on `MAP_GRID`, as base64 of signed bytes.
    """

    viewers: int
    maps: list[str]


class MapsPage(BaseModel):
    """The file `maps/<n>.json`."""

    first_segment: int
    map_grid: tuple[int, int] = MAP_GRID
    segments: list[SegmentMaps]


class SegmentCosts(BaseModel):
    """Each version's costs on `COST_GRID`, as base64 of bytes. Version 0 comes first."""

    costs: list[str]


class SteeringPage(BaseModel):
    """The file `pages/<n>.json`: what a player needs to choose versions, and nothing else."""

    first_segment: int
    cost_grid: tuple[int, int] = COST_GRID
    segments: list[SegmentCosts]


class SegmentMeasures(BaseModel):
    """One segment of one rung: sizes and, where they were measured, errors on `MAP_GRID`."""

    bytes: list[int]
    errors: list[str] = []
    ordinary_bytes: int | None = None
    ordinary_errors: str | None = None
    matched_bytes: int | None = None


class MeasuresPage(BaseModel):
    """The file `measurements/<n>.json`. Each segment maps the rungs' names to their measures."""

    first_segment: int
    segments: list[dict[str, SegmentMeasures]]


@dataclass(frozen=True, eq=False)
class SteeredEncode:
    """An encode with versions, as the arrays that a replay needs. Version 0 is the audience's.

    Attributes:
        encode: Its description.
        sizes: (segments, rungs, versions + 1) bytes.
        errors: (segments, rungs, versions + 1, rows, cols) mean squared errors of luma, with full
            scale as 1. They are 0 behind a half sphere.
        ordinary_sizes, ordinary_errors: The same for the ordinary encode, with no versions axis.
        costs: (segments, versions + 1, rows, cols), for `choose_version`.
        page_bytes: (pages,) bytes of the files that a steering player fetches for each page.
    """

    encode: Encode
    sizes: Ints
    errors: Floats
    ordinary_sizes: Ints
    ordinary_errors: Floats
    costs: Floats
    page_bytes: Ints

    @classmethod
    def load(cls, directory: StrPath) -> Self:
        """Read a folder that `encode` wrote with versions.

        Raises:
            ViewcastError: It holds no such encode, or a damaged one.
        """
        encode = Encode.load(directory)
        if not encode.versions:
            raise ViewcastError(f"{directory} was encoded without versions, so it cannot steer.")
        folder = Path(directory, encode.folder)
        costs, measures, page_bytes = [], [], []
        for page in range(encode.pages):
            costs_file, measures_file = folder / steering_path(page), folder / measures_path(page)
            for segment in parse_stored(SteeringPage, costs_file.read_bytes(), costs_file).segments:
                costs.append([unpack_costs(text) for text in segment.costs])
            stored = parse_stored(MeasuresPage, measures_file.read_bytes(), measures_file)
            measures += [[each[rung.name] for rung in encode.rungs] for each in stored.segments]
            fetched = [costs_file, *[folder / audience_path(page)] * encode.has_audience_pages]
            page_bytes.append(sum(path.stat().st_size for path in fetched))

        def gathered(value: Any) -> NDArray[Any]:
            return np.array([[value(rung) for rung in segment] for segment in measures])

        return cls(
            encode,
            sizes=gathered(lambda rung: rung.bytes),
            errors=gathered(lambda rung: [unpack_errors(text) for text in rung.errors]),
            ordinary_sizes=gathered(lambda rung: rung.ordinary_bytes),
            ordinary_errors=gathered(lambda rung: unpack_errors(rung.ordinary_errors)),
            costs=np.array(costs),
            page_bytes=np.array(page_bytes),
        )


def segment_path(stream: str, number: int, version: int = 0) -> str:
    """A media segment's path within an encode's subfolder."""
    return f"{stream}/{number}.v{version}.m4s" if version else f"{stream}/{number}.m4s"


def init_path(stream: str) -> str:
    return f"{stream}/init.mp4"


def steering_path(page: int) -> str:
    return f"pages/{page}.json"


def maps_path(page: int) -> str:
    return f"maps/{page}.json"


def measures_path(page: int) -> str:
    return f"measurements/{page}.json"


def audience_path(page: int) -> str:
    return f"audience/{page}.bin"


def parse_stored(model: type[_Model], text: bytes, place: object) -> _Model:
    """Read one of an encode's JSON files. `place` names it in errors."""
    try:
        return model.model_validate_json(text)
    except ValidationError as error:
        raise ViewcastError(
            f"{place} is damaged ({first_problem(error)}). Encode the video into a new folder."
        ) from None


def pack_map(offsets: Ints) -> str:
    return _pack(offsets.astype(np.int8))


def unpack_map(text: str) -> Ints:
    return np.frombuffer(base64.b64decode(text), np.int8).reshape(MAP_GRID)


def pack_costs(costs: Floats) -> str:
    """Costs of 1 or more."""
    return _pack(_log_codes(costs))


def unpack_costs(text: str) -> Floats:
    return _from_log_codes(text, COST_GRID)


def pack_errors(mean_squares: Floats) -> str:
    """Errors from 0 to 1. The highest code stands for 0."""
    with np.errstate(divide="ignore"):
        return _pack(_log_codes(1 / mean_squares))


def unpack_errors(text: str) -> Floats:
    inverses = _from_log_codes(text, MAP_GRID)
    return np.where(inverses < _from_code(np.uint8(255)), 1 / inverses, np.float32(0))


def _pack(values: NDArray[Any]) -> str:
    return base64.b64encode(values.tobytes()).decode()


def _log_codes(values: Floats) -> NDArray[np.uint8]:
    codes: NDArray[np.uint8] = (
        np.rint(CODES_PER_OCTAVE * np.log2(values)).clip(0, 255).astype(np.uint8)
    )
    return codes


def _from_code(codes: Any) -> Floats:
    values: Floats = np.exp2(codes.astype(np.float32) / CODES_PER_OCTAVE)
    return values


def _from_log_codes(text: str, grid: tuple[int, int]) -> Floats:
    return _from_code(np.frombuffer(base64.b64decode(text), np.uint8).reshape(grid))
