"""Steering against the single stream and the ordinary encode, over recorded networks.

    python benchmarks/steering_networks.py DATA ENCODES [tune]

DATA holds `paired/` and `network/`. ENCODES is what `benchmarks/paired.py` wrote. The tables go
into benchmarks/steering_networks.md. `tune` tries buffer policies on the validation viewers and
on every other network trace; results are reported on the test viewers and the remaining traces.
"""

import sys
from dataclasses import astuple, replace
from itertools import product
from pathlib import Path

import numpy as np
from pages import fill_table

import viewcast as vc
from viewcast.adaptation.buffer_policy import BufferPolicy
from viewcast.evaluation.dataset import Dataset
from viewcast.reports.scores import with_interval
from viewcast.simulation.bandwidth import Links
from viewcast.simulation.network_files import read_networks
from viewcast.simulation.simulator import LONG_BUFFER_S
from viewcast.simulation.stream_replays import SINGLE, StoredStream, StreamReplays
from viewcast.simulation.viewed_tiles import within

VIDEOS = ("rhino", "elephant", "drive")
NETWORKS = {"4G": ("ghent_4g",), "FCC": ("fcc_hd", "fcc_sd")}
STRETCH_S = 45
"""The videos last 40 s, so a replay from a trace's start meets only a small part of it."""
MARGINS, LEADS_S, SAFETIES = (4, 6, 8, 10), (0.5, 0.75, 1, 1.5, 2), (1, 1.5, 2, 3)
COLUMNS = {
    "megabits": ("Mbit", ".1f"),
    "viewport_quality": ("PSNR (dB)", ".2f"),
    "worst_5_quality": ("worst 5% (dB)", ".2f"),
    "stall_s": ("stalled (s)", ".3f"),
    "stalls": ("stalls", ".3f"),
    "steered_share": ("steered", ".0%"),
}
PAGE = "../benchmarks/steering_networks.md"


def networks(data, tuning):
    """Each kind of network, from the traces' starts and from a start in every 45 s of them."""
    for name, folders in NETWORKS.items():
        by_folder = [read_networks(data / "network" / folder) for folder in folders]
        traces = [trace for each in by_folder for trace in each[0 if tuning else 1 :: 2]]
        yield f"{name}, from the start", traces
        yield f"{name}, all stretches", [part for trace in traces for part in stretches(trace)]


def stretches(trace):
    ends_s = trace.duration_s.cumsum()
    for start_s in np.arange(0, ends_s[-1] - STRETCH_S + 1, STRETCH_S):
        first = ends_s.searchsorted(start_s, side="right")
        columns = ("duration_s", "bits_per_s", "latency_s")
        yield replace(trace, **{name: np.roll(getattr(trace, name), -first) for name in columns})


def tune(dataset, data, encodes):
    """Each policy's figures, minus the single stream's."""
    videos = []
    for video in VIDEOS:
        stream = StoredStream.load(encodes / video)
        replays = StreamReplays([within(v, stream) for v in dataset.viewings("val")[video]], stream)
        videos.append((replays, replays.forecasts(vc.load(), dataset.audience(video))))

    def means(links, policy):
        played = [
            replays.play(
                SINGLE, links, LONG_BUFFER_S, policy and replays.stream.steering(shares, policy)
            )
            for replays, shares in videos
        ]
        keys = ("megabits", "viewport_quality", "stall_s")
        return np.array([np.concatenate([p.measures[key] for p in played]).mean() for key in keys])

    sets = {name: Links(traces) for name, traces in networks(data, True)}
    single = {name: means(links, None) for name, links in sets.items()}
    print(
        "margin, lead, safety, most lead | " + " | ".join(f"{n}: bytes, dB, stall s" for n in sets)
    )
    for settings in product(MARGINS, LEADS_S, SAFETIES):
        policy, cells = BufferPolicy(*settings), []
        for name, links in sets.items():
            megabits, gap_db, stall_s = means(links, policy) - single[name]
            cells.append(f"{megabits / single[name][0]:+.1%} {gap_db:+.3f} {stall_s:+.4f}")
        print(astuple(policy), *cells, sep=" | ", flush=True)


def report(dataset, data, encodes):
    means, gaps, by_video = [], [], []
    for name, traces in networks(data, False):
        result = vc.simulate(dataset, encodes, traces)
        summary, label = result.summary(), f"{name} ({len(traces)})"
        for policy in ("ordinary", "single", "last-pose", "crowd", "oracle"):
            figures = summary[policy]
            cells = [f"{figures[key]:{style}}" for key, (_, style) in COLUMNS.items()]
            saved = "" if policy == "ordinary" else with_interval(figures, "bits_saved", "z.0%")
            means.append([label * (policy == "ordinary"), policy, *cells, saved])
        versus = summary["crowd"]["versus"][SINGLE]
        styles = {
            "megabits": ".1f",
            "viewport_quality": ".2f",
            "stall_s": ".3f",
            "bits_saved": ".1%",
        }
        gaps.append([label, *(with_interval(versus, key, f"+z{s}") for key, s in styles.items())])
        by_video.append([label, *(video_cell(result, video) for video in VIDEOS)])
    header = [label for label, _ in COLUMNS.values()]
    fill_table(PAGE, "means", ["Networks", "Policy", *header, "bits saved against ordinary"], means)
    header = ["Networks", "Mbit", "PSNR (dB)", "stalled (s)", "bits saved at equal PSNR"]
    fill_table(PAGE, "gaps", header, gaps)
    fill_table(PAGE, "videos", ["Networks", *VIDEOS], by_video)


def video_cell(result, video):
    rows = (result.keys["video"] == video).to_numpy()
    ours, single = (
        {key: values[rows].mean() for key, values in result.scores[name].items()}
        for name in ("crowd", SINGLE)
    )
    return (
        f"{ours['megabits'] / single['megabits'] - 1:+z.1%} / "
        f"{ours['viewport_quality'] - single['viewport_quality']:+z.2f} / "
        f"{ours['stall_s'] - single['stall_s']:+z.3f}"
    )


if __name__ == "__main__":
    data_folder, encodes_folder = Path(sys.argv[1]), Path(sys.argv[2])
    paired = Dataset.open(data_folder / "paired/traces.parquet", data_folder / "paired/split.json")
    (tune if sys.argv[3:] == ["tune"] else report)(paired, data_folder, encodes_folder)
