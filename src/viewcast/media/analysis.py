"""`analyze`: a catalogue of media files to content folders, here or on a cluster."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

from viewcast.errors import ViewcastError, option
from viewcast.files import StrPath, locked
from viewcast.media.content import Content, folder_name
from viewcast.media.extraction import AnalysisSettings, extract
from viewcast.media.listing import media_files
from viewcast.media.progress import progress_bar
from viewcast.media.workers import (
    Cluster,
    Failure,
    check_workers,
    core_count,
    run_here,
    run_on_processes,
)


@dataclass(frozen=True)
class Outcome:
    """What became of one file.

    Attributes:
        path: The file.
        folder: Its content folder.
        status: "done", "skipped" if the folder was up to date, or "failed".
        message: The notes on the file, or the reason that it failed.
    """

    path: Path
    folder: Path
    status: Literal["done", "skipped", "failed"] = "done"
    message: str = ""

    @property
    def content(self) -> Content:
        """The folder's arrays. For a file that failed, this raises its `ViewcastError`."""
        if self.status == "failed":
            raise ViewcastError(self.message)
        return Content.load(self.folder)


class AnalysisError(ViewcastError):
    """Some files failed. The others are written, and `outcomes` lists them all."""

    def __init__(self, outcomes: list[Outcome]) -> None:
        failed = [outcome.message for outcome in outcomes if outcome.status == "failed"]
        count = f"{len(failed)} of {len(outcomes)} files failed. The first: "
        super().__init__((count if len(outcomes) > 1 else "") + failed[0])
        self.outcomes = outcomes


def analyze(
    media: StrPath | Iterable[StrPath],
    output: StrPath,
    *,
    saliency: str = "motion",
    backbone: StrPath | None = None,
    head: StrPath | None = None,
    projection: str | None = None,
    surface: str | None = None,
    ambisonics: str | None = None,
    audio: StrPath | None = None,
    frame_rows: int = 96,
    workers: int | None = None,
    scheduler: str | None = None,
    force: bool = False,
    progress: bool = True,
) -> list[Outcome]:
    """Make saliency maps, audio energy maps and small frames at 5 Hz from 360° videos.

    Args:
        media: Videos, or folders of them. A warning names what a folder holds besides.
        output: The folder in which each video gets a folder, named by its file's stem.
        saliency: "motion", or "vit", which needs the extra `viewcast[media]`.
        backbone: The ViT's hub name or folder. By default it is facebook/dinov2-small.
        head: A folder that `viewcast train-saliency` wrote, for the ViT.
        projection: The eyes' layout, such as "top-bottom". By default tags or shape decide.
        surface: "equirectangular", "cubemap", "eac" or "vr180". By default tags decide.
        ambisonics: "ambix", "fuma" or "n3d". By default the sound's tags decide.
        audio: The one video's ambisonic sound, if it is in a file of another name.
        frame_rows: The stored frames' height in pixels, up to 1,024. With 0, none are stored.
        workers: The number of local processes. By default there is one for each core.
        scheduler: The address of a Dask scheduler, whose workers see the same paths.
        force: Redo files whose folders are up to date.
        progress: Show a progress bar on a terminal.

    Returns:
        An `Outcome` for each file, in order.

    Raises:
        AnalysisError: Some files failed. It is raised once the others are written.
        ViewcastError: An option is wrong, or no video was found.
    """
    settings = AnalysisSettings(
        saliency=saliency,
        backbone=absolute_if_local(backbone),
        head=absolute_if_local(head),
        projection=projection,
        surface=surface,
        ambisonics=ambisonics,
        audio=absolute_if_local(audio),
        frame_rows=frame_rows,
    )
    check_workers(workers)
    paths = media_files(media)
    if audio and len(paths) > 1:
        raise ViewcastError(
            f"{option('audio')} goes with one video. For many, name each sound as its video."
        )

    jobs = [Outcome(path, Path(output, folder_name(path.stem)).absolute()) for path in paths]
    names = Counter(job.folder.name.casefold() for job in jobs)
    outcomes = {}
    for job in jobs:
        if names[job.folder.name.casefold()] > 1:
            clash = f"{job.path} has the same name as another file. Rename one."
            outcomes[job.path] = replace(job, status="failed", message=clash)
        elif not force and (notes := _notes_if_up_to_date(job, settings)):
            outcomes[job.path] = replace(job, status="skipped", message="; ".join(notes))
    pending = [job for job in jobs if job.path not in outcomes]

    with progress_bar("Analyzing", progress) as show_share:

        def advance(share_of_file: float) -> None:
            show_share((len(outcomes) + share_of_file) / len(jobs))

        for job, result in _run_all(pending, settings, workers, scheduler, advance):
            if isinstance(result, Failure):
                outcomes[job.path] = replace(job, status="failed", message=result.message(job.path))
            else:
                outcomes[job.path] = replace(job, message="; ".join(result))
            advance(0)
    ordered = [outcomes[job.path] for job in jobs]
    if any(outcome.status == "failed" for outcome in ordered):
        raise AnalysisError(ordered)
    return ordered


def absolute_if_local(name: StrPath | None) -> str | None:
    """Workers may run in another folder, so paths become absolute. A hub name stays as it is."""
    return None if name is None else str(Path(name).resolve() if Path(name).exists() else name)


def _notes_if_up_to_date(job: Outcome, settings: AnalysisSettings) -> list[str] | None:
    try:
        description = Content.load(job.folder).description
        return description.notes if description.source == settings.source(job.path) else None
    except ViewcastError:
        return None


def _run_all(
    jobs: list[Outcome],
    settings: AnalysisSettings,
    workers: int | None,
    scheduler: str | None,
    advance: Callable[[float], None],
) -> Iterator[tuple[Outcome, list[str] | Failure]]:
    if not jobs:
        return
    if scheduler:
        with closing(Cluster(scheduler)) as cluster:
            yield from cluster.run(partial(_extract, settings, 1), jobs)
        return
    # A model that cannot be loaded is one error, and not one for each file.
    settings.method()
    processes = min(workers or (1 if settings.saliency == "vit" else core_count()), len(jobs))
    if processes == 1:
        yield from run_here(lambda job: extract(job.path, job.folder, settings, 0, advance), jobs)
        return
    work = partial(_extract, settings, max(core_count() // processes, 1))
    try:
        with closing(run_on_processes(work, jobs, processes)) as results:
            yield from results
    finally:
        # Taking a folder's lock clears what a stopped or lost worker had half written.
        for job in jobs:
            with suppress(ViewcastError), locked(job.folder):
                pass


def _extract(settings: AnalysisSettings, threads: int, job: Outcome) -> list[str]:
    return extract(job.path, job.folder, settings, threads)
