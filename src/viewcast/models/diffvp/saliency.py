"""From saliency maps to features with coordinates: the ConvGRU (§3.1.2) and Eq. 6-8."""

import numpy as np
import torch
from torch import Tensor, nn

from viewcast.models.diffvp.config import DiffVPConfig
from viewcast.sphere.directions import grid_areas, grid_directions
from viewcast.traces.clock import HISTORY_STEPS

_GAIN = 8.0
"""Means over the whole sphere are small beside the trajectory's features."""


class ConvGru(nn.Module):
    """One step of a GRU whose gates are 3 × 3 convolutions that wrap around in yaw."""

    def __init__(self, inputs: int, channels: int) -> None:
        super().__init__()
        self.gates = nn.Conv2d(inputs + channels, 2 * channels, 3, padding=(1, 0))
        self.candidate = nn.Conv2d(inputs + channels, channels, 3, padding=(1, 0))

    def forward(self, maps: Tensor, state: Tensor) -> Tensor:
        """Both are (moments, rows, cols, channels)."""
        update, reset = _around(self.gates, maps, state).sigmoid().chunk(2, dim=-1)
        return state + update * (_around(self.candidate, maps, reset * state).tanh() - state)


def _around(convolution: nn.Conv2d, maps: Tensor, state: Tensor) -> Tensor:
    both = torch.cat([maps, state], dim=-1)
    wrapped = torch.cat([both[:, :, -1:], both, both[:, :, :1]], dim=2)
    result: Tensor = convolution(wrapped.permute(0, 3, 1, 2))
    return result.permute(0, 2, 3, 1)


def pooling_weights(rows: int, cols: int, harmonics: int, by_area: bool) -> Tensor:
    """(3, harmonics, pixels): each pixel's coordinates (Eq. 6-7) times its weight in Eq. 8.

    Order k has the pixel's yaw, and for z its angle from the pole, multiplied by k. The first
    order alone cannot tell two opposite peaks from none.
    """
    x, y, z = grid_directions(rows, cols).reshape(-1, 3).T
    orders = np.arange(1, harmonics + 1)[:, None]
    level = np.hypot(x, y) * np.exp(1j * orders * np.arctan2(y, x))
    weights = grid_areas(rows, cols).ravel() if by_area else 1 / (rows * cols)
    coordinates = np.stack([level.real, level.imag, np.cos(orders * np.arccos(z))])
    return torch.tensor(coordinates * weights, dtype=torch.float32)


class SaliencyEncoder(nn.Module):
    """(moments, 40, rows, cols) maps to Eq. 8's features, (moments, 3, tokens, channels)."""

    pooling: Tensor
    orders: Tensor

    def __init__(self, config: DiffVPConfig) -> None:
        super().__init__()
        self.patch, self.width = config.patch, config.channels // config.harmonics
        self.masked = 0 if config.past_maps else HISTORY_STEPS // config.patch
        self.cell = ConvGru(config.patch, self.width)
        weights = pooling_weights(
            config.map_rows, config.map_cols, config.harmonics, config.area_weights
        )
        orders = torch.arange(1.0, config.harmonics + 1).repeat_interleave(self.width)
        self.register_buffer("pooling", _GAIN * weights.flatten(0, 1), persistent=False)
        self.register_buffer("orders", orders, persistent=False)

    def forward(self, maps: Tensor) -> Tensor:
        if torch.is_autocast_enabled(maps.device.type):
            maps = maps.to(torch.get_autocast_dtype(maps.device.type))
        # Roots lift the faint parts of a map, which still say much about where people look.
        patches = torch.unflatten(3 * maps.sqrt() - 1, 1, (-1, self.patch)).permute(1, 0, 3, 4, 2)
        state = maps.new_zeros(maps.shape[0], *maps.shape[2:], self.width)
        pooled = []
        for patch in patches.unbind(0):
            state = self.cell(patch, state)
            # Pooled at once: at 96 × 192, the states of one moment would take 190 MB.
            pooled.append((self.pooling @ state.flatten(1, 2)).unflatten(1, (3, -1)).flatten(2))
        kept = torch.stack(pooled[self.masked :], dim=2)
        return nn.functional.pad(kept, (0, 0, self.masked, 0))

    def turned(self, features: Tensor, heading: Tensor) -> Tensor:
        """The features that maps turned into each viewer's frame would have given."""
        angle = torch.atan2(heading[:, 1], heading[:, 0])[:, None, None] * self.orders
        cos, sin = angle.cos(), angle.sin()
        x, y, z = features.unbind(1)
        return torch.stack([x * cos - y * sin, y * cos + x * sin, z], dim=1)
