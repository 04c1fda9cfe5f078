"""What the comparison models' presets have in common."""

from typing import Any

from viewcast.models.network import Preset
from viewcast.models.signature import MapWindow
from viewcast.traces.clock import HISTORY_STEPS, HORIZON_STEPS


def small(config: dict[str, Any], **recipe: Any) -> Preset:
    """A size and schedule that get close to their best within a minute of one core."""
    usual = {"batch_size": 64, "learning_rate": 8e-3, "averaging": 0.99, "validation_windows": 1000}
    if "viewers_per_moment" in recipe:
        usual["moments_per_draw"] = 48
    return Preset.model_validate(usual | recipe | {"config": config | {"moves": True}})


def paper(**recipe: Any) -> Preset:
    """The published size, which is each network's default. The schedule is ours."""
    usual = {"steps": 50_000, "batch_size": 128, "learning_rate": 5e-4}
    return Preset.model_validate(usual | recipe)


def whole_window(rows: int, cols: int) -> MapWindow:
    """A map for each of the 15 past and 25 coming steps."""
    steps = HISTORY_STEPS + HORIZON_STEPS
    return MapWindow(first=1 - HISTORY_STEPS, steps=steps, rows=rows, cols=cols)
