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
from viewcast.encoding.tile_pictures import TileGrid
from viewcast.media.sound_tracks import SoundTrack

STREAMS_FOLDER = "tiles"

_FRAME_PACKING = "urn:mpeg:mpegB:cicp:VideoFramePackingType"
_TOP_BOTTOM = 4
_CHANNEL_COUNT = "urn:mpeg:dash:23003:3:audio_channel_configuration:2011"
_ROLE = "urn:mpeg:dash:role:2011"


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
    sets += [_sound_set(track, peak_bps) for track, peak_bps in sound_peak_bps.items()]
    segment_frames = round(manifest.segment_s * frame_rate)
    segment_s = segment_frames / frame_rate
    template = _node(
        nodes.SegmentTemplate,
        initialization=init_path("$RepresentationID$"),
        media=segment_path("$RepresentationID$", "$Number$"),
        start_number=0,
        timescale=segment_s.denominator,
        duration=segment_s.numerator,
    )
    for number, each in enumerate(sets):
        each.id, each.segment_templates = number, [template]
        each.segment_alignment, each.start_with_sap = True, 1
    # Rounded up, it could promise a segment more than there is.
    duration_ms = math.floor(1000 * (manifest.duration_s or 0) + 1e-6)
    mpd = _node(
        nodes.MPEGDASH,
        xmlns="urn:mpeg:dash:schema:mpd:2011",
        profiles="urn:mpeg:dash:profile:isoff-live:2011",
        type="static",
        media_presentation_duration=f"PT{duration_ms / 1000:.3f}S",
        min_buffer_time=f"PT{manifest.segment_s:.3f}S",
        periods=[_node(nodes.Period, id="0", adaptation_sets=sets)],
    )
    document = MPEGDASHParser.get_as_doc(mpd)
    # mpegdash writes neither a period's property nor a representation's ranking.
    (period,) = document.getElementsByTagName("Period")
    write_child_node(period, "SupplementalProperty", _descriptor(MEASUREMENTS, PACKAGE_JSON))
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
        _node(
            nodes.Representation,
            id=tile_stream(row, col, rung),
            bandwidth=math.ceil(peak_bps[rung]),
            codecs=codec,
            width=width,
            height=grid.eyes * height,
        )
        for rung, codec in enumerate(codecs)
    ]
    return _node(
        nodes.AdaptationSet,
        content_type="video",
        mime_type="video/mp4",
        frame_rate=str(frame_rate),
        frame_packings=[_descriptor(_FRAME_PACKING, _TOP_BOTTOM)] if grid.eyes == 2 else None,
        supplemental_properties=[_descriptor(SRD, ",".join(map(str, place)))],
        representations=representations,
    )


def _sound_set(track: SoundTrack, peak_bps: float) -> Any:
    representation = _node(
        nodes.Representation,
        id=track.name,
        bandwidth=math.ceil(peak_bps),
        codecs=track.codec,
        audio_sampling_rate=str(track.sample_rate),
        audio_channel_configurations=[_descriptor(_CHANNEL_COUNT, track.channels)],
    )
    return _node(
        nodes.AdaptationSet,
        content_type="audio",
        mime_type="audio/mp4",
        lang=track.language,
        roles=[_descriptor(_ROLE, "main" if track.is_default else "alternate")],
        representations=[representation],
    )


def _descriptor(scheme: str, value: object) -> Any:
    return _node(nodes.Descriptor, scheme_id_uri=scheme, value=str(value))


def _node(kind: type, **fields: object) -> Any:
    """mpegdash's classes take no arguments."""
    node = kind()
    vars(node).update(fields)
    return node
