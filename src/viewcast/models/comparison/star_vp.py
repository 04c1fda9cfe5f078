"""STAR-VP (Gao et al., ACM MM 2024): an LSTM's forecast, gated with one from salient points."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from viewcast.models.comparison.presets import paper, small, whole_window
from viewcast.models.layers.attention import Encoder, feed_forward
from viewcast.models.layers.paths import Poses, quiet_linear, squared_error, walk
from viewcast.models.layers.recurrent import Recurrent
from viewcast.models.layers.spherical import cell_directions
from viewcast.models.network import Network, Preset, Tensors
from viewcast.models.signature import Signature
from viewcast.traces.clock import HISTORY_STEPS, HORIZON_STEPS

_POINT = 4
"""x, y, z and saliency."""


class _PointAttention(nn.Module):
    """Each step's token attends to that step's points.

    With one query to many points, it is far cheaper to apply the key projection to the query and
    the value projection to the average than both to every point, and the result is the same.
    """

    def __init__(self, width: int, heads: int, features: int) -> None:
        super().__init__()
        self.query, self.out = nn.Linear(width, width), nn.Linear(width, width)
        self.key = nn.Parameter(torch.randn(heads, width // heads, features) / features**0.5)
        self.value = nn.Parameter(torch.randn(heads, features, width // heads) / features**0.5)

    def forward(self, tokens: Tensor, points: Tensor) -> Tensor:
        """(n, width) and (n, points, features)."""
        heads, size, _ = self.key.shape
        query = self.query(tokens).unflatten(1, (heads, size)).transpose(0, 1)
        wanted = (query @ (self.key / size**0.5)).transpose(0, 1)
        found = (wanted @ points.mT).softmax(-1) @ points
        mixed: Tensor = self.out(torch.cat((found.transpose(0, 1) @ self.value).unbind(), dim=-1))
        return mixed


class StarVp(Network):
    presets: ClassVar[dict[str, Preset]] = {
        "small": small(
            {"width": 32, "heads": 2, "layers": 1, "rows": 8, "points": 16, "embed_points": False},
            viewers_per_moment=2,
        ),
        "paper": paper(viewers_per_moment=4),
    }
    cells: Tensor
    precedence: Tensor

    def __init__(
        self,
        width: int = 256,
        heads: int = 8,
        layers: int = 2,
        rows: int = 32,
        points: int = 128,
        embed_points: bool = True,
        moves: bool = False,
    ) -> None:
        super().__init__()
        self.signature = Signature(frame="video", maps={"saliency": whole_window(rows, 2 * rows)})
        self.points, self.poses = points, Poses(moves)
        self.encoder = Recurrent("LSTM", self.poses.features, width, layers)
        self.decoder = Recurrent("LSTM", 3, width, layers)
        self.first_head = quiet_linear(width, 3)

        self.embed_pose = nn.Linear(self.poses.features, width)
        embedding = [nn.Linear(_POINT, width), nn.ReLU()]
        self.embed_point = nn.Sequential(*embedding) if embed_points else nn.Identity()
        self.spatial = _PointAttention(width, heads, width if embed_points else _POINT)
        self.spatial_norm = nn.LayerNorm(width)
        self.spatial_feed_forward = feed_forward(width, width, width)
        self.temporal = Encoder(HISTORY_STEPS + HORIZON_STEPS, width, heads, layers, expansion=1)
        self.second_head = quiet_linear(width, 3)
        self.gate = nn.Linear(width, 1)
        self.step_gates = nn.Parameter(torch.linspace(-2, 2, HORIZON_STEPS)[:, None])

        self.register_buffer("cells", cell_directions(rows, 2 * rows), persistent=False)
        # Runtimes break ties differently, and flat maps are full of them.
        self.register_buffer("precedence", 3e-7 * torch.arange(2 * rows**2), persistent=False)

    def encode(self, **maps: Tensor) -> Tensor:
        """(moments, 40, points, 4): each map's strongest cells. An empty cell is all zeros."""
        saliency = maps["saliency"].flatten(2)
        places = (saliency + self.precedence).topk(self.points).indices
        strength = saliency.gather(2, places)[..., None]
        return torch.cat([self.cells[places] * (strength > 0), strength], dim=-1)

    def forward(self, history: Tensor, scene: Tensor) -> Tensors:
        _, state = self.encoder(self.poses(history))
        first = walk(self.decoder, self.first_head, history[:, -1], state)

        tokens = self.embed_pose(self.poses(torch.cat([history, first], dim=1)))
        seen = self.spatial(tokens.flatten(0, 1), self.embed_point(scene.flatten(0, 1)))
        tokens = tokens + seen.reshape(tokens.shape)
        tokens = tokens + self.spatial_feed_forward(self.spatial_norm(tokens))
        coming = self.temporal(tokens, keep=HORIZON_STEPS)
        second = history[:, -1:] + self.second_head(coming)

        share = (self.step_gates + self.gate(coming)).sigmoid()
        return {"path": first + share * (second - first)}

    def loss(self, inputs: Tensors, future: Tensor) -> Tensor:
        return squared_error(self(**inputs)["path"], future)
