"""Time each route of one `viewcast serve` process at three sizes, a request at a time.

python benchmarks/endpoints.py [--before SRC]
"""

import argparse
import json
import os
import secrets
import tempfile
from contextlib import closing
from http.client import HTTPConnection
from itertools import count
from pathlib import Path
from time import perf_counter

import numpy as np
from pages import duration, fill_table
from processes import PYTHON, VIEWCAST, run
from serving import HOST, PAGE, add_before_option, environment_of, running, write_audiences
from speed_sizes import LADDER, TABLES
from websockets.sync.client import connect

from viewcast.forecasting.timing import median_seconds
from viewcast.synthetic.viewers import generate_traces

VIDEO = "scene-000"
SAMPLES, POSTED = (1, 90, 900), (300, 3_600, 36_000)
GRIDS = ((2, 4), (6, 12), (20, 36))
PAGES = ("/healthz", f"/v1/video?video={VIDEO}", "/metrics", "/openapi.json", "/")
PAGES += ("/static/viewcast.js",)


def samples(length):
    """A wandering head at 30 Hz."""
    times = np.arange(length) / 30
    poses = np.column_stack([times, 170 * np.sin(times / 7), 20 * np.sin(times / 3)]).round(3)
    return [dict(zip(("time", "yaw", "pitch"), pose, strict=True)) for pose in poses.tolist()]


def jobs_for(http, socket, token):
    keys = count()

    def get(path):
        return lambda: answered("GET", path)

    def post(path, **fields):
        body = json.dumps({"video": VIDEO, **fields}).encode()
        writer = {"Authorization": f"Bearer {token}"} if path == "/v1/viewings" else {}
        return lambda: answered("POST", path, body, writer | {"Idempotency-Key": str(next(keys))})

    def answered(*request):
        http.request(*request)
        response = http.getresponse()
        body = response.read()
        assert response.status == 200, (request[:2], body)

    def message(**fields):
        text = json.dumps({"id": 1, "reset": True, **fields})

        def ask():
            socket.send(text)
            assert '"yaw"' in (reply := socket.recv()), reply

        return ask

    rungs, second = {"index": 3, "budget_bits": 6e6}, samples(30)
    tiles = [{"rows": rows, "cols": cols, "duration": 1} for rows, cols in GRIDS]
    counts = "{:,}, {:,} and {:,} samples"
    return {
        ("`POST /v1/forecast`", counts.format(*SAMPLES)): [
            post("/v1/forecast", samples=samples(n)) for n in SAMPLES
        ],
        ("the same with `segment`", "the same"): [
            post("/v1/forecast", samples=samples(n), segment=rungs) for n in SAMPLES
        ],
        ("the same with `tiles`", "{}, {} and {} tiles".format(*np.prod(GRIDS, axis=1))): [
            post("/v1/forecast", samples=second, tiles=grid) for grid in tiles
        ],
        ("`/v1/stream`, a question", counts.format(*SAMPLES)): [
            message(samples=samples(n)) for n in SAMPLES
        ],
        ("`POST /v1/viewings`", counts.format(*POSTED)): [
            post("/v1/viewings", video="posted", samples=samples(n)) for n in POSTED
        ],
        **{(f"`GET {path.partition('?')[0]}`", ""): [None, get(path), None] for path in PAGES},
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_before_option(parser)
    before, token = parser.parse_args().before, secrets.token_hex(24)
    os.environ.update(env := environment_of(before))
    with tempfile.TemporaryDirectory() as folder:
        audiences = write_audiences(generate_traces(*TABLES["usual"], seed=7), folder, env)
        store = Path(folder, "posted.db")
        options = ("--audience", audiences, "--manifests", LADDER, "--store", store)
        began = perf_counter()
        with running(*options, env=env | {"VIEWCAST_WRITE_TOKEN": token}) as (port, _):
            start_s = perf_counter() - began
            address = f"ws://{HOST}:{port}/v1/stream?video={VIDEO}"
            with (
                closing(HTTPConnection(HOST, port)) as http,
                connect(address, proxy=None) as socket,
            ):
                rows = [
                    [*label, *(duration(median_s(job)) if job else "" for job in jobs)]
                    for label, jobs in jobs_for(http, socket, token).items()
                ]
        processes = {
            "floor: load the service's libraries": run(
                *PYTHON, "import fastapi, numpy, onnxruntime, polars, uvicorn"
            ).seconds,
            "`viewcast serve`, until it answers": start_s,
            "`viewcast snapshot` of those posts": run(
                *VIEWCAST, "snapshot", store, "-o", Path(folder, "snapshot.db")
            ).seconds,
            "`viewcast forget` of their video": run(
                *VIEWCAST, "forget", store, "--video", "posted"
            ).seconds,
        }
    rows += [[job, "", "", duration(seconds), ""] for job, seconds in processes.items()]
    header = ["Request", "Sizes", "Small", "Usual", "Ten times"]
    fill_table(PAGE, "endpoints-before" if before else "endpoints", header, rows)


def median_s(job):
    return median_seconds({"job": job}, seconds_each=0.15, rounds=1)["job"]


if __name__ == "__main__":
    main()
