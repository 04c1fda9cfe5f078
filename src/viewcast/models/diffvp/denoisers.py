"""The denoising network in its two arrangements, each ending in a gated residual head (§3.3)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, relu

from viewcast.models.diffvp.config import NOISE_LEVELS, DiffVPConfig
from viewcast.models.diffvp.trunk import Trunk
from viewcast.traces.clock import HISTORY_STEPS, HORIZON_STEPS

_DILATIONS = (1, 2, 4, 8)
_FREQUENCIES = 16


class Condition(NamedTuple):
    """All that a denoiser reads besides the noisy path. It is the same at every sampling step."""

    history: Tensor
    saliency: Tensor | None
    biases: tuple[Tensor, ...] = ()

    def rows(self, chosen: slice) -> "Condition":
        """Some of the windows, cut off from the gradient."""
        saliency = None if self.saliency is None else self.saliency[chosen].detach()
        return Condition(
            self.history[chosen], saliency, tuple(bias[chosen].detach() for bias in self.biases)
        )


class LevelEmbedding(nn.Module):
    """E_diff: sinusoids of the noise level, through two layers."""

    waves: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        angles = torch.linspace(0, 1, NOISE_LEVELS)[:, None] * torch.logspace(0, 1.5, _FREQUENCIES)
        self.register_buffer("waves", torch.cat([angles.sin(), angles.cos()], 1), persistent=False)
        self.layers = nn.Sequential(
            nn.Linear(2 * _FREQUENCIES, width), nn.SiLU(), nn.Linear(width, width)
        )

    def forward(self, levels: Tensor) -> Tensor:
        embedded: Tensor = self.layers(self.waves[levels])
        return embedded


class GatedLayer(nn.Module):
    """DiffWave's layer: tanh times sigmoid of a dilated convolution, or of a dense layer."""

    def __init__(self, width: int, dilation: int = 0) -> None:
        super().__init__()
        self.dilation = dilation
        self.mix = nn.Linear(3 * width if dilation else width, 2 * width, bias=False)
        self.out = nn.Linear(width, width)

    def forward(self, hidden: Tensor, bias: Tensor) -> Tensor:
        if gap := self.dilation:
            padded = pad(hidden, (0, 0, gap, gap))
            hidden = torch.cat([padded[..., : -2 * gap, :], hidden, padded[..., 2 * gap :, :]], -1)
        signal, gate = (self.mix(hidden) + bias).chunk(2, dim=-1)
        result: Tensor = self.out(signal.contiguous().tanh() * gate.contiguous().sigmoid())
        return result


class GatedHead(nn.Module):
    """Residual gated layers. The output is read from the sum of their skip connections."""

    def __init__(self, width: int, dilations: list[int], outputs: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(GatedLayer(width, dilation) for dilation in dilations)
        self.out = nn.Linear(width, outputs)
        nn.init.zeros_(self.out.weight)
        nn.init.zeros_(self.out.bias)

    def forward(self, start: Tensor, biases: tuple[Tensor, ...]) -> Tensor:
        first, *others = self.layers
        skips = first(start, biases[0])
        for layer, bias in zip(others, biases[1:], strict=True):
            skips = skips + layer(start + skips, bias)
        result: Tensor = self.out(skips)
        return result


class SequenceDenoiser(nn.Module):
    """The paper's arrangement: the whole network reads the masked sequence at every step."""

    def __init__(self, config: DiffVPConfig) -> None:
        super().__init__()
        width, layers = config.head_width, config.head_layers
        self.embed = LevelEmbedding(config.channels)
        self.trunk = Trunk(config)
        self.enter = nn.Linear(config.channels, width)
        self.level_biases = nn.Linear(config.channels, 2 * width * layers)
        dilations = [_DILATIONS[layer % len(_DILATIONS)] for layer in range(layers)]
        self.head = GatedHead(width, dilations, config.patch)

    def forward(self, noisy: Tensor, level: Tensor, condition: Condition) -> Tensor:
        """`noisy` is (n, samples, 25, 3), and `level` one embedding or (n, samples) of them."""
        samples, level = noisy.shape[1], level.reshape(-1, level.shape[-1])

        def for_each_sample(values: Tensor) -> Tensor:
            return values[:, None].expand(-1, samples, *values.shape[1:]).flatten(0, 1)

        # §3.1.1's mask: the history stays clean, and only the future is noisy.
        sequence = torch.cat([for_each_sample(condition.history), noisy.flatten(0, 1)], dim=1)
        saliency = None if condition.saliency is None else for_each_sample(condition.saliency)
        features = self.enter(self.trunk(sequence, saliency, level))
        biases = self.level_biases(level)[:, None, None].chunk(len(self.head.layers), dim=-1)
        estimate: Tensor = self.head(features, biases).flatten(2)[..., HISTORY_STEPS:]
        return estimate.mT.reshape(noisy.shape)


class Conditioner(nn.Module):
    """Runs the trunk once, with the future blank, and gives each layer of the head its bias."""

    def __init__(self, config: DiffVPConfig) -> None:
        super().__init__()
        width, self.layers = 2 * config.head_width, config.head_layers
        self.trunk = Trunk(config)
        self.summarise = nn.Linear(3 * config.tokens * config.channels, width)
        self.think = nn.Linear(width, width)
        self.biases = nn.Linear(width, width * self.layers)

    def forward(self, history: Tensor, saliency: Tensor | None) -> tuple[Tensor, ...]:
        features = self.trunk(pad(history, (0, 0, 0, HORIZON_STEPS)), saliency, None)
        summary = relu(self.summarise(features.flatten(1)))
        biases: Tensor = self.biases(summary + relu(self.think(summary)))
        # Copies, since a loop cannot be exported if its inputs share memory.
        return tuple(bias.clone() for bias in biases[:, None].chunk(self.layers, dim=-1))


class PathDenoiser(nn.Module):
    """The head alone, on the whole noisy path at once. It follows a `Conditioner`."""

    def __init__(self, config: DiffVPConfig) -> None:
        super().__init__()
        self.embed = LevelEmbedding(config.head_width)
        self.enter = nn.Linear(3 * HORIZON_STEPS, config.head_width, bias=False)
        self.head = GatedHead(config.head_width, [0] * config.head_layers, 3 * HORIZON_STEPS)

    def forward(self, noisy: Tensor, level: Tensor, condition: Condition) -> Tensor:
        estimate: Tensor = self.head(self.enter(noisy.flatten(2)) + level, condition.biases)
        return torch.unflatten(estimate, 2, (HORIZON_STEPS, 3))
