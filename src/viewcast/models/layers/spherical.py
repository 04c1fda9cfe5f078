"""Convolution on a sphere that is stored as an equirectangular picture."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, max_pool2d

from viewcast.sphere.directions import grid_areas, grid_directions
from viewcast.sphere.projections import bilinear_taps, tangent_mosaic


def cell_directions(rows: int, cols: int) -> Tensor:
    """(rows · cols, 3)."""
    return torch.tensor(grid_directions(rows, cols).reshape(-1, 3), dtype=torch.float32)


def cell_areas(rows: int, cols: int) -> Tensor:
    """(rows · cols,), summing to 1."""
    return torch.tensor(grid_areas(rows, cols).ravel(), dtype=torch.float32)


class SphereConv(nn.Module):
    """A 3 × 3 kernel laid on the tangent plane at each pixel, so it has one shape everywhere.

    Pictures are (rows, cols, channels, n), which makes reading a tap a copy of adjacent numbers.
    """

    taps: Tensor
    shares: Tensor

    def __init__(self, inputs: int, outputs: int, rows: int, cols: int) -> None:
        super().__init__()
        self.kernel = nn.Linear(9 * inputs, outputs)
        nn.init.kaiming_normal_(self.kernel.weight, nonlinearity="relu")
        rays = tangent_mosaic(rows, cols, 3).reshape(rows, 3, cols, 3, 3).swapaxes(1, 2)
        # The mosaic's views are one pixel wide, and a kernel's is three.
        centres = rays[:, :, 1:2, 1:2]
        rays = 3 * rays / np.vecdot(rays, centres)[..., None] - 2 * centres
        for name, values in zip(("taps", "shares"), bilinear_taps(rays, rows, cols), strict=True):
            by_tap = torch.from_numpy(np.ascontiguousarray(values.reshape(4, -1).T))
            self.register_buffer(name, by_tap, persistent=False)

    def forward(self, pictures: Tensor) -> Tensor:
        rows, cols, channels, count = pictures.shape
        pixels = pictures.reshape(rows * cols, channels * count).float()
        patches = self._read_taps(pixels).reshape(rows * cols, 9 * channels, count)
        features: Tensor = self.kernel(patches.mT)
        return features.mT.reshape(rows, cols, -1, count)

    def _read_taps(self, pixels: Tensor) -> Tensor:
        """Each of a kernel's nine taps is a weighted sum of four pixels."""
        if not torch.onnx.is_in_onnx_export():
            return embedding_bag(self.taps, pixels, per_sample_weights=self.shares, mode="sum")
        # ONNX has no weighted gather.
        first, *others = (
            pixels.index_select(0, taps) * shares[:, None]
            for taps, shares in zip(self.taps.unbind(1), self.shares.unbind(1), strict=True)
        )
        return sum(others, first)


class SphereEncoder(nn.Module):
    """Spherical convolutions, each with a ReLU and 2 × 2 max pooling.

    Takes (n, rows, cols, channels[0]), and gives (n, cells, channels[-1]) on the coarser `grid`.
    """

    def __init__(self, channels: list[int], rows: int, cols: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            SphereConv(inputs, outputs, rows >> at, cols >> at)
            for at, (inputs, outputs) in enumerate(pairwise(channels))
        )
        self.grid = (rows >> len(self.layers), cols >> len(self.layers))

    def forward(self, pictures: Tensor) -> Tensor:
        features = pictures.permute(1, 2, 3, 0)
        for layer in self.layers:
            features = layer(features)
            planes = features.flatten(2)[None].permute(0, 3, 1, 2)
            # Pooling first gives the same, with a quarter of the ReLU's work.
            pooled = max_pool2d(planes, 2).relu()[0].permute(1, 2, 0)
            features = torch.unflatten(pooled, 2, features.shape[2:])
        return features.flatten(0, 1).permute(2, 0, 1)
