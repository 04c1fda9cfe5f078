"""A log in figures: how much there is, where its viewers look, and how far they turn."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from viewcast.errors import option
from viewcast.logs.findings import Findings
from viewcast.sphere.directions import Directions, Floats, from_uv, to_yaw_pitch
from viewcast.traces.clock import RATE_HZ, STEP_S
from viewcast.traces.ids import unknown_video
from viewcast.traces.table import KEYS, Traces

SPANS_S = (0.2, 0.6, 1.0, 2.0, 5.0, 15.0)

_MAX_WINDOWS = 20_000
_MAX_SAMPLES = 500_000


@dataclass(frozen=True)
class Summary:
    """`amplitudes_deg` holds, for each span, the furthest that a head got from where it began."""

    traces: Traces
    figures: dict[str, Any]
    amplitudes_deg: dict[float, Floats]
    warnings: list[str]
    messages: list[str]

    def lines(self) -> list[tuple[str, str]]:
        """The figures for people: a label and a text each."""
        f = self.figures
        rate = "{median:.3g} Hz (from {lowest:.3g} to {highest:.3g})".format(**f["log_rate_hz"])
        turns = [f"{deg:.1f}° in {span} s" for span, deg in f["median_amplitude_deg"].items()]
        breaks = [f"{kind}: {f[f'log_{kind}']:,}" for kind in ("gaps", "pauses", "replays")]
        return [
            ("Read as", f["read_as"]),
            ("Rows in the log", f"{f['log_rows']:,}, of which {f['log_dropped_rows']:,} dropped"),
            ("Rate in the log", rate),
            ("Breaks in the log", ", ".join(breaks)),
            ("Videos", f"{f['videos']:,}"),
            ("Viewers", f"{f['viewers']:,}"),
            ("Viewings", f"{f['viewings']:,}, typically {f['median_viewing_s']:.1f} s long"),
            ("Media time", "{:,.1f} to {:,.1f} s".format(*f["media_time_s"])),
            ("Samples at 5 Hz", f"{f['samples']:,} ({f['hours']:.2f} h)"),
            ("Also recorded", ", ".join(f["also_recorded"]) or "nothing"),
            ("Mean direction", _shown(f["mean_direction_deg"])),
            ("Viewings start at", _shown(f["start_direction_deg"])),
            ("Median turn", ", ".join(turns) or "too few samples"),
        ]


def _common_direction_deg(mean: Floats) -> list[float] | None:
    """The mean of directions that are spread all round points nowhere in particular."""
    return [float(a) for a in to_yaw_pitch(mean)] if np.linalg.norm(mean) > 0.3 else None


def _shown(angles_deg: list[float] | None) -> str:
    return "yaw {:.0f}°, pitch {:.0f}°".format(*angles_deg) if angles_deg else "spread all round"


def frame_directions(frame: pl.DataFrame) -> Directions:
    """The rows' directions; of a long table, an evenly spaced sample."""
    sample = frame.select("u", "v").gather_every(frame.height // _MAX_SAMPLES + 1)
    return from_uv(sample["u"].cast(pl.Float64), sample["v"].cast(pl.Float64))


def motion_amplitudes_deg(frame: pl.DataFrame) -> dict[float, Floats]:
    """Over a seeded sample of windows without a gap; a span that no window covers is left out."""
    steps = np.rint(frame["time"].to_numpy() * RATE_HZ)
    viewing = frame.select(pl.struct(KEYS).rle_id()).to_series().to_numpy()
    u, v = frame["u"].to_numpy(), frame["v"].to_numpy()
    rows = np.random.default_rng(0).choice(len(u), min(len(u), _MAX_WINDOWS), replace=False)
    begun = from_uv(u[rows].astype(np.float64), v[rows].astype(np.float64))
    nearest_cos, whole = np.ones(len(rows)), np.ones(len(rows), bool)
    amplitudes = {}
    for ahead in range(1, round(SPANS_S[-1] * RATE_HZ) + 1):
        later = np.minimum(rows + ahead, len(u) - 1)
        whole &= (viewing[later] == viewing[rows]) & (steps[later] == steps[rows] + ahead)
        reached = from_uv(u[later].astype(np.float64), v[later].astype(np.float64))
        nearest_cos = np.minimum(nearest_cos, np.vecdot(begun, reached))
        if ahead / RATE_HZ in SPANS_S and whole.any():
            amplitudes[ahead / RATE_HZ] = np.degrees(np.arccos(nearest_cos[whole].clip(-1, 1)))
    return amplitudes


def _symptoms(directions: Directions, start: Floats, amplitudes: dict[float, Floats]) -> list[str]:
    """Signs of a wrong convention. A mirrored or turned sphere often shows none."""
    yaw, pitch = to_yaw_pitch(directions)
    start_yaw = float(to_yaw_pitch(start)[0])
    found = []
    if (polar := np.mean(np.abs(pitch) > 60)) > 0.2:
        found.append(f"{polar:.0%} of the time is spent near a pole. Check {option('axes')}.")
    if np.std(pitch) > 1.5 * np.std(yaw) + 1:
        found.append("viewers move more up and down than sideways. Are yaw and pitch swapped?")
    if np.linalg.norm(start) > 0.7 and abs(start_yaw) > 45:
        found.append(
            f"viewings start near yaw {start_yaw:.0f}°, not at the frame's centre. If the player "
            f"starts at the centre, pass {option('yaw_offset', -90 * round(start_yaw / 90))}."
        )
    if 5.0 in amplitudes and np.quantile(amplitudes[5.0], 0.95) < 3:
        found.append(f"heads hardly move. Check {option('angles')} and {option('time_unit')}.")
    return found


def summarize(traces: Traces, findings: Findings, video: str | None = None) -> Summary:
    """Figures named `log_...` are of the whole source; the rest are of `video`, if one is named."""
    if video is not None:
        if video not in traces.videos:
            raise unknown_video(traces.name, video, traces.videos)
        traces = traces.select(videos=[video])
    frame = traces.frame
    viewings = frame.group_by(KEYS, maintain_order=True).agg(pl.len(), pl.first("u", "v"))
    directions, start = frame_directions(frame), frame_directions(viewings).mean(axis=0)
    amplitudes = motion_amplitudes_deg(frame)
    rates = np.quantile(findings.rates_hz, [0, 0.5, 1]).round(3).tolist()
    figures = {
        "read_as": findings.read_as,
        "log_rows": findings.rows_read,
        "log_dropped_rows": sum(len(rows) for parts in findings.dropped.values() for rows in parts),
        "log_rate_hz": dict(zip(("lowest", "median", "highest"), rates, strict=True)),
        "log_gaps": findings.gaps,
        "log_pauses": findings.pauses,
        "log_replays": findings.replays,
        "videos": len(traces.videos),
        "viewers": len(traces.viewers),
        "viewings": viewings.height,
        "media_time_s": [frame["time"].min(), frame["time"].max()],
        "samples": frame.height,
        "hours": frame.height * STEP_S / 3600,
        "median_viewing_s": float(np.median(viewings["len"].to_numpy())) * STEP_S,
        "also_recorded": [c.removesuffix("_u") for c in ("gaze_u", "roll") if c in frame.columns],
        "mean_direction_deg": _common_direction_deg(directions.mean(axis=0)),
        "start_direction_deg": _common_direction_deg(start),
        "median_amplitude_deg": {f"{s:g}": float(np.median(a)) for s, a in amplitudes.items()},
    }
    warnings = _symptoms(directions, start, amplitudes)
    if findings.odd_motion:
        warnings.append(findings.odd_motion)
    return Summary(traces, figures, amplitudes, warnings, findings.messages())
