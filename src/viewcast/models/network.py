"""The base class of every trained model, ours or a researcher's."""

from typing import Any, ClassVar, Literal

import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor, nn

from viewcast.errors import ViewcastError
from viewcast.models.signature import Signature
from viewcast.traces.clock import HORIZON_STEPS

Tensors = dict[str, Tensor]

_SHAPES = {
    "path": (HORIZON_STEPS, 3),
    "paths": ("samples", HORIZON_STEPS, 3),
    "candidates": ("count", HORIZON_STEPS, 3),
    "mixture": (5, HORIZON_STEPS, "blobs"),
}


class Recipe(BaseModel):
    """How a module is optimised."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    steps: int = Field(default=5000, gt=0)
    """The length of a run that is given neither steps nor minutes."""
    batch_size: int = Field(default=256, gt=0)
    learning_rate: float = Field(default=2e-3, gt=0)
    weight_decay: float = Field(default=0.01, ge=0)
    schedule: Literal["one-cycle", "constant"] = "one-cycle"
    optimizer: Literal["adamw", "muon"] = "adamw"
    """Muon orthogonalises the updates of weight matrices, and leaves the rest to AdamW."""
    averaging: float = Field(default=0.995, ge=0, lt=1)
    """Decay of the running average of the weights, which is what gets scored and kept."""
    mixed_precision: bool = False
    """bfloat16, on hardware that has it."""
    validate_every: int | None = Field(default=None, gt=0)
    """Steps between validations. By default, after each eighth of the budget."""


class Preset(Recipe):
    """A named size of a model, with the way that it is trained."""

    config: dict[str, Any] = {}
    """Keyword arguments of the network."""
    viewers_per_moment: int = Field(default=1, gt=0)
    """Windows come in groups that watch the same moment, and so share one encoding of its maps."""
    moments_per_draw: int = Field(default=320, ge=8)
    """Taken from the same few viewers of one video. With groups, many give near-equal windows."""
    mirror: bool = True
    turn: bool = False
    """Turn each draw by a random yaw, so that no direction of the frame is learned by heart."""
    validation_windows: int = Field(default=4000, gt=0)
    """Of each dataset, at each validation."""
    thin_audience: float = Field(default=0.0, ge=0, le=1)
    """The share of windows given a small, absent or live audience, a short past or no gaze."""


class Network(nn.Module):
    """Subclass this, set `signature` and write `forward`; its keyword arguments are its config.

    `forward` takes the signature's inputs by name, and `scene` if it has maps. It returns:

    - `path` (n, 25, 3), or `paths` (n, samples, 25, 3), or both. Any length of vector will do.
    - Optionally `candidates` (n, count, 25, 3): a few paths, of which one should be near the truth.
    - Optionally `mixture` (n, 5, 25, blobs), the fields of `sphere.mixture.Mixture`. Without one,
      a spread around the paths is fitted on the validation viewers.
    """

    signature: Signature = Signature()
    presets: ClassVar[dict[str, Preset]] = {"small": Preset()}
    """The first is the default."""
    settings_with_content: ClassVar[dict[str, Any]] = {}
    """Settings that apply by default when training is given content."""
    settings_without_content: ClassVar[dict[str, Any]] = {}
    """Settings that apply by default in an experiment that has no content."""
    optional_parts: ClassVar[tuple[str, ...]] = ()
    """Arguments that may differ from those of the run that is fine-tuned.

    The weights that they add keep their initial values.
    """
    takes_teachers: ClassVar[bool] = False
    """Whether `loss` can learn from other runs' forecasts, as `crowd`'s does."""

    def encode(self, **maps: Tensor) -> Tensor:
        """(moments, ...): all that depends on the video alone. `forward` gets it as `scene`."""
        raise NotImplementedError("A network whose signature has maps must define encode.")

    def loss(self, inputs: Tensors, future: Tensor) -> Tensor:
        """Mean great-circle distance to the (n, 25, 3) truth: of `path`, or the best of `paths`."""
        outputs = self(**inputs)
        if "path" in outputs:
            return great_circle(outputs["path"], future).mean()
        return great_circle(outputs["paths"], future[:, None]).mean(-1).amin(-1).mean()


def check_forward(network: Network, outputs: object, count: int) -> None:
    """Refuse what `forward` gave for `count` viewers, unless it is as `Network` describes."""
    place = f"{type(network).__name__}.forward"
    if not isinstance(outputs, dict) or not outputs.keys() & {"path", "paths"}:
        raise ViewcastError(f"{place} must return a dict with 'path' or 'paths'.")
    for name in outputs.keys() & _SHAPES.keys():
        shape, wanted = tuple(outputs[name].shape), (count, *_SHAPES[name])
        sizes = zip(shape, wanted, strict=False)
        if len(shape) != len(wanted) or any(isinstance(w, int) and s != w for s, w in sizes):
            described = ", ".join(map(str, wanted))
            raise ViewcastError(f"{place} gives {name!r} the shape {shape}, not ({described}).")


def great_circle(a: Tensor, b: Tensor) -> Tensor:
    """Radians between vectors of any length, with a finite gradient everywhere."""
    a, b = nn.functional.normalize(a.float(), dim=-1), nn.functional.normalize(b.float(), dim=-1)
    apart, together = (a - b).square().sum(-1), (a + b).square().sum(-1)
    return 2 * torch.atan2((apart + 1e-10).sqrt(), (together + 1e-10).sqrt())
