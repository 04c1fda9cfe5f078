"""The options that `encode` and `savings` share."""

from enum import StrEnum
from typing import Annotated

import typer


class Codec(StrEnum):
    H264 = "h264"
    HEVC = "hevc"


VideoIdOption = Annotated[
    str | None,
    typer.Option(
        "--video", metavar="ID", help="The video's id in the logs. Default: its file's stem."
    ),
]
RungsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--rung",
        metavar="HEIGHT:CRF[:MAX_KBPS]",
        help="A quality level: one eye's rows, the rate factor, and a cap. Repeatable.",
    ),
]
SegmentLengthOption = Annotated[float, typer.Option("--segment", help="Seconds a segment.")]
CodecOption = Annotated[Codec, typer.Option(help="HEVC keeps 10 bits and HDR.")]
PresetOption = Annotated[
    str, typer.Option(metavar="NAME", help="The encoder's preset, from ultrafast to placebo.")
]
VersionsOption = Annotated[
    int,
    typer.Option(
        metavar="K", help="Add K versions of each segment, among which a player steers; try 4."
    ),
]
CoresOption = Annotated[
    int | None, typer.Option("--workers", min=1, help="How many cores to use. Default: all.")
]
