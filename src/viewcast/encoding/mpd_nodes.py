"""The parts of an MPD that an encode and a package of tiles share, as mpegdash's nodes."""

from typing import Any

from mpegdash import nodes

CICP = "urn:mpeg:mpegB:cicp:"

_FRAME_PACKINGS = {"side-by-side": 3, "top-bottom": 4}
_CHANNEL_COUNT = "urn:mpeg:dash:23003:3:audio_channel_configuration:2011"
_ROLE = "urn:mpeg:dash:role:2011"


def node(kind: type, **fields: object) -> Any:
    """mpegdash's classes take no arguments."""
    made = kind()
    vars(made).update(fields)
    return made


def descriptor(scheme: str, value: object) -> Any:
    return node(nodes.Descriptor, scheme_id_uri=scheme, value=str(value))


def frame_packings(layout: str) -> list[Any]:
    """Says how a frame holds two eyes. It is empty for one."""
    if layout not in _FRAME_PACKINGS:
        return []
    return [descriptor(CICP + "VideoFramePackingType", _FRAME_PACKINGS[layout])]


def sound_set(track: Any, codecs: str, peak_bps: int) -> Any:
    """The adaptation set of a `SoundTrack` or an `EncodedSound`, still without its segments."""
    representation = node(
        nodes.Representation,
        id=track.name,
        bandwidth=peak_bps,
        codecs=codecs,
        audio_sampling_rate=track.sample_rate,
        audio_channel_configurations=[descriptor(_CHANNEL_COUNT, track.channels)],
    )
    return node(
        nodes.AdaptationSet,
        content_type="audio",
        mime_type="audio/mp4",
        lang=track.language,
        label=track.label,
        selection_priority=2 if track.is_default else 1,
        roles=[descriptor(_ROLE, "main" if track.is_default else "alternate")],
        representations=[representation],
    )


def static_mpd(sets: list[Any], duration_s: float, segment_s: float) -> Any:
    """An MPD of one period, whose adaptation sets are numbered in this order."""
    for number, adaptation_set in enumerate(sets):
        adaptation_set.id, adaptation_set.start_with_sap = number, 1
        adaptation_set.segment_alignment = True
    return node(
        nodes.MPEGDASH,
        xmlns="urn:mpeg:dash:schema:mpd:2011",
        type="static",
        profiles="urn:mpeg:dash:profile:isoff-live:2011",
        media_presentation_duration=f"PT{duration_s:.6f}S",
        min_buffer_time=f"PT{segment_s:.3f}S",
        periods=[node(nodes.Period, id="0", start="PT0S", adaptation_sets=sets)],
    )
