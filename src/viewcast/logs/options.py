"""What the user said about a log, checked."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from viewcast.errors import option
from viewcast.logs.conventions import Convention, check_choice
from viewcast.traces.ids import as_ids, composed


@dataclass(frozen=True)
class LogOptions:
    """`read_traces` describes each option. In `videos`, None stands for rows with no video id."""

    convention: Convention
    columns: Mapping[str, str]
    gaze: bool
    zero_time: bool
    drop_invalid: bool
    format: str | None
    ids: str | None
    videos: frozenset[str | None] | None

    @classmethod
    def from_keywords(
        cls,
        *,
        direction: str = "head",
        videos: Iterable[str] | None = None,
        format: str | None = None,
        columns: Mapping[str, str] | None = None,
        ids: str | None = None,
        form: str | None = None,
        angles: str | None = None,
        axes: str | None = None,
        flip: Sequence[str] = (),
        yaw_offset: float | str | None = None,
        time_unit: str | None = None,
        zero_time: bool = False,
        drop_invalid: bool = False,
    ) -> "LogOptions":
        """From the keywords of `read_traces`."""
        check_choice(option("direction"), direction, ("head", "gaze"))
        columns = dict(columns or {})
        try:
            offset_deg = float(yaw_offset or 0)
        except ValueError:
            offset_deg, columns["yaw_offset"] = 0.0, str(yaw_offset)
        return cls(
            Convention(form, angles, axes, flip, offset_deg, time_unit),
            columns,
            direction == "gaze",
            zero_time,
            drop_invalid,
            format,
            ids,
            None if videos is None else frozenset(map(composed, as_ids(videos))),
        )
