"""What `crowd` is taught: the truth's likelihood, its mixture's median, and to cover the truth."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, relu, softplus

from viewcast.models.network import great_circle

_HEIGHT_LEEWAY = 0.2
_EARLY_STEPS = 10


def angles_deg(directions: Tensor) -> tuple[Tensor, Tensor]:
    x, y, z = directions.unbind(-1)
    return torch.atan2(-y, x).rad2deg(), z.clamp(-1, 1).asin().rad2deg()


def draw(mixture: Tensor) -> tuple[Tensor, Tensor]:
    """A yaw and a pitch from each step's mixture."""
    below = mixture[:, :1].cumsum(-1)[..., :-1]
    blob = (below < torch.rand_like(below[..., :1])).sum(-1, keepdim=True)
    chosen = mixture[:, 1:].take_along_dim(blob, -1)[..., 0]
    yaw, pitch = (
        chosen[:, :2] + chosen[:, 2:] * torch.rand_like(chosen[:, 2:]).logit(1e-4)
    ).unbind(1)
    return yaw, pitch.clamp(-90, 90)


def mixture_nll(mixture: Tensor, true_yaw: Tensor, true_pitch: Tensor) -> Tensor:
    """Negative log density of a yaw and pitch at every step."""
    weight, yaw, pitch, yaw_spread, pitch_spread = mixture.unbind(1)
    yaw_off = true_yaw[..., None] - yaw
    yaw_z = (yaw_off - 360 * (yaw_off.detach() / 360).round()) / yaw_spread
    pitch_z = (true_pitch[..., None] - pitch) / pitch_spread
    logistic = yaw_z + pitch_z - 2 * (softplus(yaw_z) + softplus(pitch_z))
    blobs = logistic + ((weight + 1e-9) / (yaw_spread * pitch_spread)).log()
    # Far blobs count for nothing, and left alone their subnormal gradients slow a CPU down.
    return -blobs.maximum(blobs.detach().amax(-1, keepdim=True) - 20).logsumexp(-1)


def expected_distance(path: Tensor, mixture: Tensor) -> Tensor:
    """Radians from the path to a draw from the mixture, with each blob's spread as a floor.

    When any yaw is possible, a pole is as near to the truth as anywhere, but nobody looks there.
    So straying far from the expected height costs extra.
    """
    weight = mixture[:, 0]
    yaw, pitch, yaw_spread, pitch_spread = mixture[:, 1:].deg2rad().unbind(1)
    x, y, z = normalize(path.float(), dim=-1)[..., None].unbind(-2)
    cos = pitch.cos() * (x * yaw.cos() - y * yaw.sin()) + z * pitch.sin()
    squared = (cos * (1 - 1e-6)).acos().square() + 2 * (yaw_spread.square() + pitch_spread.square())
    stray = (z[..., 0] - (weight * pitch.sin()).sum(-1)).abs()
    return (weight * squared.sqrt()).sum(-1) + 0.5 * relu(stray - _HEIGHT_LEEWAY)


def nearest_distance(candidates: Tensor, future: Tensor, steps: slice) -> Tensor:
    """Only the nearest candidate learns much from a window, which makes them differ."""
    late = torch.arange(future.shape[1], device=future.device)[steps] >= _EARLY_STEPS
    errors = great_circle(candidates[:, :, steps], future[:, None, steps])
    apart = (errors * (0.3 + 0.7 * late)).mean(-1)
    # A little for all, so that none is left where it never wins.
    return apart.amin(-1) + 0.02 * apart.mean(-1)
