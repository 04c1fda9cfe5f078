"""Bits for the viewport quality of all tiles at the 12.2 Mbit/s rung, as a share of theirs.

    python benchmarks/streaming_bits.py DATA [val]

Each 1 s segment is decided 3 s before it starts, for a 100° × 100° view, with no network limit.
Bits are added until the mean quality is the uniform rung's, in two ways: at one price of a bit for
all segments, which lets their sizes vary, and with the same budget for each, as on a steady link.
"""

import sys
from collections import defaultdict
from itertools import product
from pathlib import Path

import numpy as np
from pages import fill_table, markdown_table

import viewcast as vc
from viewcast.adaptation.allocation import bits_for_quality, climb
from viewcast.adaptation.loading import load_manifest
from viewcast.adaptation.manifest import Manifest
from viewcast.adaptation.plans import audience_shares
from viewcast.audience.publishing import publishable
from viewcast.evaluation.dataset import Dataset
from viewcast.evaluation.windows import in_groups
from viewcast.models.observations import observe
from viewcast.simulation.viewed_tiles import ViewedTiles, within
from viewcast.traces.clock import RATE_HZ

LEAD_S, FOV, RUNG = 3, (100, 100), 3
MODELS = ("last-pose", "audience", "crowd")
LEVELS = np.geomspace(0.2, 1.6, 16)
PAGE = "../benchmarks/streaming.md"
MOST_SEGMENTS = 6000
"""Larger datasets are sampled evenly."""


def decisions(dataset, part, videos, manifests, predictors):
    """For each manifest, each policy's expected shares; and each decision's segment and viewer."""
    by_video = {
        v: found for v, found in dataset.viewings(part).items() if not videos or v in videos
    }
    seconds = sum(len(v.steps) for found in by_video.values() for v in found) / RATE_HZ
    stride = RATE_HZ * int(np.ceil(seconds / MOST_SEGMENTS))
    shares, segments, viewers = [defaultdict(list) for _ in manifests], [], []
    for video, viewings in by_video.items():
        moments, played = [], []
        for number, viewing in enumerate(within(v, manifests[0]) for v in viewings):
            steps, ahead = viewing.steps, (LEAD_S + 1) * RATE_HZ - 1
            at = np.flatnonzero((steps[:-ahead] + number * RATE_HZ) % stride == 0)
            at = at[steps[at + ahead] == steps[at] + ahead]
            moments += [(viewing, at)] * bool(len(at))
            played += [viewing.cut(slice(i + LEAD_S * RATE_HZ, i + ahead + 1)) for i in at]
        if not played:
            continue
        numbers = np.array([viewing.steps[0] // RATE_HZ for viewing in played])
        segments.append(numbers)
        viewers += [viewing.viewer for viewing in played]
        audience = dataset.audience(video)
        for manifest, found in zip(manifests, shares, strict=True):
            viewed = ViewedTiles(played, manifest, FOV)
            found["oracle"].append(viewed.truth[:, 0])
            found["plan"].append(audience_shares(publishable(audience), manifest, numbers, FOV))
        for name, predictor in predictors.items():
            for group in in_groups(moments):
                made = predictor.forecast_recorded(observe(group, predictor.scene(audience)))
                starts = np.rint(made.times[:, 0] - 1 / RATE_HZ) + LEAD_S
                for manifest, found in zip(manifests, shares, strict=True):
                    expected = made.segment_shares(starts, 1, manifest.rows, manifest.cols, FOV)
                    found[name].append(expected.reshape(len(made), -1))
    joined = [{name: np.concatenate(parts) for name, parts in found.items()} for found in shares]
    return joined, np.concatenate(segments), np.unique(viewers, return_inverse=True)[1]


def bit_shares(expected, truth, manifest, segments, viewers, draws, by_price):
    """The measure for each weighting of the viewers."""
    index, tiles = manifest.index(segments)[:, None], np.arange(manifest.tiles)
    quality, bits = [], []
    for level in LEVELS * manifest.bitrates_kbps[RUNG] * 1000:
        budget, price = (np.inf, 1 / level) if by_price else (level, 0)
        rungs, _ = climb(expected, manifest, index[:, 0], np.full(len(index), budget), price)
        quality.append(
            np.bincount(viewers, np.vecdot(truth, manifest.quality[index, tiles, rungs]))
        )
        bits.append(np.bincount(viewers, manifest.bits[index, tiles, rungs].sum(axis=1)))
        if (draws @ quality[-1] > draws @ np.bincount(viewers) * manifest.rung_quality[RUNG]).all():
            break
    target = draws @ np.bincount(viewers) * manifest.rung_quality[RUNG]
    uniform = draws @ np.bincount(viewers, manifest.bits[index, tiles, RUNG].sum(axis=1))
    curve = draws @ np.transpose(quality)
    needed = bits_for_quality(target, curve, draws @ np.transpose(bits)) / uniform
    return np.where((curve[:, 0] < target) & (target <= curve[:, -1]), needed, np.nan)


def main(data, part="test"):
    sabre = load_manifest(data / "tiles/sabre360/movie360.json")
    by_area = [Manifest.from_ladder(sabre.bitrates_kbps, *grid) for grid in ((8, 8), (6, 12))]
    predictors = {name: vc.load(name) for name in MODELS}
    columns = ("last-pose", "audience", "plan", "crowd", "oracle")
    header = ["Traces", "Tiles, sizes", "Rule", "Segments", *columns, "crowd minus audience"]
    rows = []
    cases = [("wu", ["exp1_2"], [sabre])] + [(n, [], by_area) for n in ("david", "wu", "xu_cvpr")]
    for name, videos, manifests in cases:
        dataset = Dataset.open(data / f"traces/{name}.parquet", data / f"splits/{name}.json")
        for predictor in predictors.values():
            predictor.check_unseen(dataset.held_out(part))
        found, segments, viewers = decisions(dataset, part, videos, manifests, predictors)
        count = viewers.max() + 1
        resampled = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), 2000)
        draws = np.vstack([np.ones(count), resampled])
        for (manifest, shares), by_price in product(zip(manifests, found, strict=True), (1, 0)):
            if not (by_price or videos):
                continue
            case = (shares["oracle"], manifest, segments, viewers, draws, by_price)
            measured = {policy: bit_shares(shares[policy], *case) for policy in columns}
            gap = measured["crowd"] - measured["audience"]
            low, high = np.quantile(gap[1:], [0.025, 0.975])
            cells = [
                " ".join([name, *videos]),
                f"{manifest.rows} × {manifest.cols}, {manifest.sizes}",
                "one price" if by_price else "one budget",
                f"{len(segments):,}",
                *(f"{measured[policy][0]:.3f}" for policy in columns),
                f"{gap[0]:+.3f} ({low:+.3f} to {high:+.3f})",
            ]
            rows.append(cells)
    if part == "test":
        fill_table(PAGE, "bits", header, rows)
    else:
        print(markdown_table(header, rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
