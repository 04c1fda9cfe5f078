"""Trajectory encoders (§3.2) and their fusion with saliency (§3.3).

Features are (n, 3, tokens, channels) throughout: coordinate, time, channel.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import relu

from viewcast.models.diffvp.config import DiffVPConfig
from viewcast.models.layers.attention import Attention


class MaskedAttention(Attention):
    """Eq. 9-10, written out, with an optional mask to add to the scores."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__(width, heads)
        self.scale = (width // heads) ** -0.5

    def forward(self, queries: Tensor, context: Tensor, mask: Tensor | None = None) -> Tensor:
        query, key, value = self.project(queries, context)
        scores = query @ key.transpose(2, 3) * self.scale
        weights = (scores if mask is None else scores + mask.to(scores)).softmax(-1)
        result: Tensor = self.out((weights @ value).transpose(1, 2).flatten(2))
        return result


class TransformerLayer(nn.Module):
    def __init__(self, width: int, heads: int, feedforward: int) -> None:
        super().__init__()
        self.attend = MaskedAttention(width, heads)
        self.norm = nn.LayerNorm(width)
        self.think = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, feedforward),
            nn.ReLU(),
            nn.Linear(feedforward, width),
        )

    def forward(self, tokens: Tensor, mask: Tensor | None = None) -> Tensor:
        normal = self.norm(tokens)
        tokens = tokens.add(self.attend(normal, normal, mask))
        return tokens.add(self.think(tokens))


def _embedding(*shape: int) -> nn.Parameter:
    return nn.Parameter(0.1 * torch.randn(1, *shape))


class Ecte(nn.Module):
    """§3.2: a Transformer layer along time for each coordinate, then one across coordinates."""

    same_coordinate: Tensor
    same_time: Tensor

    def __init__(self, config: DiffVPConfig) -> None:
        super().__init__()
        width, self.patch = config.channels, config.patch
        self.lift = nn.Linear(config.patch, width)
        self.time, self.coordinate = _embedding(config.tokens, width), _embedding(3, 1, width)
        self.along_time = TransformerLayer(width, config.heads, config.feedforward)
        self.across_coordinates = TransformerLayer(width, config.heads, config.feedforward)
        # One masked attention over all tokens is faster than very many over three.
        token = torch.arange(3 * config.tokens)
        groups = {"same_coordinate": token // config.tokens, "same_time": token % config.tokens}
        for name, group in groups.items():
            self.register_buffer(name, -1e4 * (group[:, None] != group), persistent=False)

    def forward(self, sequence: Tensor, level: Tensor | None) -> Tensor:
        """`sequence` is (n, 40, 3), and `level` the noise level's embedding, (n or 1, channels)."""
        tokens = relu(self.lift(torch.unflatten(sequence.mT, 2, (-1, self.patch))))
        tokens = tokens + self.time.to(tokens)
        if level is not None:
            tokens = tokens + level[:, None, None]
        tokens = self.along_time(tokens.flatten(1, 2), self.same_coordinate).unflatten(1, (3, -1))
        tokens = (tokens + self.coordinate.to(tokens)).flatten(1, 2)
        features: Tensor = self.across_coordinates(tokens, self.same_time).unflatten(1, (3, -1))
        return features


class PlainTransformer(nn.Module):
    """Table 3's baseline: x, y and z are mapped together into one token for each time."""

    def __init__(self, config: DiffVPConfig) -> None:
        super().__init__()
        width, self.patch = 3 * config.channels, config.patch
        self.lift = nn.Linear(3 * config.patch, width)
        self.time = _embedding(config.tokens, width)
        self.layer = TransformerLayer(width, config.heads, config.feedforward)

    def forward(self, sequence: Tensor, level: Tensor | None) -> Tensor:
        tokens = relu(self.lift(torch.unflatten(sequence, 1, (-1, self.patch)).flatten(2)))
        tokens = tokens + self.time.to(tokens)
        if level is not None:
            tokens = tokens + level.repeat(1, 3)[:, None]
        features: Tensor = self.layer(tokens).unflatten(2, (3, -1)).transpose(1, 2)
        return features


class _Exchange(nn.Module):
    """Eq. 11-12 along one axis: each side attends to the other, and the result gates it."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.from_saliency = MaskedAttention(width, heads)
        self.from_path = MaskedAttention(width, heads)
        # Open gates let both inputs through from the first step of training.
        nn.init.ones_(self.from_saliency.out.bias)
        nn.init.ones_(self.from_path.out.bias)

    def forward(self, path: Tensor, saliency: Tensor) -> Tensor:
        gated: Tensor = self.from_saliency(saliency, path) * saliency
        return gated.addcmul(self.from_path(path, saliency), path)


class Casf(nn.Module):
    """Eq. 11-13, once over time (L × 3C) and once over channels (C × 3L), and summed."""

    def __init__(self, config: DiffVPConfig) -> None:
        super().__init__()
        self.time = _embedding(3, config.tokens, config.channels)
        self.over_time = _Exchange(3 * config.channels, config.heads)
        self.over_channels = _Exchange(3 * config.tokens, config.heads)

    def forward(self, path: Tensor, saliency: Tensor) -> Tensor:
        both = (path, (saliency + self.time).to(path))
        by_time = self.over_time(*(x.transpose(1, 2).flatten(2) for x in both))
        by_channel = self.over_channels(*(x.flatten(1, 2).mT.contiguous() for x in both))
        fused: Tensor = by_time.unflatten(2, (3, -1)).transpose(1, 2)
        return fused.add(by_channel.mT.unflatten(1, (3, -1)))


class Concatenation(nn.Linear):
    """Table 3's Cat_Sal."""

    def __init__(self, config: DiffVPConfig) -> None:
        super().__init__(2 * config.channels, config.channels)

    def forward(self, path: Tensor, saliency: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(torch.cat([path, saliency.to(path)], dim=-1))


class Trunk(nn.Module):
    """The chosen encoder and fusion, and Eq. 13's norm."""

    def __init__(self, config: DiffVPConfig) -> None:
        super().__init__()
        self.encoder = Ecte(config) if config.encoder == "ecte" else PlainTransformer(config)
        fusion = {"casf": Casf, "concat": Concatenation}.get(config.fusion)
        self.fusion = fusion(config) if fusion else None
        self.norm = nn.LayerNorm([3, config.tokens, config.channels])

    def forward(self, sequence: Tensor, saliency: Tensor | None, level: Tensor | None) -> Tensor:
        features = self.encoder(sequence, level)
        if self.fusion is not None:
            features = self.fusion(features, saliency)
        normal: Tensor = self.norm(features)
        return normal
