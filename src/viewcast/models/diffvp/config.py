"""DiffVP's settings. The defaults are the paper's; docs/papers.md lists the departures."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from viewcast.traces.clock import HISTORY_STEPS, HORIZON_STEPS

LENGTH = HISTORY_STEPS + HORIZON_STEPS
NOISE_LEVELS = 500
MOST_DISTILLED_STEPS = 4

Method = Literal["ddim", "ddpm", "distilled"]


class DiffVPConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    diffusion: bool = True
    """Without it, the same layers give one path in one pass."""
    encoder: Literal["ecte", "transformer"] = "ecte"
    fusion: Literal["casf", "concat", "none"] = "casf"

    frame: Literal["video", "viewer"] = "video"
    target: Literal["noise", "path"] = "noise"
    """What the network estimates: the noise, or the clean path as offsets from the present."""
    condition_once: bool = False
    """Run the encoder and the fusion once a forecast, and show the noisy path to the head alone."""

    patch: Literal[1, 5] = 1
    """Time steps in a token."""
    channels: int = Field(default=64, gt=0, multiple_of=2)
    heads: int = Field(default=8, gt=0)
    feedforward: int = Field(default=1024, gt=0)
    head_width: int = Field(default=64, gt=0, multiple_of=2)
    head_layers: int = Field(default=32, gt=0)

    map_rows: int = Field(default=96, ge=2)
    map_cols: int = Field(default=192, ge=4)
    harmonics: int = Field(default=1, gt=0)
    """Orders of yaw that each channel of the ConvGRU is pooled against. Eq. 8 has the first."""
    area_weights: bool = True
    past_maps: bool = False
    """Keep the saliency features of the last 3 s too."""

    dtw: Literal["path", "noise", "none"] = "path"
    """What soft-DTW compares: the clean paths, or the noises as Eq. 19 is printed."""
    dtw_weight: float = Field(default=0.1, ge=0)
    dtw_smoothing: float = Field(default=0.1, gt=0)
    noise_draws: int = Field(default=1, gt=0)
    """Noisy copies of each training window."""

    sampler: Method = "ddim"
    sample_steps: int = Field(default=50, gt=0, le=NOISE_LEVELS)
    samples: int = Field(default=16, gt=0, le=256)
    distilled_steps: int = Field(default=0, ge=0, le=MOST_DISTILLED_STEPS)
    """Above 0, the network also holds a student that samples in this many steps."""

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        problems = {
            "heads must divide channels": self.channels % self.heads,
            f"heads must divide {3 * self.tokens}": 3 * self.tokens % self.heads,
            "harmonics must divide channels": self.channels % self.harmonics,
            "map_cols must be over twice harmonics": self.map_cols <= 2 * self.harmonics,
            "a student needs diffusion": self.distilled_steps and not self.diffusion,
            "there is no student to sample with; make one with `viewcast distill`": (
                self.sampler == "distilled" and not self.distilled_steps
            ),
        }
        for problem, found in problems.items():
            if found:
                raise ValueError(problem)
        return self

    @property
    def tokens(self) -> int:
        """Along time."""
        return LENGTH // self.patch
