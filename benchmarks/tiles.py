"""Tiles against the ordinary encode, on the same footing as `viewcast savings`.

    python benchmarks/tiles.py DATA WORK

DATA holds `paired/`. WORK keeps the packages and their measurements, which take some minutes to
make. The tables go into benchmarks/tiles.md.
"""

import io
import sys
from collections import defaultdict
from functools import cached_property
from pathlib import Path

import av
import numpy as np
from pages import fill_table

import viewcast as vc
from viewcast.adaptation.allocation import allocate, appraise
from viewcast.adaptation.manifest import Manifest
from viewcast.adaptation.plans import audience_shares
from viewcast.encoding.bits_ratio import RateCurve, bits_ratio, mean_view, worst_views
from viewcast.encoding.ladder import Ladder
from viewcast.encoding.measuring import luma
from viewcast.encoding.tile_mpd import init_path, segment_path, tile_stream
from viewcast.encoding.trial import Trial
from viewcast.encoding.viewed_quality import (
    ERROR_GRID,
    VIEW_FOV,
    cell_errors,
    psnr_db,
    view_weights,
)
from viewcast.evaluation.dataset import Dataset
from viewcast.media.video import Video
from viewcast.simulation.expected_shares import ForecastShares, true_shares
from viewcast.simulation.viewed_tiles import ViewedTiles, within

VIDEOS = ("rhino", "elephant", "drive")
HEIGHT, CRFS, ROWS, COLS = 768, (32, 26, 20), 4, 8
TILE_CELLS = (ERROR_GRID[0] // ROWS, ERROR_GRID[1] // COLS)
BUDGETS = np.linspace(0, 1, 9)
"""From each segment's size at the lowest rung to that at the top, evenly in log bits."""
PAGE = "../benchmarks/tiles.md"


class MeanOfDecibels(Manifest):
    """Allocates for the greatest mean of the tiles' PSNR, and not the least squared error."""

    @cached_property
    def utility(self):
        return self.psnr_db


def decoded_tile(package, segments, row, col, rung):
    stream = tile_stream(row, col, rung)
    names = [init_path(stream), *(segment_path(stream, number) for number in range(segments))]
    media = io.BytesIO(b"".join((package / name).read_bytes() for name in names))
    with av.open(media, "r", "mp4") as container:
        container.streams.video[0].codec_context.thread_count = 1
        yield from container.decode(video=0)


def tile_errors(package, trial):
    """(views, tiles, rungs): what each tile adds to each view's mean squared error."""
    ladder, views = trial.ladder, trial.views
    segments = vc.load_manifest(package).segments
    places = list(np.ndindex(ROWS, COLS, len(CRFS)))
    decoders = [decoded_tile(package, segments, *place) for place in places]
    frame_of_view, convert = ladder.frames_at(views.step), ladder.converter(HEIGHT)
    added = np.zeros((len(frame_of_view), ROWS * COLS, len(CRFS)), np.float32)
    frames = zip(ladder.video.steady_frames(), *decoders, strict=True)
    for number, (source, *tiles) in enumerate(frames):
        if not (seen := frame_of_view == number).any():
            continue
        original = [np.hsplit(band, COLS) for band in np.vsplit(luma(convert(source)), ROWS)]
        errors = [
            cell_errors(original[row][col], luma(tile), TILE_CELLS)
            for (row, col, _), tile in zip(places, tiles, strict=True)
        ]
        errors = np.reshape(errors, (ROWS, COLS, len(CRFS), *TILE_CELLS))
        weights = view_weights(views.direction[seen])
        weights = weights.reshape(-1, ROWS, TILE_CELLS[0], COLS, TILE_CELLS[1])
        added[seen] = np.einsum("vrycx,rcqyx->vrcq", weights, errors).reshape(-1, *added.shape[1:])
    return added


class MeasuredVideo:
    """One video's tiles and ordinary encode, as its val and test viewers would see them."""

    def __init__(self, dataset, source, work):
        package, stored = work / source.stem, work / f"{source.stem}.npz"
        if not package.exists():
            vc.package(source, package, tiles=(ROWS, COLS), crfs=CRFS, height=HEIGHT, workers=1)
        self.manifest, self.audience = vc.load_manifest(package), dataset.audience(source.stem)
        by_part = {part: dataset.viewings(part)[source.stem] for part in ("val", "test")}
        viewings = [within(v, self.manifest) for part in by_part.values() for v in part]
        rungs = [f"{HEIGHT}:{crf}" for crf in CRFS]
        trial = Trial(Ladder.checked(Video(source), rungs, 4.0, "h264", "veryfast"), viewings)
        if not stored.exists():
            ordinary = trial.encode(None, cores=1)
            np.savez(
                stored, sizes=ordinary.sizes, psnr=ordinary.psnr, tiles=tile_errors(package, trial)
            )
        arrays, ladder, views = np.load(stored), trial.ladder, trial.views
        self.errors, self.viewed = arrays["tiles"], ViewedTiles(viewings, self.manifest, VIEW_FOV)
        self.part = np.where(views.viewing < len(by_part["val"]), "val", "test")
        seconds = [
            len(ladder.frames_of(n)) / float(ladder.video.frame_rate) for n in trial.segments
        ]
        ordinary_bps = 8 * arrays["sizes"] / np.array(seconds)[:, None]
        self.ordinary = RateCurve(ordinary_bps[views.segment].T, arrays["psnr"])
        segment_frames = round(self.manifest.segment_s * ladder.video.frame_rate)
        pairs = np.column_stack([views.viewing, ladder.frames_at(views.step) // segment_frames])
        fetches, self.fetch_of_view = np.unique(pairs, axis=0, return_inverse=True)
        self.viewing, self.segment = fetches.T

    def expected_shares(self):
        """Each way of choosing, and its shares for each viewing's each segment."""
        start_s = self.segment * self.manifest.segment_s
        yield "the audience", audience_shares(self.audience, self.manifest, self.segment, VIEW_FOV)
        for name in ("last-pose", "crowd"):
            predictor = vc.load(name)
            shares = ForecastShares(self.viewed, predictor, predictor.scene(self.audience), 1)
            for lead_s in (3, 1):
                yield (
                    f"`{name}`, {lead_s} s ahead",
                    shares(self.viewing, start_s - lead_s, self.segment),
                )
        yield "the oracle", true_shares(self.viewed)(self.viewing, start_s, self.segment)

    def allocations(self, shares, kind):
        manifest = kind(**{name: getattr(self.manifest, name) for name in Manifest.__annotations__})
        sizes = manifest.bits[self.segment].sum(axis=1)
        budgets = [sizes[:, 0] * (sizes[:, -1] / sizes[:, 0]) ** level for level in BUDGETS]
        grids = shares.reshape(-1, ROWS, COLS)
        return [allocate(grids, manifest, self.segment, budget) for budget in budgets]

    def uniform(self):
        return [np.full((len(self.segment), ROWS, COLS), rung) for rung in range(len(CRFS))]

    def ratios(self, allocations, part):
        """The bits against the ordinary encode's, at equal mean PSNR and at equal worst 5%."""
        manifest, bps, psnr = self.manifest, [], []
        seconds = np.minimum(
            manifest.duration_s - self.segment * manifest.segment_s, manifest.segment_s
        )
        for rungs in allocations:
            bits = appraise(rungs, np.ones(rungs.shape), manifest, self.segment).bits
            bps.append((bits / seconds)[self.fetch_of_view])
            seen = rungs.reshape(len(rungs), -1, 1)[self.fetch_of_view]
            psnr.append(psnr_db(np.take_along_axis(self.errors, seen, axis=2).sum(axis=(1, 2))))
        views = np.flatnonzero(self.part == part)
        ours, ordinary = RateCurve(np.array(bps), np.array(psnr)), self.ordinary
        curves = (ours.of_views(views), ordinary.of_views(views))
        return [bits_ratio(*curves, summary) for summary in (mean_view, worst_views)]


def table_rows(results):
    for label, by_video in results.items():
        with_mean = [*by_video, np.exp(np.log(by_video).mean(axis=0))]
        yield [label, *(f"{mean:.2f} ({worst:.2f})" for mean, worst in with_mean)]


def main(data, work):
    dataset = Dataset.open(data / "paired/traces.parquet", data / "paired/split.json")
    work.mkdir(parents=True, exist_ok=True)
    on_val, on_test = defaultdict(list), defaultdict(list)
    for name in VIDEOS:
        video = MeasuredVideo(dataset, data / f"paired/{name}.mp4", work)
        on_test["one rung everywhere"].append(video.ratios(video.uniform(), "test"))
        for label, shares in video.expected_shares():
            chosen = video.allocations(shares, Manifest)
            on_test[f"by {label}"].append(video.ratios(chosen, "test"))
            if "crowd" in label:
                on_val[f"{label}, least squared error"].append(video.ratios(chosen, "val"))
                other = video.allocations(shares, MeanOfDecibels)
                on_val[f"{label}, greatest mean PSNR"].append(video.ratios(other, "val"))
    for place, first, results in (("test", "Tiles", on_test), ("val", "Allocation", on_val)):
        fill_table(PAGE, place, [first, *VIDEOS, "geometric mean"], list(table_rows(results)))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
