"""MDA: audio and video are refined through a few latent tokens, which the trajectory attends to.

docs/papers.md maps the paper's equations to this file, and lists where it departs from them.
"""

import math
from itertools import pairwise
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from viewcast.errors import ViewcastError
from viewcast.models.layers.attention import Attention, Block
from viewcast.models.layers.paths import Poses, quiet_linear, squared_error
from viewcast.models.layers.recurrent import Recurrent
from viewcast.models.layers.spherical import SphereEncoder, cell_directions
from viewcast.models.network import Network, Preset, Tensors
from viewcast.models.signature import MapSource, MapWindow, Signature
from viewcast.traces.clock import HORIZON_STEPS

SAMPLES = 5
"""Of the head's pose, of the picture and of the sound, 0.2 s apart."""


def euler_features(directions: Tensor, roll: Tensor) -> Tensor:
    """(..., 6): cosine and sine of yaw, of pitch and of roll, which have no seam at 180°."""
    x, y, z = directions.unbind(-1)
    level = (x * x + y * y + 1e-12).sqrt()
    return torch.stack([x / level, -y / level, level, z, roll.cos(), roll.sin()], dim=-1)


class AudioEncoder(nn.Module):
    """Eq. 2: two 3 × 3 convolutions of stride 2, each with batch normalisation and a ReLU."""

    def __init__(self, channels: list[int], rows: int, cols: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs, outputs in pairwise(channels[:3]):
            convolution = nn.Conv2d(inputs, outputs, 3, stride=2, padding=1, bias=False)
            layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU()]
        self.layers, self.grid = nn.Sequential(*layers), (math.ceil(rows / 4), math.ceil(cols / 4))

    def forward(self, maps: Tensor) -> Tensor:
        features: Tensor = self.layers(maps.permute(0, 3, 1, 2))
        return features.flatten(2).mT


class Modality(nn.Module):
    """From (n, 5, rows, cols, ...) maps to one token a cell, which carries the cell's direction."""

    cells: Tensor
    was_taught: Tensor

    def __init__(
        self, encoder: SphereEncoder | AudioEncoder, features: int, width: int, dropout: float
    ) -> None:
        super().__init__()
        self.encoder, self.dropout = encoder, dropout
        self.embed, self.place = nn.Linear(features, width), nn.Linear(3, width)
        self.register_buffer("cells", cell_directions(*encoder.grid), persistent=False)
        self.register_buffer("was_taught", torch.zeros(()))

    def forward(self, maps: Tensor) -> Tensor:
        stacked = maps.movedim(1, 3).flatten(3)
        if self.training:
            self.was_taught.copy_(self.was_taught.maximum(maps.amax().sign()))
            # Missing maps arrive as zeros, so training sometimes leaves them out in that way.
            stacked = stacked * (torch.rand_like(stacked[:, :1, :1, :1]) >= self.dropout)
        else:
            # Weights that only ever saw zeros would turn real maps into noise.
            stacked = stacked * self.was_taught
        tokens: Tensor = self.embed(self.encoder(stacked)) + self.place(self.cells)
        return tokens


class Refinement(nn.Module):
    """Eq. 5-6: in each layer, the latent tokens meet one modality after the other."""

    def __init__(
        self, width: int, heads: int, layers: int, latents: int, transformers: int
    ) -> None:
        super().__init__()
        self.latents = nn.Parameter(0.1 * torch.randn(latents, width))
        self.layers, self.transformers = layers, transformers
        self.blocks = nn.ModuleList(Block(width, heads) for _ in range(layers * transformers))

    def forward(self, modalities: list[Tensor]) -> Tensor:
        count, streams = len(self.latents), list(modalities)
        latents = self.latents.expand(streams[0].shape[0], -1, -1)
        for layer in range(self.layers):
            # After the last layer, only the latent tokens are read.
            keep = count if layer == self.layers - 1 else None
            for at, tokens in enumerate(streams):
                block = self.blocks[layer * self.transformers + at % self.transformers]
                joined = block(torch.cat([tokens, latents], dim=1), keep)
                streams[at], latents = joined[:, :-count], joined[:, -count:]
        return latents


class Mda(Network):
    """MDA as a `Network`. Its defaults are the paper's sizes, where the paper gives them."""

    presets: ClassVar[dict[str, Preset]] = {
        "small": Preset(
            config={
                "visual": "saliency",
                "width": 48,
                "channels": [8, 16, 32],
                "rows": 24,
                "audio_rows": 8,
                "moves": True,
            },
            batch_size=128,
            viewers_per_moment=4,
            moments_per_draw=64,
            turn=True,
            learning_rate=5e-3,
            optimizer="muon",
            validation_windows=1000,
        ),
        "paper": Preset(
            steps=120_000,
            batch_size=64,
            learning_rate=1e-3,
            weight_decay=0,
            schedule="constant",
        ),
        # The paper's layers and loss. No weight depends on the size of the maps. At this width
        # AdamW drives the attention to one token a query, where it stops learning; Muon does not.
        "paper-fast": Preset(
            config={"rows": 32, "audio_rows": 16},
            steps=3000,
            batch_size=256,
            viewers_per_moment=8,
            moments_per_draw=32,
            turn=True,
            learning_rate=1e-3,
            weight_decay=0.1,
            optimizer="muon",
            mixed_precision=True,
        ),
    }
    # An audience has no sound, and an encoder of zeros would only cost time.
    settings_without_content: ClassVar[dict[str, Any]] = {"audio": False}

    def __init__(
        self,
        visual: Literal["frames", "saliency", "none"] = "frames",
        audio: bool = True,
        width: int = 512,
        heads: int = 4,
        layers: int = 2,
        latents: int = 4,
        channels: tuple[int, ...] = (32, 64, 128),
        rows: int = 96,
        audio_rows: int = 24,
        ahead: int = 0,
        modality_dropout: float = 0.1,
        one_transformer: bool = True,
        refinement: bool = True,
        cross_attention: bool = True,
        moves: bool = False,
    ) -> None:
        """`ahead` moves the five maps that many steps into the future, for video on demand.

        Without `refinement`, the trajectory attends to the encoders' tokens as they are.
        """
        super().__init__()
        if visual not in ("frames", "saliency", "none"):
            raise ViewcastError(f"visual is {visual!r}. Choose 'frames', 'saliency' or 'none'.")
        maps: dict[MapSource, MapWindow] = {}
        self.modalities = nn.ModuleDict()

        def add(
            source: MapSource, rows: int, encoder: SphereEncoder | AudioEncoder, features: int
        ) -> None:
            maps[source] = MapWindow(
                first=ahead + 1 - SAMPLES, steps=SAMPLES, rows=rows, cols=2 * rows
            )
            self.modalities[source] = Modality(encoder, features, width, modality_dropout)

        # Audio comes first, as sound is the earlier sign of where attention will go.
        if audio:
            add(
                "audio",
                audio_rows,
                AudioEncoder([SAMPLES, *channels], audio_rows, 2 * audio_rows),
                channels[1],
            )
        if visual != "none":
            inputs = SAMPLES * (3 if visual == "frames" else 1)
            add(visual, rows, SphereEncoder([inputs, *channels], rows, 2 * rows), channels[-1])
        self.signature = Signature(inputs=("history", "roll"), frame="video", maps=maps)

        transformers = 1 if one_transformer else len(maps)
        self.refinement = (
            Refinement(width, heads, layers, latents, transformers) if maps and refinement else None
        )
        self.cross_attention = Attention(width, heads) if maps and cross_attention else None
        self.poses = Poses(moves)
        self.trajectory = Recurrent("LSTM", 2 * self.poses.features, width, 1)
        self.output = quiet_linear(width, 3 * HORIZON_STEPS)

    def encode(self, **maps: Tensor) -> Tensor:
        """(moments, latents, width): Eq. 1, 2, 5 and 6."""
        tokens = [modality(maps[source]) for source, modality in self.modalities.items()]
        return torch.cat(tokens, dim=1) if self.refinement is None else self.refinement(tokens)

    def forward(self, history: Tensor, roll: Tensor, scene: Tensor | None = None) -> Tensors:
        """Eq. 3, 4, 7 and 8."""
        angles = euler_features(history[:, -SAMPLES:], roll[:, -SAMPLES:])
        joined = trajectory = self.trajectory(self.poses(angles))[0][:, -1:]
        if scene is not None:
            joined = joined + scene.mean(dim=1, keepdim=True)
            if self.cross_attention is not None:
                joined = joined + self.cross_attention(trajectory, scene)
        return {"path": history[:, -1:] + self.output(joined).reshape(-1, HORIZON_STEPS, 3)}

    def loss(self, inputs: Tensors, future: Tensor) -> Tensor:
        return squared_error(self(**inputs)["path"], future)
