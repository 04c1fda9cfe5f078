"""Saliency and sound as more channels of `crowd`'s ring, for when the audience is thin."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from viewcast.models.crowd.features import RING_POINTS
from viewcast.models.signature import MapSource, MapWindow

_EDGES = (-10, -3, 1, 4, 9, 16, 26)
"""In steps from the present. A span runs from one edge up to, but without, the next."""
_WINDOW = MapWindow(first=_EDGES[0], steps=_EDGES[-1] - _EDGES[0], rows=6, cols=RING_POINTS)
MAPS: dict[MapSource, MapWindow] = {"saliency": _WINDOW, "audio": _WINDOW}

_MEASURES = 3
"""Of a span of maps at one yaw: its strength, its share of the whole, and its height."""
_CHANNELS = len(MAPS) * _MEASURES * (len(_EDGES) - 1)
_GAIN = 100
"""These weights start from nothing, and must learn at the slow rate of fine-tuning."""


class Cues(nn.Module):
    """Adds nothing to begin with, nothing for missing maps, and nothing past `most_viewers`."""

    most_viewers: Tensor
    spans: Tensor
    heights: Tensor
    columns: Tensor

    def __init__(self, sectors: int, width: int) -> None:
        super().__init__()
        self.sectors = sectors
        self.read = nn.Linear(_CHANNELS * RING_POINTS // sectors, width, bias=False)
        self.add = nn.Linear(width, width, bias=False)
        nn.init.zeros_(self.add.weight)
        self.register_buffer("most_viewers", torch.tensor(math.inf))

        steps = torch.arange(_EDGES[0], _EDGES[-1])
        spans = torch.stack([((steps >= a) & (steps < b)) / (b - a) for a, b in pairwise(_EDGES)])
        pitch = math.pi * (0.5 - (torch.arange(_WINDOW.rows) + 0.5) / _WINDOW.rows)
        heights = torch.stack([pitch.cos(), pitch.cos() * pitch.sin()]) / pitch.cos().sum()
        # For each column and point of the ring: how many columns apart they are at a heading of 0.
        columns = (torch.arange(RING_POINTS) + 0.5 - RING_POINTS / 2)[:, None] - torch.arange(
            RING_POINTS
        )
        for name, constant in {"spans": spans, "heights": heights, "columns": columns}.items():
            self.register_buffer(name, constant, persistent=False)

    def encode(self, maps: dict[str, Tensor]) -> Tensor:
        """(moments, channels, 24): each span's strength, share and height by yaw in the video."""
        stacked = torch.stack([maps[source] for source in MAPS], dim=1).flatten(3)
        by_span = (self.spans @ stacked).reshape(
            -1, len(MAPS) * len(self.spans), _WINDOW.rows, RING_POINTS
        )
        mass, height = (self.heights @ by_span).float().unbind(2)
        usual = mass.mean(-1, keepdim=True) + 1e-3
        return torch.cat([(20 * mass).log1p(), (mass / usual).log1p(), height / (mass + usual)], 1)

    def forward(self, scene: Tensor, heading: Tensor, fullness: Tensor) -> Tensor:
        """What to add to the ring's sectors: (n, sectors, width), in the viewer's frame.

        Args:
            scene: What `encode` gave for each viewer's moment.
            heading: (n, 2), the cosine and sine of the present yaw.
            fullness: (n,), the audience of the last second as viewers / (viewers + 8).
        """
        angles = self.columns * (math.tau / RING_POINTS)
        cos, sin = heading[:, :1, None], heading[:, 1:, None]
        nearness = (40 * (cos * angles.cos() + sin * angles.sin())).float().softmax(1)
        ring = (scene @ nearness).transpose(1, 2).reshape(-1, self.sectors, self.read.in_features)
        thinness = 1 - fullness[:, None, None]
        viewers = 8 / thinness - 8
        trusted = viewers < self.most_viewers + 0.5
        added: Tensor = self.add(self.read(ring).relu()) * (_GAIN * thinness * trusted)
        return added
