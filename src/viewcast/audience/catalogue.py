"""The audiences of many videos, each built or opened when it is first asked for."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from viewcast.audience.folder import INDEX as INDEX
from viewcast.audience.folder import CatalogueFolder
from viewcast.audience.growth import CatalogueUpdate, grow_catalogue
from viewcast.audience.sums import Audience
from viewcast.errors import ViewcastError, option
from viewcast.storage import Address, is_remote
from viewcast.traces.ids import unknown_video
from viewcast.traces.viewing import Viewing

if TYPE_CHECKING:
    from viewcast.audience.leaving_out import FolderMembers, TracesMembers
    from viewcast.traces.table import Traces


class Catalogue(Mapping[str, Audience]):
    """Video id to `Audience`.

    Args:
        source: A folder that `Catalogue.write` made, on a disk or at an address such as
            `s3://bucket/audiences`; or anything that `read_traces` takes.
        direction: "head", or "gaze" to follow the recorded gaze. `Traces` are taken as they are.
        keep_open: How many audiences stay in memory.

    Raises:
        ViewcastError: The source cannot be read, or gaze is asked of a folder of heads.

    Example:
        >>> from viewcast.synthetic.viewers import generate_traces
        >>> catalogue = Catalogue(generate_traces(videos=2, viewers=6, seconds=5))
        >>> [audience.viewers for audience in catalogue.values()]
        [6, 6]
    """

    def __init__(
        self, source: "Traces | Address", direction: str = "head", keep_open: int = 128
    ) -> None:
        self._source: Traces | CatalogueFolder
        is_place = isinstance(source, str | os.PathLike) or is_remote(source)
        folder = CatalogueFolder(str(source)) if is_place else None
        if folder is not None and folder.index is not None:
            if direction == "gaze" and not folder.index.gaze:
                # No viewer's gaze would be recognised among heads, so nobody could be left out.
                raise ViewcastError(
                    f"{source} holds where heads pointed. "
                    f"Build it with {option('direction', 'gaze')}."
                )
            self._source, self.name = folder, str(source)
            self._videos = dict.fromkeys(folder.index.videos)
            self._listed_viewers = folder.index.viewers
        else:
            from viewcast.datasets.reading import read_traces  # A forecast needs no reader.

            is_read = hasattr(source, "viewings")
            self._source = read_traces(source, direction="head" if is_read else direction)
            self._videos, self.name = dict.fromkeys(self._source.videos), self._source.name
            self._listed_viewers = {}
        self._open = lru_cache(maxsize=keep_open)(self._open_afresh)
        self._members = lru_cache(maxsize=1)(self._find_members)

    def __len__(self) -> int:
        return len(self._videos)

    def __iter__(self) -> Iterator[str]:
        return iter(self._videos)

    def __contains__(self, video: object) -> bool:
        return video in self._videos

    def __getitem__(self, video: str) -> Audience:
        if video not in self._videos:
            raise UnknownVideoError(unknown_video(self.name, video, list(self._videos)))
        return self._open(video)

    @cached_property
    def viewers(self) -> dict[str, int]:
        """How many viewers each video has. A folder's index says so with no audience opened."""
        listed = self._listed_viewers
        return {video: listed[video] if video in listed else self[video].viewers for video in self}

    def for_viewer(self, viewings: Sequence[Viewing], steps: range | None = None) -> Audience:
        """A video's audience with one viewer left out.

        Args:
            viewings: That viewer's viewings of the video.
            steps: The only 0.2 s steps that will be read, which spares a copy of the rest.

        Raises:
            ViewcastError: The catalogue lacks the video, or it is a folder that holds the viewer
                in another cut or with other replays, which cannot be subtracted.
        """
        audience = self[viewings[0].video]
        own = self._members(viewings[0].video).paths_of(viewings)
        return audience.without_paths(own, steps) if own else audience

    @staticmethod
    def write(traces: Any, folder: Address, replace: bool = False) -> CatalogueUpdate:
        """Add viewers to the audiences in a folder, or start one.

        Only the audiences of the videos in `traces` are opened, and a viewing that the folder
        holds already counts once. Parquet logs are read a few videos at a time.

        Args:
            traces: Anything that `read_traces` takes, such as one day's logs.
            folder: A path, or an address such as `s3://bucket/audiences`. Other users of the
                machine cannot read it.
            replace: Forget all that the folder held.

        Returns:
            Counts of what was added.

        Raises:
            ViewcastError: The traces cannot be read, the folder holds other files, or another
                job is writing it. The folder is then unchanged.
        """
        from viewcast.datasets.reading import read_in_batches

        return grow_catalogue(read_in_batches(traces), folder, replace)

    def _open_afresh(self, video: str) -> Audience:
        if isinstance(self._source, CatalogueFolder):
            return self._source.audience(video)
        return Audience(video).add(self._source)

    def _find_members(self, video: str) -> "FolderMembers | TracesMembers":
        from viewcast.audience.leaving_out import FolderMembers, TracesMembers

        if isinstance(self._source, CatalogueFolder):
            _, ledger = self._source.audience_and_ledger(video)
            return FolderMembers(self.name, ledger, self._source.members(video))
        return TracesMembers(self._source.viewings(video))


class UnknownVideoError(ViewcastError, KeyError):
    """Also a KeyError, so that `Catalogue.get` works as on any mapping."""

    __str__ = ViewcastError.__str__
