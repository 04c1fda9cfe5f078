"""A recipe's optimisers, its schedule of learning rates, and the running average of weights."""

import torch
from torch import nn

from viewcast.models.network import Recipe

_WARM_UP_SHARE = 0.03
_FIRST_RATE, _LAST_RATE = 0.02, 0.01
"""As shares of the peak. Neither is 0, so that no step is wasted."""
_AVERAGE_WARM_UP_STEPS = 9


def build_optimizers(module: nn.Module, recipe: Recipe) -> list[torch.optim.Optimizer]:
    """AdamW, and beside it Muon for the weight matrices if the recipe asks for it."""
    trained = [weight for weight in module.parameters() if weight.requires_grad]
    matrices = [w for w in trained if recipe.optimizer == "muon" and w.ndim == 2]
    rest = [w for w in trained if not any(w is matrix for matrix in matrices)]
    groups = [
        {"params": [w for w in rest if w.ndim > 1], "weight_decay": recipe.weight_decay},
        {"params": [w for w in rest if w.ndim <= 1], "weight_decay": 0.0},
    ]
    optimizers: list[torch.optim.Optimizer] = [torch.optim.AdamW(groups, fused=True)]
    if matrices:
        decay = recipe.weight_decay
        optimizers.append(
            torch.optim.Muon(matrices, weight_decay=decay, adjust_lr_fn="match_rms_adamw")
        )
    return optimizers


def learning_rate(recipe: Recipe, share_used: float) -> float:
    """Constant, or a short rise and then a straight fall over the budget.

    PyTorch's schedulers count steps, and cannot follow a budget of time.
    """
    if recipe.schedule == "constant":
        return recipe.learning_rate
    rise = min(_FIRST_RATE + share_used / _WARM_UP_SHARE, 1.0)
    fall = 1 + _LAST_RATE - share_used
    return recipe.learning_rate * rise * fall


@torch.no_grad()
def update_average(average: nn.Module, module: nn.Module, decay: float, step: int) -> None:
    """Move `average` towards `module`, faster in the first steps so that the start is forgotten."""
    share = max(1 - decay, _AVERAGE_WARM_UP_STEPS / (step + _AVERAGE_WARM_UP_STEPS))
    for mean, weight in zip(average.parameters(), module.parameters(), strict=True):
        mean.lerp_(weight, share)
    for kept, buffer in zip(average.buffers(), module.buffers(), strict=True):
        kept.copy_(buffer)
