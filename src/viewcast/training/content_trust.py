"""Decides, on `val`, up to which size of audience a run of `crowd` lets content count.

A network can recognise a video by its maps, and recall where that video's viewers looked. That is
no help on a new video, so content is judged only on videos whose maps training never saw.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from viewcast.errors import ViewcastError, option
from viewcast.evaluation.dataset import Dataset
from viewcast.evaluation.metrics import bootstrap_interval
from viewcast.models.crowd.cues import Cues
from viewcast.models.network import Network
from viewcast.sphere.directions import Floats
from viewcast.training.objective import ValidationWindows, long_errors, validation_windows

_AUDIENCES = {
    0: "only with no audience",
    1: "with up to one earlier viewer",
    5: "with up to five earlier viewers",
    None: "always, and less as the audience grows",
}
_FEWEST_GROUPS = 5
"""Fewer videos than this are cut into as many stretches."""


def judged_videos(dataset: Dataset) -> frozenset[str]:
    """Those that the split keeps for `val` alone, or else every third."""
    videos = sorted(dataset.viewings("val"))
    return frozenset(set(videos) - set(dataset.viewings("train")) or videos[::3])


class ContentTrust:
    """Keeps some videos' maps from training, and judges the trained cues on those."""

    def __init__(
        self, network: Network, cues: Cues, maps: str, datasets: Sequence[Dataset], most: int
    ) -> None:
        self._network, self._cues, self._maps = network, cues, maps
        self._most = most
        self.withheld = {dataset: judged_videos(dataset) for dataset in datasets}
        if not any(data.viewings("train").keys() - self.withheld[data] for data in datasets):
            raise ViewcastError(
                "crowd needs two videos or more to learn from content, as it is judged on one "
                f"whose maps it has not seen. Add videos, or leave out {option('content')}."
            )
        self.first_viewers = self._windows(0)
        """Content is for these, so their error also counts in the choice of a checkpoint."""
        cues.most_viewers.fill_(math.inf)

    @classmethod
    def of(
        cls, network: Network, maps: str, datasets: Sequence[Dataset], most: int
    ) -> "ContentTrust | None":
        """For a network that has cues, judged on about `most` windows of each dataset."""
        cues = getattr(network, "cues", None)
        return cls(network, cues, maps, datasets, most) if isinstance(cues, Cues) else None

    def settle(self) -> str:
        """Let content count from no audience up, while it clearly lowers long OD. Says how far."""
        limit, words = -1.0, "never, as it did not clearly help"
        for size, if_it_helps in _AUDIENCES.items():
            windows = [video for dataset in self._windows(size) for video in dataset]
            seeing, blind = (
                long_errors(self._network, self._maps, given)
                for given in (windows, _blinded(windows))
            )
            if not clearly_lower(seeing, blind):
                break
            limit, words = math.inf if size is None else size, if_it_helps
        self._cues.most_viewers.fill_(limit)
        return words

    def _windows(self, audience_size: int | None) -> list[ValidationWindows]:
        found = (
            validation_windows(dataset, 3 * self._most, audience_size, videos)
            for dataset, videos in self.withheld.items()
        )
        return [windows for windows in found if windows]


def clearly_lower(these: Sequence[Floats], those: Sequence[Floats]) -> bool:
    """Whether paired errors, given by video, differ by more than the luck of the videos."""
    gaps = [a - b for a, b in zip(these, those, strict=True)]
    if sum(map(len, gaps)) < _FEWEST_GROUPS:
        return False
    if len(gaps) < _FEWEST_GROUPS:
        gaps = np.array_split(np.concatenate(gaps), _FEWEST_GROUPS)
    groups = np.repeat(np.arange(len(gaps)), [len(gap) for gap in gaps])
    interval = bootstrap_interval(np.concatenate(gaps), groups)
    return interval is not None and interval[1] < 0


def _blinded(windows: ValidationWindows) -> ValidationWindows:
    return [
        (
            replace(seen, scenes=[(s._replace(content=None), rows) for s, rows in seen.scenes]),
            future,
        )
        for seen, future in windows
    ]
