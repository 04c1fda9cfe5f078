"""Rungs chosen ahead of time from the audience alone, for a CDN to serve as a static file.

A plan is public, so it follows the rule of `audience.publishing`.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from viewcast.adaptation.allocation import allocate, appraise
from viewcast.adaptation.manifest import Manifest, SegmentGrid, count_segments
from viewcast.audience.publishing import publishable, segment_viewers, segments_to_update
from viewcast.audience.sums import Audience
from viewcast.errors import ViewcastError, check_format_version
from viewcast.files import StrPath, atomic_file, locked
from viewcast.forecasting.forecast import DEFAULT_FOV
from viewcast.sphere.directions import Floats, Ints
from viewcast.sphere.tiles import tile_projector
from viewcast.sphere.viewport import FieldOfView
from viewcast.traces.clock import RATE_HZ, STEP_S

FORMAT_VERSION = 1
MAX_LEVELS = 64
_LEVEL_RATIO = 1.15
_SAME_AUDIENCE_LOSS = 0.02
"""Rungs that lose more than this share of their gain were planned for other viewers."""
_SETTINGS = ("video", "rows", "cols", "fov", "segment_s", "bitrates_kbps", "sizes")
"""An earlier plan's rungs can be kept only if these keys and its budgets are the same."""


@dataclass(frozen=True, eq=False)
class Plan:
    """Levels of rising bitrate. A player treats them as the rungs of an ordinary ladder."""

    video: str
    audience_viewers: int
    """0 if no moment had the five viewers that it takes to be used."""
    segment_viewers: Ints
    """(segments,): how many viewers each was planned from, which is 0 or at least five."""
    manifest: Manifest
    fov: FieldOfView
    budgets_kbps: Floats
    """(levels,)"""
    rungs: Ints
    """(levels, segments, rows, cols)"""
    bits: Floats
    """(levels, segments)"""
    shares: Floats
    """(segments, tiles): the audience's shares of the view. They are not saved."""

    def save(self, path: StrPath) -> int:
        """Write the plan as JSON, or bring an earlier one of the same settings up to date.

        Args:
            path: The file. An earlier plan's segment changes only after five more viewers, since
                the difference between two plans would show where those few looked.

        Returns:
            How many segments were left as the earlier plan had them.

        Raises:
            ViewcastError: The file is there, and is no plan or a later release's.
        """
        plan = self._stored()
        with locked(path):
            kept = self._keep_published(plan, _read_plan(Path(path))) if Path(path).is_file() else 0
            with atomic_file(path) as staged:
                staged.write_text(json.dumps(plan, separators=(",", ":")), encoding="utf-8")
        return kept

    def _keep_published(self, plan: dict[str, Any], earlier: dict[str, Any]) -> int:
        """Put back into `plan` each segment that has not gained five viewers, and count them."""
        if "segment_viewers" not in earlier or _settings(earlier) != _settings(plan):
            return 0
        published = earlier["segment_viewers"][: len(self.segment_viewers)]
        is_due = segments_to_update(published, self.segment_viewers[: len(published)])
        kept = np.flatnonzero(~is_due)
        if not len(kept) or self._has_other_viewers(earlier, kept):
            return 0
        for segment in kept:
            plan["segment_viewers"][segment] = published[segment]
            for level, old_level in zip(plan["levels"], earlier["levels"], strict=True):
                level["bits"][segment] = old_level["bits"][segment]
                level["rungs"][segment] = old_level["rungs"][segment]
        if len(kept) == len(self.segment_viewers):
            plan["audience_viewers"] = earlier["audience_viewers"]
        return len(kept)

    def _has_other_viewers(self, earlier: dict[str, Any], segments: Ints) -> bool:
        """Whether the old rungs fit worse than a few newcomers explain, as with corrected logs."""
        gains = self.manifest.upgrades.gain[self.manifest.index(segments)]
        gains = gains * self.shares[segments, :, None]

        def gain_of(rungs: Ints) -> float:
            by_tile = rungs[:, segments].reshape(len(rungs), len(segments), -1, 1)
            return float(np.take_along_axis(gains[None], by_tile, axis=-1).sum())

        viewers = self.segment_viewers[segments]
        newcomers = np.abs(viewers - np.array(earlier["segment_viewers"])[segments])
        explained_loss = _SAME_AUDIENCE_LOSS + newcomers.sum() / max(viewers.sum(), 1)
        old_rungs = np.array([level["rungs"] for level in earlier["levels"]])
        return bool(gain_of(old_rungs) < (1 - explained_loss) * gain_of(self.rungs))

    def _stored(self) -> dict[str, Any]:
        levels = zip(self.budgets_kbps.tolist(), self.bits, self.rungs, strict=True)
        return {
            "format_version": FORMAT_VERSION,
            "video": self.video,
            "audience_viewers": self.audience_viewers,
            "segment_viewers": self.segment_viewers.tolist(),
            "rows": self.manifest.rows,
            "cols": self.manifest.cols,
            "fov": np.asarray(self.fov).tolist(),
            "segment_s": self.manifest.segment_s,
            "bitrates_kbps": list(self.manifest.bitrates_kbps),
            "sizes": self.manifest.sizes,
            "levels": [
                {
                    "budget_kbps": budget,
                    "bits": np.rint(bits).astype(int).tolist(),
                    "rungs": rungs.reshape(len(rungs), -1).tolist(),
                }
                for budget, bits, rungs in levels
            ],
        }


def _read_plan(path: Path) -> dict[str, Any]:
    try:
        stored = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        stored = None
    if not isinstance(stored, dict) or not {"audience_viewers", "levels"} <= stored.keys():
        raise ViewcastError(f"{path} is there already, and is not a plan. Write elsewhere.")
    check_format_version(path, stored.get("format_version", 1), FORMAT_VERSION)
    return stored


def _settings(stored: dict[str, Any]) -> list[object]:
    return [*map(stored.get, _SETTINGS), [level["budget_kbps"] for level in stored["levels"]]]


def audience_shares(
    audience: Audience, grid: SegmentGrid, segments: Ints, fov: FieldOfView
) -> Floats:
    """(segments, tiles): each tile's share of the earlier viewers' pixels."""
    after = np.floor(segments * grid.segment_s * RATE_HZ).astype(np.int64) - 1
    until = np.ceil((segments + 1) * grid.segment_s * RATE_HZ).astype(np.int64)
    project = tile_projector(grid.rows, grid.cols, fov, "share")
    return project(audience.mixture(after, until)).reshape(len(segments), -1)


def make_plan(
    audience: Audience,
    manifest: Manifest,
    budgets_kbps: Sequence[float] | None = None,
    fov: FieldOfView = DEFAULT_FOV,
    segments: int | None = None,
) -> Plan:
    """Choose every segment's rungs at each of several budgets.

    Args:
        audience: The earlier viewers. A moment with fewer than five counts as unwatched.
        manifest: The video's tiles.
        budgets_kbps: One for each level. By default 0, and then 15% apart over the ladder.
        fov: The view's width and height in degrees.
        segments: The plan's length, if the manifest is a ladder, which has none. By default it
            ends where the audience does.

    Raises:
        ViewcastError: The budgets are out of range, or the viewers outlast the manifest.
    """
    budgets = np.unique(_default_budgets(manifest) if budgets_kbps is None else budgets_kbps) * 1.0
    if not (1 <= len(budgets) <= MAX_LEVELS and budgets[0] >= 0 and np.isfinite(budgets[-1])):
        raise ViewcastError(f"A plan needs 1 to {MAX_LEVELS} budgets in kbit/s, each 0 or more.")
    watched_s = (audience.steps.stop - 1) * STEP_S
    check_length(audience.video, watched_s, manifest)
    count = manifest.segments or segments or count_segments(watched_s, manifest.segment_s)
    numbers, public = np.arange(count), publishable(audience)
    shares = audience_shares(public, manifest, numbers, fov)
    grids = shares.reshape(-1, manifest.rows, manifest.cols)
    rungs = np.empty((len(budgets), *grids.shape), np.int8)
    bits = np.empty(rungs.shape[:2])
    for level, budget in enumerate(budgets):
        rungs[level] = allocate(grids, manifest, numbers, budget * 1000 * manifest.segment_s)
        bits[level] = appraise(rungs[level], grids, manifest, numbers).bits
    viewers = segment_viewers(public, manifest.segment_s, count)
    return Plan(
        audience.video, public.viewers, viewers, manifest, fov, budgets, rungs, bits, shares
    )


def _default_budgets(manifest: Manifest) -> list[float]:
    # Simple scenes cost less than the ladder says, so the levels start below its lowest rung.
    kbps = manifest.bits.sum(axis=1) / manifest.segment_s / 1000
    low, high = np.quantile(kbps[:, 0], 0.1), np.quantile(kbps[:, -1], 0.9)
    count = min(math.ceil(abs(math.log(high / low, _LEVEL_RATIO))) + 1, MAX_LEVELS - 1)
    return [0, *np.geomspace(low, high, count).round(1)]


def check_length(video: str, watched_s: float, manifest: SegmentGrid) -> None:
    """Refuse a manifest that ends well before the viewers do: it is another video's."""
    if manifest.duration_s and watched_s > 1.1 * manifest.duration_s + 2 * manifest.segment_s:
        raise ViewcastError(
            f"Viewers watched {video!r} to {watched_s:.0f} s, but {manifest.name} ends at "
            f"{manifest.duration_s:.0f} s. Is it this video's manifest, and their time its own?"
        )
