"""What a user's program reads from the stored files, written against the first release's manual.

make.py runs each reading with the released code and records its result. The tests run the same
reading with today's code. Each expects a copy of `files/` as the working folder, and imports
viewcast only when called, as make.py first chooses which one that is.
"""

import io
import json
import shlex
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np

FILES = Path(__file__).resolve().parent / "files"
VALUES = FILES.with_name("values.json")
VIDEO = "scene-000"
WRITE_TOKEN = "a-token-for-tests-alone"
POSTED_YAWS_DEG = (-40, 10, 70)
ALL = {}


def reading(function):
    ALL[function.__name__] = function
    return function


def recorded(name):
    return json.loads(VALUES.read_text(encoding="utf-8"))[name]


def command(line):
    """Run a `viewcast` command in this process, and give what it printed."""
    from viewcast.cli import main

    with redirect_stdout(io.StringIO()) as printed:
        try:
            main(shlex.split(line))
        except SystemExit as stopped:
            if stopped.code:
                raise RuntimeError(f"viewcast {line} exited with {stopped.code}") from None
    return printed.getvalue()


def service(**settings):
    from fastapi.testclient import TestClient

    from viewcast.serving.app import create_app
    from viewcast.serving.settings import Settings

    return TestClient(create_app(Settings(**settings)), base_url="http://127.0.0.1")


def samples(yaw_deg=0, seconds=2):
    """A head that sways about `yaw_deg`."""
    times = np.arange(10 * seconds) / 10
    yaws, pitches = yaw_deg + 30 * np.sin(times), 8 * np.cos(1.3 * times)
    # Rounded, as a post's receipt hashes every bit, and sines differ between platforms.
    poses = np.column_stack([times, yaws, pitches]).round(2).tolist()
    return [{"time": time, "yaw": yaw, "pitch": pitch} for time, yaw, pitch in poses]


def post_viewing(client, yaw_deg):
    body = {"video": VIDEO, "samples": samples(yaw_deg, seconds=8)}
    return client.post(
        "/v1/viewings", json=body, headers={"Authorization": f"Bearer {WRITE_TOKEN}"}
    )


def follow(predictor, **sources):
    tracker = predictor.track(**sources)
    for sample in samples():
        tracker.observe(**sample)
    return tracker


def numbers(values):
    return np.asarray(values, float).round(5).tolist()


def describe_forecast(forecast):
    return {
        "times": numbers(forecast.times[::6]),
        "yaw": numbers(forecast.yaw[::6]),
        "pitch": numbers(forecast.pitch[::6]),
        "tiles": numbers(forecast.tile_probabilities(rows=2, cols=4, fov=(110, 90))[::12]),
    }


def forecast_of(model, **options):
    import viewcast as vc

    audience = vc.Catalogue("audiences")[VIDEO]
    return describe_forecast(follow(vc.load(model, **options), audience=audience).forecast())


def describe_audience(audience):
    sums = audience.sums
    return {
        "video": audience.video,
        "viewers": audience.viewers,
        "shape": list(sums.shape),
        "by step": numbers(np.abs(sums).sum(axis=(1, 2))[::5]),
        "by harmonic": numbers([sums.real.sum(axis=(0, 1)), sums.imag.sum(axis=(0, 1))]),
    }


@reading
def crowd_run():
    return forecast_of("crowd-run")


@reading
def crowd_weights():
    return forecast_of("crowd-run", runtime="torch")


@reading
def run_that_reads_maps():
    return forecast_of("track-run")


@reading
def weights_that_read_maps():
    return forecast_of("track-run", runtime="torch")


@reading
def exported_graph():
    return forecast_of("exported.onnx")


@reading
def run_exported_again():
    command("export crowd-run -o again.onnx")
    return forecast_of("again.onnx")


@reading
def tracker_state():
    import viewcast as vc

    tracker = vc.load("crowd-run").track(state=Path("tracker.state").read_bytes())
    tracker.observe(time=2.0, yaw=27.0, pitch=-7.0)
    return describe_forecast(tracker.forecast())


@reading
def scores_on_the_split():
    line = "evaluate traces.parquet --split split.json --model last-pose --model crowd-run --json"
    scores = json.loads(command(line))
    measures = ("long_od", "long_iou", "short_od", "windows", "parameters")
    return {model: [scores[model][name] for name in measures] for model in scores}


@reading
def trace_table():
    import viewcast as vc

    frame = vc.read_traces("traces.parquet").frame
    return {
        "columns": frame.columns,
        "rows": frame.height,
        "some": [list(row) for row in frame.gather_every(67).rows()],
        "sums": numbers(frame.select("time", "u", "v").to_numpy().sum(axis=0)),
    }


@reading
def audience_file():
    import viewcast as vc

    return describe_audience(vc.Audience.load("audience.npz"))


@reading
def audience_folder():
    import viewcast as vc

    catalogue = vc.Catalogue("audiences")
    return {video: describe_audience(catalogue[video]) for video in catalogue}


@reading
def viewers_left_out_of_the_audience_folder():
    import polars as pl

    import viewcast as vc

    command("predict traces.parquet --model crowd-run --audience audiences -o forecasts.csv")
    viewing = vc.read_traces("traces.parquet").viewings(VIDEO)[0]
    return {
        "forecasts": [list(row) for row in pl.read_csv("forecasts.csv").gather_every(41).rows()],
        "others": describe_audience(vc.Catalogue("audiences").for_viewer([viewing])),
    }


@reading
def analysis():
    import viewcast as vc

    content = vc.Content.load("content/glimpse")
    arrays = {name: getattr(content, name) for name in ("saliency", "audio", "frames")}
    return {"kind": content.kind} | {
        name: [list(array.shape), str(array.dtype), int(array.argmax()), array.mean(dtype=float)]
        for name, array in arrays.items()
    }


@reading
def tile_package():
    import viewcast as vc

    manifest = vc.load_manifest("package")
    return {
        "layout": [manifest.rows, manifest.cols, manifest.segment_s, manifest.duration_s],
        "bitrates_kbps": numbers(manifest.bitrates_kbps),
        "bits": numbers(manifest.bits),
        "psnr_db": numbers(manifest.psnr_db),
        "bits by the MPD": numbers(vc.load_manifest("package/manifest.mpd").bits),
    }


@reading
def logs_read_with_options():
    import polars as pl

    import viewcast as vc

    yaw, pitch = (pl.col("u") - 0.5) * 360, (0.5 - pl.col("v")) * 180
    log = pl.read_parquet("traces.parquet").select("video", "viewer", "time", yaw=yaw, pitch=pitch)
    cases = [
        (log, {"axes": "openxr"}),
        (log, {"axes": "unity"}),
        (log, {"flip": ["pitch"], "yaw_offset": 90}),
        (log.rename({"time": "position"}), {"columns": {"time": "position"}, "format": "log"}),
        (log.with_columns(pl.col("time") * 30), {"time_unit": "30fps"}),
        (log.with_columns(pl.col("time") + 1.7e9), {"zero_time": True}),
        (log.with_columns(pl.col("yaw", "pitch").radians()), {"angles": "radians"}),
        (log.with_columns(gaze_yaw=pl.col("yaw") / 2, gaze_pitch="pitch"), {"direction": "gaze"}),
        (log, {"form": "yaw-pitch", "drop_invalid": True}),
    ]
    frames = [vc.read_traces(source, **options).frame for source, options in cases]
    return [[frame.height, *frame.select("time", "u", "v").mean().row(0)] for frame in frames]


def served_audience(client):
    question = {"video": VIDEO, "samples": samples(), "tiles": {"rows": 2, "cols": 4}}
    answer = client.post("/v1/forecast", json=question).raise_for_status().json()
    return {
        "audience_viewers": answer["audience_viewers"],
        "yaw": numbers(answer["yaw"][::6]),
        "share": numbers(answer["tiles"]["share"]),
    }


@reading
def store():
    with service(model="audience", store=Path("store.db")) as client:
        return served_audience(client)


@reading
def store_with_another_post():
    with service(store=Path("store.db"), write_token=WRITE_TOKEN) as client:
        receipt = post_viewing(client, yaw_deg=140).raise_for_status().json()
    command("snapshot store.db -o snapshot.db")
    with service(model="audience", store=Path("snapshot.db")) as client:
        return {"receipt": receipt, "answer": served_audience(client)}
