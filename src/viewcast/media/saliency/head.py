"""The PAVER-style head, which mixes a clip's tokens over space and time, and its loss."""

import hashlib
from functools import cache
from pathlib import Path

import torch
from pydantic import BaseModel, Field
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from viewcast.errors import ViewcastError, check_format_version
from viewcast.files import StrPath, atomic_folder
from viewcast.media.saliency.backbone import PATCH_GRID
from viewcast.sphere.directions import grid_areas, grid_directions

FORMAT_VERSION = 1
CONFIG_FILE = "head.json"
WEIGHTS_FILE = "head.safetensors"
_INNER = 128
_NEIGHBOUR_DEG = 20.0
_LIKENESS_SHARPNESS = 10
_CONTEXT_WEIGHT, _DRIFT_WEIGHT = 0.1, 0.5


class HeadConfig(BaseModel):
    """`head.json`: the backbone that a head was trained on, and the width of its tokens."""

    format_version: int = FORMAT_VERSION
    backbone: str
    width: int = Field(gt=0, le=8192)


def _starting_at_zero(width: int) -> nn.Linear:
    layer = nn.Linear(_INNER, width)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class Head(nn.Module):
    """Maps (..., frames, tokens, width) to the same shape. Untrained, it changes nothing."""

    def __init__(self, config: HeadConfig) -> None:
        super().__init__()
        self.config = config
        width = config.width
        self.context = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, _INNER), nn.GELU(), _starting_at_zero(width)
        )
        self.narrow = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, _INNER))
        self.over_space = nn.MultiheadAttention(_INNER, 4, batch_first=True)
        self.over_time = nn.MultiheadAttention(_INNER, 4, batch_first=True)
        self.widen = nn.Sequential(nn.Linear(_INNER, _INNER), nn.GELU(), _starting_at_zero(width))

    def forward(self, tokens: Tensor) -> Tensor:
        def attend(layer: nn.Module, values: Tensor) -> Tensor:
            flat = values.flatten(0, -3)
            attended: Tensor = layer(flat, flat, flat, need_weights=False)[0]
            return attended.reshape(values.shape)

        context, patches = tokens[..., :1, :], tokens[..., 1:, :]
        narrow = self.narrow(patches)
        space = attend(self.over_space, narrow)
        time = attend(self.over_time, narrow.transpose(-3, -2)).transpose(-3, -2)
        change = [self.context(context), self.widen(narrow + (space + time) / 2)]
        return tokens + torch.cat(change, dim=-2)

    def save(self, folder: StrPath) -> None:
        """Write the folder that `load` reads, whole or not at all."""
        with atomic_folder(folder, CONFIG_FILE) as staged:
            # save_file would make it readable by its owner alone, and so not by a cluster.
            (staged / WEIGHTS_FILE).write_bytes(save(self.state_dict()))
            (staged / CONFIG_FILE).write_text(self.config.model_dump_json(), encoding="utf-8")

    @classmethod
    def load(cls, folder: StrPath) -> "Head":
        """Read a folder that `save` wrote, or raise `ViewcastError`."""
        try:
            config = HeadConfig.model_validate_json(Path(folder, CONFIG_FILE).read_bytes())
            check_format_version(folder, config.format_version, FORMAT_VERSION)
            head = cls(config)
            head.load_state_dict(load_file(Path(folder, WEIGHTS_FILE)))
        except ViewcastError:
            raise
        except (OSError, ValueError, RuntimeError, SafetensorError) as error:
            raise ViewcastError(
                f"{folder} holds no saliency head. Make one with `viewcast train-saliency`."
            ) from error
        return head.eval()

    def fingerprint(self) -> str:
        """A short hash of the weights, which becomes part of the maps' kind."""
        weights = nn.utils.parameters_to_vector(self.parameters()).detach().cpu().numpy()
        return hashlib.sha256(weights.tobytes()).hexdigest()[:8]


@cache
def _areas() -> Tensor:
    return torch.tensor(grid_areas(*PATCH_GRID).ravel(), dtype=torch.float32)


@cache
def _neighbours() -> Tensor:
    """(patches, patches): which others lie close on the sphere."""
    centres = torch.tensor(grid_directions(*PATCH_GRID).reshape(-1, 3))
    close = centres @ centres.T > torch.tensor(_NEIGHBOUR_DEG).deg2rad().cos()
    return close.fill_diagonal_(False)


def _squared(difference: Tensor) -> Tensor:
    return difference.square().mean(dim=-1)


def patch_scores(tokens: Tensor) -> Tensor:
    """(..., frames, patches): distance from the context, the patch's mean and the frame's."""
    context, patches = tokens[..., :1, :], tokens[..., 1:, :]
    references = (
        context,
        patches.mean(dim=-3, keepdim=True),
        patches.mean(dim=-2, keepdim=True),
    )
    return torch.stack([_squared(patches - reference) for reference in references]).sum(dim=0)


def consistency_loss(head: Head, tokens: Tensor) -> Tensor:
    """Patches should agree with their next frame and their like neighbours; no labels are used."""
    mixed = head(tokens)
    context, patches = mixed[..., 0, :], mixed[..., 1:, :]
    areas = _areas().to(tokens.device)
    frozen = nn.functional.normalize(tokens[..., 1:, :], dim=-1)
    likeness = (_LIKENESS_SHARPNESS * frozen @ frozen.mT).masked_fill(
        ~_neighbours().to(tokens.device), -torch.inf
    )
    in_space = (_squared(patches - likeness.softmax(dim=-1) @ patches) @ areas).mean()
    in_time = (_squared(patches.diff(dim=-3)) @ areas).mean()
    of_context = _squared(context.diff(dim=-2)).mean()
    # One constant token would satisfy all three, so the output is also tied to the input.
    drift = _squared(mixed - tokens).mean()
    return (
        in_time + in_space + _CONTEXT_WEIGHT * of_context + _DRIFT_WEIGHT * drift
    ) / tokens.var()
