"""Add logs to a catalogue, at a cost that follows those logs and not the catalogue's past."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from viewcast.audience import folder
from viewcast.audience.folder import INDEX, CatalogueFolder, CatalogueIndex, Member
from viewcast.audience.ledger import ENTRY, Entries, entries_of, summed_paths
from viewcast.audience.sums import Audience
from viewcast.audience.weighting import WeightedPath, by_viewer, weighted_paths
from viewcast.errors import ViewcastError, option
from viewcast.files import check_folder
from viewcast.storage import Address, locate, locked, output_folder, remove
from viewcast.traces.fingerprints import excerpt_fingerprints
from viewcast.traces.viewing import Viewing

if TYPE_CHECKING:
    from viewcast.traces.table import Traces


@dataclass
class CatalogueUpdate:
    """What adding logs to a catalogue did.

    Attributes:
        videos: How many videos the catalogue now has.
        changed_videos: The ids of those whose audience changed.
        new_viewings: The viewings that were added, or that have grown longer.
        known_viewings: The viewings that it held already, and did not count again.
        unworn_viewers: The viewers who were left out, as their headsets lay still for minutes.
    """

    videos: int = 0
    changed_videos: list[str] = field(default_factory=list)
    new_viewings: int = 0
    known_viewings: int = 0
    unworn_viewers: int = 0


def grow_catalogue(
    batches: Iterable["Traces"], address: Address, replace: bool = False
) -> CatalogueUpdate:
    """`Catalogue.write`, for traces in batches that each hold all of their viewers' rows."""
    update = CatalogueUpdate()
    with locked(address):
        if isinstance(place := locate(address), Path):
            check_folder(place, INDEX)
        stored = CatalogueFolder(address)
        earlier = None if replace else stored.index
        index = CatalogueIndex() if earlier is None else earlier.model_copy(deep=True)
        homes = dict.fromkeys(index.videos, stored)
        with output_folder(address, INDEX, private=True) as staged:
            pending = CatalogueFolder(staged)  # A popular video comes in several batches.
            for traces in batches:
                _check_direction(address, index, traces)
                members: list[Member] = []
                for video in traces.videos:
                    latest = homes.get(video)
                    opened = latest.audience_and_ledger(video) if latest else None
                    growing = _GrowingAudience(*opened or (Audience(video), np.zeros(0, ENTRY)))
                    growing.add(traces.viewings(video), update)
                    if growing.members:
                        folder.write_video(staged, growing.audience, growing.ledger)
                        members += growing.members
                        homes[video] = pending
                    index.viewers[video] = growing.audience.viewers
                if members:
                    folder.write_members(staged, members)
                del traces  # So that two batches are never in memory together.
            index.format_version = folder.FORMAT_VERSION
            index.videos = sorted(homes)
            update.changed_videos = [video for video in index.videos if homes[video] is pending]
            (staged / INDEX).write_text(index.model_dump_json(), encoding="utf-8")
            written = {file.name for file in staged.iterdir()}
        for file in stored.own_files() if replace else ():
            if file.name not in written:
                remove(file)
    update.videos = len(index.videos)
    return update


def _check_direction(address: Address, index: CatalogueIndex, traces: "Traces") -> None:
    """The first traces settle whether a catalogue follows heads or gaze."""
    frame = traces.frame
    is_gaze = "gaze_u" in frame.columns and frame["u"].equals(frame["gaze_u"])
    if not (index.videos or index.viewers):
        index.gaze = is_gaze
    elif is_gaze != index.gaze:
        held = "gaze" if index.gaze else "head"
        raise ViewcastError(
            f"{address} follows its viewers' {held}, and {traces.name} does not. "
            f"Pass {option('direction', held)}, or write another folder."
        )


class _GrowingAudience:
    """One video's sums and sorted ledger, to add one log to. `members` are what it brought."""

    def __init__(self, audience: Audience, ledger: Entries) -> None:
        self.audience, self.ledger = audience, ledger
        self.members: list[Member] = []
        self._receipts = np.ascontiguousarray(ledger["receipt"])

    def add(self, viewings: Sequence[Viewing], update: CatalogueUpdate) -> None:
        """Add one log's viewings, and count them in `update`."""
        joining: list[WeightedPath] = []
        leaving: list[WeightedPath] = []
        new_entries, old_groups = [], []
        for own in by_viewer(viewings):
            entries = entries_of(own)
            matches = [self._entries_like(entry) for entry in entries]
            pairs = list(zip(own, matches, strict=True))
            news = sum(_is_news(viewing, match) for viewing, match in pairs)
            if news and len(known := np.concatenate(matches)):
                groups = np.unique(known["group"]).tolist()
                if (summed := self._summed(groups, own)) is not None:
                    # The viewer is weighted afresh, as if all had come in this one log.
                    leaving += summed
                    old_groups += groups
                else:
                    own = [viewing for viewing, match in pairs if not len(match)]
                    news, entries = len(own), entries_of(own)
            update.new_viewings += news
            update.known_viewings += len(pairs) - news
            if news:
                paths = weighted_paths(own)
                update.unworn_viewers += not paths
                joining += paths
                new_entries.append(entries)
                self.members += [
                    (viewing.video, whole, sorted(excerpt_fingerprints(viewing)))
                    for viewing, whole in zip(own, entries["whole"].tolist(), strict=True)
                ]
        if leaving:
            self.audience = self.audience.without_paths(leaving)
        self.audience.add_paths(joining)
        kept = (
            self.ledger[~np.isin(self.ledger["group"], old_groups)] if old_groups else self.ledger
        )
        self.ledger = np.concatenate([kept, *new_entries])

    def _entries_like(self, entry: np.void) -> Entries:
        """The ledger's entries for the same viewing. In format 1, a receipt is the whole's hash."""
        if not len(self.ledger):
            return self.ledger
        keys = [entry["receipt"], entry["whole"]]
        starts, stops = (self._receipts.searchsorted(keys, side) for side in ("left", "right"))
        return np.concatenate([self.ledger[a:b] for a, b in zip(starts, stops, strict=True)])

    def _summed(self, groups: list[int], own: list[Viewing]) -> list[WeightedPath] | None:
        """What these groups added to the sums, or None unless `own` holds all of each."""
        summed: list[WeightedPath] = []
        for group in groups:
            entries = self.ledger[self.ledger["group"] == group]
            # In format 1, an equal path may be another viewer's.
            if not entries["steps"].all() or (paths := summed_paths(entries, own)) is None:
                return None
            summed += paths
        return summed


def _is_news(viewing: Viewing, known: Entries) -> bool:
    """Whether the ledger lacks a viewing, or holds only a shorter cut of it."""
    return not len(known) or 0 < known["steps"].max() < len(viewing.steps)
