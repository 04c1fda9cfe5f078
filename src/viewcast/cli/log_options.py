"""The options that say how a log or a live player writes its poses."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from viewcast.cli.options import Direction, DirectionOption
from viewcast.errors import ViewcastError

if TYPE_CHECKING:
    from viewcast.logs.conventions import Convention


def _option(name: str, metavar: str, help_text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help_text)


FormOption = Annotated[
    str | None, _option("--form", "FORM", "yaw-pitch, uv, vector or quaternion.")
]
AnglesOption = Annotated[str | None, _option("--angles", "UNIT", "degrees or radians.")]
AxesOption = Annotated[
    str | None,
    _option(
        "--axes",
        "NAME",
        "Whose axes the poses use: openxr, webxr, unity, viewcast, three-xyz or three-yxz.",
    ),
]
FlipOption = Annotated[
    list[str] | None, _option("--flip", "ANGLE", "Reverse yaw, pitch or roll. Repeatable.")
]
YawOffsetOption = Annotated[float, _option("--yaw-offset", "DEGREES", "Add this to every yaw.")]
TimeUnitOption = Annotated[
    str | None,
    _option("--time-unit", "UNIT", "s, ms, us, ns, ticks, or a frame rate such as 30fps."),
]

FormatOption = Annotated[
    str | None,
    _option(
        "--format",
        "NAME",
        "log, aggregated, david, nasrabadi, netllm, rondon, wu, xu_cvpr or xu_pami. "
        "Default: by the layout.",
    ),
]
ColumnOption = Annotated[
    list[str] | None,
    _option("--column", "ROLE=HEADER", "Name a column, as in time=pts. Repeatable."),
]
YawOffsetOrColumnOption = Annotated[
    str | None,
    _option("--yaw-offset", "DEGREES|HEADER", "Add a constant, or a column, to every yaw."),
]
IdsOption = Annotated[
    str | None, _option("--ids", "PATTERN", "Ids in file names, as in '{viewer}/{video}'.")
]
VideosOption = Annotated[
    list[str] | None, _option("--video", "ID", "Read only this video. Repeatable.")
]
ZeroTimeOption = Annotated[
    bool, typer.Option("--zero-time", help="Count time from each viewing's earliest row.")
]
DropInvalidOption = Annotated[
    bool,
    typer.Option("--drop-invalid", help="Drop and count impossible rows, instead of stopping."),
]


def convention(
    form: str | None,
    angles: str | None,
    axes: str | None,
    flip: list[str] | None,
    yaw_offset_deg: float,
    time_unit: str | None,
) -> "Convention":
    """The checked convention that the first six options describe."""
    from viewcast.logs.conventions import Convention

    return Convention(form, angles, axes, flip or (), yaw_offset_deg, time_unit)


def _log_options(
    direction: DirectionOption = Direction.HEAD,
    format: FormatOption = None,
    column: ColumnOption = None,
    ids: IdsOption = None,
    form: FormOption = None,
    angles: AnglesOption = None,
    axes: AxesOption = None,
    flip: FlipOption = None,
    yaw_offset: YawOffsetOrColumnOption = None,
    time_unit: TimeUnitOption = None,
    zero_time: ZeroTimeOption = False,
    drop_invalid: DropInvalidOption = False,
) -> None:
    """Only its signature is used."""


def with_log_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command every log option. Its last parameter receives them, for `read_traces`."""
    *own, receiver = inspect.signature(command).parameters.values()
    shared = inspect.signature(_log_options).parameters

    def run(**given: Any) -> None:
        options = {name: given.pop(name) for name in shared}
        pairs = options.pop("column") or ()
        if bad := [pair for pair in pairs if "=" not in pair]:
            raise ViewcastError(f"--column {bad[0]!r} is not ROLE=HEADER, as in --column time=pts.")
        options["columns"] = dict(pair.split("=", 1) for pair in pairs)
        options |= {"direction": options["direction"].value, "flip": options["flip"] or ()}
        command(**given, **{receiver.name: options})

    run.__doc__ = command.__doc__
    run.__annotations__ = command.__annotations__ | _log_options.__annotations__
    run.__dict__["__signature__"] = inspect.Signature([*own, *shared.values()])
    return run
