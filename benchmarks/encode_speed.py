"""`viewcast encode` beside FFmpeg's own command, for the same ladder on the same cores.

    python benchmarks/encode_speed.py DATA/paired [short] [long] [memory]

Both commands are timed whole, in turns. FFmpeg writes DASH and HLS from one set of segments too.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import viewcast as vc

QUIET_FFMPEG = ["ffmpeg", "-v", "error", "-y"]
SHORT_LADDER = ((1920, 23), (1440, 25), (960, 27), (640, 29))
LONG_LADDER = ((720, 25), (480, 27), (320, 29))
LONG_REPEATS = 5


def measured(command: list[object]) -> tuple[float, float]:
    """Seconds on the clock, and the peak memory in MB."""
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed.")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def with_ffmpeg(source: Path, ladder: tuple, output: Path) -> list[object]:
    command: list[object] = [*QUIET_FFMPEG, "-i", source]
    for index, (height, crf) in enumerate(ladder):
        command += [
            "-map",
            "0:v",
            f"-s:v:{index}",
            f"{2 * height}x{height}",
            f"-crf:v:{index}",
            crf,
        ]
    command += ["-c:v", "libx264", "-preset", "veryfast", "-pix_fmt", "yuv420p"]
    command += ["-g", 120, "-sc_threshold", 0, "-f", "dash", "-seg_duration", 4, "-hls_playlist", 1]
    return [*command, "-adaptation_sets", "id=0,streams=v", output / "manifest.mpd"]


def with_viewcast(source: Path, ladder: tuple, output: Path, *options: object) -> list[object]:
    rungs = [word for height, crf in ladder for word in ("--rung", f"{height}:{crf}")]
    return [sys.executable, "-m", "viewcast", "encode", source, *rungs, *options, "-o", output]


def looped(source: Path, repeats: int, output: Path) -> Path:
    copying = ["-stream_loop", str(repeats - 1), "-i", source, "-c", "copy", output]
    subprocess.run([*QUIET_FFMPEG, *copying], check=True)
    return output


def compare(name: str, source: Path, ladder: tuple, rounds: int, *options: object) -> None:
    theirs, ours = [], []
    for _ in range(rounds):
        with TemporaryDirectory() as first, TemporaryDirectory() as second:
            theirs.append(measured(with_ffmpeg(source, ladder, Path(first))))
            ours.append(measured(with_viewcast(source, ladder, Path(second), *options)))
    (their_s, their_mb), (our_s, our_mb) = min(theirs), min(ours)
    print(
        f"{name}: FFmpeg {their_s:.1f} s, {their_mb:.0f} MB; "
        f"viewcast {our_s:.1f} s, {our_mb:.0f} MB; ratio {our_s / their_s:.2f}",
        flush=True,
    )


def memory(scratch: Path) -> None:
    """A generated 8K picture that stands still, as only the length is to vary."""
    still = scratch / "still.mp4"
    making = ["-f", "lavfi", "-i", "color=gray:7680x3840:2:4", "-preset", "ultrafast", still]
    subprocess.run([*QUIET_FFMPEG, *making], check=True)
    for segments in (4, 24):
        source = looped(still, segments, scratch / f"{segments}.mp4")
        _, peak_mb = measured(with_viewcast(source, ((3840, 26),), scratch / f"out{segments}"))
        print(f"8K, {segments} segments: {peak_mb:.0f} MB", flush=True)


def main() -> None:
    paired, wanted = Path(sys.argv[1]), sys.argv[2:] or ["short", "long", "memory"]
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        # The street has no viewers, so the first 8 s of the drive's stand in for them.
        viewers = vc.read_traces(paired / "traces.parquet").frame
        viewers.filter(viewers["time"] < 8).write_parquet(scratch / "views.parquet")
        audience = ("--audience", scratch / "views.parquet", "--video", "drive")
        if "short" in wanted:
            compare("street_4k, 8 s", paired / "street_4k.mp4", SHORT_LADDER, 3, *audience)
        if "long" in wanted:
            source = looped(paired / "elephant.mp4", LONG_REPEATS, scratch / "long.mp4")
            compare(f"elephant, {40 * LONG_REPEATS} s", source, LONG_LADDER, 1, *audience)
        if "memory" in wanted:
            memory(scratch)


if __name__ == "__main__":
    main()
