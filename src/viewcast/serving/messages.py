"""What clients send and receive. A sample's fields depend on the service's convention."""

from typing import Annotated, Any, NotRequired, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model, with_config
from typing_extensions import TypedDict

from viewcast.errors import ViewcastError, first_problem
from viewcast.forecasting.forecast import DEFAULT_FOV
from viewcast.logs.conventions import FORMS, Convention
from viewcast.serving import limits
from viewcast.serving.limits import RefusalError
from viewcast.serving.wording import serve_option
from viewcast.traces.clock import MAX_MEDIA_TIME_S, REPLAY_JUMP_S

Sample = dict[str, Any]
VideoId = Annotated[
    str, Field(min_length=1, max_length=limits.MAX_VIDEO_CHARS, pattern=r"^[^\x00]*$")
]
_Degrees = Annotated[float, Field(ge=10, le=170)]
_LONGEST_PROBLEM = 200
_POSE_FIELDS = {name for names in FORMS.values() for name in names}


class _Incoming(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class TilesWanted(_Incoming):
    """Each tile's chance and share over a span of media time."""

    rows: int = Field(ge=1, le=limits.MAX_ROWS)
    cols: int = Field(ge=1, le=limits.MAX_COLS)
    start: float | None = Field(
        None, ge=0, le=MAX_MEDIA_TIME_S, description="Media seconds. Default: the newest sample's."
    )
    duration: float = Field(1.0, ge=0.001, le=60, description="Seconds.")


class NetworkState(_Incoming):
    """What the rate controller sets a budget from."""

    throughput_bps: float = Field(ge=0, le=1e13, description="The mean over several seconds.")
    recent_bps: float | None = Field(None, ge=0, le=1e13, description="That of the last second.")
    buffer_s: float = Field(ge=0, le=3600, description="Downloaded, and not yet played.")
    max_buffer_s: float = Field(gt=0, le=3600, description="The most that the player buffers.")


class SegmentWanted(_Incoming):
    """A rung for each tile of a segment of the video's manifest. Give a budget or `network`."""

    index: int = Field(ge=0, description="Counted from 0.")
    budget_bits: float | None = Field(None, ge=0, le=1e15, description="For the whole segment.")
    network: NetworkState | None = None


class Question(_Incoming):
    """New samples, and what is wanted besides the path."""

    samples: list[Any] = []
    tiles: TilesWanted | None = None
    segment: SegmentWanted | None = None
    fov: tuple[_Degrees, _Degrees] = Field(
        DEFAULT_FOV, description="Horizontal and vertical degrees. Rounded to tens."
    )


class ForecastRequest(Question):
    """One viewer's samples. The service keeps nothing of them."""

    video: VideoId
    state: str | None = Field(
        None, max_length=limits.MAX_STATE_CHARS, description="From this viewer's last answer."
    )


class StreamMessage(Question):
    """A WebSocket message. It is answered if it has `id`, `tiles` or `segment`."""

    id: Annotated[int, Field(ge=0, le=2**53)] | None = None
    reset: bool = Field(False, description="Forget the viewer's past, as after a recentring.")


class ViewingPost(_Incoming):
    """One finished viewing. Other fields, such as a viewer's id, are dropped unread."""

    model_config = ConfigDict(extra="ignore")
    video: VideoId
    samples: list[Any]


class Tiles(BaseModel):
    """Rows of tiles from the top left, over the span that was asked for."""

    seen: list[list[float]] = Field(description="The chance that any part of a tile is in view.")
    share: list[list[float]] = Field(description="The expected share of the viewport's pixels.")


class Decision(BaseModel):
    """The rungs chosen for one segment, and their sizes in bits."""

    index: int
    rungs: list[list[int]] = Field(description="Row by row from the top left. 0 is the lowest.")
    budget_bits: float
    bits: float = Field(description="Over the budget only if the lowest rungs alone are.")
    rung_bits: list[float] = Field(description="This segment, with every tile at that rung.")


class Answer(BaseModel):
    """The forecast for the next five seconds."""

    times: list[float] = Field(description="25 media times, in seconds.")
    yaw: list[float] = Field(description="Degrees, positive to the right of the frame's centre.")
    pitch: list[float] = Field(description="Degrees, positive upward.")
    audience_viewers: int
    state: str = Field(description="Send this back with only the newer samples, to any replica.")
    tiles: Tiles | None = None
    segment: Decision | None = None


class ManifestLayout(BaseModel):
    """How a video's manifest cuts it into tiles and segments."""

    rows: int
    cols: int
    segment_s: float
    segments: int | None = Field(description="Null for a ladder, which has no end.")
    sizes: str = Field(description="measured, nominal or by area.")
    rung_bits: list[float] = Field(description="A mean segment, with every tile at that rung.")


class VideoFacts(BaseModel):
    """What the service knows of a video."""

    video: str
    audience_viewers: int
    manifest: ManifestLayout | None


class Receipt(BaseModel):
    """The answer to a posted viewing."""

    counted: bool = Field(description="False for a retry, and for a headset that lay unworn.")
    audience_viewers: int


class Problem(BaseModel):
    """Why a request was refused."""

    detail: str


_Message = TypeVar("_Message", bound=BaseModel)


def with_samples(message: type[_Message], convention: Convention, most: int) -> type[_Message]:
    """The message's model for a service whose clients write poses by `convention`."""
    per_s = 1 / float(convention.seconds(1))
    fields: dict[str, Any] = {
        "time": Annotated[float, Field(ge=-REPLAY_JUMP_S * per_s, le=MAX_MEDIA_TIME_S * per_s)],
        **dict.fromkeys(convention.fields, float),
        **{f"gaze_{name}": NotRequired[float | None] for name in convention.fields},
        "roll": NotRequired[Annotated[float, Field(ge=-1e6, le=1e6)] | None],
        "clock": NotRequired[Annotated[float, Field(gt=-1e11, lt=1e11)] | None],
    }
    # Plain dicts, as a model for each sample would take most of a message's time.
    config = ConfigDict(extra="ignore", strict=True, allow_inf_nan=False)
    sample: Any = with_config(config)(TypedDict("Sample", fields))  # type: ignore[operator]
    needed = message.model_fields["samples"].is_required()
    options: dict[str, Any] = {} if needed else {"default_factory": list}
    samples = (list[sample], Field(max_length=most, fail_fast=True, **options))
    return create_model(
        message.__name__, __base__=message, __doc__=message.__doc__, samples=samples
    )


def video_id(query: str | None) -> str:
    """The checked value of `?video=`."""
    if not query or len(query) > limits.MAX_VIDEO_CHARS:
        raise ViewcastError(f"Add ?video=ID, with 1 to {limits.MAX_VIDEO_CHARS} characters.")
    return query


def parse(message: type[_Message], text: str | bytes) -> _Message:
    """Read a client's JSON, or raise a `ViewcastError` of one short line."""
    try:
        return message.model_validate_json(text)
    except ValidationError as error:
        first = error.errors(include_input=False, include_url=False)[0]
        # A field's name may be the client's own text.
        line = " ".join(first_problem(error)[:_LONGEST_PROBLEM].split())
        if first["type"] == "too_long" and first["loc"] == ("samples",):
            most = first["ctx"]["max_length"]
            raise RefusalError(413, f"samples: over the limit of {most:,}. Send fewer.") from None
        if first["type"] == "missing" and first["loc"][-1] in _POSE_FIELDS:
            line += f". For another form of pose, use {serve_option('form')}"
        raise ViewcastError(f"{line}.") from None
