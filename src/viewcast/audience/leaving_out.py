"""Find a viewer in a video's audience, so that their own future is no part of their forecast."""

from collections.abc import Iterable, Sequence

import numpy as np

from viewcast.audience.folder import Member
from viewcast.audience.ledger import Entries, summed_paths
from viewcast.audience.weighting import WeightedPath, weighted_paths
from viewcast.errors import ViewcastError
from viewcast.traces.copies import CopyFinder, most_sharing
from viewcast.traces.fingerprints import excerpt_fingerprints, whole_fingerprint
from viewcast.traces.viewing import Viewing


class _FingerprintIndex:
    """Finds the viewings that equal a given one, or share a telling passage with it."""

    def __init__(self, fingerprints: Iterable[tuple[int, Iterable[int]]]) -> None:
        self.wholes: list[int] = []
        self._rows: dict[int, list[int]] = {}
        for row, (whole, excerpts) in enumerate(fingerprints):
            self.wholes.append(whole)
            for mark in (whole, *excerpts):
                self._rows.setdefault(mark, []).append(row)

    def rows_like(self, viewings: Sequence[Viewing]) -> set[int]:
        most = most_sharing(len(self.wholes))
        marks = {mark for viewing in viewings for mark in excerpt_fingerprints(viewing)}
        telling = [mark for mark in marks if len(self._rows.get(mark, ())) <= most]
        keys = [*map(whole_fingerprint, viewings), *telling]
        return {row for key in keys for row in self._rows.get(key, ())}


class TracesMembers:
    """One video's viewings. A viewer is found by id, or by path even if it was cut or rounded."""

    def __init__(self, viewings: list[Viewing]) -> None:
        self._viewings, self._finder = viewings, CopyFinder(viewings)
        self._index = _FingerprintIndex(
            (whole_fingerprint(viewing), excerpt_fingerprints(viewing)) for viewing in viewings
        )
        self._by_viewer: dict[str, list[Viewing]] = {}
        for viewing in viewings:
            self._by_viewer.setdefault(viewing.viewer, []).append(viewing)

    def paths_of(self, own: Sequence[Viewing]) -> list[WeightedPath]:
        """What the viewer with these viewings added to the audience, under any id."""
        rows = self._index.rows_like(own).union(*map(self._finder.copies_of, own))
        ids = {own[0].viewer, *(self._viewings[row].viewer for row in rows)}
        return weighted_paths(v for viewer in sorted(ids) for v in self._by_viewer.get(viewer, ()))


class FolderMembers:
    """The hashes of one video's viewings. Only a viewer who is given in full can be taken out."""

    def __init__(self, name: str, ledger: Entries, members: list[Member]) -> None:
        self._name, self._ledger = name, ledger
        excerpts = {whole: marks for _, whole, marks in members}
        wholes = ledger["whole"].tolist()
        self._index = _FingerprintIndex((whole, excerpts.get(whole, ())) for whole in wholes)

    def paths_of(self, own: Sequence[Viewing]) -> list[WeightedPath]:
        """What the viewer with these viewings added to the audience."""
        rows = sorted(self._index.rows_like(own))
        unmatched = {self._index.wholes[row] for row in rows}
        paths: list[WeightedPath] = []
        for group in np.unique(self._ledger["group"][rows]):
            entries = self._ledger[self._ledger["group"] == group]
            wholes = set(entries["whole"].tolist())
            # Viewers who never move have equal paths, and only one of them is this viewer.
            if wholes <= unmatched and (summed := summed_paths(entries, own)) is not None:
                paths += summed
                unmatched -= wholes
        if unmatched:
            raise ViewcastError(
                f"{self._name} holds another cut of viewer {own[0].viewer!r}'s own viewing of "
                f"{own[0].video!r}, or other replays. Build the audience without them, or pass "
                "its traces instead."
            )
        return paths
