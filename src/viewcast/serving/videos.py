"""What the service knows of each video, opened on demand and kept in step with the store."""

import asyncio
import logging
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from viewcast.adaptation.loading import ManifestLibrary, is_library, load_manifest
from viewcast.adaptation.manifest import Manifest
from viewcast.adaptation.plans import check_length
from viewcast.audience.catalogue import Catalogue
from viewcast.audience.sums import COUNT, Audience
from viewcast.errors import ViewcastError
from viewcast.forecasting.predictor import Predictor
from viewcast.media.content import Content, ContentLibrary
from viewcast.models.maps import NO_MAPS
from viewcast.models.observations import Scene
from viewcast.serving.generated import generated_audience
from viewcast.serving.limits import RefusalError
from viewcast.serving.metrics import Metrics
from viewcast.serving.settings import GENERATED_ID, Settings
from viewcast.serving.store import AudienceStore, StoreError, joint_span, span_of
from viewcast.traces.clock import STEP_S

REFRESH_S = 1.0
PAGE_LADDER = "2000,4000,8000,16000,32000"
"""For the live page's video, if it has no manifest."""

_KEEP_OPEN = 128
_UNKNOWN_IDS_LOGGED = 10
_logger = logging.getLogger("viewcast")


@dataclass(eq=False)
class Video:
    id: str
    scene: Scene
    manifest: Manifest | None
    stamp: int = 0
    """The store's, when this audience was read from it."""

    @property
    def viewers(self) -> int:
        return self.scene.audience.viewers if self.scene.audience else 0

    def facts(self) -> dict[str, Any]:
        """The fields of `messages.VideoFacts`."""
        layout = None
        if (manifest := self.manifest) is not None:
            names = ("rows", "cols", "segment_s", "segments", "sizes")
            layout = {name: getattr(manifest, name) for name in names}
            layout["rung_bits"] = manifest.bits.sum(axis=1).mean(axis=0).round().tolist()
        return {"video": self.id, "audience_viewers": self.viewers, "manifest": layout}


class Videos:
    """Files are read in threads. An audience is replaced whole, so no batch sees half a post."""

    def __init__(self, settings: Settings, predictor: Predictor, metrics: Metrics) -> None:
        self._settings, self._predictor, self._metrics = settings, predictor, metrics
        self._catalogue = None
        if settings.audience is not None:
            self._catalogue = Catalogue(settings.audience, settings.direction)
        self._content = ContentLibrary(settings.content) if settings.content else None
        self._manifests: ManifestLibrary | dict[str, Manifest] = {}
        self._ladder: Manifest | None = None
        if (source := settings.manifests) is not None:
            self._find_manifests(source)
        self.store = None
        if settings.store is not None:
            self.store = AudienceStore(settings.store, writable=settings.write_token is not None)

        self._open: WeakValueDictionary[str, Video] = WeakValueDictionary()
        # Apart, so that a run of unknown ids cannot push out the videos that took long to open.
        self._kept: tuple[OrderedDict[str, Video], ...] = (OrderedDict(), OrderedDict())
        self._opening: dict[str, asyncio.Task[Video]] = {}
        self._refreshing = asyncio.Lock()
        self._unknown_logged = 0
        self._store_failing = False

    async def get(self, video_id: str) -> Video:
        if (video := self._open.get(video_id)) is None:
            if video_id not in self._opening:
                task = asyncio.create_task(asyncio.to_thread(self._read, video_id))
                self._opening[video_id] = task
                task.add_done_callback(lambda _: self._opening.pop(video_id))
            video = self._open.setdefault(video_id, await asyncio.shield(self._opening[video_id]))
        kept = self._kept[video.viewers > 0 or video_id in self._manifests]
        kept[video_id] = video
        kept.move_to_end(video_id)
        if len(kept) > _KEEP_OPEN:
            kept.popitem(last=False)
        return video

    def add(self, posted: Audience, receipt: bytes) -> tuple[bool, int]:
        """`AudienceStore.add`, whose count of viewers here includes the catalogue's. It blocks."""
        assert self.store is not None
        base = self._base_audience(posted.video)
        if (manifest := self._manifests.get(posted.video)) is not None:
            check_length(posted.video, (span_of(posted)[1] - 1) * STEP_S, manifest)
        if len(base.sums):
            joint_span(posted, *span_of(base))
        counted, viewers = self.store.add(posted, receipt)
        return counted, base.viewers + viewers

    async def refresh(self, only: str | None = None) -> None:
        """Take in what any worker has posted to the open videos, or a new snapshot."""
        assert self.store is not None
        async with self._refreshing:
            videos = [video for video in self._open.values() if only in (None, video.id)]
            try:
                stamps = await asyncio.to_thread(self.store.stamps, [video.id for video in videos])
            except StoreError as error:
                self._note_store_error(error)
                return
            for video in videos:
                if stamps.get(video.id, 0) != video.stamp:
                    try:
                        audience, video.stamp = await asyncio.to_thread(self._audience, video.id)
                        video.scene = video.scene._replace(audience=audience)
                    except (ViewcastError, OSError) as error:
                        self._note_store_error(error)

    async def follow_store(self) -> None:
        """Runs for as long as the service."""
        assert self.store is not None
        while True:
            if self.store.writable:
                with suppress(StoreError):  # The next refresh reports it.
                    await asyncio.to_thread(self.store.forget_old_receipts)
            for _ in range(round(3600 / REFRESH_S)):
                await asyncio.sleep(REFRESH_S)
                await self.refresh()
            self._store_failing = False

    def _find_manifests(self, source: str) -> None:
        if is_library(source):
            self._manifests = ManifestLibrary(source, self._settings.tiles)
        elif (manifest := load_manifest(source, self._settings.tiles)).duration_s is None:
            self._ladder = manifest
        else:
            # Real sizes belong to one video: the one that the file or the package is named after.
            path = Path(source).resolve()
            package = path if path.is_dir() else path.parent if path.stem == "manifest" else None
            ids = [package.name if package else path.stem]
            ids += [self._settings.page_video] if self._settings.video else []
            self._manifests = dict.fromkeys(ids, manifest)

    def _read(self, video_id: str) -> Video:
        content = self._content_of(video_id)
        try:
            try:
                audience, stamp = self._audience(video_id)
            except StoreError as error:
                # Viewers are still served, and a later refresh adds the posts.
                self._note_store_error(error)
                audience, stamp = self._base_audience(video_id), 0
            scene = self._predictor.scene(audience, content, self._settings.live)
            video = Video(video_id, scene, self._manifest(video_id), stamp)
        except (ViewcastError, OSError) as error:
            _logger.error("Cannot open video %r: %s", video_id, error)
            raise RefusalError(500, "This video's files are faulty. See the log.") from None
        expected = self._catalogue is not None and not video.viewers
        if expected and self._unknown_logged < _UNKNOWN_IDS_LOGGED:
            self._unknown_logged += 1
            _logger.warning("%r has no audience, so its forecasts rest on poses alone.", video_id)
        return video

    def _base_audience(self, video_id: str) -> Audience:
        if self._catalogue is not None and video_id in self._catalogue:
            return self._catalogue[video_id]
        return generated_audience() if video_id == GENERATED_ID else Audience(video_id)

    def _audience(self, video_id: str) -> tuple[Audience, int]:
        audience, stamp = self._base_audience(video_id), 0
        # The stamp is read first, so a post that comes between the two is taken in again later.
        if self.store is not None and (stamp := self.store.stamps([video_id]).get(video_id, 0)):
            audience = audience.merge(self.store.audience(video_id))
        # The first look-up totals the whole video, which is better done here than in a batch.
        audience.window_sums(np.array(0), np.array(0), np.array(COUNT))
        return audience, stamp

    def _content_of(self, video_id: str) -> Content | None:
        unread = self._predictor.config.maps == NO_MAPS or video_id == GENERATED_ID
        if self._content is None or unread:
            return None
        if video_id not in self._content:
            raise RefusalError(404, f"--content has no video {video_id!r}. Analyze it first.")
        return self._content.get(video_id)

    def _manifest(self, video_id: str) -> Manifest | None:
        manifest = self._manifests.get(video_id, self._ladder)
        if manifest is None and video_id == self._settings.page_video:
            manifest = load_manifest(PAGE_LADDER, self._settings.tiles)
        if manifest is not None:
            _ = manifest.upgrades  # Likewise worked out on first use.
        return manifest

    def _note_store_error(self, error: Exception) -> None:
        self._metrics.store_errors.inc()
        if not self._store_failing:
            _logger.error("%s The audiences stay as they were.", error)
        self._store_failing = True
