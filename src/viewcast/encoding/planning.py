"""Everything that an encode will be, worked out and checked before a frame is encoded."""

import hashlib
import logging
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import numpy as np

from viewcast.adaptation.encodes import (
    FORMAT_VERSION,
    Encode,
    MapsPage,
    maps_path,
    parse_stored,
    unpack_map,
)
from viewcast.audience.catalogue import Catalogue
from viewcast.audience.publishing import (
    MIN_VIEWERS,
    publishable,
    segment_viewers,
    segments_to_update,
)
from viewcast.audience.sums import Audience
from viewcast.encoding.attention import attention_of, heading_densities
from viewcast.encoding.detail import DETAIL_FILE, relative_errors, unpack_detail
from viewcast.encoding.ladder import Ladder
from viewcast.encoding.output_folder import NAME_DIGITS, OutputFolder
from viewcast.encoding.quality_maps import expected_cost, implied_attention, quality_maps
from viewcast.encoding.versions import MAX_VERSIONS
from viewcast.errors import ViewcastError, option
from viewcast.media.sound_tracks import SoundTrack, sound_tracks
from viewcast.sphere.directions import Floats, Ints
from viewcast.storage import Location, reaching
from viewcast.traces.clock import RATE_HZ

logger = logging.getLogger(__name__)

_OVERRUN_S, _OVERRUN_SHARE = 2.0, 0.02
"""Players' clocks run on a little past a video's end."""
_OUTLASTING_SHARE = 0.1
"""A few broken clocks among many viewers do not make it another video's audience."""
_ROUNDING_SHARE = 0.06
"""Rounding offsets to whole steps seems to move about this share of viewers' attention."""


@dataclass(frozen=True, eq=False)
class EncodePlan:
    """One video's encode, ready to run.

    Attributes:
        ladder: The video and the encoder's settings.
        video_id: The video's id in its audience.
        tracks: Its sound.
        audience: Its earlier viewers, which may be nobody.
        detail: (segments, rows, cols), from `relative_errors`.
        maps: (segments, versions + 1, rows, cols) quantiser offsets.
        viewers: (segments,) how many viewers each segment's maps were made from.
        keep_ordinary: Whether an ordinary encode of the same size is kept too.
        recipe: A hash of the source and the settings.
        folder: The subfolder to write.
        earlier: The published encode whose audience this one continues, if there is one.
        expected_saving: The share of bits by which the maps should beat those of `earlier`.
    """

    ladder: Ladder
    video_id: str
    tracks: list[SoundTrack]
    audience: Audience
    detail: Floats
    maps: Ints
    viewers: Ints
    keep_ordinary: bool
    recipe: str
    folder: str
    earlier: Encode | None
    expected_saving: float

    @property
    def versions(self) -> int:
        return int(self.maps.shape[1]) - 1

    @property
    def has_audience_pages(self) -> bool:
        return bool(self.versions and self.viewers.any())


def open_audience(source: Any, video_id: str) -> Audience:
    """One video's audience, from any source that `encode` takes.

    Raises:
        ViewcastError: The source has no such video.
    """
    if source is None:
        return Audience(video_id)
    if isinstance(source, Audience):
        return source
    catalogue = source if isinstance(source, Catalogue) else Catalogue(source, keep_open=1)
    try:
        return catalogue[video_id]
    except KeyError as error:
        raise ViewcastError(f"{error} Name the video's id with {option('video')}.") from None


def check_audience_fits(audience: Audience, ladder: Ladder) -> None:
    """Refuse the audience of a longer video, whose viewers go on after this one's end."""
    viewers = audience.viewers_per_step()
    duration_s = float(ladder.duration_s)
    first_late_step = math.ceil((duration_s * (1 + _OVERRUN_SHARE) + _OVERRUN_S) * RATE_HZ)
    late = viewers[max(first_late_step - audience.first_step, 0) :]
    if late.any() and late.max() >= _OUTLASTING_SHARE * viewers.max():
        raise ViewcastError(
            f"{ladder.video.path} lasts {duration_s:.1f} s, but the viewers of {audience.video!r} "
            f"go on until {(audience.steps.stop - 1) / RATE_HZ:.1f} s. They watched another video "
            "or another cut, or their time is not media time."
        )


def check_versions(versions: int) -> None:
    if versions == 1 or not 0 <= versions <= MAX_VERSIONS:
        raise ViewcastError(
            f"{option('versions', versions)} is out of range. Give 2 to {MAX_VERSIONS}, "
            "or 0 for no steering."
        )


def plan_encode(
    ladder: Ladder,
    output: OutputFolder,
    audience: Audience,
    video_id: str,
    versions: int = 0,
    keep_ordinary: bool = False,
    ambisonics: str | None = None,
) -> EncodePlan:
    """Check the inputs and make the quality maps. Nothing is written.

    Where `output` already holds this video, a segment keeps its maps until it has gained or lost
    five viewers, so that comparing two encodes gives nobody's path away.
    """
    check_versions(versions)
    check_audience_fits(audience, ladder)
    tracks = sound_tracks(ladder.video, ambisonics)
    segment_s = float(ladder.segment_s)
    published = output.current()
    recipe = _recipe(ladder, (video_id, versions, keep_ordinary, ambisonics))
    detail = None
    if published and published.recipe == recipe:
        detail = unpack_detail(output.read(f"{published.folder}/{DETAIL_FILE}"))
    if detail is None:
        detail = relative_errors(ladder)
    maps = quality_maps(audience, detail, segment_s, versions)
    viewers = segment_viewers(audience, segment_s, ladder.segments)
    if audience.viewers and not viewers.any():
        logger.warning(
            "No moment of %r has %d viewers, and fewer could be identified from the encode. "
            "It follows people's general habits instead.",
            *(video_id, MIN_VIEWERS),
        )

    earlier, expected_saving = _same_timeline(published, video_id, ladder), 0.0
    if earlier and output.read(f"{earlier.folder}/{maps_path(0)}") is None:
        earlier = None  # Its subfolder was deleted.
    has_changed = True
    if earlier is not None:
        old_maps, old_viewers = _stored_maps(output, earlier)
        attention = attention_of(
            heading_densities(publishable(audience), segment_s, ladder.segments)
        )
        old_cost, new_cost = (expected_cost(m[:, 0], attention) for m in (old_maps, maps))
        held = ~segments_to_update(old_viewers, viewers)
        if _is_another_audience(old_maps[held], old_viewers[held], maps[held], viewers[held]):
            held[:], earlier = False, None
        held_versions = slice(None) if old_maps.shape == maps.shape else slice(1)
        maps[held, held_versions] = old_maps[held, held_versions]
        viewers[held] = old_viewers[held]
        expected_saving = float((old_cost - new_cost)[~held].sum() / old_cost.sum())
        has_changed = not held.all()

    if published and published.recipe == recipe and not has_changed:
        folder = published.folder
    else:
        # The published name is part of the new one, so that no name is ever used twice.
        # Another build of the encoder might write other headers, so it must not resume this job.
        history = (published and published.folder, av.__version__)
        folder = _digest(recipe, maps.tobytes(), viewers.tobytes(), history)
    return EncodePlan(
        ladder=ladder,
        video_id=video_id,
        tracks=tracks,
        audience=audience,
        detail=detail,
        maps=maps,
        viewers=viewers,
        keep_ordinary=keep_ordinary,
        recipe=recipe,
        folder=folder,
        earlier=earlier,
        expected_saving=expected_saving,
    )


def _same_timeline(published: Encode | None, video_id: str, ladder: Ladder) -> Encode | None:
    """The published encode, if it cuts the same video into the same segments."""
    if published is None:
        return None
    theirs = (published.video, published.segments, published.segment_s, published.half_sphere)
    ours = (video_id, ladder.segments, float(ladder.segment_s), ladder.video.half_sphere)
    return published if theirs == ours else None


def _is_another_audience(old_maps: Ints, old_viewers: Ints, maps: Ints, viewers: Ints) -> bool:
    """Whether maps moved more than their newcomers explain, as when the logs were corrected."""
    old, new = (implied_attention(each[:, 0]) for each in (old_maps, maps))
    moved_share = np.abs(new - old).sum(axis=(1, 2)) / 2
    newcomers_share = (np.abs(viewers - old_viewers) + 1) / np.maximum(viewers, 1)
    return bool(moved_share.sum() > (newcomers_share + _ROUNDING_SHARE).sum())


def _stored_maps(output: OutputFolder, encode: Encode) -> tuple[Ints, Ints]:
    maps, viewers = [], []
    for page in range(encode.pages):
        path = f"{encode.folder}/{maps_path(page)}"
        for segment in parse_stored(
            MapsPage, output.read(path) or b"", f"{output}/{path}"
        ).segments:
            maps.append([unpack_map(text) for text in segment.maps])
            viewers.append(segment.viewers)
    return np.array(maps), np.array(viewers)


def _recipe(ladder: Ladder, options: tuple[object, ...]) -> str:
    settings = (ladder.rungs, ladder.segment_frames, ladder.codec, ladder.preset)
    source = _source_mark(ladder.video.path)
    return _digest(source, ladder.video.geometry, settings, options, FORMAT_VERSION)


def _source_mark(source: Location) -> object:
    """It changes with the file. A store's own checksum spares downloading the video."""
    if isinstance(source, Path):
        with source.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    with reaching(source):
        return source.fs.checksum(source.path)


def _digest(*parts: object) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part if isinstance(part, bytes) else repr(part).encode())
    return digest.hexdigest()[:NAME_DIGITS]
