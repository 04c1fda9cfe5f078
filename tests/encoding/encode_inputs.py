"""Small videos and audiences for the tests of encoding, and FFmpeg's own programs as the judge."""

import json
import shutil
import subprocess

import numpy as np
import polars as pl
import pytest
from media.media_files import write_media

import viewcast as vc

ROWS = 96


def grainy_pictures(count, rows=ROWS, cols=2 * ROWS, seed=0):
    """The same amount of drifting detail everywhere, so that only the map makes regions differ."""
    coarse = np.random.default_rng(seed).integers(40, 215, (rows // 2, cols // 2, 1), np.uint8)
    picture = coarse.repeat(2, 0).repeat(2, 1).repeat(3, 2)
    return [np.roll(picture, index, axis=1) for index in range(count)]


def grainy_video(path, seconds=3, rate=10, rows=ROWS, cols=2 * ROWS, **options):
    return write_media(path, grainy_pictures(round(seconds * rate), rows, cols), rate, **options)


def viewers_table(yaw_deg, viewers=30, seconds=3, video="clip", first=0):
    """Viewers who sway around one yaw on the horizon."""
    rng, time = np.random.default_rng([first, viewers]), np.arange(round(seconds * 5)) / 5
    tables = [
        pl.DataFrame(
            {
                "video": video,
                "viewer": f"viewer-{first + number}",
                "time": time,
                "yaw": yaw_deg + rng.normal(0, 8) + 10 * np.sin(time + rng.uniform(0, 6)),
                "pitch": rng.normal(0, 4) + 3 * np.cos(time + rng.uniform(0, 6)),
            }
        )
        for number in range(viewers)
    ]
    return pl.concat(tables)


def audience_at(yaw_deg, viewers=30, seconds=3):
    return vc.Audience.from_traces(viewers_table(yaw_deg, viewers, seconds))


def ffmpeg(*arguments, program="ffmpeg"):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    done = subprocess.run([program, "-v", "error", *map(str, arguments)], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def probed(path):
    return json.loads(ffmpeg("-show_streams", "-of", "json", path, program="ffprobe"))["streams"]


def lumas(path, rows=ROWS, cols=2 * ROWS, stream="v:0"):
    as_decoded = ("-fps_mode", "passthrough", "-f", "rawvideo", "-pix_fmt", "yuv420p")
    raw = ffmpeg("-i", path, "-map", f"0:{stream}", *as_decoded, "-")
    frames = np.frombuffer(raw, np.uint8).reshape(-1, rows * 3 // 2, cols)
    return frames[:, :rows].astype(float)


def joined(directory, encode, stream, names=None):
    """One stream's init file and segments, as a single file."""
    folder = directory / encode.folder / stream
    names = names or [f"{number}.m4s" for number in range(encode.segments)]
    path = directory.parent / f"{directory.name}-{stream}.mp4"
    path.write_bytes(b"".join((folder / name).read_bytes() for name in ["init.mp4", *names]))
    return path


def snapshot(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}
