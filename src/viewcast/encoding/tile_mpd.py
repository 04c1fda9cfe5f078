"""The MPD of a package of tiles, and the names of the files that it lists."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

from mpegdash import nodes
from mpegdash.parser import MPEGDASHParser
from mpegdash.utils import write_child_node

from viewcast.adaptation.formats.dash import MEASUREMENTS, SRD
from viewcast.adaptation.loading import PACKAGE_JSON
from viewcast.adaptation.manifest import Manifest
from viewcast.encoding.mpd_nodes import descriptor, frame_packings, node, sound_set, static_mpd
from viewcast.encoding.tile_pictures import TileGrid
from viewcast.media.sound_tracks import SoundTrack

STREAMS_FOLDER = "tiles"


def tile_stream(row: int, col: int, rung: int) -> str:
    """The name of one tile's stream at one rung."""
    return f"r{row}c{col}q{rung}"


def init_path(stream: str) -> str:
    """Where a stream's init file is, within the package."""
    return f"{STREAMS_FOLDER}/{stream}/init.mp4"


def segment_path(stream: str, number: int | str) -> str:
    """Where a stream's segment is, within the package. Numbers count from 0."""
    return f"{STREAMS_FOLDER}/{stream}/{number}.m4s"


def write_mpd(
    path: Path,
    manifest: Manifest,
    grid: TileGrid,
    frame_rate: Fraction,
    codecs: Sequence[str],
    sound_peak_bps: Mapping[SoundTrack, float],
) -> None:
    """Write one adaptation set for each tile and each sound track. `codecs` go with the rungs."""
    sets = [_tile_set(manifest, grid, tile, frame_rate, codecs) for tile in range(manifest.tiles)]
    sets += [
        sound_set(track, track.codec, math.ceil(peak_bps))
        for track, peak_bps in sound_peak_bps.items()
    ]
    segment_frames = round(manifest.segment_s * frame_rate)
    segment_s = segment_frames / frame_rate
    template = node(
        nodes.SegmentTemplate,
        initialization=init_path("$RepresentationID$"),
        media=segment_path("$RepresentationID$", "$Number$"),
        start_number=0,
        timescale=segment_s.denominator,
        duration=segment_s.numerator,
    )
    for each in sets:
        each.segment_templates = [template]
    # Rounded up, it could promise a segment more than there is.
    duration_ms = math.floor(1000 * (manifest.duration_s or 0) + 1e-6)
    mpd = static_mpd(sets, duration_ms / 1000, manifest.segment_s)
    document = MPEGDASHParser.get_as_doc(mpd)
    # mpegdash writes neither a period's property nor a representation's ranking.
    (period,) = document.getElementsByTagName("Period")
    write_child_node(period, "SupplementalProperty", descriptor(MEASUREMENTS, PACKAGE_JSON))
    for tile_set in period.getElementsByTagName("AdaptationSet")[: manifest.tiles]:
        for rung, representation in enumerate(tile_set.getElementsByTagName("Representation")):
            representation.setAttribute("qualityRanking", str(manifest.rungs - rung))
    path.write_bytes(document.toprettyxml("  ", encoding="utf-8"))


def _tile_set(
    manifest: Manifest, grid: TileGrid, tile: int, frame_rate: Fraction, codecs: Sequence[str]
) -> Any:
    row, col = divmod(tile, grid.cols)
    width, height = grid.tile_width, grid.tile_height
    place = (0, col * width, row * height, width, height, grid.cols * width, grid.rows * height)
    # With one segment buffered, only the peak rate promises play without a stall.
    peak_bps = manifest.bits[:, tile].max(axis=0) / manifest.segment_s
    representations = [
        node(
            nodes.Representation,
            id=tile_stream(row, col, rung),
            bandwidth=math.ceil(peak_bps[rung]),
            codecs=codec,
            width=width,
            height=grid.eyes * height,
        )
        for rung, codec in enumerate(codecs)
    ]
    return node(
        nodes.AdaptationSet,
        content_type="video",
        mime_type="video/mp4",
        frame_rate=str(frame_rate),
        frame_packings=frame_packings("top-bottom" if grid.eyes == 2 else "mono"),
        supplemental_properties=[descriptor(SRD, ",".join(map(str, place)))],
        representations=representations,
    )
