"""What the service knows of each video, opened on demand and kept in step with its files."""

import asyncio
import logging
from bisect import bisect
from collections import OrderedDict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from time import perf_counter
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from viewcast.adaptation.manifest import Manifest
from viewcast.adaptation.plans import check_length
from viewcast.audience.sums import COUNT, MAX_SPAN_STEPS, Audience
from viewcast.errors import ViewcastError
from viewcast.forecasting.predictor import Predictor
from viewcast.media.content import Content
from viewcast.models.maps import NO_MAPS
from viewcast.models.observations import VideoContext
from viewcast.serving.generated import generated_audience
from viewcast.serving.limits import RefusalError
from viewcast.serving.metrics import Metrics
from viewcast.serving.settings import GENERATED_ID, Settings
from viewcast.serving.sources import (
    watch_audiences,
    watch_content,
    watch_manifests,
    watch_published_audience,
)
from viewcast.serving.store import AudienceStore, StoreError
from viewcast.serving.wording import serve_option
from viewcast.traces.clock import STEP_S

REFRESH_S = 1.0

_REST_PER_SCAN = 50
"""Looking at the files takes about a fiftieth of the time, however large the catalogue."""
_LONGEST_REST_S = 60.0
_RECEIPT_SWEEP_S = 3600
_KEEP_OPEN = 128
_UNKNOWN_IDS_LOGGED = 10
_logger = logging.getLogger("viewcast")


@dataclass(eq=False)
class ServedVideo:
    """One video, as all its viewers share it."""

    id: str
    scenes: Sequence[VideoContext]
    """One for each stretch that the audience watched, in order. There is always one."""
    borders_s: Sequence[float]
    """The media times at which one scene gives way to the next."""
    viewers: int
    manifest: Manifest | None
    files_version: Hashable
    store_stamp: int

    def scene_at(self, time_s: float) -> VideoContext:
        """The scene whose audience is nearest to a media time."""
        return self.scenes[bisect(self.borders_s, time_s)]

    @property
    def watched_until_s(self) -> float:
        """The last media time that the audience holds."""
        audience = self.scenes[-1].audience
        return audience.steps.stop * STEP_S if audience else 0.0

    def facts(self) -> dict[str, Any]:
        """The fields of `messages.VideoFacts`."""
        layout = None
        if (manifest := self.manifest) is not None:
            names = ("rows", "cols", "segment_s", "segments", "sizes")
            layout = {name: getattr(manifest, name) for name in names}
            layout["rung_bits"] = manifest.bits.sum(axis=1).mean(axis=0).round().tolist()
        return {"video": self.id, "audience_viewers": self.viewers, "manifest": layout}


class VideoCache:
    """Opens videos in threads. Each is replaced whole, so that no batch sees half a change."""

    def __init__(self, settings: Settings, predictor: Predictor, metrics: Metrics) -> None:
        self._settings, self._predictor, self._metrics = settings, predictor, metrics
        self._audiences = watch_audiences(settings)
        self._content = watch_content(settings)
        self._manifests = watch_manifests(settings)
        self._published = watch_published_audience(settings)
        self._sources = (self._audiences, self._content, self._manifests, self._published)
        self.store = None
        if settings.store is not None:
            self.store = AudienceStore(settings.store, writable=settings.write_token is not None)

        self._open: WeakValueDictionary[str, ServedVideo] = WeakValueDictionary()
        # Apart, so that a run of unknown ids cannot push out the videos that took long to open.
        self._kept_known: OrderedDict[str, ServedVideo] = OrderedDict()
        self._kept_unknown: OrderedDict[str, ServedVideo] = OrderedDict()
        self._opening: dict[str, asyncio.Task[ServedVideo]] = {}
        self._refreshing = asyncio.Lock()
        self._unknown_logged = 0
        self._errors_logged: set[str] = set()

    async def get(self, video_id: str) -> ServedVideo:
        """A video, which need not have an audience or a manifest.

        Raises:
            RefusalError: Its files are faulty, or it lacks the maps that the model reads.
        """
        if (video := self._open.get(video_id)) is None:
            if video_id not in self._opening:
                task = asyncio.create_task(asyncio.to_thread(self._read_first, video_id))
                self._opening[video_id] = task
                task.add_done_callback(lambda _: self._opening.pop(video_id))
            video = self._open.setdefault(video_id, await asyncio.shield(self._opening[video_id]))
        is_known = video.viewers > 0 or video_id in self._manifests.current.by_video
        kept = self._kept_known if is_known else self._kept_unknown
        kept[video_id] = video
        kept.move_to_end(video_id)
        if len(kept) > _KEEP_OPEN:
            kept.popitem(last=False)
        return video

    def add(self, posted: Sequence[Audience], receipt: bytes) -> bool:
        """`AudienceStore.add`, for a post whose times fit the video's files. It blocks.

        Earlier posts are not asked, so that a stray one cannot shut out the true ones.
        """
        assert self.store is not None
        video_id, start, stop = posted[0].video, posted[0].steps.start, posted[-1].steps.stop
        if (manifest := self._manifests.current.by_video.get(video_id)) is not None:
            check_length(video_id, (stop - 1) * STEP_S, manifest)
        if (earlier := self._earlier_audience(video_id)).viewers:
            span_steps = max(stop, earlier.steps.stop) - min(start, earlier.steps.start)
            if span_steps > MAX_SPAN_STEPS:
                raise ViewcastError(
                    f"With this viewing, the audience of {video_id!r} would span over 12 hours. "
                    "Is its time the video's own?"
                )
        return self.store.add(posted, receipt)

    def count_viewers(self, video_id: str) -> int:
        """The viewers in the catalogue and in the store together. It blocks."""
        assert self.store is not None
        return self._earlier_audience(video_id).viewers + self.store.viewers(video_id)

    async def refresh(self, only: str | None = None) -> None:
        """Read those open videos anew whose files have changed, or which have new posts."""
        async with self._refreshing:
            videos = [video for video in self._open.values() if only in (None, video.id)]
            stamps = {video.id: video.store_stamp for video in videos}
            if self.store is not None:
                with self._keeping_what_is_open():
                    stamps = await asyncio.to_thread(self.store.stamps, list(stamps))
            for video in videos:
                has_new_posts = stamps.get(video.id, 0) != video.store_stamp
                if has_new_posts or self._files_version(video.id) != video.files_version:
                    with self._keeping_what_is_open():
                        # In place, since open sockets hold on to the video.
                        vars(video).update(vars(await asyncio.to_thread(self._read, video.id)))

    async def follow_files(self) -> None:
        """Take up new audiences, manifests and analyses, for as long as the service runs."""
        scan_s = 0.0
        while True:
            await asyncio.sleep(min(max(REFRESH_S, _REST_PER_SCAN * scan_s), _LONGEST_REST_S))
            scan_s = await asyncio.to_thread(self._reopen_sources)
            await self.refresh()

    async def follow_store(self) -> None:
        """Take up what any worker has posted, or a new snapshot, likewise."""
        assert self.store is not None
        while True:
            if self.store.writable:
                with suppress(StoreError):  # The next refresh reports it.
                    await asyncio.to_thread(self.store.forget_old_receipts)
            for _ in range(round(_RECEIPT_SWEEP_S / REFRESH_S)):
                await asyncio.sleep(REFRESH_S)
                await self.refresh()
            self._errors_logged.clear()

    def _reopen_sources(self) -> float:
        """Gives the seconds that it took."""
        began = perf_counter()
        for source in self._sources:
            with self._keeping_what_is_open():
                source.reopen_if_changed()
        return perf_counter() - began

    def _files_version(self, video_id: str) -> Hashable:
        return tuple(source.version(video_id) for source in self._sources)

    def _read_first(self, video_id: str) -> ServedVideo:
        try:
            video = self._read_with_second_look(video_id)
        except RefusalError:
            raise
        except (ViewcastError, OSError) as error:
            _logger.error("Cannot open video %r: %s", video_id, error)
            raise RefusalError(500, "This video's files are faulty. See the log.") from None
        is_missing = self._audiences.current is not None and not video.viewers
        if is_missing and self._unknown_logged < _UNKNOWN_IDS_LOGGED:
            self._unknown_logged += 1
            _logger.warning("%r has no audience, so its forecasts rest on poses alone.", video_id)
        return video

    def _read_with_second_look(self, video_id: str) -> ServedVideo:
        try:
            return self._read(video_id, needs_posts=False)
        except RefusalError:
            raise
        except (ViewcastError, OSError):
            self._reopen_sources()  # Its files may have been replaced since the last look.
            return self._read(video_id, needs_posts=False)

    def _read(self, video_id: str, needs_posts: bool = True) -> ServedVideo:
        # Versions are read before what they stand for, so that no change between is missed.
        files_version, stamp = self._files_version(video_id), 0
        content = self._content_of(video_id)
        stretches = [self._earlier_audience(video_id)]
        try:
            if self.store is not None and (found := self.store.stamps([video_id])):
                stretches, stamp = self.store.stretches(video_id, stretches[0]), found[video_id]
        except StoreError as error:
            if needs_posts:
                raise
            self._note(error)  # Viewers are still served, and a later refresh adds the posts.
        for audience in stretches:
            # The first look-up totals all steps, which is better done here than in a batch.
            audience.window_sums(np.array(0), np.array(0), np.array(COUNT))
        scenes = [self._predictor.scene(a, content, self._settings.live) for a in stretches]
        borders_s = [STEP_S * (a.steps.stop + b.steps.start) / 2 for a, b in pairwise(stretches)]
        viewers, manifest = stretches[0].viewers, self._manifest(video_id)
        return ServedVideo(video_id, scenes, borders_s, viewers, manifest, files_version, stamp)

    def _earlier_audience(self, video_id: str) -> Audience:
        if (catalogue := self._audiences.current) is not None and video_id in catalogue:
            return catalogue[video_id]
        if video_id == self._settings.page_video and self._published.current is not None:
            return self._published.current
        return generated_audience() if video_id == GENERATED_ID else Audience(video_id)

    def _content_of(self, video_id: str) -> Content | None:
        is_unread = self._predictor.config.maps == NO_MAPS or video_id == GENERATED_ID
        if (library := self._content.current) is None or is_unread:
            return None
        if video_id not in library:
            raise RefusalError(
                404, f"{serve_option('content')} has no video {video_id!r}. Analyze it first."
            )
        return library.get(video_id)

    def _manifest(self, video_id: str) -> Manifest | None:
        by_video, ladder = self._manifests.current
        if (manifest := by_video.get(video_id, ladder)) is not None:
            _ = manifest.upgrades  # Likewise worked out on first use.
        return manifest

    @contextmanager
    def _keeping_what_is_open(self) -> Iterator[None]:
        """A file that is faulty, or still being copied, must not stop the viewers."""
        try:
            yield
        except (ViewcastError, OSError) as error:
            self._note(error)

    def _note(self, error: Exception) -> None:
        is_stores = isinstance(error, StoreError)
        (self._metrics.store_errors if is_stores else self._metrics.reload_errors).inc()
        if (message := str(error)) not in self._errors_logged:
            self._errors_logged.add(message)
            _logger.error("%s The service goes on with what it had.", message)
