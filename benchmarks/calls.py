"""Time the public Python calls at three sizes, each beside its floor or its peer.

python benchmarks/calls.py DATA WORK

WORK holds the inputs from speed_inputs.py.
"""

import json
import logging
import tempfile
import timeit
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl
from onnxruntime import InferenceSession
from pages import duration, fill_speed
from processes import run_parts
from speed_sizes import LADDER, SCENE_SECONDS
from threadpoolctl import threadpool_limits

import viewcast as vc
from viewcast.adaptation.formats.sabre import write_movie
from viewcast.forecasting.loading import locate
from viewcast.forecasting.runs import GRAPH
from viewcast.logs.writing import write_traces
from viewcast.simulation.network_files import read_networks
from viewcast.sphere.directions import from_yaw_pitch, to_yaw_pitch
from viewcast.sphere.viewport import Tiling
from viewcast.synthetic.viewers import generate_traces

VIEWERS, POSES, FORECASTS = (8, 40, 400), (1, 90, 900), (1, 50, 500)
ROWS, COLS, FOV = 6, 12, (110, 90)


def median_s(call):
    """After a first call, which fills the caches. A very slow call is timed only that once."""
    if (first := timeit.timeit(call, number=1)) > 1:
        return first
    once = timeit.timeit(call, number=1)
    return np.median([once, *timeit.repeat(call, number=1, repeat=min(int(0.04 / once), 200))])


def by_viewers(viewers, work, out):
    """One video of two minutes."""
    traces, table = generate_traces(1, viewers, 120, seed=11), out / "views.parquet"
    write_traces(traces, table)
    video, frame = traces.videos[0], traces.frame
    viewings, audience = traces.viewings(video), vc.Audience.from_traces(traces)
    catalogue, predictor, last_pose = vc.Catalogue(traces), vc.load(), vc.load("last-pose")
    network = read_networks(work / "usual" / "networks-1")
    audience.save(stored := out / "audience.npz")
    angles = frame["u"].to_numpy()[:, None] * np.arange(18, dtype=np.float32)
    copied = ("copy the sums", audience.sums.copy)
    waves = ("take the 18 cosines of each sample", lambda: np.cos(angles))
    return {
        "`read_traces`": (
            lambda: vc.read_traces(table),
            ("Polars reads and sorts", lambda: pl.read_parquet(table).sort("viewer", "time")),
        ),
        "`Traces.select`": (
            lambda: traces.select(videos=[video]),
            ("Polars filters", lambda: frame.filter(video=video)),
        ),
        "`Traces.viewings`": (
            lambda: traces.viewings(video),
            ("Polars partitions", lambda: frame.partition_by("viewer")),
        ),
        "`Audience.from_traces`": (lambda: vc.Audience.from_traces(traces), waves),
        "`Audience.add`": (lambda: vc.Audience(video).add(viewings), waves),
        "`Audience.without`": (lambda: audience.without(viewings[:1]), copied),
        "`Audience.merge`": (lambda: audience.merge(audience), copied),
        "`Audience.save`": (
            lambda: audience.save(stored),
            ("NumPy saves, with no sync", lambda: np.save(out / "sums.npy", audience.sums)),
        ),
        "`Audience.load`": (lambda: vc.Audience.load(stored), ("read the file", stored.read_bytes)),
        "`Catalogue.write`": (lambda: vc.Catalogue.write(traces, out / "catalogue"), waves),
        "`Catalogue.for_viewer`": (lambda: catalogue.for_viewer(viewings[:1]), copied),
        "`evaluate`": (
            lambda: vc.evaluate(traces, predictor),
            ("the same for `last-pose`", lambda: vc.evaluate(traces, last_pose)),
        ),
        "`simulate`": (
            lambda: vc.simulate(traces, LADDER, network, predictor),
            ("the same for `last-pose`", lambda: vc.simulate(traces, LADDER, network, last_pose)),
        ),
    }


def by_poses(poses, work, out):
    """One tracker, at 90 Hz."""
    predictor, ticks = vc.load(), count()
    tracker = predictor.track()

    def observe():
        for _ in range(poses):
            tracker.observe((tick := next(ticks)) / 90, tick / 9, 10.0)

    observe()
    state = tracker.state()
    copied = ("copy the state into NumPy", lambda: np.frombuffer(state).copy())
    return {
        "`Tracker.state`": (tracker.state, copied),
        "`Predictor.track(state=...)`": (lambda: predictor.track(state=state), copied),
        "`Tracker.observe`, for them all": (
            observe,
            ("append to a list", lambda: [(tick / 90, tick / 9, 10.0) for tick in range(poses)]),
        ),
    }


def by_forecasts(viewers, work, out):
    """Viewers at different points of one video, on 6 × 12 tiles."""
    traces = generate_traces(1, 20, 120, seed=11)
    audience, viewings = vc.Audience.from_traces(traces), traces.viewings(traces.videos[0])

    def tracked(predictor):
        trackers = [predictor.track(audience) for _ in range(viewers)]
        for first, tracker in enumerate(trackers):
            yaw, pitch = to_yaw_pitch(viewings[first % 20].directions[first : first + 20])
            for step, pose in enumerate(zip(yaw, pitch, strict=True), first):
                tracker.observe(step / 5, *pose)
        return lambda: predictor.forecast_many(trackers)

    forecast, manifest = tracked(vc.load()), vc.load_manifest(LADDER)
    made, tiling = forecast(), Tiling(ROWS, COLS, FOV)
    segments = np.ceil(made.times[:, 10]).astype(int)
    path = from_yaw_pitch(made.yaw, made.pitch)
    one_path = ("the tiles in view along one path", lambda: tiling.in_view(path, "any"))
    random = np.random.default_rng(0)
    return {
        "`Predictor.forecast_many`": (
            forecast,
            ("the same for `last-pose`", tracked(vc.load("last-pose"))),
        ),
        "`tile_probabilities`": (lambda: made.tile_probabilities(ROWS, COLS), one_path),
        "`tile_shares`": (lambda: made.tile_shares(ROWS, COLS), one_path),
        "`segment`, of 1 s": (lambda: made.segment(segments, 1, ROWS, COLS), one_path),
        "`segment_shares`": (lambda: made.segment_shares(segments, 1, ROWS, COLS), one_path),
        "`choose_rungs`": (lambda: vc.choose_rungs(made, manifest, segments, 6e6), one_path),
        "`Forecast.sample`, of so many paths": (
            lambda: made[0].sample(viewers, seed=0),
            ("draw as many numbers", lambda: random.logistic(size=(viewers, 25, 2))),
        ),
    }


def by_length(seconds, work, out):
    content = vc.Content(np.full((5 * seconds, 96, 192), 0.5, np.float16))
    content.save(folder := out / "content")
    ladder = vc.load_manifest(LADDER)
    movie = replace(ladder, bits=ladder.bits.repeat(seconds, axis=0), duration_s=seconds)
    write_movie(movie, out / "movie.json")
    return {
        "`Content.save`": (
            lambda: content.save(folder),
            ("NumPy saves, with no sync", lambda: np.save(out / "maps.npy", content.saliency)),
        ),
        "`Content.load`": (
            lambda: vc.Content.load(folder),
            ("NumPy maps the file", lambda: np.load(folder / "saliency.npy", mmap_mode="r")),
        ),
        "`load_manifest`, of JSON": (
            lambda: vc.load_manifest(out / "movie.json"),
            ("parse the JSON", lambda: json.loads((out / "movie.json").read_bytes())),
        ),
    }


def calls(data, work):
    logging.disable(logging.WARNING)  # Or each call would announce its split.
    groups = [
        ("viewers of a two-minute video", VIEWERS, by_viewers),
        ("poses", POSES, by_poses),
        ("forecasts", FORECASTS, by_forecasts),
        ("seconds of video", SCENE_SECONDS, by_length),
    ]
    rows = []
    for unit, sizes, make in groups:
        columns = []
        for size in sizes:
            with tempfile.TemporaryDirectory() as out, threadpool_limits(1):
                jobs = make(size, work, Path(out))
                pairs = [(median_s(ours), median_s(theirs)) for ours, (_, theirs) in jobs.values()]
            columns.append([f"{duration(ours)} ({duration(theirs)})" for ours, theirs in pairs])
        rows.append([f"**{unit}**", *(f"**{size}**" for size in sizes), ""])
        rows += zip(jobs, *columns, [floor for _, (floor, _) in jobs.values()], strict=True)
    graph = locate("crowd") / GRAPH
    opened = (
        f"{duration(median_s(vc.load))} ({duration(median_s(lambda: InferenceSession(graph)))})"
    )
    rows.append(["`load`, which has one size", "", opened, "", "ONNX Runtime opens the graph"])
    fill_speed("calls", ["Call", "Small", "Usual", "Ten times", "In brackets"], rows)


if __name__ == "__main__":
    run_parts([calls], __doc__)
