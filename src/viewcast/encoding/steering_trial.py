"""What steering would have fetched for a trial's viewers, and what they would have seen."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from viewcast.adaptation.encodes import COST_GRID
from viewcast.adaptation.steering import STEERING_FOV, choose_version, shares_during, version_costs
from viewcast.audience.sums import Audience
from viewcast.encoding.bits_ratio import RateCurve
from viewcast.encoding.trial import Trial, TrialEncode
from viewcast.forecasting.audience_pages import audience_page, read_audience_pages
from viewcast.forecasting.predictor import Predictor
from viewcast.models.observations import observe
from viewcast.sphere.directions import Floats, Ints
from viewcast.sphere.viewport import Tiling
from viewcast.traces.clock import RATE_HZ

_STALEST_POSE_STEPS = RATE_HZ
"""With no pose in the last second, a player has no forecast and takes the audience's version."""


class _Fetch(NamedTuple):
    """One viewing's request for one of the trial's segments."""

    viewing: int
    segment: int


class SteeringTrial:
    """A trial's versions, among which each viewing chooses anew for each segment.

    Args:
        trial: The video and its held-out viewers.
        versions: The trial encode of each version, the audience's first.
    """

    def __init__(self, trial: Trial, versions: Sequence[TrialEncode]) -> None:
        self._trial = trial
        self._sizes = np.stack([version.sizes for version in versions], axis=-1)
        self._psnr = np.stack([version.psnr for version in versions])
        errors = np.stack([version.errors for version in versions], axis=2)
        self._costs = [version_costs(*pair) for pair in zip(errors, self._sizes, strict=True)]
        pairs = np.column_stack([trial.views.viewing, trial.views.segment])
        fetches, self._fetch_of_view = np.unique(pairs, axis=0, return_inverse=True)
        self._fetches = [_Fetch(*pair) for pair in fetches.tolist()]

    def forecast_choices(self, predictor: Predictor, audience: Audience, lead_s: float) -> Ints:
        """Each view's version, when it is chosen `lead_s` seconds before its segment starts.

        The forecasts know only what a player would: earlier poses, and the published audience.
        """
        ladder, segment_s = self._trial.ladder, float(self._trial.ladder.segment_s)
        published = read_audience_pages([audience_page(audience, 0, float(ladder.duration_s))])
        scene = predictor.scene(published if published.viewers else None)
        chosen = np.zeros(len(self._fetches), np.intp)
        for index, viewing in enumerate(self._trial.viewings):
            own = np.array(
                [n for n, fetch in enumerate(self._fetches) if fetch.viewing == index], int
            )
            segments = np.array([self._fetches[n].segment for n in own], int)
            starts_s = np.array(self._trial.segments)[segments] * segment_s
            deadline = np.floor((starts_s - lead_s) * RATE_HZ + 1e-6)
            newest = viewing.steps.searchsorted(deadline, side="right") - 1
            samples = viewing.last_logged(np.maximum(newest, 0))
            age = deadline - viewing.steps[samples]
            ready = (age >= 0) & (age <= _STALEST_POSE_STEPS)
            if ready.any():
                forecasts = predictor.forecast_recorded(observe([(viewing, samples[ready])], scene))
                shares = shares_during(forecasts, starts_s[ready], starts_s[ready] + segment_s)
                chosen[own[ready]] = list(map(self._choose, segments[ready], shares))
        return chosen[self._fetch_of_view]

    def oracle_choices(self) -> Ints:
        """Each view's version, when the choice knows where the viewer will really look."""
        tiling, directions = Tiling(*COST_GRID, STEERING_FOV), self._trial.views.direction
        chosen = [
            self._choose(fetch.segment, tiling.shares(directions[self._fetch_of_view == n]).mean(0))
            for n, fetch in enumerate(self._fetches)
        ]
        return np.array(chosen)[self._fetch_of_view]

    def curve(self, choices: Ints, rungs: Sequence[int]) -> RateCurve:
        """The bits fetched and the quality seen with these choices, at some of the rungs."""
        views = self._trial.views
        sizes = self._sizes[views.segment, :, choices].T
        psnr = self._psnr[choices, :, np.arange(len(choices))].T
        return RateCurve(self._bits_per_s(sizes)[list(rungs)], psnr[list(rungs)])

    def unsteered_curve(self, encode: TrialEncode, rungs: Sequence[int]) -> RateCurve:
        """A single stream's curve on the same footing, where a segment counts by its views."""
        sizes = encode.sizes[self._trial.views.segment].T
        return RateCurve(self._bits_per_s(sizes)[list(rungs)], encode.psnr[list(rungs)])

    def storage_ratio(self, ordinary: TrialEncode, rungs: Sequence[int]) -> float:
        """The bytes of all versions over those of the ordinary encode, at the same CRFs."""
        return float(self._sizes[:, list(rungs)].sum() / ordinary.sizes[:, list(rungs)].sum())

    def _choose(self, segment: int, shares: Floats) -> int:
        return int(choose_version(shares, self._costs[segment]))

    def _bits_per_s(self, sizes_by_view: Ints) -> Floats:
        ladder = self._trial.ladder
        frames = np.array([len(ladder.frames_of(number)) for number in self._trial.segments])
        seconds = frames[self._trial.views.segment] / float(ladder.video.frame_rate)
        rates: Floats = 8 * sizes_by_view / seconds
        return rates
