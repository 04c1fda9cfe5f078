"""Options of the commands that deal in tiles and rungs."""

import re
from typing import Annotated

import typer

from viewcast.errors import ViewcastError

ManifestOption = Annotated[
    str,
    typer.Option(
        "--manifest",
        metavar="PATH",
        help="A JSON or MPD manifest, a package, a folder of these by video id, "
        "or a ladder in kbit/s such as 2000,6000,18000.",
    ),
]
VideoOption = Annotated[str | None, typer.Option("--video", metavar="ID", help="Only this video.")]
TilesOption = Annotated[
    str | None, typer.Option("--tiles", metavar="ROWSxCOLS", help="A ladder's grid. Default: 6x12.")
]
SegmentOption = Annotated[
    float | None,
    typer.Option("--segment", help="Seconds a segment. Default: the manifest's, or 1."),
]
FovOption = Annotated[
    str, typer.Option("--fov", help="Degrees across and up, or one number for a circle.")
]


def parse_fov(text: str) -> float | tuple[float, float]:
    """Degrees across and up, or one number for a circle."""
    across, *rest = parse_numbers(text, "--fov", "110x90")
    if len(rest) > 1:
        raise ViewcastError(f"--fov is {text!r}. Give one or two numbers, such as 110x90.")
    return (across, rest[0]) if rest else across


def parse_tiles(text: str) -> tuple[int, int]:
    """Rows and columns."""
    if not (match := re.fullmatch(r"\s*(\d+)\s*[xX×,]\s*(\d+)\s*", text)):
        raise ViewcastError(f"--tiles is {text!r}. Give rows and columns, such as 6x12.")
    return int(match[1]), int(match[2])


def parse_numbers(text: str, option: str, example: str) -> list[float]:
    """An option's numbers, with commas or an x between them."""
    try:
        return [float(number) for number in re.split("[,xX×]", text)]
    except ValueError:
        raise ViewcastError(f"{option} is {text!r}. Give numbers such as {example}.") from None


def parse_columns(pairs: list[str]) -> dict[str, str]:
    """From each ROLE=HEADER of --column."""
    if bad := [pair for pair in pairs if "=" not in pair]:
        raise ViewcastError(f"--column {bad[0]!r} is not ROLE=HEADER, as in --column time=pts.")
    return dict(pair.split("=", 1) for pair in pairs)
