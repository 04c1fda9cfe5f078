"""Bringing one video's output up to date: deciding whether it is worth encoding, and doing it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from viewcast.adaptation.encodes import Encode
from viewcast.audience.sums import Audience
from viewcast.encoding.job import EncodeJob
from viewcast.encoding.ladder import Ladder, Rung, RungLike, check_settings
from viewcast.encoding.output_folder import OutputFolder
from viewcast.encoding.planning import EncodePlan, check_versions, plan_encode
from viewcast.encoding.running import OnProgress, run_on_cluster, run_on_cores
from viewcast.errors import ViewcastError, check_choice, option
from viewcast.media.ambisonics import CONVENTIONS
from viewcast.media.geometry import split_projection
from viewcast.media.video import Video
from viewcast.media.workers import Cluster, check_workers
from viewcast.storage import Location
from viewcast.traces.clock import STEP_S


@dataclass(frozen=True)
class EncodeSettings:
    """The options of `encode` that a whole catalogue shares. They are checked at once."""

    rungs: tuple[RungLike, ...]
    segment_s: float
    codec: str
    preset: str
    versions: int
    keep_ordinary: bool
    projection: str | None
    surface: str | None
    ambisonics: str | None
    workers: int | None
    scheduler: str | None
    min_saving: float
    dry_run: bool

    def __post_init__(self) -> None:
        for rung in self.rungs:
            Rung.parse(rung)
        check_settings(self.segment_s, self.codec, self.preset)
        check_versions(self.versions)
        split_projection(self.projection, self.surface)
        check_choice("ambisonics", self.ambisonics, CONVENTIONS)
        check_workers(self.workers)
        if not 0 <= self.min_saving < 1:
            raise ViewcastError(
                f"{option('min_saving', self.min_saving)} is out of range. Give a share of the "
                "bits, such as 0.02 for 2%."
            )

    def ladder_for(self, source: Location) -> Ladder:
        """Open a video, and check these settings against it."""
        if self.scheduler and isinstance(source, Path):
            source = source.absolute()  # A worker may run in another folder.
        video = Video(source, self.projection, self.surface)
        return Ladder.checked(video, self.rungs, self.segment_s, self.codec, self.preset)

    @contextmanager
    def connected(self) -> Iterator[Cluster | None]:
        """Yield the cluster, if one is to do the work."""
        if not self.scheduler or self.dry_run:
            yield None
            return
        with closing(Cluster(self.scheduler)) as cluster:
            yield cluster


@dataclass(frozen=True)
class EncodeOutcome:
    """What became of one video of a catalogue, or in a dry run what would.

    Attributes:
        video: Its id.
        output: Its folder.
        status: "done", "skipped" if its encode was good enough, "failed", or "due" in a dry run.
        message: The reason.
        encode: What the folder now serves, if anything. None if it failed.
        expected_saving: The share of the earlier encode's bits that the new audience should save
            at equal viewed quality, by a model. None if it is encoded for another reason.
        expected_bytes_saved: That share of the bytes of all the audience's viewings, had they
            been at the top rung. So a video that many watch counts for more.
    """

    video: str
    output: str
    status: Literal["done", "skipped", "failed", "due"]
    message: str
    encode: Encode | None = None
    expected_saving: float | None = None
    expected_bytes_saved: int | None = None


def update_video(
    ladder: Ladder,
    output: OutputFolder,
    audience: Audience,
    video_id: str,
    settings: EncodeSettings,
    cluster: Cluster | None,
    on_progress: OnProgress,
) -> EncodeOutcome:
    """Encode one video, unless its folder already serves an encode that is good enough."""
    with nullcontext() if settings.dry_run else output.as_only_writer():
        plan = plan_encode(
            ladder,
            output,
            audience,
            video_id,
            versions=settings.versions,
            keep_ordinary=settings.keep_ordinary,
            ambisonics=settings.ambisonics,
        )
        outcome = _decide(plan, output, settings.min_saving)
        if settings.dry_run or outcome.status == "skipped":
            return outcome
        job = EncodeJob(plan, output)
        if cluster:
            encode = run_on_cluster(job, output, cluster, on_progress)
        else:
            encode = run_on_cores(job, settings.workers, on_progress)
        return replace(outcome, status="done", encode=encode)


def _decide(plan: EncodePlan, output: OutputFolder, min_saving: float) -> EncodeOutcome:
    published = output.current()
    due = EncodeOutcome(plan.video_id, str(output), "due", "it is new", published)
    if published is None:
        return due
    if published.recipe != plan.recipe:
        return replace(due, message="its source or the settings have changed")
    if EncodeJob(replace(plan, folder=published.folder), output).published() is None:
        return replace(due, message="its encode is not whole")
    if published.folder == plan.folder:
        return replace(due, status="skipped", message="it is up to date")

    watched_s = STEP_S * float(plan.audience.viewers_per_step().sum())
    streamed_bytes = watched_s * published.rungs[-1].mean_bps / 8
    pays = min_saving == 0 or plan.expected_saving >= min_saving
    return replace(
        due,
        status="due" if pays else "skipped",
        message="its audience has changed" + ("" if pays else " too little to pay"),
        expected_saving=plan.expected_saving,
        expected_bytes_saved=round(plan.expected_saving * streamed_bytes),
    )
