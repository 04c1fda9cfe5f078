"""What the service does, whichever protocol asks."""

import asyncio
import logging
from functools import partial
from typing import Any

import numpy as np

from viewcast.adaptation.manifest import Manifest
from viewcast.adaptation.rate_control import RateController, buffer_fill
from viewcast.errors import ViewcastError, worded_by
from viewcast.forecasting.loading import load
from viewcast.logs.conventions import Convention
from viewcast.serving import limits, messages
from viewcast.serving.answering import Job, Reply, RungRequest, Span, answer
from viewcast.serving.batching import Batcher
from viewcast.serving.grids import GridCache
from viewcast.serving.limits import RefusalError
from viewcast.serving.messages import Question, SegmentWanted, parse, with_samples
from viewcast.serving.metrics import Metrics
from viewcast.serving.posting import read_post
from viewcast.serving.settings import Settings
from viewcast.serving.store import StoreError
from viewcast.serving.videos import VideoCache
from viewcast.serving.viewers import Viewer, gaze_as_poses
from viewcast.serving.wording import serve_option
from viewcast.traces.clock import MAX_MEDIA_TIME_S


class Service:
    """One worker's model, videos and batches. Its methods raise `ViewcastError` on bad input."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.metrics = settings, Metrics()
        self.predictor = load(settings.model)
        self.predictor.allow_other_maps = settings.allow_other_maps
        self.videos = VideoCache(settings, self.predictor, self.metrics)
        self.batcher = Batcher(partial(answer, self.predictor), self.metrics)
        self._grids = GridCache()
        self._posting = asyncio.Lock()
        convention, most = settings.convention, limits.MAX_QUESTION_SAMPLES
        self.request_model = with_samples(messages.ForecastRequest, convention, most)
        self.message_model = with_samples(messages.StreamMessage, convention, most)
        self.plain_message_model = with_samples(messages.StreamMessage, Convention(), most)
        self.post_model = with_samples(messages.ViewingPost, convention, limits.MAX_VIEWING_SAMPLES)

    async def forecast(self, body: bytes) -> Reply:
        """Answer the JSON of a `ForecastRequest`, with the state for the viewer's next one."""
        request = parse(self.request_model, body)
        video = await self.videos.get(request.video)
        convention, direction = self.settings.convention, self.settings.direction
        viewer = Viewer(self.predictor, video, convention, request.state, direction)
        await viewer.take(request.samples)
        return await self.ask(viewer, request) | {"state": viewer.state()}

    async def ask(self, viewer: Viewer, question: Question) -> Reply:
        """Answer in the next batch. Give the viewer no samples until this is done."""
        viewer.catch_up()
        if (now := viewer.tracker.time) is None:
            raise ViewcastError("There are no samples to forecast from. Send at least one.")
        tiles = rung_request = None
        if wanted := question.tiles:
            grid = await self._grids.ready(wanted.rows, wanted.cols, question.fov)
            tiles = Span(grid, wanted.duration, now if wanted.start is None else wanted.start)
        if segment := question.segment:
            if (manifest := viewer.video.manifest) is None:
                cure = f"Add one to {serve_option('manifests')}."
                raise RefusalError(404, f"{viewer.video.id!r} has no manifest. {cure}")
            count = manifest.segments or int(MAX_MEDIA_TIME_S / manifest.segment_s)
            if segment.index >= count:
                raise ViewcastError(f"segment.index: this video has segments 0 to {count - 1}.")
            grid = await self._grids.ready(manifest.rows, manifest.cols, question.fov)
            span = Span(grid, manifest.segment_s, segment.index * manifest.segment_s)
            rung_request = RungRequest(
                span, manifest, segment.index, _budget_bits(segment, manifest)
            )
        reply = await self.batcher.submit(Job(viewer, tiles, rung_request))
        if not viewer.video.viewers:
            self.metrics.unknown_videos.inc()
        return reply

    async def post(self, body: bytes, key: str) -> dict[str, Any]:
        """Add the JSON of a `ViewingPost`, sent with the idempotency `key`, to its audience.

        It returns the fields of a `Receipt`, once the viewing is on the disk and in this worker's
        forecasts.
        """

        def store() -> tuple[str, str, int]:
            post, convention = parse(self.post_model, body), self.settings.convention
            if self.settings.direction == "gaze":
                post.samples = gaze_as_poses(convention, post.samples)
            with worded_by(serve_option):
                stretches, receipt = read_post(post, convention, key)
                if not stretches:
                    outcome = "unworn"
                else:
                    outcome = "counted" if self.videos.add(stretches, receipt) else "repeated"
            return post.video, outcome, self.videos.count_viewers(post.video)

        try:
            # One at a time, so that posts leave the other threads, and the processor, to viewers.
            async with self._posting:
                video_id, outcome, viewers = await asyncio.to_thread(store)
        except StoreError as error:
            logging.getLogger("viewcast").error("%s", error)
            self.metrics.viewings.labels("failed").inc()
            raise RefusalError(503, "The store cannot be written now. Post again later.") from None
        self.metrics.viewings.labels(outcome).inc()
        await self.videos.refresh(only=video_id)
        return {"counted": outcome == "counted", "audience_viewers": viewers}


def _budget_bits(segment: SegmentWanted, manifest: Manifest) -> float:
    budget_bits, network = segment.budget_bits, segment.network
    if network is None and budget_bits is not None:
        return budget_bits
    if network is None or budget_bits is not None:
        raise ViewcastError("segment: give either budget_bits or network.")
    if network.max_buffer_s <= manifest.segment_s:
        raise ViewcastError(
            f"segment.network.max_buffer_s must be over a segment's {manifest.segment_s:g} s."
        )
    recent_bps = network.throughput_bps if network.recent_bps is None else network.recent_bps
    segments_left = (manifest.segments or np.inf) - segment.index
    left_s = segments_left * manifest.segment_s + network.buffer_s
    recent, lasting, buffer_s = np.array([recent_bps, network.throughput_bps, network.buffer_s])
    fill = buffer_fill(buffer_s, network.max_buffer_s, np.array(left_s), manifest.segment_s)
    return float(RateController().budget_bits(recent, lasting, buffer_s, fill, manifest.segment_s))
