"""Paths on the sphere, going into a network and coming out."""

import torch
from torch import Tensor, nn

from viewcast.models.layers.recurrent import Recurrent, State, unroll
from viewcast.traces.clock import HORIZON_STEPS

_MOVE_GAIN = 8
"""Scales a usual head's move in one step, about 7°, to 1."""


def unit(vectors: Tensor) -> Tensor:
    return vectors * (vectors.square().sum(-1, keepdim=True) + 1e-12).rsqrt()


def squared_error(path: Tensor, future: Tensor) -> Tensor:
    """Mean squared length of the chord from a direction of any length to the true one."""
    return (unit(path) - future).square().sum(-1).mean()


class Poses(nn.Module):
    """(n, steps, 3) directions as inputs: as they are, or with each step's move beside them.

    A move is a small difference of large numbers, which a network is slow to find for itself.
    """

    def __init__(self, moves: bool) -> None:
        super().__init__()
        self.moves, self.features = moves, 6 if moves else 3

    def forward(self, path: Tensor) -> Tensor:
        if not self.moves:
            return path
        before = torch.cat([path[:, :1], path[:, :-1]], dim=1)
        return torch.cat([path, (_MOVE_GAIN * (path - before)).tanh()], dim=-1)


def quiet_linear(inputs: int, outputs: int) -> nn.Linear:
    """A last layer that starts near zero, so that a new network about holds the last pose."""
    layer = nn.Linear(inputs, outputs)
    nn.init.normal_(layer.weight, std=0.05 / inputs**0.5)
    nn.init.zeros_(layer.bias)
    return layer


def walk(decoder: Recurrent, head: nn.Module, present: Tensor, state: State) -> Tensor:
    """(n, 25, 3): the decoder reads a direction, `head` moves it, and the result is fed back."""

    def step(carried: State, _: Tensor) -> tuple[State, Tensor]:
        output, after = decoder.step(carried[0], carried[1:])
        direction = unit(carried[0] + head(output))
        return [direction, *after], direction

    return unroll(step, [present, *state], present.new_zeros(HORIZON_STEPS, 1))
