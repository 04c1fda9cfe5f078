"""Xu et al., CVPR 2018: `p<viewer>/<video>._<date>_ori_0.txt`, head and gaze for each frame.

Some copies hold each viewer's folder as `p<viewer>.zip`.
"""

import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from viewcast.datasets.layouts.rows import frame_seconds, make_part, read_numbers, seconds_of
from viewcast.datasets.registry import numbered
from viewcast.errors import ViewcastError
from viewcast.logs.gathering import LogPart
from viewcast.storage import Location

_NAME = re.compile(r"\d{3}\._[\d-]+_ori_\d+\.txt")
_MAX_RECORDING_BYTES = 1 << 24
# The recordings count frames, and do not state their videos' rates.
_VIDEOS_BY_RATE_HZ = {
    23.974: "12 19",
    23.976: "7 22 83 109 112 159 162 182-183 197",
    24.0: "42 77 181",
    24.002: "115",
    24.026: "136",
    25.0: "1-2 10 17-18 23 28 30 33-34 45 47-48 51 55-56 66 72-74 92 102 116 120 130 135 "
    "137 142 145 167 178 180 188-189 191 194 199 201 205-206 210 212",
    25.014: "82",
    25.016: "78",
    25.02: "27 176",
    25.029: "200",
    25.035: "21",
    29.942: "57 81",
    29.97: "3-4 6 9 11 13-14 20 26 29 31 35 37-40 46 49 52 54 58-59 62 65 67-71 75-76 80 "
    "88-90 93-100 103-104 106 113-114 119 124 126 132 134 138 141 144 147 149-154 157 "
    "161 164-166 173 175 179 184-186 190 192 196 198 202-203 208-209 213-214",
    29.971: "131",
    29.987: "43 105",
    29.991: "44",
    29.993: "204",
    29.996: "118 133",
    29.998: "143",
    30.0: "5 16 24 41 53 63-64 85 87 91 101 110-111 117 121-123 125 128-129 139 146 156 158 "
    "160 163 169 171-172 174 177 187 193 195 215",
    30.001: "15",
    30.004: "148 211",
    30.011: "60",
    30.012: "168 170",
    30.017: "25",
    30.022: "8",
    30.036: "140",
    30.04: "79",
    30.053: "155",
    59.94: "32 50",
    60.0: "127",
}
FRAME_SECONDS = {
    video: 1 / rate_hz
    for rate_hz, spans in _VIDEOS_BY_RATE_HZ.items()
    for video in numbered(spans, "{:03}")
}


def fits(path: Location) -> object:
    return _NAME.fullmatch(path.name) or re.fullmatch(r"p\d{3}\.zip", path.name)


def confirms(line: str) -> bool:
    return line.startswith(("frame,", "PK"))


def _recordings(files: list[Location]) -> Iterator[tuple[str, Location, bytes]]:
    for file in files:
        if file.suffix != ".zip":
            yield file.absolute().parent.name, file, file.read_bytes()
        elif not file.with_suffix("").is_dir():
            try:
                with file.open("rb") as packed, zipfile.ZipFile(packed) as archive:
                    for member in sorted(archive.infolist(), key=lambda entry: entry.filename):
                        if member.file_size > _MAX_RECORDING_BYTES:
                            raise ViewcastError(f"{file}: {member.filename} is no recording.")
                        if _NAME.fullmatch(name := Path(member.filename).name):
                            yield file.stem, file / name, archive.read(member)
            except zipfile.BadZipFile as error:
                raise ViewcastError(f"{file} cannot be read: {error}. Is it whole?") from None


def read(files: list[Location], time_unit: str | None, notes: list[str]) -> Iterator[LogPart]:
    durations = frame_seconds(files[0], time_unit) or FRAME_SECONDS
    seen = set()
    for viewer, place, text in _recordings(files):
        video = place.name[:3]
        frame, u, v, gaze_u, gaze_v = read_numbers(text, place, (1, 3, 4, 6, 7)).T
        part = make_part(
            place,
            video,
            viewer,
            time=(frame - 1) * seconds_of(durations, video, place),
            u=u % 1,
            v=np.clip(1 - v, 0, 1),
            gaze_u=gaze_u % 1,
            gaze_v=np.clip(1 - gaze_v, 0, 1),
        )
        repeated = len(frame) if (video, viewer) in seen else 0
        seen.add((video, viewer))
        yield replace(part, unwanted=("a second recording of the same video", repeated))
