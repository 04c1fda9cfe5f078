"""MPEG-DASH manifests whose tiles carry spatial relationship descriptions (SRD)."""

import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urljoin
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from viewcast.adaptation.formats.sabre import from_movie, read_movie
from viewcast.adaptation.manifest import MAX_ENTRIES, Manifest, check_layout, count_segments
from viewcast.errors import ViewcastError
from viewcast.sphere.directions import Floats

SRD = "urn:mpeg:dash:srd:2014"
MEASUREMENTS = "urn:viewcast:measurements"
"""Names a JSON file beside the MPD that holds every segment's size and PSNR."""
INIT_TEMPLATE = "tiles/$RepresentationID$/init.mp4"
MEDIA_TEMPLATE = "tiles/$RepresentationID$/$Number$.m4s"

_PERIOD = re.compile(
    r"P(?:0+Y)?(?:0+M)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d*)?)S)?)?"
)


class _Stream(NamedTuple):
    """One tile at one rung."""

    bandwidth: float
    segment_s: float
    duration_s: float
    bits: Floats | None


def segment_path(row: int, col: int, rung: int, segment: int | None) -> str:
    """Where a written MPD expects a segment, or with None the file that starts the stream."""
    fields = {"RepresentationID": _representation_id(row, col, rung), "Number": segment}
    return _fill(INIT_TEMPLATE if segment is None else MEDIA_TEMPLATE, fields)


def read_mpd(path: Path) -> Manifest:
    """Sizes come from the measurements, byte ranges or local segment files; else the bandwidths."""
    try:
        root = ElementTree.fromstring(path.read_bytes().lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise ViewcastError(f"{path} is not an MPD ({error}).") from None
    periods = root.findall("{*}Period")
    if len(periods) != 1 or root.get("type") == "dynamic":
        raise ViewcastError(f"{path} is live, or has not exactly one Period. Give a static MPD.")
    measured = _property(periods[0], MEASUREMENTS)
    if measured and (beside := path.parent / Path(measured).name).is_file():
        return from_movie(beside, read_movie(beside))
    try:
        return _read_period(path, root, periods[0])
    except ViewcastError:
        raise
    except KeyError as error:
        raise ViewcastError(f"{path} lacks the attribute {error}.") from None
    except (ValueError, ArithmeticError) as error:
        raise ViewcastError(f"{path} has a malformed value ({error}).") from None


def write_mpd(
    manifest: Manifest,
    path: Path,
    tile_size: tuple[int, int],
    frame_rate: Fraction,
    codecs: Sequence[str],
    measurements: str | None = None,
) -> None:
    """One adaptation set a tile. `tile_size` is (width, height), and `codecs` go with the rungs."""
    width, height = tile_size
    segment = Fraction(manifest.segment_s).limit_denominator(100_000)
    # Rounded up, it could promise a segment more than there is.
    duration_ms = np.floor(1000 * (manifest.duration_s or 0) + 1e-6)
    root = Element(
        "MPD",
        xmlns="urn:mpeg:dash:schema:mpd:2011",
        profiles="urn:mpeg:dash:profile:isoff-live:2011",
        type="static",
        mediaPresentationDuration=f"PT{duration_ms / 1000:.3f}S",
        minBufferTime=f"PT{manifest.segment_s:.3f}S",
    )
    period = SubElement(root, "Period", id="0")
    # With one segment buffered, only the peak rate promises play without a stall.
    bandwidths = np.ceil(manifest.bits.max(axis=0) / manifest.segment_s)
    for tile in range(manifest.tiles):
        row, col = divmod(tile, manifest.cols)
        tile_set = SubElement(
            period,
            "AdaptationSet",
            id=str(tile),
            contentType="video",
            mimeType="video/mp4",
            segmentAlignment="true",
            startWithSAP="1",
            frameRate=str(frame_rate),
        )
        place = (0, col * width, row * height, width, height)
        place_and_whole = (*place, manifest.cols * width, manifest.rows * height)
        value = ",".join(map(str, place_and_whole))
        SubElement(tile_set, "SupplementalProperty", schemeIdUri=SRD, value=value)
        SubElement(
            tile_set,
            "SegmentTemplate",
            initialization=INIT_TEMPLATE,
            media=MEDIA_TEMPLATE,
            startNumber="0",
            timescale=str(segment.denominator),
            duration=str(segment.numerator),
        )
        for rung, codec in enumerate(codecs):
            SubElement(
                tile_set,
                "Representation",
                id=_representation_id(row, col, rung),
                bandwidth=f"{bandwidths[tile, rung]:.0f}",
                qualityRanking=str(manifest.rungs - rung),
                codecs=codec,
                width=str(width),
                height=str(height),
            )
    if measurements:
        SubElement(period, "SupplementalProperty", schemeIdUri=MEASUREMENTS, value=measurements)
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def _read_period(path: Path, root: Element, period: Element) -> Manifest:
    rows, cols, tile_sets = _grid(path, period)
    ladders = [_rungs(tile_set) for tile_set in tile_sets]
    if len({len(ladder) for ladder in ladders}) != 1 or not ladders[0]:
        raise ViewcastError(f"{path}: every tile needs the same number of Representations.")
    count = len(ladders) * len(ladders[0])
    streams = [
        _stream(path, [root, period, tile_set, rung], MAX_ENTRIES // count)
        for tile_set, ladder in zip(tile_sets, ladders, strict=True)
        for rung in ladder
    ]
    _, segment_s, duration_s, _ = streams[0]
    if len({(stream.segment_s, stream.duration_s) for stream in streams}) != 1:
        raise ViewcastError(f"{path}: the tiles' segments differ in length. Align them.")
    shape = (count_segments(duration_s, segment_s), rows * cols, -1)
    known = [stream.bits for stream in streams if stream.bits is not None]
    measured = len(known) == len(streams)
    nominal = [stream.bandwidth * segment_s for stream in streams]
    bits = (np.stack(known, axis=1) if measured else np.tile(nominal, (shape[0], 1))).reshape(shape)
    ladder = tuple((bits.sum(axis=1).mean(axis=0) / segment_s / 1000).tolist())
    return Manifest(
        rows,
        cols,
        segment_s,
        ladder,
        bits,
        duration_s,
        sizes="measured" if measured else "nominal",
        name=str(path),
    )


def _grid(path: Path, period: Element) -> tuple[int, int, list[Element]]:
    """The tiles' adaptation sets, row by row."""
    boxes = []
    for tile_set in period.findall("{*}AdaptationSet"):
        if value := _property(tile_set, SRD):
            _, x, y, width, height, *whole = map(int, value.split(","))
            # An HEVC base track has no area.
            if width and height:
                boxes.append((y, x, width, height, tuple(whole[:2]), tile_set))
    if not boxes:
        raise ViewcastError(f"{path} has no tiles: no AdaptationSet has the property {SRD}.")
    whole_size = next((box[4] for box in boxes if box[4]), None)
    # A stream of the whole picture may stand beside the tiles, as a fallback.
    boxes = sorted([b for b in boxes if b[2:4] != whole_size] or boxes, key=lambda box: box[:2])
    ys, xs = sorted({box[0] for box in boxes}), sorted({box[1] for box in boxes})
    full_width, full_height = whole_size or (xs[-1] + boxes[-1][2], ys[-1] + boxes[-1][3])
    # Encoders round tile borders to whole blocks.
    even = all(
        np.abs(np.array(edges) / size * (len(edges) - 1) - np.arange(len(edges))).max() < 0.25
        for edges, size in (
            ([*ys, ys[-1] + boxes[-1][3]], full_height),
            ([*xs, xs[-1] + boxes[-1][2]], full_width),
        )
    )
    if not (even and len({box[:2] for box in boxes}) == len(boxes) == len(ys) * len(xs)):
        raise ViewcastError(
            f"{path}: the tiles do not form one even grid over the picture. Give such a grid, "
            "with one AdaptationSet a tile."
        )
    return len(ys), len(xs), [box[-1] for box in boxes]


def _rungs(tile_set: Element) -> list[Element]:
    return sorted(
        tile_set.findall("{*}Representation"),
        key=lambda rung: (-int(rung.get("qualityRanking", 0)), float(rung.attrib["bandwidth"])),
    )


def _stream(path: Path, levels: list[Element], most_segments: int) -> _Stream:
    """`levels` run from the MPD down to the Representation, and each inherits from those above."""
    root, period, _, rung = levels
    tags = ("{*}SegmentTemplate", "{*}SegmentList")
    sources = [found for level in levels for tag in tags for found in level.findall(tag)]
    settings = {key: value for source in sources for key, value in source.attrib.items()}
    scale = int(settings.get("timescale", 1))
    timelines = [line for source in sources if (line := source.findall("{*}SegmentTimeline/{*}S"))]
    if not timelines and "duration" not in settings:
        raise ViewcastError(
            f"{path} does not give its segments' length. Use a SegmentTemplate or SegmentList."
        )
    runs = [(int(s.attrib["d"]), int(s.get("r", 0)) + 1) for s in (timelines or [[]])[-1]]
    ticks = runs[0][0] if runs else int(settings["duration"])
    check_layout(str(path), 1, 1, ticks / scale, [1])
    if any(length != ticks for length, _ in runs[:-1]):
        raise ViewcastError(f"{path}: the segments differ in length. Only the last may.")
    if runs and runs[-1][1] > 0:
        duration_s = sum(length * count for length, count in runs) / scale
    else:
        duration_s = _seconds(period.get("duration") or root.attrib["mediaPresentationDuration"])
    segments = count_segments(duration_s, ticks / scale)
    if segments > most_segments:
        raise ViewcastError(f"{path} lists over {MAX_ENTRIES:,} tile segments. Split the video.")

    entries = [entry for source in sources for entry in source.findall("{*}SegmentURL")]
    bits = None
    if len(entries) == segments and all(entry.get("mediaRange") for entry in entries):
        ranges = np.array([entry.attrib["mediaRange"].split("-") for entry in entries], float)
        bits = 8 * (ranges[:, 1] - ranges[:, 0] + 1)
    elif len(entries) == segments or "media" in settings:
        base = ""
        for level in levels:
            base = urljoin(base, level.findtext("{*}BaseURL", "").strip())
        first_time = int(timelines[-1][0].get("t", 0)) if timelines else 0
        sizes = []
        for number in range(segments):
            fields = {
                "RepresentationID": rung.get("id", ""),
                "Bandwidth": rung.attrib["bandwidth"],
                "Number": int(settings.get("startNumber", 1)) + number,
                "Time": first_time + number * ticks,
            }
            name = entries[number].get("media", "") if entries else _fill(settings["media"], fields)
            if not (file := path.parent / unquote(urljoin(base, name))).is_file():
                break
            sizes.append(8.0 * file.stat().st_size)
        bits = np.array(sizes) if len(sizes) == segments else None
    return _Stream(float(rung.attrib["bandwidth"]), ticks / scale, duration_s, bits)


def _representation_id(row: int, col: int, rung: int) -> str:
    return f"r{row}c{col}q{rung}"


def _fill(template: str, fields: Mapping[str, object]) -> str:
    return re.sub(
        r"\$(\w*)(?:%0(\d\d?)d)?\$",
        lambda match: str(fields.get(match[1], "$")).zfill(int(match[2] or 0)),
        template,
    )


def _property(owner: Element, scheme: str) -> str | None:
    values = (child.get("value") for child in owner if child.get("schemeIdUri") == scheme)
    return next(values, None)


def _seconds(period: str) -> float:
    if not (match := _PERIOD.fullmatch(period.strip())):
        raise ValueError(f"{period!r} is not a duration such as PT1M30S")
    return float(np.dot([float(part or 0) for part in match.groups()], [86400, 3600, 60, 1]))
