"""Time `analyze`, `train-saliency` and `package` on real footage, beside FFmpeg.

python benchmarks/media_speed.py DATA WORK

WORK holds the inputs from speed_inputs.py.
"""

import tempfile
from pathlib import Path

from pages import fill_speed
from processes import FFMPEG, VIEWCAST, run, run_parts

CRFS = (38, 33, 28, 23, 18)


def footage(data, work):
    analyses = {
        "3 s of 4K H.264": ["4k-3.mp4"],
        "the same without B-frames": ["4k-3-plain.mp4"],
        "30 s of 4K H.264": ["4k-30.mp4"],
        "600 s of four-channel AAC": ["aac.m4a", "--ambisonics", "ambix"],
        "10 s of 1920 × 960, `--saliency vit`": ["meeting-10.mp4", "--saliency", "vit"],
    }
    rows = []

    def compare(job, ours, theirs):
        rows.append([job, str(ours), str(theirs), f"{ours.seconds / theirs.seconds:.2f}"])

    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder)
        for job, (name, *options) in analyses.items():
            clip = work / "clips" / name
            theirs = run(*FFMPEG, "-i", clip, "-f", "null", "-")
            compare(
                f"`analyze`, {job}", run(*VIEWCAST, "analyze", clip, "-o", out, *options), theirs
            )
        clip = work / "clips" / "meeting-10.mp4"
        ours = run(*VIEWCAST, "train-saliency", clip, "--steps", 5, "-o", out / "head")
        job = "`train-saliency --steps 5`, the same clip"
        compare(job, ours, run(*FFMPEG, "-i", clip, "-f", "null", "-"))
        for seconds, height in ((1, 960), (1, 320), (10, 320)):
            clip, sized = work / "clips" / f"meeting-{seconds}.mp4", f"{2 * height}x{height}"
            coding = ("-s", sized, "-c:v", "libx264", "-preset", "veryfast", "-crf")
            rungs = [word for crf in CRFS for word in (*coding, crf, out / f"{crf}.mp4")]
            ours = run(
                *VIEWCAST, "package", clip, "--height", height, "-o", out / f"{seconds}-{sized}"
            )
            job = f"`package`, {seconds} s at {2 * height} × {height}"
            compare(job, ours, run(*FFMPEG, "-i", clip, *rungs))
    fill_speed("footage", ["Job", "viewcast", "FFmpeg", "Ratio"], rows)


if __name__ == "__main__":
    run_parts([footage], __doc__)
