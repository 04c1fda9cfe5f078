"""One video's encode in progress: which tasks are left, and publishing once none is."""

import math
from collections.abc import Iterator
from typing import TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError

from viewcast.adaptation.encodes import (
    DASH_MANIFEST,
    HLS_MANIFEST,
    PAGE_SEGMENTS,
    Encode,
    EncodedRung,
    EncodedSound,
    SegmentMeasures,
    init_path,
    segment_path,
)
from viewcast.encoding.detail import DETAIL_FILE, pack_detail
from viewcast.encoding.manifests import (
    PLAYLIST,
    SegmentTimes,
    dash_manifest,
    hls_master,
    hls_playlist,
)
from viewcast.encoding.output_folder import PROGRESS, OutputFolder
from viewcast.encoding.pages import page_files
from viewcast.encoding.planning import EncodePlan
from viewcast.encoding.segments import consecutive_runs
from viewcast.encoding.tasks import (
    EncodeTask,
    Files,
    SegmentRecord,
    SoundRecord,
    SoundTask,
    Variant,
    VideoTask,
    sound_record_path,
)
from viewcast.media.sound_tracks import SoundTrack

_LONGEST_TASK_S = 60
"""Each task starts with a seek, which decodes frames for nothing. This much makes up for it."""
_Record = TypeVar("_Record", bound=BaseModel)


class EncodeJob:
    """Carries out a plan. Run `tasks` and `store` their files until none is left, then `finish`.

    All progress is in the output folder, so a new job with the same plan resumes a killed one.
    """

    def __init__(self, plan: EncodePlan, output: OutputFolder) -> None:
        self.plan, self._output, self._ladder = plan, output, plan.ladder
        streams = tuple(f"video-{rung.name}" for rung in plan.ladder.rungs)
        self._versions = [
            Variant(f"version{version}", streams, version, is_measured=plan.versions > 0)
            for version in range(plan.versions + 1)
        ]
        self._ordinary = self._matched = None
        if plan.versions or plan.keep_ordinary:
            self._ordinary = Variant("ordinary", None, 0, is_measured=plan.versions > 0)
        if plan.keep_ordinary:
            streams = tuple(f"ordinary-{rung.name}" for rung in plan.ladder.rungs)
            self._matched = Variant("matched", streams, 0, is_measured=False)
        self._variants = [*self._versions, *filter(None, (self._ordinary, self._matched))]

    @property
    def frames(self) -> int:
        """How many frames the whole job decodes."""
        return len(self._variants) * self._ladder.video.frame_count

    def published(self) -> Encode | None:
        """This plan's encode, if the folder already serves it whole."""
        current = self._output.current()
        if current is None or current.folder != self.plan.folder:
            return None
        stored = self._output.sizes(current.folder)
        segments = range(self._ladder.segments)
        media = [p for each in self._variants for n in segments for p in each.media_paths(n)]
        media += [segment_path(track.name, n) for track in self.plan.tracks for n in segments]
        is_whole = all(map(stored.get, media)) and not any(p.startswith(PROGRESS) for p in stored)
        has_manifests = all(map(self._output.read, (DASH_MANIFEST, HLS_MANIFEST)))
        return current if is_whole and has_manifests else None

    def tasks(self, workers: int) -> list[EncodeTask]:
        """The work that can start now, cut so that this many workers share it evenly."""
        stored = self._output.sizes(self.plan.folder)
        left = {variant: self._segments_left(variant, stored) for variant in self._variants}
        if self._matched and left[self._versions[0]]:
            del left[self._matched]  # It needs that one's sizes.
        longest = math.ceil(_LONGEST_TASK_S / self._ladder.segment_s)
        fair_share = math.ceil(sum(map(len, left.values())) / workers)

        tasks: list[EncodeTask] = [
            SoundTask(self._ladder, track)
            for track in self.plan.tracks
            if not self._has_sound(track, stored)
        ]
        for variant, segments in left.items():
            for run in consecutive_runs(segments):
                pieces = math.ceil(len(run) / min(longest, fair_share))
                tasks += [
                    self._task(variant, part.tolist()) for part in np.array_split(run, pieces)
                ]
        return tasks

    def frames_left(self) -> int:
        stored = self._output.sizes(self.plan.folder)
        left = (n for variant in self._variants for n in self._segments_left(variant, stored))
        return sum(len(self._ladder.frames_of(number)) for number in left)

    def store(self, files: Files) -> None:
        for path, contents in files.items():
            self._output.write(f"{self.plan.folder}/{path}", contents)

    def finish(self) -> Encode:
        """Write the pages and the playlists, and publish."""
        plan, ladder = self.plan, self._ladder
        self.store({DETAIL_FILE: pack_detail(plan.detail)})
        for page, first in enumerate(range(0, ladder.segments, PAGE_SEGMENTS)):
            numbers = range(first, min(first + PAGE_SEGMENTS, ladder.segments))
            self.store(page_files(plan, self._output, page, list(map(self._measures, numbers))))

        rate = ladder.video.frame_rate
        frames = [len(ladder.frames_of(number)) for number in range(ladder.segments)]
        pictures = SegmentTimes(rate.numerator, 0, [count * rate.denominator for count in frames])
        rungs = sorted(self._rungs(pictures), key=lambda rung: rung.mean_bps)
        timelines = dict.fromkeys((rung.name for rung in rungs), pictures)
        sound = []
        for track in plan.tracks:
            record = self._read(SoundRecord, sound_record_path(track))
            timelines[track.name] = SegmentTimes(
                track.timescale, record.starts[0], record.durations
            )
            sound.append(_described(track, *timelines[track.name].rates_bps(record.bytes)))
        for name, timeline in timelines.items():
            self.store({f"{name}/{PLAYLIST}": hls_playlist(timeline).encode()})

        encode = Encode(
            video=plan.video_id,
            folder=plan.folder,
            recipe=plan.recipe,
            duration_s=float(ladder.duration_s),
            segment_s=float(ladder.segment_s),
            segments=ladder.segments,
            codec=ladder.codec,
            preset=ladder.preset,
            layout=ladder.video.geometry.layout,
            half_sphere=ladder.video.half_sphere,
            versions=plan.versions,
            audience_viewers=int(plan.viewers.max()),
            has_audience_pages=plan.has_audience_pages,
            rungs=rungs,
            sound=sound,
        )
        manifests = {
            DASH_MANIFEST: dash_manifest(encode, ladder.video, timelines),
            HLS_MANIFEST: hls_master(encode, ladder.video),
        }
        return self._output.publish(encode, manifests)

    def _task(self, variant: Variant, segments: list[int]) -> VideoTask:
        if variant in self._versions:
            maps = {number: self.plan.maps[number, variant.version] for number in segments}
            return VideoTask(self._ladder, variant, dict(maps))
        sizes = None
        if variant == self._matched:
            sizes = {number: self._record(self._versions[0], number).bytes for number in segments}
        return VideoTask(self._ladder, variant, dict.fromkeys(segments), sizes)

    def _segments_left(self, variant: Variant, stored: dict[str, int]) -> list[int]:
        def is_done(number: int) -> bool:
            record = self._record_if_whole(SegmentRecord, variant.record_path(number), stored)
            sizes = [stored.get(path) for path in variant.media_paths(number)]
            return record is not None and (not variant.streams or sizes == record.bytes)

        return [number for number in range(self._ladder.segments) if not is_done(number)]

    def _has_sound(self, track: SoundTrack, stored: dict[str, int]) -> bool:
        record = self._record_if_whole(SoundRecord, sound_record_path(track), stored)
        if record is None or init_path(track.name) not in stored:
            return False
        sizes = [stored.get(segment_path(track.name, n)) for n in range(len(record.bytes))]
        return sizes == record.bytes

    def _record_if_whole(
        self, kind: type[_Record], path: str, stored: dict[str, int]
    ) -> _Record | None:
        try:
            return self._read(kind, path) if path in stored else None
        except ValidationError:
            return None  # The job was killed while writing it.

    def _read(self, kind: type[_Record], path: str) -> _Record:
        return kind.model_validate_json(self._output.read(f"{self.plan.folder}/{path}") or b"")

    def _record(self, variant: Variant, segment: int) -> SegmentRecord:
        return self._read(SegmentRecord, variant.record_path(segment))

    def _sizes(self, variant: Variant) -> np.ndarray:
        """(segments, rungs) bytes."""
        return np.array([self._record(variant, n).bytes for n in range(self._ladder.segments)])

    def _rungs(self, timeline: SegmentTimes) -> Iterator[EncodedRung]:
        first = self._versions[0]
        sizes = {v: self._sizes(v) for v in (first, self._ordinary, self._matched) if v}

        def mean_bps(variant: Variant | None, index: int) -> int | None:
            return timeline.rates_bps(sizes[variant][:, index])[0] if variant else None

        for index, rung in enumerate(self._ladder.rungs):
            frame = self._ladder.converter(rung.height)
            mean, peak = timeline.rates_bps(sizes[first][:, index])
            yield EncodedRung(
                name=(first.streams or ())[index],
                height=rung.height,
                crf=rung.crf,
                max_kbps=rung.max_kbps,
                frame_width=frame.width,
                frame_height=frame.height,
                codecs=self._record(first, 0).codecs[index],
                mean_bps=mean,
                peak_bps=peak,
                ordinary_mean_bps=mean_bps(self._ordinary, index),
                matched_name=(self._matched.streams or ())[index] if self._matched else None,
                matched_mean_bps=mean_bps(self._matched, index),
            )

    def _measures(self, number: int) -> dict[str, SegmentMeasures]:
        versions = [self._record(variant, number) for variant in self._versions]
        ordinary = self._ordinary and self._record(self._ordinary, number)
        matched = self._matched and self._record(self._matched, number)
        return {
            name: SegmentMeasures(
                bytes=[version.bytes[rung] for version in versions],
                errors=[version.errors[rung] for version in versions if version.errors],
                ordinary_bytes=ordinary.bytes[rung] if ordinary else None,
                ordinary_errors=ordinary.errors[rung] if ordinary and ordinary.errors else None,
                matched_bytes=matched.bytes[rung] if matched else None,
            )
            for rung, name in enumerate(self._versions[0].streams or ())
        }


def _described(track: SoundTrack, mean_bps: int, peak_bps: int) -> EncodedSound:
    return EncodedSound(
        name=track.name,
        label=track.label,
        language=track.language,
        codecs=track.codec,
        channels=track.channels,
        sample_rate=track.sample_rate,
        is_default=track.is_default,
        is_ambisonic=track.is_ambisonic,
        mean_bps=mean_bps,
        peak_bps=peak_bps,
    )
