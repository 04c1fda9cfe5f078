"""Python's side of the npm package's tests: `python reference.py FUNCTION < arguments.json`."""

import hashlib
import io
import json
import sys
from dataclasses import asdict
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import polars as pl

import viewcast as vc
from viewcast.adaptation.buffer_policy import BufferPolicy
from viewcast.adaptation.encodes import (
    Encode,
    SteeredEncode,
    audience_path,
    init_path,
    segment_path,
)
from viewcast.adaptation.steering import choose_version, shares_during
from viewcast.evaluation.dataset import Dataset
from viewcast.evaluation.splits import Split
from viewcast.forecasting.audience_pages import read_audience_pages
from viewcast.logs.conventions import Convention
from viewcast.simulation.bandwidth import NetworkTrace
from viewcast.simulation.stream_replays import replay_one
from viewcast.sphere.directions import to_yaw_pitch
from viewcast.traces.clock import STEP_S


def write_noise(path, seconds):
    """A drifting, flickering texture at 29.97 frames a second, with a stereo tone at 44.1 kHz."""
    rate, sample_rate = Fraction(30000, 1001), 44100
    rng = np.random.default_rng(0)
    texture = rng.integers(40, 200, (96, 192))
    with av.open(path, "w") as container:
        video = container.add_stream("libx264", rate, {"crf": "14", "preset": "ultrafast"})
        video.height, video.width = texture.shape
        sound = container.add_stream("aac", sample_rate, layout="stereo")
        for number in range(round(seconds * rate)):
            luma = np.roll(texture, number, axis=1) + rng.integers(0, 32, texture.shape)
            container.mux(video.encode(av.VideoFrame.from_ndarray(luma.astype(np.uint8), "gray")))
        tone = 0.2 * np.sin(2 * np.pi * 440 * np.arange(seconds * sample_rate) / sample_rate)
        frame = av.AudioFrame.from_ndarray(np.float32([tone, tone]), "fltp", "stereo")
        frame.sample_rate, frame.pts = sample_rate, 0
        container.mux([*video.encode(), *sound.encode(frame), *sound.encode()])


def luma_hashes(directory, segments):
    """For each (rung, index, version), its frames' hashes as FFmpeg decodes it on its own."""
    folder = Path(directory, Encode.load(directory).folder)
    hashes = []
    for rung, index, version in segments:
        parts = [init_path(rung), segment_path(rung, index, version)]
        with av.open(io.BytesIO(b"".join((folder / part).read_bytes() for part in parts))) as file:
            lumas = (frame.to_ndarray()[: frame.height] for frame in file.decode(video=0))
            hashes.append([hashlib.sha256(luma.tobytes()).hexdigest() for luma in lumas])
    return hashes


def read_quaternions(quaternions):
    convention = Convention(form="quaternion", axes="webxr")
    yaw, pitch = to_yaw_pitch(convention.directions(quaternions))
    angles = zip(yaw, pitch, convention.quaternion_roll_deg(quaternions), strict=True)
    return [dict(zip(("yaw", "pitch", "roll"), each, strict=True)) for each in angles]


def read_table(path):
    return pl.read_parquet(path).to_dicts()


def buffer_policy(links):
    """The policy's constants, and its goal for each (throughput, rung, segment), or None."""
    policy = BufferPolicy()
    goals = [policy.buffer_goal_s(np.array([link[0]]), *link[1:])[0] for link in links]
    return asdict(policy) | {"goals": [None if np.isinf(goal) else goal for goal in goals]}


def read_viewings(directory, traces, count, split=None):
    """The first viewings that last the whole video; with `split`, of its test viewers alone."""
    encode = Encode.load(directory)
    viewers = Split.read(split).part("test").viewers if split else None
    whole = [
        viewing
        for viewing in vc.read_traces(traces).viewings(encode.video)
        if viewers is None or viewing.viewer in viewers
        if viewing.steps[0] * STEP_S < 1 and viewing.steps[-1] * STEP_S > encode.duration_s - 2
    ]
    columns = []
    for viewing in whole[:count]:
        yaw, pitch = to_yaw_pitch(viewing.directions)
        path = {"time": viewing.steps * STEP_S, "yaw": np.unwrap(yaw, period=360), "pitch": pitch}
        columns.append({"viewer": viewing.viewer, **path})
    return columns


def simulate(directory, traces, viewer, bps, latency_ms, rung=None, split=None):
    """The simulator's fetches for one viewer on a steady link.

    The audience is the training viewers of `split`, or with none, all viewers.
    """
    video = Encode.load(directory).video
    viewings = vc.read_traces(traces).viewings(video)
    viewing = next(each for each in viewings if each.viewer == viewer)
    link = NetworkTrace("steady", np.array([1.0]), np.array([bps]), np.array([latency_ms / 1000]))
    audience = Dataset.open(traces, split).audience(video) if split else vc.Catalogue(traces)[video]
    return replay_one(directory, viewing, link, rung, audience).to_dicts()


def forecast_poses(directory, cases):
    """A tracker's forecast after each marked pose, and the version that it picks for a segment."""
    predictor, audience = vc.load(), _published_audience(directory)
    stored = SteeredEncode.load(directory)
    segment_s = stored.encode.segment_s
    results = []
    for case in cases:
        tracker = predictor.track(audience if case["withAudience"] else None)
        results.append([])
        for pose in case["poses"]:
            gaze = (pose["gaze_yaw"], pose["gaze_pitch"]) if "gaze_yaw" in pose else None
            tracker.observe(
                pose["time"], pose["yaw"], pose["pitch"], gaze=gaze, clock=pose["clock"]
            )
            if "asksFor" not in pose:
                continue
            forecasts = predictor.forecast_many([tracker])
            start_s = np.array([pose["asksFor"] * segment_s])
            end_s = np.minimum(start_s + segment_s, stored.encode.duration_s)
            shares = shares_during(forecasts, start_s, end_s)[0]
            results[-1].append(
                {
                    "times": forecasts.times[0],
                    "yaw": forecasts.yaw[0],
                    "pitch": forecasts.pitch[0],
                    "shares": shares.ravel(),
                    "version": choose_version(shares, stored.costs[pose["asksFor"]]),
                }
            )
    return results


def _published_audience(directory):
    encode = Encode.load(directory)
    pages = range(encode.pages if encode.has_audience_pages else 0)
    files = (Path(directory, encode.folder, audience_path(page)) for page in pages)
    return read_audience_pages(file.read_bytes() for file in files)


if __name__ == "__main__":
    result = globals()[sys.argv[1]](**json.load(sys.stdin))
    json.dump(result, sys.stdout, default=lambda value: value.tolist())
