"""What a network takes, in a form that is stored with it and needs no PyTorch to serve."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

ViewerInput = Literal["history", "gaze", "roll", "heading", "ring", "own"]
MapSource = Literal["saliency", "audio", "frames"]


class MapWindow(BaseModel):
    """A run of maps around the present, in the video's frame: (steps, rows, cols[, 3]) in 0..1."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    first: int
    """Steps from the present: -14 is the oldest sample of the history, 1 the first forecast."""
    steps: int
    rows: int
    cols: int


class Signature(BaseModel):
    """The arguments of a network's `forward` and `encode`.

    - `history`, `gaze`: (n, 15, 3) unit vectors. Gaze is the head's direction if not recorded.
    - `roll`: (n, 15) radians, zero if not recorded.
    - `heading`: (n, 2), the cosine and sine of the present yaw.
    - `ring`, `own`: the features of `crowd`. `own` includes gaze, where there is any.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    inputs: tuple[ViewerInput, ...] = ("history",)
    frame: Literal["viewer", "video"] = "viewer"
    """Of directions in and out. The viewer's frame is turned so that the present yaw is 0."""
    maps: dict[MapSource, MapWindow] = {}
    """Read by `encode`, once for all who watch the same moment. Missing maps are zeros."""
    features: int = 1
    """The version of `ring` and `own`; see `models.crowd.features`."""
    pitch_leeway_deg: float | None = None
    """Hold the best path this near to the mean pitch of the network's own mixture."""

    @property
    def reads_gaze(self) -> bool:
        return "gaze" in self.inputs or "own" in self.inputs
