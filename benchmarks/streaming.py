"""Every figure of benchmarks/streaming.md, and the speed of streaming, from the bundled weights.

python benchmarks/streaming.py DATA [bits] [qoe] [allocator] [speed]
"""

import sys
import time
from pathlib import Path

import numpy as np
import streaming_bits
from pages import duration, fill_speed, fill_table
from scipy.optimize import Bounds, LinearConstraint, milp
from streaming_tuning import FOV, TUNING_TRACES, VIDEO

import viewcast as vc
from viewcast.adaptation.allocation import allocate, appraise, choose_rungs
from viewcast.adaptation.loading import load_manifest
from viewcast.adaptation.manifest import Manifest
from viewcast.evaluation.dataset import Dataset
from viewcast.evaluation.splits import Part
from viewcast.models.observations import observe
from viewcast.reports.simulation_tables import result_tables
from viewcast.simulation.network_files import read_networks
from viewcast.simulation.simulator import simulate


def open_wu(data):
    dataset = Dataset.open(data / "traces/wu.parquet", data / "splits/wu.json")
    return dataset, load_manifest(data / "tiles/sabre360/movie360.json")


def reported_networks(data, *names):
    return [t for name in names for t in read_networks(data / "network" / name)[TUNING_TRACES:]]


def qoe(data):
    dataset, manifest = open_wu(data)
    fcc = reported_networks(data, "fcc_hd", "fcc_sd")
    result = simulate(dataset, manifest, fcc, video=VIDEO, fov=FOV)
    tables = result_tables(result, {name: name for name in result.scores})
    for place, (_, header, rows) in zip(("fetched", "seen", "pairs"), tables, strict=True):
        fill_table(streaming_bits.PAGE, place, header, rows)

    cases = {
        "FCC, 10 s buffer": (fcc[::2], {"buffer_s": 10}),
        "FCC, 4 s segments": (fcc[::2], {"segment_s": 4}),
        "Ghent 4G": (reported_networks(data, "ghent_4g"), {}),
        "Norway 3G": (read_networks(data / "network/norway_hsdpa"), {}),
    }
    names, rows = ("crowd", "uniform", "plan"), []
    for case, (networks, options) in cases.items():
        result = simulate(dataset, manifest, networks, "crowd", video=VIDEO, fov=FOV, **options)
        figures = [result.summary()[name] for name in names]
        cells = ["{qoe:.2f} / {stall_s:.1f} / {megabits:,.0f}".format(**f) for f in figures]
        rows.append([case, str(len(networks)), *cells])
    fill_table(streaming_bits.PAGE, "conditions", ["Case", "Traces", *names], rows)


def exact_quality(shares, manifest, segment, budget_bits, gap=1e-6):
    values = shares.reshape(-1, 1) * manifest.utility[segment]
    one_each = np.kron(np.eye(manifest.tiles), np.ones(manifest.rungs))
    limits = [
        LinearConstraint(one_each, 1, 1),
        LinearConstraint(manifest.bits[segment].ravel() / budget_bits, 0, 1),
    ]
    options = {"mip_rel_gap": gap}
    return -milp(
        -values.ravel(), constraints=limits, integrality=1, bounds=Bounds(0, 1), options=options
    ).fun


def real_forecasts(dataset):
    predictor = vc.load()
    moments = [(viewing, np.arange(20, 1400, 11)) for viewing in dataset.viewings("test")[VIDEO]]
    made = predictor.forecast_recorded(observe(moments, predictor.scene(dataset.audience(VIDEO))))
    return made, np.ceil(made.times[:, 0]).astype(int) + np.arange(len(made)) % 4


def allocator(data):
    dataset, manifest = open_wu(data)
    made, segments = real_forecasts(dataset)
    shares, rng, gaps = made.segment_shares(segments, 1, 4, 4, FOV), np.random.default_rng(0), []
    for row in range(0, len(made), 5):
        lowest, top = manifest.bits[segments[row]].sum(axis=0)[[0, -1]]
        budget = lowest * (top / lowest) ** rng.uniform(0.05, 1)
        rungs = allocate(shares[row], manifest, segments[row], budget)
        found = appraise(rungs, shares[row], manifest, segments[row]).quality
        gaps.append(1 - found / exact_quality(shares[row], manifest, segments[row], budget))
    print(f"Below HiGHS on {len(gaps)} cases: mean {np.mean(gaps):.3%}, worst {max(gaps):.3%}\n")


def speed(data):
    dataset, manifest = open_wu(data)
    made, segments = real_forecasts(dataset)
    ladder = Manifest.from_ladder(manifest.bitrates_kbps, 8, 8)
    shares = made.segment_shares(segments, 1, 8, 8, FOV)
    budgets = np.random.default_rng(0).permutation(np.geomspace(2e6, 22e6, len(made)))
    calls = [(grid, ladder, *rest) for grid, *rest in zip(shares, segments, budgets, strict=True)]
    ours = [seconds(allocate, *call) for call in calls]
    theirs = [seconds(exact_quality, grid, ladder, 0, bits, 0.01) for grid, *_, bits in calls[::20]]
    batch_s = min(seconds(choose_rungs, made, ladder, segments, budgets, FOV) for _ in range(3))
    rows = [
        [
            "`allocate`, one forecast on 8 × 8 tiles of 5 rungs",
            f"mean {duration(np.mean(ours))}, p99 {duration(np.percentile(ours, 99))}",
            f"HiGHS, to the same 1%: mean {duration(np.mean(theirs))}",
        ],
        [
            f"`choose_rungs`, {len(made):,} such forecasts at once",
            f"{duration(batch_s / len(made))} each",
            f"{len(made) / batch_s:,.0f} decisions a second",
        ],
    ]

    fcc = reported_networks(data, "fcc_hd", "fcc_sd")
    one_viewer = dataset.split.model_copy(update={"test": Part(viewers=["6"], videos=[VIDEO])})
    cases = [(dataset, fcc), (dataset, fcc[:1]), (Dataset(dataset.traces, one_viewer), fcc[:1])]
    for viewers, networks in cases:
        start = time.perf_counter()
        result = simulate(viewers, manifest, networks, "crowd", video=VIDEO, fov=FOV)
        took_s, video_s = time.perf_counter() - start, result.scores["crowd"]["video_s"].sum()
        job = f"`simulate`, {len(result.keys)} × {len(result.scores)} replays and policies"
        pace = f"{len(result.scores) * video_s / took_s:,.0f} × real time"
        rows.append([job, duration(took_s), pace])
    fill_speed("streaming", ["Job", "Time", "Beside it"], rows)


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


if __name__ == "__main__":
    parts = {"bits": streaming_bits.main, "qoe": qoe, "allocator": allocator, "speed": speed}
    for part in sys.argv[2:] or parts:
        parts[part](Path(sys.argv[1]))
