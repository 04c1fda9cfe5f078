"""Encoding a folder of videos, in which one bad video does not stop the rest."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextvars import copy_context
from functools import partial
from typing import Any

from viewcast.adaptation.encodes import INDEX
from viewcast.audience.catalogue import Catalogue
from viewcast.audience.sums import Audience
from viewcast.encoding.ladder import RungLike
from viewcast.encoding.output_folder import OutputFolder
from viewcast.encoding.running import OnProgress
from viewcast.encoding.updating import EncodeOutcome, EncodeSettings, update_video
from viewcast.errors import ViewcastError
from viewcast.media.content import folder_name
from viewcast.media.listing import no_video_found, videos_in
from viewcast.media.workers import Cluster, Failure, attempt
from viewcast.storage import Address, Location, locate, reaching

DEFAULT_MIN_SAVING = 0.02
"""The expected saving is a model's, and a smaller one is within its error."""

_VIDEOS_AT_ONCE = 8
"""While a cluster encodes some videos, others are planned or published, which is mostly waiting."""


class CatalogueError(ViewcastError):
    """Some videos failed. The others are encoded, and `outcomes` lists them all."""

    def __init__(self, outcomes: list[EncodeOutcome]) -> None:
        failed = [outcome.message for outcome in outcomes if outcome.status == "failed"]
        super().__init__(f"{len(failed)} of {len(outcomes)} videos failed. The first: {failed[0]}")
        self.outcomes = outcomes


def encode_catalogue(
    source: Address,
    output: Address,
    audience: Any = None,
    *,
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
    min_saving: float = DEFAULT_MIN_SAVING,
    dry_run: bool = False,
    on_progress: Callable[[float], None] | None = None,
) -> list[EncodeOutcome]:
    """Encode each video in a folder that is new, has changed, or has an audience that has.

    Args:
        source: The folder of videos, or its address in a store. A video's id is its file's stem.
        output: The folder in which each video gets a folder of that name. It may be in a store.
        audience: Earlier viewers: a `Catalogue`, a folder that `viewcast audience` wrote, or
            anything that `read_traces` takes. A video that nobody has watched yet is encoded for
            the horizon and the front.
        rungs, segment_s, codec, preset, versions, keep_ordinary: As for `encode`.
        projection, surface, ambisonics: As for `encode`. They override every video's tags.
        workers: How many cores to use. The default is all.
        scheduler: The address of a Dask scheduler whose workers are to do the encoding. They must
            reach the source and the output by the same paths.
        min_saving: If only a video's audience has changed, keep its encode unless a new one should
            save this share of its bits.
        dry_run: Write nothing, and only find out which videos are due.
        on_progress: Called now and then with the share that is done, from 0 to 1. With a cluster,
            other threads call it.

    Returns:
        An `EncodeOutcome` for each video, with the most bytes expected to be saved first.

    Raises:
        CatalogueError: Some videos failed. It is raised once the others are done.
        ViewcastError: A setting is wrong, there is no video, or the audience has none of them.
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
        dry_run=dry_run,
    )
    ended = encode_videos(source, output, audience, settings, on_progress or (lambda _: None))
    outcomes = by_bytes_saved(ended)
    if any(outcome.status == "failed" for outcome in outcomes):
        raise CatalogueError(outcomes)
    return outcomes


def by_bytes_saved(outcomes: Iterable[EncodeOutcome]) -> list[EncodeOutcome]:
    """The most bytes expected to be saved first, and then by id."""
    return sorted(outcomes, key=lambda each: (-(each.expected_bytes_saved or 0), each.video))


def encode_videos(
    source: Address,
    output: Address,
    audience: Any,
    settings: EncodeSettings,
    on_progress: OnProgress,
) -> Iterator[EncodeOutcome]:
    """`encode_catalogue` with its settings gathered, which yields each outcome as it is known."""
    folder, top = locate(source), locate(output)
    files = [folder / name for name in videos_in(folder)]
    if not files:
        raise no_video_found()
    _check_output(top)
    audiences = _open_audiences(audience, files)
    folder_names = Counter(folder_name(file.stem).casefold() for file in files)
    shares_done = [0.0] * len(files)

    def update(cluster: Cluster | None, index: int) -> EncodeOutcome:
        def advance(share: float) -> None:
            shares_done[index] = share
            on_progress(sum(shares_done) / len(files))

        def update_or_raise(file: Location) -> EncodeOutcome:
            if folder_names[name.casefold()] > 1:
                raise ViewcastError(f"{file} has the same name as another video. Rename one.")
            ladder = settings.ladder_for(file)
            viewers = _audience_of(file.stem, audiences, destination)
            return update_video(ladder, destination, viewers, file.stem, settings, cluster, advance)

        file = files[index]
        name = folder_name(file.stem)
        destination = OutputFolder(top / name)
        result = attempt(update_or_raise, file)
        advance(1)
        if isinstance(result, Failure):
            return EncodeOutcome(file.stem, str(destination), "failed", result.message(file))
        return result

    # The cluster is left first, which ends the threads that wait for it.
    pool = ThreadPoolExecutor(_VIDEOS_AT_ONCE)
    try:
        with settings.connected() as cluster:
            update_one = partial(update, cluster)
            if cluster is None and not settings.dry_run:
                yield from map(update_one, range(len(files)))  # Each video takes every core.
                return
            futures = [pool.submit(copy_context().run, update_one, n) for n in range(len(files))]
            yield from (future.result() for future in as_completed(futures))
    finally:
        pool.shutdown(cancel_futures=True)


def _check_output(top: Location) -> None:
    with reaching(top):
        if top.is_file() or (top / INDEX).is_file():
            raise ViewcastError(
                f"{top} is a file, or one video's encode. Name a folder for the whole catalogue."
            )


def _open_audiences(audience: Any, files: Sequence[Location]) -> Catalogue | None:
    if audience is None:
        return None
    audiences = audience if isinstance(audience, Catalogue) else Catalogue(audience, keep_open=1)
    if not any(file.stem in audiences for file in files):
        raise ViewcastError(
            f"{audiences.name} has viewers of none of the videos. Its ids are like "
            f"{next(iter(audiences), '')!r}, and theirs like {files[0].stem!r}. Name each file by "
            "its video's id."
        )
    return audiences


def _audience_of(video_id: str, audiences: Catalogue | None, output: OutputFolder) -> Audience:
    """A new video has no viewers yet. One that had some is not given a worse encode in silence."""
    if audiences is None:
        return Audience(video_id)
    if video_id in audiences:
        return audiences[video_id]
    published = output.current()
    if published and published.audience_viewers:
        raise ViewcastError(
            f"{output} was encoded for {published.audience_viewers} viewers, but {audiences.name} "
            f"has none of {video_id!r}, so it is left as it is. Give all the logs, and not only "
            "the latest."
        )
    return Audience(video_id)
