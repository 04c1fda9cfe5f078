"""Choosing the sound tracks with which a video is streamed."""

import re
from dataclasses import dataclass, replace

import av
from av.stream import Disposition

from viewcast.errors import ViewcastError, check_choice, option
from viewcast.media.ambisonics import CONVENTIONS, FIRST_ORDER_CHANNELS
from viewcast.media.container import open_media, read_header, read_packets
from viewcast.media.sound import SoundField, is_tagged_ambisonic, sound_field_of
from viewcast.media.video import Video

AAC, OPUS = "mp4a.40.2", "opus"

_USUAL_RATE_HZ = 48_000
_AAC_RATES_HZ = (22_050, 24_000, 32_000, 44_100, 48_000)
_MAX_SURROUND_CHANNELS = 8
_MAX_AMBISONIC_ORDER = 14  # Opus's limit.
_PADDING_S = 0.5
"""Encoders and cameras leave up to this much sound after the last picture."""


@dataclass(frozen=True)
class SoundTrack:
    """One track of a stream.

    Attributes:
        name: Unique within the video, and safe as a folder's name.
        label: A name for a player's menu, also unique.
        codec: The RFC 6381 codec string.
        layout: FFmpeg's name for the channels that are encoded.
        sample_rate: In Hz.
        language: The source's language code, or "und".
        is_default: Whether players should start with it. Just one track is.
        is_ambisonic: Whether it is AmbiX, which an ordinary player cannot render.
        source_index: The stream of the file that it is made from.
        field: That stream as ambisonics, if it is.
    """

    name: str
    label: str
    codec: str
    layout: str
    sample_rate: int
    language: str
    is_default: bool
    is_ambisonic: bool
    source_index: int
    field: SoundField | None

    @property
    def channels(self) -> int:
        return av.AudioLayout(self.layout).nb_channels

    @property
    def timescale(self) -> int:
        return self.sample_rate


def sound_tracks(video: Video, ambisonics: str | None = None) -> list[SoundTrack]:
    """The tracks that keep all of a video's sound, the default one first.

    Mono and stereo stay as they are. Surround and ambisonics are kept, and each gets a stereo
    track beside it, which every browser plays.

    Args:
        video: The source.
        ambisonics: "ambix", "fuma" or "n3d", for tracks of four or more channels. By default
            their tags decide.

    Raises:
        ViewcastError: A track cannot be kept.
    """
    check_choice("ambisonics", ambisonics, CONVENTIONS)
    header = read_header(video.path)
    tracks: list[SoundTrack] = []
    with open_media(video.path, pictures=False) as container:
        numbered = list(enumerate(container.streams.audio))
        numbered.sort(key=lambda entry: not entry[1].disposition & Disposition.default)
        for number, stream in numbered:
            for track in _tracks_from(video, header, stream, number, ambisonics):
                if len(numbered) > 1:
                    language = "" if track.language == "und" else f" {track.language}"
                    track = replace(track, label=f"Track {number + 1}{language} {track.label}")
                tracks.append(replace(track, is_default=not tracks))
    return tracks


def as_long_as_its_sound(video: Video) -> Video:
    """Where sound goes on after the last picture, that picture is held, as players hold it."""
    padded_end_s = video.frame_count / video.frame_rate + _PADDING_S
    with open_media(video.path, pictures=False) as container:
        stated_end_s = (container.duration or 0) / av.time_base
        indices = [stream.index for stream in container.streams.audio]
    if stated_end_s <= padded_end_s:
        return video
    # The stated length may be that of a timecode track, so the sound's own packets decide.
    end_s = max((_track_end_s(video, index) for index in indices), default=0)
    return video.held_until(min(end_s, stated_end_s)) if end_s > padded_end_s else video


def _track_end_s(video: Video, index: int) -> float:
    with open_media(video.path, pictures=False) as container:
        ends_s = (
            (packet.pts + (packet.duration or 0)) * float(packet.time_base)
            for packet in read_packets(video.path, container, container.streams[index])
            if packet.pts is not None and packet.time_base and not packet.is_discard
        )
        return max(ends_s, default=0) - video.origin_s


def _tracks_from(
    video: Video, header: bytes, stream: av.AudioStream, number: int, ambisonics: str | None
) -> list[SoundTrack]:
    def refusal(cause: str, cure: str = "Convert that track, or remove it.") -> ViewcastError:
        return ViewcastError(f"{video.path}, audio track {number + 1}: {cause}. {cure}")

    source = stream.codec_context
    if source is None or not source.channels:
        raise refusal("FFmpeg cannot decode it")
    is_language = re.fullmatch(r"[a-z]{2,3}(-\w{2,8})*", stream.language or "", re.ASCII)
    plain = SoundTrack(
        name=f"audio{number}",
        label="mono" if source.channels == 1 else "stereo",
        codec=AAC,
        layout="mono" if source.channels == 1 else "stereo",
        sample_rate=source.sample_rate if source.sample_rate in _AAC_RATES_HZ else _USUAL_RATE_HZ,
        language=is_language[0] if is_language else "und",
        is_default=False,
        is_ambisonic=False,
        source_index=stream.index,
        field=None,
    )
    if source.channels <= 2:
        return [plain]

    field = sound_field_of(video.path, header, stream, ambisonics)
    if isinstance(field, SoundField):
        if len(field.channels) != field.components + 2 * field.head_locked:
            raise refusal(f"{source.channels} channels are no whole order of ambisonics")
        if field.order > (1 if field.convention == "fuma" else _MAX_AMBISONIC_ORDER):
            raise refusal(f"{field.convention} of order {field.order} cannot be kept")
        stereo = replace(plain, field=field)
        return [stereo, _ambisonic_track(stereo, field)]
    if is_tagged_ambisonic(header, stream):
        raise refusal(f"it is tagged as ambisonics, but {field}")
    if re.fullmatch(r"\d+ channels", source.layout.name):
        raise refusal(
            f"its {source.channels} channels are tagged neither as surround nor as ambisonics",
            f"If they are ambisonics, give {option('ambisonics', 'ambix')}, fuma or n3d. "
            "Otherwise tag their layout.",
        )
    if source.channels > _MAX_SURROUND_CHANNELS:
        raise refusal(f"browsers play no surround of {source.channels} channels")
    # These are the layouts that AAC names, and so that browsers decode.
    layout = "7.1" if source.channels > 6 else "4.0" if source.layout.name == "4.0" else "5.1"
    return [plain, replace(plain, name=f"{plain.name}-surround", label=layout, layout=layout)]


def _ambisonic_track(stereo: SoundTrack, field: SoundField) -> SoundTrack:
    track = replace(stereo, name=f"{stereo.name}-ambisonic", label="ambisonic", is_ambisonic=True)
    if len(field.channels) == FIRST_ORDER_CHANNELS:
        return replace(track, layout="4.0")
    # AAC would take one of six channels for a subwoofer's, and has no layouts for higher orders.
    layout = f"ambisonic {field.order}" + "+stereo" * field.head_locked
    return replace(track, codec=OPUS, layout=layout, sample_rate=_USUAL_RATE_HZ)
