"""Rungs chosen ahead of time from the audience alone, for a CDN to serve as a static file."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from viewcast.adaptation.allocation import allocate, appraise
from viewcast.adaptation.manifest import Manifest, count_segments
from viewcast.audience.sums import Audience
from viewcast.errors import ViewcastError
from viewcast.files import StrPath, atomic_file
from viewcast.forecasting.forecast import DEFAULT_FOV
from viewcast.sphere.directions import Floats, Ints
from viewcast.sphere.tiles import tile_projector
from viewcast.sphere.viewport import FieldOfView
from viewcast.traces.clock import RATE_HZ, STEP_S

FORMAT_VERSION = 1
MAX_LEVELS = 64
_LEVEL_RATIO = 1.15


@dataclass(frozen=True, eq=False)
class Plan:
    """Levels of rising bitrate. A player treats them as the rungs of an ordinary ladder."""

    video: str
    audience_viewers: int
    manifest: Manifest
    fov: FieldOfView
    budgets_kbps: Floats
    """(levels,)"""
    rungs: Ints
    """(levels, segments, rows, cols)"""
    bits: Floats
    """(levels, segments)"""

    def save(self, path: StrPath) -> None:
        levels = zip(self.budgets_kbps.tolist(), self.bits, self.rungs, strict=True)
        plan = {
            "format_version": FORMAT_VERSION,
            "video": self.video,
            "audience_viewers": self.audience_viewers,
            "rows": self.manifest.rows,
            "cols": self.manifest.cols,
            "fov": self.fov,
            "segment_s": self.manifest.segment_s,
            "bitrates_kbps": self.manifest.bitrates_kbps,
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
        if Path(path).is_file() and b'"audience_viewers"' not in Path(path).read_bytes():
            raise ViewcastError(f"{path} is there already, and is not a plan. Write elsewhere.")
        with atomic_file(path) as staged:
            staged.write_text(json.dumps(plan, separators=(",", ":")), encoding="utf-8")


def audience_shares(
    audience: Audience, manifest: Manifest, segments: Ints, fov: FieldOfView
) -> Floats:
    """(segments, tiles): where earlier viewers looked."""
    after = np.floor(segments * manifest.segment_s * RATE_HZ).astype(np.int64) - 1
    until = np.ceil((segments + 1) * manifest.segment_s * RATE_HZ).astype(np.int64)
    project = tile_projector(manifest.rows, manifest.cols, fov, "share")
    return project(audience.mixture(after, until)).reshape(len(segments), -1)


def make_plan(
    audience: Audience,
    manifest: Manifest,
    budgets_kbps: Sequence[float] | None = None,
    fov: FieldOfView = DEFAULT_FOV,
    segments: int | None = None,
) -> Plan:
    """Allocate every segment at each budget: by default 0, then 15% apart over the ladder.

    A ladder has no length, so its plan has `segments`, or else ends where the audience does.
    """
    if budgets_kbps is None:
        # Simple scenes cost less than the ladder says, so the levels start below its lowest rung.
        kbps = manifest.bits.sum(axis=1) / manifest.segment_s / 1000
        low, high = np.quantile(kbps[:, 0], 0.1), np.quantile(kbps[:, -1], 0.9)
        count = min(math.ceil(abs(math.log(high / low, _LEVEL_RATIO))) + 1, MAX_LEVELS - 1)
        budgets_kbps = [0, *np.geomspace(low, high, count).round(1)]
    budgets = np.unique(np.array(budgets_kbps, float))
    if not (1 <= len(budgets) <= MAX_LEVELS and budgets[0] >= 0 and np.isfinite(budgets[-1])):
        raise ViewcastError(f"A plan needs 1 to {MAX_LEVELS} budgets in kbit/s, each 0 or more.")
    watched_s = (audience.first_step + len(audience.sums) - 1) * STEP_S
    check_length(audience.video, watched_s, manifest)
    numbers = np.arange(
        manifest.segments or segments or count_segments(watched_s, manifest.segment_s)
    )
    shares = audience_shares(audience, manifest, numbers, fov)
    shares = shares.reshape(-1, manifest.rows, manifest.cols)
    rungs = np.empty((len(budgets), *shares.shape), np.int8)
    bits = np.empty(rungs.shape[:2])
    for level, budget in enumerate(budgets):
        rungs[level] = allocate(shares, manifest, numbers, budget * 1000 * manifest.segment_s)
        bits[level] = appraise(rungs[level], shares, manifest, numbers).bits
    return Plan(audience.video, audience.viewers, manifest, fov, budgets, rungs, bits)


def check_length(video: str, watched_s: float, manifest: Manifest) -> None:
    """Refuse a manifest that ends well before the viewers do: it is another video's."""
    if manifest.duration_s and watched_s > 1.1 * manifest.duration_s + 2 * manifest.segment_s:
        raise ViewcastError(
            f"Viewers watched {video!r} to {watched_s:.0f} s, but {manifest.name} ends at "
            f"{manifest.duration_s:.0f} s. Is it this video's manifest, and their time its own?"
        )
