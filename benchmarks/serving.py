"""Load one `viewcast serve` process over loopback: python benchmarks/serving.py DATA

Wu's test viewers are replayed over WebSockets, against audiences of its training viewers. Each
sends five messages a second, of one pose each, and the fifth also asks for a segment's rungs.
Delay counts from when a question was due, so a generator that falls behind hides nothing.
Then connections post to /v1/forecast as fast as it answers. With --memory, the WebSockets run
alone, and the server's memory is printed in place of the table. With --before SRC, the service of
another checkout is loaded instead, and fills the page's table for the release before.
"""

import argparse
import asyncio
import gc
import json
import os
import subprocess
import sys
import tempfile
from collections import deque
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter
from urllib.request import urlopen

import numpy as np
import psutil
import uvloop
from pages import duration, fill_table
from public_data import open_dataset

from viewcast.logs.writing import write_traces
from viewcast.serving.running import allow_many_files
from viewcast.sphere.directions import to_yaw_pitch

PAGE = Path(__file__).resolve().with_name("service.md")
HOST = "127.0.0.1"
LADDER = "1900,3400,6400,12200,22700"
WARM_UP_S = 5
HTTP_S = 3
LATE_S = 10
"""How long the last answers are waited for."""
POSES_A_SECOND = 5


class Socket(asyncio.Protocol):
    """Just enough of a WebSocket client, since the generator shares the server's cores."""

    def __init__(self, video, timings):
        self.video, self.timings = video, timings
        self.opened, self.due, self.buffer = asyncio.Event(), deque(), b""

    def connection_made(self, transport):
        self.write = transport.write
        self.write(
            f"GET /v1/stream?video={self.video} HTTP/1.1\r\nHost: {HOST}\r\nUpgrade: websocket\r\n"
            "Connection: Upgrade\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
            "Sec-WebSocket-Version: 13\r\n\r\n".encode()
        )

    def data_received(self, data):
        data = self.buffer + data
        if not self.opened.is_set():
            assert data.startswith(b"HTTP/1.1 101"), data
            data = data.partition(b"\r\n\r\n")[2]
            self.opened.set()
        while len(data) >= 4:
            start, size = (4, int.from_bytes(data[2:4])) if data[1] == 126 else (2, data[1])
            if len(data) < start + size:
                break
            if data[0] == 0x89:
                self.write(frame(data[start : start + size], kind=0x8A))
            elif b'"rungs"' in data[start : start + size]:
                due = self.due.popleft()
                self.timings.append((due, perf_counter() - due))
            data = data[start + size :]
        self.buffer = data


def frame(payload, kind=0x81):
    size = [0x80 | len(payload)] if len(payload) < 126 else [0xFE, *len(payload).to_bytes(2)]
    return bytes([kind, *size, 0, 0, 0, 0]) + payload


def scripts(viewings, viewers, seconds):
    """Each viewer's video and messages, from a random second of a real viewing."""
    random, steps = np.random.default_rng(0), seconds * POSES_A_SECOND
    for number in range(viewers):
        viewing = viewings[number % len(viewings)]
        first = random.integers(len(viewing.steps) - steps)
        part = viewing.cut(slice(first, first + steps))
        poses = np.column_stack([part.steps / 5, *to_yaw_pitch(part.directions)]).round(2).tolist()
        messages = []
        for step, (time, yaw, pitch) in enumerate(poses):
            message = {"samples": [{"time": time, "yaw": yaw, "pitch": pitch}]}
            if (step + number) % POSES_A_SECOND == 0:
                message["segment"] = {"index": int(time) + 3, "budget_bits": 6.4e6}
            messages.append(message)
        yield viewing.video, messages


async def stream(port, plans, server, seconds):
    loop, timings, sockets = asyncio.get_running_loop(), [], []
    for video, _ in plans:
        _, socket = await loop.create_connection(lambda v=video: Socket(v, timings), HOST, port)
        await socket.opened.wait()
        sockets.append(socket)
    phases = np.random.default_rng(1).random(len(plans)).tolist()
    schedule = sorted(
        ((step + phase) / POSES_A_SECOND, socket, frame(json.dumps(m).encode()), "segment" in m)
        for socket, phase, (_, messages) in zip(sockets, phases, plans, strict=True)
        for step, m in enumerate(messages)
    )
    gc.disable()
    began, usage = perf_counter() + 0.1, []
    for at, socket, message, asks in schedule:
        while (early := began + at - perf_counter()) > 0:
            await asyncio.sleep(max(early, 0.001))
        if asks:
            socket.due.append(began + at)
        socket.write(message)
        if at >= WARM_UP_S + len(usage):
            usage.append((sum(server.cpu_times()[:2]), server.memory_info().rss / 2**20))
    for _ in range(LATE_S * 10):
        if any(socket.due for socket in sockets):
            await asyncio.sleep(0.1)
    due, delays = np.transpose(timings)
    cpu_s, memory = np.transpose(usage)
    if unanswered := sum(len(socket.due) for socket in sockets):
        sys.exit(f"{unanswered} questions were not answered.")
    core_share = (cpu_s[-1] - cpu_s[0]) / (len(cpu_s) - 1)
    return summary(delays[due >= began + WARM_UP_S], seconds - WARM_UP_S), core_share, memory


async def post(port, plans, seconds):
    """Each connection sends a second of samples with its last state, and asks for rungs."""
    delays, began = [], perf_counter()

    async def client(video, messages):
        reader, writer = await asyncio.open_connection(HOST, port)
        while perf_counter() < began + seconds:
            state = None
            for step in range(0, len(messages), POSES_A_SECOND):
                samples = [m["samples"][0] for m in messages[step : step + POSES_A_SECOND]]
                segment = {"index": int(samples[-1]["time"]) + 3, "budget_bits": 6.4e6}
                fields = {"video": video, "samples": samples, "segment": segment, "state": state}
                body, sent = json.dumps(fields), perf_counter()
                head = f"POST /v1/forecast HTTP/1.1\r\nHost: {HOST}\r\nContent-Length: {len(body)}"
                writer.write(f"{head}\r\n\r\n{body}".encode())
                headers = await reader.readuntil(b"\r\n\r\n")
                size = int(headers.partition(b"content-length:")[2].split()[0])
                state = json.loads(await reader.readexactly(size))["state"]
                if began + 1 < sent < began + seconds:
                    delays.append(perf_counter() - sent)

    await asyncio.gather(*(client(*plan) for plan in plans))
    return summary(delays, seconds - 1)


def summary(delays_s, seconds):
    return [
        f"{len(delays_s) / seconds:,.0f}",
        *map(duration, np.percentile(delays_s, [50, 99, 100])),
    ]


@contextmanager
def running(*options, env=None):
    command = [sys.executable, "-m", "viewcast", "serve", "--port", "0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as server:
        try:
            port = int(server.stdout.readline().rpartition(":")[2])
            urlopen(f"http://{HOST}:{port}/healthz").close()
            yield port, psutil.Process(server.pid)
        finally:
            server.terminate()


def add_before_option(parser):
    parser.add_argument("--before", metavar="SRC", help="The src folder of an earlier checkout.")


def environment_of(before):
    return os.environ | ({"PYTHONPATH": before} if before else {})


def write_audiences(traces, folder, env):
    """By the release that will serve them, since an earlier one may not read today's."""
    write_traces(traces, table := Path(folder, "traces.parquet"))
    audiences = Path(folder, "audiences")
    command = [sys.executable, "-m", "viewcast", "audience", table, "-o", audiences]
    subprocess.run(command, env=env, check=True, stdout=subprocess.DEVNULL)
    return audiences


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_before_option(parser)
    parser.add_argument("data", type=Path)
    parser.add_argument("--viewers", type=int, default=2000)
    parser.add_argument("--seconds", type=int, default=20)
    parser.add_argument("--tiles", default="8x8")
    parser.add_argument("--memory", action="store_true")
    options = parser.parse_args()
    allow_many_files()
    env = environment_of(options.before)
    dataset = open_dataset(options.data, "wu")
    by_video = dataset.viewings("test")
    viewings = [v for same_rank in zip(*by_video.values(), strict=False) for v in same_rank]
    with tempfile.TemporaryDirectory() as folder:
        earlier = dataset.traces.select(by_video, dataset.split.train.viewers)
        served = ["--audience", write_audiences(earlier, folder, env), "--manifests", LADDER]
        served += ["--tiles", options.tiles, "--max-connections", str(2 * options.viewers + 100)]
        with running(*served, env=env) as (port, server):
            plans = list(scripts(viewings, options.viewers, options.seconds))
            cells, core_share, memory = uvloop.run(stream(port, plans, server, options.seconds))
            if options.memory:
                print("MiB, every 10 s:", memory[::10].round(1).tolist())
                return
            use = f"{core_share:.0%} of a core, {memory[-1]:.0f} MiB"
            rows = [[f"{options.viewers:,} WebSockets", *cells, use]]
            for connections in (1, 32):
                cells = uvloop.run(post(port, list(scripts(viewings, connections, 10)), HTTP_S))
                rows.append([f"HTTP with `state`, {connections} at a time", *cells, ""])
    header = ["Load", "Decisions a second", "Median", "p99", "Worst", "Server"]
    fill_table(PAGE, "load-before" if options.before else "load", header, rows)


if __name__ == "__main__":
    main()
