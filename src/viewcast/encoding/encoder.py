"""Encoding a 360° video for where people look, as DASH and HLS that any player plays."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from viewcast.adaptation.encodes import Encode
from viewcast.encoding.job import EncodeJob
from viewcast.encoding.ladder import Ladder, RungLike
from viewcast.encoding.output_folder import OutputFolder
from viewcast.encoding.planning import open_audience, plan_encode
from viewcast.encoding.tasks import EncodeTask
from viewcast.encoding.threads import run_in_threads, share_cores
from viewcast.files import StrPath
from viewcast.media.video import Video


def encode(
    source: StrPath,
    output: StrPath,
    audience: Any = None,
    *,
    video: str | None = None,
    rungs: Iterable[RungLike] | None = None,
    segment_s: float = 4.0,
    codec: str = "h264",
    preset: str = "veryfast",
    versions: int = 0,
    keep_ordinary: bool = False,
    projection: str | None = None,
    surface: str | None = None,
    ambisonics: str | None = None,
    workers: int | None = None,
    on_progress: Callable[[float], None] | None = None,
) -> Encode:
    """Encode a video with more bits where people look, and fewer elsewhere.

    It writes `manifest.mpd`, `master.m3u8` and one set of CMAF segments. An earlier encode in the
    folder stays whole until the new one is complete, and a killed job resumes.

    Args:
        source: The video file.
        output: The folder to write.
        audience: The video's earlier viewers: an `Audience`, a `Catalogue`, a folder that
            `viewcast audience` wrote, or anything that `read_traces` takes. With None, the encode
            favours the horizon and the front.
        video: The video's id in `audience`. By default it is the file's name without its suffix.
        rungs: The quality levels, each a `Rung`, a text such as "1080:23:8000" or a tuple of those
            numbers: one eye's height in pixels, the CRF, and optionally a cap in kbit/s. The
            default is up to four, from the source's height down to a third of it.
        segment_s: A segment's length in seconds, rounded to whole frames.
        codec: "h264" or "hevc".
        preset: x264's or x265's preset, from "ultrafast" to "placebo".
        versions: How many more versions of each segment to encode for steering: 0, or 2 to 12.
        keep_ordinary: Also keep an ordinary encode of the same size, which `viewcast play` shows.
        projection: How the eyes are laid out, if the file's tags do not say: "mono",
            "top-bottom", "side-by-side", "bottom-top" or "right-left".
        surface: Likewise "equirectangular", "cubemap", "eac" or "vr180".
        ambisonics: Read untagged sound of four or more channels as "ambix", "fuma" or "n3d".
        workers: How many cores to use. The default is all.
        on_progress: Called now and then with the share that is done, from 0 to 1.

    Returns:
        The description that is also stored as `encode.json`.

    Raises:
        ViewcastError: A setting is wrong, the audience is missing or is another video's, the
            source is damaged or holds something that cannot be kept, or the disk is full.
    """
    ladder = Ladder.checked(Video(source, projection, surface), rungs, segment_s, codec, preset)
    video_id = Path(source).stem if video is None else str(video)
    viewers = open_audience(audience, video_id)
    folder = OutputFolder(output)
    with folder.as_only_writer():
        plan = plan_encode(ladder, folder, viewers, video_id, versions, keep_ordinary, ambisonics)
        job = EncodeJob(plan, folder)
        return job.published() or run_here(job, workers, on_progress or (lambda _: None))


def run_here(job: EncodeJob, cores: int | None, on_progress: Callable[[float], None]) -> Encode:
    """Do what is left of a job in this process, and publish it."""
    ladder = job.plan.ladder
    frames_left = job.frames_left()
    share = share_cores(ladder, tasks=round(frames_left / ladder.segment_frames), cores=cores)

    def work(task: EncodeTask, on_frame: Callable[[], None]) -> None:
        for files in task.run(share.threads, on_frame):
            job.store(files)

    def count(frames: int) -> None:
        nonlocal frames_left
        frames_left -= frames
        on_progress(1 - frames_left / job.frames)

    while tasks := job.tasks(share.workers):
        run_in_threads(work, tasks, share.workers, count)
    return job.finish()
