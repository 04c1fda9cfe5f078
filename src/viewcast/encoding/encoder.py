"""Encoding a 360° video for where people look, as DASH and HLS that any player plays."""

from collections.abc import Callable, Iterable
from typing import Any

from viewcast.adaptation.encodes import Encode
from viewcast.encoding.ladder import RungLike
from viewcast.encoding.output_folder import OutputFolder
from viewcast.encoding.planning import open_audience
from viewcast.encoding.running import OnProgress
from viewcast.encoding.updating import EncodeOutcome, EncodeSettings, update_video
from viewcast.errors import ViewcastError
from viewcast.storage import Address, locate, reaching


def encode(
    source: Address,
    output: Address,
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
    scheduler: str | None = None,
    min_saving: float = 0.0,
    on_progress: Callable[[float], None] | None = None,
) -> Encode:
    """Encode a video with more bits where people look, and fewer elsewhere.

    It writes `manifest.mpd`, `master.m3u8` and one set of CMAF segments. An earlier encode in the
    folder stays whole until the new one is complete, and a killed job resumes.

    Args:
        source: The video file, or its address in a store, such as `s3://media/hall.mp4`.
        output: The folder to write, which may be in a store too.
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
        scheduler: The address of a Dask scheduler whose workers are to do the encoding. They must
            reach the source and the output by the same paths.
        min_saving: If only the audience has changed, keep the earlier encode unless a new one
            should save this share of its bits.
        on_progress: Called now and then with the share that is done, from 0 to 1.

    Returns:
        The description that is also stored as `encode.json`.

    Raises:
        ViewcastError: A setting is wrong, the audience is missing or is another video's, the
            source is damaged or holds something that cannot be kept, or the disk is full.
    """
    settings = EncodeSettings(
        rungs=tuple(rungs or ()),
        segment_s=segment_s,
        codec=codec,
        preset=preset,
        versions=versions,
        keep_ordinary=keep_ordinary,
        projection=projection,
        surface=surface,
        ambisonics=ambisonics,
        workers=workers,
        scheduler=scheduler,
        min_saving=min_saving,
        dry_run=False,
    )
    if is_folder(source):
        raise ViewcastError(f"{source} is a folder. Name a video, or call `encode_catalogue`.")
    outcome = encode_video(
        source, output, audience, video, settings, on_progress or (lambda _: None)
    )
    assert outcome.encode is not None
    return outcome.encode


def encode_video(
    source: Address,
    output: Address,
    audience: Any,
    video: str | None,
    settings: EncodeSettings,
    on_progress: OnProgress,
) -> EncodeOutcome:
    """`encode` with its settings gathered, which also says whether and why it encoded."""
    location = locate(source)
    ladder = settings.ladder_for(location)
    video_id = location.stem if video is None else str(video)
    viewers = open_audience(audience, video_id)
    with settings.connected() as cluster:
        folder = OutputFolder(output)
        return update_video(ladder, folder, viewers, video_id, settings, cluster, on_progress)


def is_folder(source: Address) -> bool:
    """Whether this is a folder on a disk, or a prefix of objects in a store."""
    with reaching(source):
        return locate(source).is_dir()
