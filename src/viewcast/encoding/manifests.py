"""The DASH and HLS manifests of one set of CMAF segments."""

import math
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import m3u8
import numpy as np
from mpegdash import nodes
from mpegdash.parser import MPEGDASHParser

from viewcast.adaptation.encodes import Encode, EncodedRung, EncodedSound
from viewcast.encoding.mpd_nodes import (
    CICP,
    descriptor,
    frame_packings,
    node,
    sound_set,
    static_mpd,
)
from viewcast.media.video import Video

PLAYLIST = "playlist.m3u8"

_HLS_VERSION = 6
"""The first with init files for media segments."""
_HLS_RANGES = {16: "PQ", 18: "HLG"}
_OMAF_PROJECTION = "urn:mpeg:mpegI:omaf:2017:pf"


class SegmentTimes(NamedTuple):
    """A stream's segments, in ticks of which `timescale` make a second."""

    timescale: int
    start: int
    durations: list[int]

    def rates_bps(self, sizes: Sequence[int] | np.ndarray) -> tuple[int, int]:
        """The mean and the peak bit rate, from each segment's bytes."""
        bits, seconds = 8 * np.array(sizes), np.array(self.durations) / self.timescale
        mean = bits.sum() / seconds.sum()
        if len(bits) > 1 and seconds[-1] < seconds[0] / 2:
            # As HLS has it, a last scrap of a segment counts together with the one before.
            bits, seconds = (np.r_[each[:-2], each[-2:].sum()] for each in (bits, seconds))
        return math.ceil(mean), math.ceil((bits / seconds).max())


def hls_playlist(times: SegmentTimes) -> str:
    """The playlist of one stream, which lies beside its segments."""
    playlist = m3u8.M3U8()
    playlist.version, playlist.playlist_type = _HLS_VERSION, "VOD"
    playlist.is_independent_segments = playlist.is_endlist = True
    playlist.target_duration = max(int(max(times.durations) / times.timescale + 0.5), 1)
    for number, ticks in enumerate(times.durations):
        seconds = round(ticks / times.timescale, 6)
        init = {"uri": "init.mp4"}
        playlist.add_segment(m3u8.Segment(f"{number}.m4s", duration=seconds, init_section=init))
    return str(playlist.dumps())


def hls_master(encode: Encode, video: Video) -> str:
    """The list of an encode's rungs and sound tracks."""
    master = m3u8.M3U8()
    master.version, master.is_independent_segments = _HLS_VERSION, True
    # A player must be able to decode every track of a group, so each codec has its own.
    groups: dict[str, list[EncodedSound]] = {}
    for track in encode.sound:
        groups.setdefault(track.codecs, []).append(track)
        master.add_media(
            m3u8.Media(
                uri=f"{encode.folder}/{track.name}/{PLAYLIST}",
                type="AUDIO",
                group_id=track.codecs,
                language=None if track.language == "und" else track.language,
                name=track.label,
                default="YES" if track.is_default else "NO",
                autoselect="NO" if track.is_ambisonic else "YES",
                channels=str(track.channels),
            )
        )
    for tracks in groups.values() or [[]]:
        for rung in encode.rungs:
            uri = f"{encode.folder}/{rung.name}/{PLAYLIST}"
            master.add_playlist(
                m3u8.Playlist(uri, _hls_variant(rung, tracks, video), master.media, "")
            )
    return str(master.dumps())


def _hls_variant(rung: EncodedRung, tracks: list[EncodedSound], video: Video) -> dict[str, Any]:
    sound_codec = tracks[0].codecs if tracks else None
    return {
        "bandwidth": rung.peak_bps + max((track.peak_bps for track in tracks), default=0),
        "average_bandwidth": rung.mean_bps + max((track.mean_bps for track in tracks), default=0),
        "resolution": f"{rung.frame_width}x{rung.frame_height}",
        "frame_rate": round(float(video.frame_rate), 3),
        "codecs": ",".join(filter(None, (rung.codecs, sound_codec))),
        "video_range": _HLS_RANGES.get(video.colour.color_trc),
        "audio": sound_codec,
        # Otherwise Shaka fetches three segments to look for captions before it starts.
        "closed_captions": "NONE",
    }


def dash_manifest(encode: Encode, video: Video, times: Mapping[str, SegmentTimes]) -> str:
    """The MPD of an encode. `times` has each stream's segments, by its name."""
    sets = [_dash_pictures(encode, video)]
    sets += [sound_set(track, track.codecs, track.peak_bps) for track in encode.sound]
    for adaptation_set in sets:
        stream = adaptation_set.representations[0].id
        adaptation_set.segment_templates = [_dash_template(encode, times[stream])]
    mpd = static_mpd(sets, encode.duration_s, encode.segment_s)
    return str(MPEGDASHParser.get_as_doc(mpd).toprettyxml(indent=" "))


def _dash_pictures(encode: Encode, video: Video) -> Any:
    properties = [] if encode.half_sphere else [descriptor(_OMAF_PROJECTION, 0)]
    if video.is_hdr:
        properties += [
            descriptor(CICP + "ColourPrimaries", video.colour.color_primaries),
            descriptor(CICP + "TransferCharacteristics", video.colour.color_trc),
            descriptor(CICP + "MatrixCoefficients", video.colour.colorspace),
        ]
    return node(
        nodes.AdaptationSet,
        content_type="video",
        mime_type="video/mp4",
        frame_rate=str(video.frame_rate),
        sar="1:1",
        frame_packings=frame_packings(encode.layout),
        supplemental_properties=properties,
        representations=[
            node(
                nodes.Representation,
                id=rung.name,
                bandwidth=rung.peak_bps,
                codecs=rung.codecs,
                width=rung.frame_width,
                height=rung.frame_height,
            )
            for rung in encode.rungs
        ],
    )


def _dash_template(encode: Encode, times: SegmentTimes) -> Any:
    runs = [
        node(nodes.S, d=ticks, r=len(list(equal)) - 1 or None)
        for ticks, equal in groupby(times.durations)
    ]
    runs[0].t = times.start
    return node(
        nodes.SegmentTemplate,
        timescale=times.timescale,
        start_number=0,
        initialization=f"{encode.folder}/$RepresentationID$/init.mp4",
        media=f"{encode.folder}/$RepresentationID$/$Number$.m4s",
        segment_timelines=[node(nodes.SegmentTimeline, Ss=runs)],
    )
